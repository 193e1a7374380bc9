"""Lets a product read straight through a strided view, where the plan would first copy it into a matrix.

That is what makes a convolution cheap. Its matrix has a row for each window, and so repeats each pixel once for every
window that holds it. Without the copy, the product has several axes of rows and several inner axes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel
from tapegrad.backends.compiler.ir.nodes import strides_for
from tapegrad.backends.compiler.plan import Plan


def read_through_copies(plan: Plan) -> list[Kernel]:
    """The plan's kernels without each copy that only products read, as their left operand."""
    users: dict[Buffer | None, list[Kernel]] = defaultdict(list)
    last_write: dict[Buffer | int | None, int] = {}
    for place, kernel in enumerate(plan.kernels):
        for access in kernel.accesses:
            users[access.buffer].append(kernel)
            if access.writes:
                last_write[access.storage] = place

    dropped: set[Kernel] = set()
    rewritten: dict[Kernel, Kernel] = {}
    for place, copy in enumerate(plan.kernels):
        if not _fills_a_temporary(copy):
            continue
        source, target = copy.accesses
        if source.buffer is None or last_write.get(source.storage, -1) >= place:
            continue  # The source is not in memory, or may have changed by the time that a product reads it.
        readers = [kernel for kernel in users[target.buffer] if kernel is not copy]
        products = {kernel: product for kernel in readers if (product := _reading_source(kernel, copy))}
        if products and all(kernel in products for kernel in readers):
            dropped.add(copy)
            rewritten |= products

    kept: dict[Kernel, Kernel] = {}
    for kernel in plan.kernels:
        if kernel not in dropped:
            # What waited for a dropped copy now waits for whatever the copy waited for.
            before = (x for earlier in kernel.after for x in (earlier.after if earlier in dropped else [earlier]))
            new = rewritten.get(kernel, kernel)
            kept[kernel] = new.changed(new.shape, new.reduced, new.accesses)
            kept[kernel].after = {kept[x] for x in before}
    return list(kept.values())


def _fills_a_temporary(kernel: Kernel) -> bool:
    """Whether it is a copy that writes the whole of a temporary, in order."""
    if not kernel.is_copy:
        return False
    buffer, strides = kernel.accesses[1].buffer, kernel.accesses[1].strides
    is_whole = buffer is not None and buffer.is_temporary and buffer.size == kernel.points
    return is_whole and strides == strides_for(kernel.shape)


def _reading_source(product: Kernel, copy: Kernel) -> Kernel | None:
    """The product with the copy's source as A, if each axis of the copy belongs either to its rows or to its sum."""
    if product.kind != "matmul" or len(product.shape) != 3:
        return None
    (rows, columns, inner), (a, b, c), target = product.shape, product.accesses, copy.accesses[1]
    if a.buffer is not target.buffer or b.buffer is target.buffer or rows * inner != copy.points or b.strides[1] != 1:
        return None
    if a.offset or a.strides not in ((inner, 0, 1), (1, 0, rows)):
        return None

    # The copy's leading axes make up the rows and its trailing axes the sum, or the other way round if A is transposed.
    is_transposed, every_axis = a.strides[0] == 1, range(len(copy.shape))
    cut = next((i for i in every_axis if math.prod(copy.shape[:i]) == (inner if is_transposed else rows)), None)
    if cut is None:
        return None
    merged = replace(copy, reduced=tuple(every_axis[:cut] if is_transposed else every_axis[cut:])).coalesced()
    source = merged.accesses[0]
    row_axes = [axis for axis in range(len(merged.shape)) if axis not in merged.reduced]
    row_lengths, inner_lengths = (tuple([merged.shape[i] for i in axes]) for axes in (row_axes, merged.reduced))
    a_rows, a_inner = ([source.strides[i] for i in axes] for axes in (row_axes, merged.reduced))

    no_rows, no_inner = (0,) * len(a_rows), (0,) * len(a_inner)
    accesses = [
        source._replace(strides=(*a_rows, 0, *a_inner)),
        b._replace(strides=(*no_rows, 1, *(b.strides[2] * step for step in strides_for(inner_lengths)))),
        c._replace(strides=(*strides_for((*row_lengths, columns)), *no_inner)),
    ]
    shape = (*row_lengths, columns, *inner_lengths)
    return Kernel("matmul", shape, tuple(range(len(a_rows) + 1, len(shape))), accesses)

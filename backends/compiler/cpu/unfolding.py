"""Lets a product read straight through a strided view, where the plan would first copy it into a matrix.

That is what makes a convolution cheap. Its matrix has a row for each window, and so repeats each pixel once for every
window that holds it. Without the copy, the product has several axes of rows and several inner axes.
"""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tapegrad.backends.compiler.cpu.matmul.window_axes import as_winograd, as_winograd_gradient, in_blocks, split_axes
from tapegrad.backends.compiler.cpu.transposed_copies import runs_of
from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel
from tapegrad.backends.compiler.ir.nodes import strides_for
from tapegrad.backends.compiler.plan import Plan

_LARGE_FILTERS = 65_536  # elements
_MANY_WINDOWS = 1024  # For so many, a copy of the filters takes little time beside the product.
_MOST_TERMS = 144  # in a block of filters


def read_through_copies(plan: Plan) -> list[Kernel]:
    """The plan's kernels without each copy that only products read, as their left operand or as large filters."""
    kernels = _without_copies(plan.kernels, _reading_source)
    if len(kernels) < len(plan.kernels):
        kernels = _without_copies(kernels, _reading_filters)
    for kernel in kernels:
        if winograd := as_winograd_gradient(kernel):
            kernel.shape, kernel.reduced, kernel.accesses = winograd.shape, winograd.reduced, winograd.accesses
            kernel.function = winograd.function
    return kernels


def _without_copies(kernels: list[Kernel], reading: Callable[[Kernel, Kernel], Kernel | None]) -> list[Kernel]:
    """New kernels. `reading(product, copy)` is the product that does without the copy, if there is one."""
    users: dict[Buffer | None, list[Kernel]] = defaultdict(list)
    writes: dict[Buffer | int | None, list[int]] = defaultdict(list)
    places = {kernel: place for place, kernel in enumerate(kernels)}
    for kernel, place in places.items():
        for access in kernel.accesses:
            users[access.buffer].append(kernel)
            if access.writes:
                writes[access.storage].append(place)

    dropped: set[Kernel] = set()
    rewritten: dict[Kernel, Kernel] = {}
    waits: dict[Kernel, list[Kernel]] = defaultdict(list)  # A later write to the source must wait for its new readers.
    for place, copy in enumerate(kernels):
        if not _fills_a_temporary(copy):
            continue
        source, target = copy.accesses
        readers = [kernel for kernel in users[target.buffer] if kernel is not copy]
        if source.buffer is None or not readers:
            continue
        later = writes[source.storage][bisect.bisect(writes[source.storage], place) :]
        if later and later[0] <= places[readers[-1]]:
            continue  # The source has changed by the time that a product reads it.
        products = {kernel: product for kernel in readers if (product := reading(kernel, copy))}
        if all(kernel in products for kernel in readers):
            dropped.add(copy)
            rewritten |= products
            for writer in later:
                waits[kernels[writer]] += readers

    kept: dict[Kernel, Kernel] = {}
    for kernel in kernels:
        if kernel not in dropped:
            # What waited for a dropped copy now waits for whatever the copy waited for.
            before = [x for earlier in kernel.after for x in (earlier.after if earlier in dropped else [earlier])]
            before += waits.get(kernel, ())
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


def _reading_filters(product: Kernel, copy: Kernel) -> Kernel | None:
    """The product with the copy's source as B, if that is (*window, inputs, outputs) and the copy transposes it."""
    if product.kind != "matmul" or len(product.reduced) < 2 or len(copy.shape) < 3:
        return None
    (a, b, _), (source, target), cut = product.accesses, copy.accesses, product.reduced[0]
    if not all(type(x) is int for x in (*copy.shape, *product.shape[cut - 1 :], *source.strides)):
        return None
    *window, inputs, outputs = copy.shape
    is_whole = not b.offset and b.strides == (*[0] * (cut - 1), 1, *strides_for((*product.shape[cut:], outputs))[:-1])
    if b.buffer is not target.buffer or a.buffer is target.buffer or not is_whole or product.shape[cut - 1] != outputs:
        return None
    if (finer := split_axes(product, product.reduced, [*window, inputs])) is None:
        return None
    finer.accesses[1] = source._replace(strides=(*[0] * (cut - 1), source.strides[-1], *source.strides[:-1]))
    if winograd := as_winograd(finer):
        return winograd
    block = math.gcd(inputs, 1 << max(_MOST_TERMS // math.prod(window), 1).bit_length() - 1)
    is_transposed = runs_of(copy.part(len(window), 0, block).coalesced())
    gains = is_transposed and copy.points > _LARGE_FILTERS and math.prod(product.shape[: cut - 1]) < _MANY_WINDOWS
    return in_blocks(finer, finer.reduced, block) if gains else None

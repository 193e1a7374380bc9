"""Lets a product read straight through a strided view, where the plan would first copy it into a matrix.

That is what makes a convolution cheap: its matrix repeats each pixel once for every window that holds it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel
from tapegrad.backends.compiler.ir.nodes import dense_strides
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

    new: dict[Kernel, Kernel | None] = {}
    for place, copy in enumerate(plan.kernels):
        if not copy.is_copy:
            continue
        source, target = copy.accesses
        is_whole = target.buffer and target.buffer.is_temporary and target.buffer.size == copy.points
        is_lasting = source.buffer and last_write.get(source.storage, -1) < place
        if is_whole and is_lasting and target.strides == dense_strides(copy.shape):
            products = {kernel: _reading(kernel, copy) for kernel in users[target.buffer] if kernel is not copy}
            if products and all(products.values()):
                new |= {copy: None, **products}

    kept: dict[Kernel, Kernel] = {}
    for kernel in plan.kernels:
        if (rewritten := new.get(kernel, kernel)) is not None:
            before = (
                x
                for earlier in kernel.after
                for x in (earlier.after if new.get(earlier, earlier) is None else [earlier])
            )
            kept[kernel] = replace(rewritten, after={kept[x] for x in before})
    return list(kept.values())


def _reading(product: Kernel, copy: Kernel) -> Kernel | None:
    """The product with the copy's source as A, if the copy's axes divide between its rows and its inner axis."""
    if product.kind != "matmul" or len(product.shape) != 3:
        return None
    (rows, columns, inner), (a, b, c), (source, target) = product.shape, product.accesses, copy.accesses
    if a.buffer is not target.buffer or b.buffer is target.buffer or rows * inner != copy.points or b.strides[1] != 1:
        return None
    if a.offset or a.strides not in ((inner, 0, 1), (1, 0, rows)):
        return None
    is_transposed, axes = a.strides[0] == 1, list(zip(copy.shape, source.strides))
    cuts = [i for i in range(len(axes)) if math.prod(copy.shape[:i]) == (inner if is_transposed else rows)]
    if not cuts:
        return None
    front, back = _merged(axes[: cuts[0]]), _merged(axes[cuts[0] :])
    (row_lengths, a_rows), (inner_lengths, a_inner) = (
        zip(*x) for x in ((back, front) if is_transposed else (front, back))
    )
    no_rows, no_inner = (0,) * len(a_rows), (0,) * len(a_inner)
    accesses = [
        source._replace(strides=(*a_rows, 0, *a_inner)),
        b._replace(strides=(*no_rows, 1, *(b.strides[2] * step for step in dense_strides(inner_lengths)))),
        c._replace(strides=(*dense_strides((*row_lengths, columns)), *no_inner)),
    ]
    shape = (*row_lengths, columns, *inner_lengths)
    return Kernel("matmul", shape, tuple(range(len(a_rows) + 1, len(shape))), accesses)


def _merged(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged = axes[:1]
    for length, stride in axes[1:]:
        outer, step = merged[-1]
        merged[-1:] = [(outer * length, stride)] if step == length * stride else [(outer, step), (length, stride)]
    return merged

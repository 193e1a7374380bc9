"""Copies a matrix that a loop multiplies by on every pass, once and beforehand, into the order in which it is read.

A product copies each panel of B as it goes, unless B is contiguous. With few rows, as in a recurrent layer, that takes
about as long as the multiplying. The copy here has the panels one after another, and the product takes them as a batch.
"""

from __future__ import annotations

from dataclasses import replace

from tapegrad.backends.compiler.cpu.matmul.register_tile import tile_width
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Slot, copy_kernel

_MOST_ROWS = 128  # With more, the product's own copies cost little.
_LEAST_ELEMENTS = 512
_FEWEST_PASSES = 4


def pack_weights(kernels: list[Kernel], target: Target) -> list[Kernel]:
    """The kernels, with the copies in front of each loop. It changes the loops, but not the plans that they had."""
    result = []
    for kernel in kernels:
        if kernel.passes and not (isinstance(kernel.passes.count, int) and kernel.passes.count < _FEWEST_PASSES):
            result += _pack_for(kernel, target)
        result.append(kernel)
    return result


def _pack_for(loop: Kernel, target: Target) -> list[Kernel]:
    """Gives the loop's body one more slot for each copy, and returns the kernels that make them."""
    assert loop.passes is not None
    (body,), outer, growing = loop.regions, loop.accesses, loop.passes.growing
    steady = {i for i, x in enumerate(outer) if i and not (x.writes or x.strides[0] or i in growing)}
    copies: dict[tuple[Access, tuple[int, ...]], tuple[Kernel, Buffer]] = {}
    new: dict[Kernel, Kernel] = {}
    for kernel in body.kernels:
        product = new[kernel] = replace(kernel, after={new[x] for x in kernel.after})
        if kernel.kind != "matmul" or len(kernel.shape) != 3 or kernel.accesses[1].storage not in steady:
            continue
        (rows, columns, inner), (a, b, c) = kernel.shape, kernel.accesses
        assert b.buffer is not None and b.buffer.slot is not None
        width = tile_width(target, b.buffer.dtype, columns)
        width = columns if columns % width else width  # One panel is then the whole matrix.
        if rows > _MOST_ROWS or columns * inner < _LEAST_ELEMENTS or (width == columns and b.strides[1] == 1):
            continue
        shape, (_, across, down), start = (columns // width, inner, width), b.strides, outer[b.buffer.slot]
        source = Access(start.buffer, start.offset + b.offset, (width * across, down, across))
        if (source, shape) not in copies:
            packed = Buffer(columns * inner, b.buffer.dtype)
            copy = copy_kernel(shape, source, Access(packed, 0, (inner * width, width, 1))).coalesced()
            copies[source, shape] = replace(copy, after=loop.after), replace(packed, slot=len(outer) + len(copies))
        product.shape, product.reduced = (columns // width, rows, width, inner), (3,)
        product.accesses = [
            a._replace(strides=(0, *a.strides)),
            Access(copies[source, shape][1], 0, (inner * width, 0, 1, width)),
            c._replace(strides=(width, *c.strides)),
        ]
        if width == columns:
            product.shape, product.reduced = kernel.shape, kernel.reduced
            product.accesses = [x._replace(strides=x.strides[1:]) for x in product.accesses]

    made = [copy for copy, _ in copies.values()]
    slots = [Slot((x.size,), x.dtype, written=False) for _, x in copies.values()]
    loop.regions, loop.after = (Plan([*body.slots, *slots], list(new.values())),), {*loop.after, *made}
    loop.accesses = [*outer, *[Access(copy.accesses[1].buffer, 0, (0,)) for copy in made]]
    return made

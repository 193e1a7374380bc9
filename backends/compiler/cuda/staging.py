"""cuBLAS needs fixed addresses and simple layouts, and cannot be told to skip a write. Copies see to that."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable

from tapegrad.backends.compiler.cuda.cublas import gemm_layout
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step, copy_kernel
from tapegrad.backends.compiler.ir.nodes import dense_strides


def stage_products(kernels: list[Kernel], volatile: Container[int], guarded: Container[int]) -> list[Kernel]:
    """The kernels in order, with those copies. It changes the ones that it is given.

    The `volatile` slots hold another array on each call, and the `guarded` ones must not be written after a failure.
    """
    followers: dict[Kernel, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        for earlier in kernel.after:
            followers[earlier].append(kernel)
    written = {x.storage for kernel in kernels for x in kernel.accesses if x.writes}
    shared: dict[Hashable, Kernel] = {}  # the copy of each run of a slot that never changes
    result: list[Kernel] = []
    for kernel in kernels:
        if kernel.kind != "matmul":
            result.append(kernel)
            continue
        copies = []
        for place, access in enumerate(kernel.accesses[:2]):
            if gemm_layout(kernel, place) is not None and access.storage not in volatile:
                continue
            low, high = kernel.span(access)
            if gemm_layout(kernel, place) is None or high - low > math.prod(_operand_shape(kernel, place)):
                copy = _packing(kernel, place)
                kernel.accesses[place] = copy.accesses[1]._replace(writes=False)
            else:  # It keeps its layout, since cuBLAS reads a transposed matrix for nothing.
                key = (kernel, place) if access.storage in written else (access.storage, low, high)
                copy = shared.setdefault(key, _copy_of_run(access, low, high))
                kernel.accesses[place] = access._replace(buffer=copy.accesses[1].buffer, offset=access.offset - low)
            if copy.accesses[0].storage in written:
                copy.after = set(kernel.after)
            copies.append(copy)
        kernel.after = kernel.after.union(copies)
        result += [*copies, kernel]
        target = kernel.accesses[2]
        if target.storage in volatile or target.storage in guarded:
            result += _deliver(kernel, followers[kernel])
    return list(dict.fromkeys(result))


def _operand_shape(product: Kernel, place: int) -> tuple[int, ...]:
    skipped = len(product.shape) - (2, 3)[place]
    return tuple([1 if axis == skipped else length for axis, length in enumerate(product.shape)])


def _packing(product: Kernel, place: int) -> Kernel:
    shape, source = _operand_shape(product, place), product.accesses[place]
    assert source.buffer is not None
    return copy_kernel(shape, source, Access(Buffer(math.prod(shape), source.buffer.dtype), 0, dense_strides(shape)))


def _copy_of_run(source: Access, low: int, high: int) -> Kernel:
    assert source.buffer is not None
    target = Access(Buffer(high - low, source.buffer.dtype), 0, (1,))
    return copy_kernel((high - low,), Access(source.buffer, low, (1,)), target)


def _deliver(product: Kernel, followers: list[Kernel]) -> list[Kernel]:
    """Has the product go to a temporary. If one loop reads it all, as an optimizer does, that makes the copy."""
    target, size = product.accesses[2], product.points // product.shape[-1]
    assert target.buffer is not None
    staged = Buffer(size, target.buffer.dtype)
    product.accesses[2] = target._replace(buffer=staged, offset=0)
    if len(followers) == 1 and (load := _reads_it_once(followers[0], target, size)) is not None:
        (reader,), step = followers, followers[0].steps[load]
        access = reader.accesses[step.detail]
        reader.accesses[step.detail] = access._replace(buffer=staged, offset=0)
        reader.steps += (Step("set", step.dtype, (load,), len(reader.accesses)),)
        reader.accesses.append(access._replace(writes=True))
        return []
    copy = copy_kernel((size,), Access(staged, 0, (1,)), target._replace(strides=(1,)))
    for follower in followers:
        follower.after = follower.after | {copy}
    copy.after = {product}
    return [copy]


def _reads_it_once(kernel: Kernel, target: Access, size: int) -> int | None:
    """The step that loads each element in order, if the kernel does nothing else with that memory."""
    places = [i for i, x in enumerate(kernel.accesses) if x.storage == target.storage]
    whole = Access(target.buffer, target.offset, dense_strides(kernel.shape))
    if kernel.kind != "loop" or kernel.points != size or [kernel.accesses[i] for i in places] != [whole]:
        return None
    return next(i for i, step in enumerate(kernel.steps) if step.op == "load" and step.detail == places[0])

"""Rewrites the shared plan's kernels into forms that suit the GPU."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import BOOL, UINT64
from tapegrad.backends.compiler.cuda.cublas import gemm_layout
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step, copy_kernel, merge_kernel, reductions
from tapegrad.backends.compiler.ir.nodes import UPDATES, dense_strides

SMALL_PRODUCT = 1 << 22  # multiplications: up to here, a launch saved is worth more than cuBLAS's speed
LONG_REDUCTION = 1 << 15  # terms: from here, blocks share the work of one result
FEW_CHECKS = 16  # with more, a launch that sums their flags up is cheaper than testing each before every write
_MOST_PARTS = 512

Waves = list[list[Kernel]]
"""Kernels that stand for one. Each wave needs the one before."""


def adapt(kernels: list[Kernel], volatile: Container[int]) -> tuple[list[Kernel], list[Kernel], Buffer]:
    """The new kernels, in order; the checks among the old; and the flags that those now set.

    With many checks, one more flag says whether any failed. The `volatile` slots hold another array on each call.
    """
    checks = [kernel for kernel in kernels if kernel.kind == "check"]
    numbers = {check: i for i, check in enumerate(checks)}
    flags = Buffer(len(checks) + (len(checks) > FEW_CHECKS), BOOL)
    result: list[Kernel] = []
    finishers: dict[Kernel, set[Kernel]] = {}
    for kernel in kernels:
        if kernel.kind == "check":
            waves = [[copy_kernel((), kernel.accesses[0], Access(flags, numbers[kernel], ()))]]
        elif kernel.kind == "matmul" and kernel.points > SMALL_PRODUCT:
            waves = _for_cublas(kernel, volatile, may_fail=bool(checks))
        elif kernel.kind == "host":
            waves = [[replace(kernel)]]
        else:
            waves = _for_blocks(_as_loop(kernel).coalesced() if kernel.points > 1 << 20 else _as_loop(kernel))
        earlier = set().union(*(finishers[x] for x in kernel.after))
        for wave in filter(None, waves):
            for each in wave:
                each.after = earlier
            result += wave
            earlier = set(wave)
        finishers[kernel] = earlier
        if flags.size > len(checks) and kernel is checks[-1]:  # whatever waits for one check waits for all
            result.append(_any_flag(flags, set().union(*map(finishers.__getitem__, checks))))
            finishers[kernel] = {result[-1]}
    return result, checks, flags


def _any_flag(flags: Buffer, after: set[Kernel]) -> Kernel:
    """Sets the last flag if any other is set."""
    accesses = [Access(flags, 0, (1,)), Access(flags, flags.size - 1, (0,), writes=True)]
    steps = (Step("load", BOOL, (), 0), Step("max", BOOL, (0,), 1))
    return Kernel("loop", (flags.size - 1,), (0,), accesses, steps, after=after)


def _as_loop(kernel: Kernel) -> Kernel:
    if kernel.kind == "loop":
        return replace(kernel)
    buffer = kernel.accesses[0].buffer
    assert buffer is not None
    lines = [("load", (), 0), ("load", (), 1), ("multiply", (0, 1), None), ("sum", (2,), 2)]
    return replace(kernel, kind="loop", steps=tuple(Step(op, buffer.dtype, *rest) for op, *rest in lines))  # type: ignore[arg-type]


def _for_cublas(kernel: Kernel, volatile: Container[int], may_fail: bool) -> Waves:
    """cuBLAS needs fixed addresses and simple layouts, and cannot be told to skip a write. Copies see to that."""
    product, before, after = replace(kernel, accesses=list(kernel.accesses)), [], []
    ndim = len(kernel.shape)
    for place, (access, skipped) in enumerate(zip(kernel.accesses, (ndim - 2, ndim - 3, ndim - 1))):
        assert access.buffer is not None
        slot = access.buffer.slot
        is_guarded = slot is not None and access.writes and may_fail
        if slot not in volatile and not is_guarded and gemm_layout(kernel, place) is not None:
            continue
        shape = tuple(1 if axis == skipped else length for axis, length in enumerate(kernel.shape))
        staged = Access(Buffer(math.prod(shape), access.buffer.dtype), 0, dense_strides(shape), access.writes)
        product.accesses[place] = staged
        if access.writes:
            after.append(copy_kernel(shape, staged, access).coalesced())
        else:
            before.append(copy_kernel(shape, access, staged).coalesced())
    return [before, [product], after]


def _for_blocks(kernel: Kernel) -> Waves:
    scatter = next((x for x in kernel.steps if x.op == "set" and kernel.accesses[x.detail].scattered), None)
    if scatter is not None and kernel.points > 1:
        return _last_writer_wins(kernel, scatter)
    terms = math.prod(kernel.shape[axis] for axis in kernel.reduced)
    return _in_two_stages(kernel) if terms >= LONG_REDUCTION and kernel.points // terms < 1024 else [[kernel]]


def _last_writer_wins(kernel: Kernel, scatter: Step) -> Waves:
    """Where an index repeats, writers first bid for the element with their position, and the highest writes."""
    target = kernel.accesses[scatter.detail]
    assert target.buffer is not None
    bids = Buffer(target.buffer.size, UINT64)
    accesses, place = [*kernel.accesses, target._replace(buffer=bids)], len(kernel.accesses)
    values = tuple(step for step in kernel.steps if step.op not in UPDATES)
    zero = (Step("constant", UINT64, (), 0), Step("set", UINT64, (len(values), scatter.operands[1]), place))
    bid = Step("bid", UINT64, scatter.operands, place)
    award = scatter._replace(op="set_if_highest", detail=(scatter.detail, place))
    others = tuple(step for step in kernel.steps if step.op in UPDATES and step is not scatter)
    return [[replace(kernel, accesses=accesses, steps=(*values, *last))] for last in (zero, [bid], [*others, award])]


def _in_two_stages(kernel: Kernel) -> Waves:
    """Cuts the longest reduced axis into parts, which become a new first axis, and merges their results."""
    axis = max(kernel.reduced, key=kernel.shape.__getitem__)
    length = kernel.shape[axis]
    size = max(length // _MOST_PARTS, math.isqrt(length))
    count, rest = divmod(length, size)
    main, tail = kernel.part(axis, 0, size), kernel.part(axis, count * size, length)
    apart = [size * access.strides[axis] for access in main.accesses]
    merges = []
    for place, op in reductions(kernel).items():
        result = kernel.accesses[place].buffer
        assert result is not None
        partial, apart[place] = Buffer(result.size * (count + bool(rest)), result.dtype), result.size
        main.accesses[place] = main.accesses[place]._replace(buffer=partial, offset=0)
        tail.accesses[place] = tail.accesses[place]._replace(buffer=partial, offset=count * result.size)
        merges.append(merge_kernel(op, partial, count + bool(rest), result))
    main.shape, main.reduced = (count, *main.shape), tuple(i + 1 for i in main.reduced)
    main.accesses = [x._replace(strides=(step, *x.strides)) for x, step in zip(main.accesses, apart)]
    return [[main, tail] if rest else [main], merges]

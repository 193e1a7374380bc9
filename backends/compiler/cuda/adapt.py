"""Rewrites the shared plan's kernels into forms that suit the GPU."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.cuda.splitting import for_many_blocks
from tapegrad.backends.compiler.cuda.staging import stage_products
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step, copy_kernel

SMALL_PRODUCT = 1 << 22  # multiplications: up to here, a launch saved is worth more than cuBLAS's speed
FEW_CHECKS = 16  # with more, a launch that sums their flags up is cheaper than testing each before every write


def adapt(
    kernels: list[Kernel], volatile: Container[int], overwritten: Container[int] = ()
) -> tuple[list[Kernel], list[Kernel], Buffer]:
    """The new kernels, in order; the checks among the old; and the flags that those now set.

    With many checks, one more flag says whether any failed. The `volatile` slots hold another array on each call.
    The `overwritten` ones must keep their values if a check fails.
    """
    checks = [kernel for kernel in kernels if kernel.kind == "check"]
    numbers = {check: i for i, check in enumerate(checks)}
    flags = Buffer(len(checks) + (len(checks) > FEW_CHECKS), BOOL)
    result: dict[Kernel, None] = {}
    new: dict[Kernel, Kernel] = {}
    for kernel in kernels:
        if kernel.kind == "check":
            new[kernel] = copy_kernel((), kernel.accesses[0], Access(flags, numbers[kernel], ()))
        else:
            new[kernel] = as_loop(kernel) if is_loop(kernel) else replace(kernel, accesses=list(kernel.accesses))
        new[kernel].after = {new[x] for x in kernel.after}
        result[new[kernel]] = None
        if flags.size > len(checks) and kernel is checks[-1]:  # whatever waits for one check waits for all
            new[kernel] = _any_flag(flags, {new[x] for x in checks})
            result[new[kernel]] = None
    return _split(stage_products(list(result), volatile, overwritten if checks else ())), checks, flags


def is_loop(kernel: Kernel) -> bool:
    """Whether generated code runs it."""
    return kernel.kind == "loop" or (kernel.kind == "matmul" and kernel.points <= SMALL_PRODUCT)


def as_loop(kernel: Kernel) -> Kernel:
    """A new kernel, with as few axes as can be."""
    loop = replace(kernel, kind="loop", accesses=list(kernel.accesses))
    if kernel.kind == "matmul":
        buffer = kernel.accesses[0].buffer
        assert buffer is not None
        lines = [("load", (), 0), ("load", (), 1), ("multiply", (0, 1), None), ("sum", (2,), 2)]
        loop.steps = tuple(Step(op, buffer.dtype, *rest) for op, *rest in lines)  # type: ignore[arg-type]
    return loop.coalesced()


def _any_flag(flags: Buffer, after: set[Kernel]) -> Kernel:
    """Sets the last flag if any other is set."""
    accesses = [Access(flags, 0, (1,)), Access(flags, flags.size - 1, (0,), writes=True)]
    steps = (Step("load", BOOL, (), 0), Step("max", BOOL, (0,), 1))
    return Kernel("loop", (flags.size - 1,), (0,), accesses, steps, after=after)


def _split(kernels: list[Kernel]) -> list[Kernel]:
    result: list[Kernel] = []
    finishers: dict[Kernel, set[Kernel]] = {}
    for kernel in kernels:
        earlier = set().union(*(finishers[x] for x in kernel.after))
        for wave in for_many_blocks(kernel.coalesced()) if kernel.kind == "loop" else [[kernel]]:
            for each in wave:
                each.after = earlier
            result += wave
            earlier = set(wave)
        finishers[kernel] = earlier
    return result

"""Cuts a program into the stages that the driver runs, and those into native functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from tapegrad.backends.compiler.cpu.maths import FUNCTIONS
from tapegrad.backends.compiler.cpu.phases import Phase
from tapegrad.backends.compiler.ir.kernels import Kernel
from tapegrad.backends.compiler.ir.nodes import LARGEST_COPIED_CARRY

MOST_POINTS = 40  # of a tiny kernel
_MOST_TINY_STEPS = 12_000  # over all their points, in one function. LLVM takes up to half a second for so many.
_FEWEST_JOINED = 8  # kernels
# These two are in steps over all points. Kernels that are alike share their code unless they are joined, so a long
# unrolled loop would take twice as long to compile.
_MOST_JOINED, _LONGEST_SERIES = 10_000, 2_000

Series = list[Kernel]
"""Kernels that make one function: a single one, or tiny ones that pass their values on in registers."""


def is_tiny(kernel: Kernel, most_points: int = MOST_POINTS) -> bool:
    """Whether to write it with no loop. A product may have more points, since each is part of one instruction."""
    if kernel.kind == "matmul":
        return (
            len(kernel.reduced) == 1
            and kernel.points <= 6 * most_points
            and kernel.points // kernel.shape[-1] <= LARGEST_COPIED_CARRY
        )
    return kernel.kind == "loop" and kernel.points <= most_points


def size_of(kernels: Iterable[Kernel]) -> int:
    """How many steps they have, over all their points. A function such as exp has the code of several."""
    return sum(x.points * max(1, sum(8 if step.op in FUNCTIONS else 1 for step in x.steps)) for x in kernels)


def most_tiny_points(kernels: Sequence[Kernel]) -> int:
    """The limit for `is_tiny` in one function with all these kernels."""
    most = MOST_POINTS
    while most > 1 and size_of(x for x in kernels if is_tiny(x, most)) > _MOST_TINY_STEPS:
        most //= 2
    return most


def make_stages(phases: Sequence[Phase]) -> list[list[list[Series]]]:
    """For each stage, what each thread runs. What one runs in a row is one stage, up to a kernel that can fail."""
    joins = size_of(part for phase in phases for _, part in phase.parts if is_tiny(part)) <= _MOST_JOINED
    stages: list[list[list[Series]]] = []
    for is_shared, group in itertools.groupby((phase.tasks() for phase in phases), lambda tasks: len(tasks) > 1):
        if is_shared:
            stages += [[[[part] for part in task] for task in tasks] for tasks in group]
            continue
        stages.append([[]])
        for series in _series([kernel for (task,) in group for kernel in task], joins):
            stages[-1][0].append(series)
            if series[0].can_fail:
                stages.append([[]])
    return stages or [[[]]]


def _series(kernels: list[Kernel], joins: bool) -> Iterator[Series]:
    for are_joined, group in itertools.groupby(kernels, lambda kernel: joins and is_tiny(kernel)):
        row = list(group)
        if not are_joined or len(row) < _FEWEST_JOINED:
            yield from ([kernel] for kernel in row)
            continue
        sizes = itertools.accumulate(size_of([kernel]) for kernel in row)
        for _, series in itertools.groupby(zip(sizes, row), lambda pair: pair[0] // _LONGEST_SERIES):
            yield [kernel for _, kernel in series]

"""Finds the traces that it takes to serve all values of the free lengths.

One trace holds only where its conditions do: `if len(x) > 100:` has gone one way, and `x.squeeze()` has kept the batch.
So the function is traced again at sizes where they fail. Mostly it then computes the same, or raises an error. If not,
the file holds both traces and chooses between them. At any size that no trace serves, it stops with an error.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tapegrad.autograd.interop.onnx.conditions import Condition
from tapegrad.autograd.interop.onnx.fingerprints import are_alike
from tapegrad.autograd.interop.onnx.frozen_trace import Frozen
from tapegrad.backends.compiler.ir.lengths import value_of
from tapegrad.backends.compiler.ir.symbols import TraceError

Point = Sequence[int]
"""A value for each unknown length."""

_MOST_TRACES, _MOST_CASES = 16, 4
_USUAL = (*range(1, 18), 24, 31, 32, 64, 100, 256)
_MOST_POINTS = 40_000
_LARGE = 1_000_003  # at such lengths, two formulas do not agree by chance


@dataclass
class Case:
    """A trace, and others that compute the same. It serves wherever the conditions of any of them hold."""

    traces: list[Frozen]

    @property
    def alternatives(self) -> list[list[Condition]]:
        return [list(x.sizes.conditions.values()) for x in self.traces]


@dataclass
class Coverage:
    """`missed` are sizes that the function may accept but the file will not. It `is_complete` if it accepts all."""

    cases: list[Case]
    missed: list[Point] = field(default_factory=list)
    is_complete: bool = False


def _points(traces: Sequence[Frozen], start: Point) -> tuple[np.ndarray, bool]:
    """Sizes to try, the nearest to `start` first; and whether they lie on every side of every condition."""
    conditions = [x for trace in traces for x in trace.sizes.conditions.values()]
    values, is_exhaustive = [{*_USUAL, n} for n in start], True
    for x in conditions:
        if x.unknown is None or x.unknown >= len(start):
            is_exhaustive = False
        else:
            root = -x.formula.terms.get((), 0) // x.formula.terms[x.unknown,]
            values[x.unknown] |= {n for n in (root - 1, root, root + 1) if 0 < n < _LARGE}
            is_exhaustive &= root + 1 < _LARGE and not x.rules_out_zero
    if math.prod(map(len, values)) <= _MOST_POINTS:
        points = np.array(list(itertools.product(*map(sorted, values))))
    else:
        choose, is_exhaustive = np.random.default_rng(0).choice, False
        points = np.array([choose([*each, *[n, 1] * len(each)], _MOST_POINTS) for each, n in zip(values, start)]).T
    points = np.vstack([start, points])
    return points[np.lexsort((points.sum(1), (points != start).sum(1)))], is_exhaustive


def _is_like(old: Frozen, new: Frozen, point: Point) -> bool:
    """Whether the old trace computes what the new one does, wherever that holds."""
    fixed = {x.unknown for x in new.sizes.conditions.values() if x.is_equality}
    general = [n if number in fixed else _LARGE + 1_009 * number**2 for number, n in enumerate(point)]
    return are_alike(old, new, point) and are_alike(old, new, general)


def _has_same_outputs(old: Frozen, new: Frozen, point: Point) -> bool:
    """But for axes of length 1, an output must have one dtype and number of axes in all cases."""
    old.sizes.assume(point)
    new.sizes.assume(point)
    return len(old.outputs) == len(new.outputs) and all(
        (a.path, a.variable.type.dtype) == (b.path, b.variable.type.dtype)
        and (
            len(a.variable.type.shape) == len(b.variable.type.shape)
            or value_of(a.variable.type.size) == value_of(b.variable.type.size)
        )
        for a, b in zip(old.outputs, new.outputs)
    )


def cover(trace_at: Callable[[Point], Frozen], first: Frozen, start: Point) -> Coverage:
    """`start` has the lengths of the user's example, which need not be those of the `first` trace."""
    coverage, traces = Coverage([Case([first])]), [first]
    while start:
        points, is_exhaustive = _points(traces, start)
        left = points[~np.any([x.sizes.hold_at(points) for x in traces], 0)].tolist()
        if not left or len(traces) == _MOST_TRACES:
            coverage.missed += left
            coverage.is_complete = (
                is_exhaustive and not left and len(traces) == sum(len(x.traces) for x in coverage.cases)
            )
            return coverage
        point = left[0]
        traces.append(new := trace_at(point))
        if new.error and not isinstance(new.error, TraceError):
            continue  # eager code raises it too
        if new.error is None and (same := [x for x in coverage.cases if _is_like(x.traces[0], new, point)]):
            same[0].traces.append(new)
        elif new.error is None and len(coverage.cases) < _MOST_CASES and _has_same_outputs(first, new, point):
            coverage.cases.append(Case([new]))
        else:
            coverage.missed.append(point)
    coverage.is_complete = True
    return coverage

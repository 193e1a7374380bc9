"""Elementwise ops on tiny arrays, as straight-line code.

Work on constants is done now, and equal work is done once. What is left of an op is done in vectors where the operands
are cheap to bring together, and in scalars elsewhere.

A function such as exp takes as long for one number as for a vector. So it *waits* until its result is needed, as does
all that depends on it, and is then computed together with the other calls of that function that are ready.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, DType, Shape
from tapegrad.backends.arrays.namespace import COMPARISONS, ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.elements import Element, Elements, Group, as_array, groupings
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer, Value
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS
from tapegrad.backends.compiler.cpu.maths.fixed_power import LARGEST_FIXED_EXPONENT, fixed_power
from tapegrad.backends.compiler.cpu.operators import OPERATIONS
from tapegrad.backends.compiler.ir.kernels import Kernel

_FOLDED = {"add", "subtract", "multiply", "negative", "bitwise_and", "bitwise_or", "invert", *COMPARISONS}
# How many plain instructions an op is worth. It decides whether gathering its operands into vectors pays.
_WEIGHTS, _FUNCTION_WEIGHT = {"divide": 2, "sqrt": 3}, 20
_MOST_INLINED = 48  # functions of a single number. Any more share one copy, which compiles faster.


def is_vector_function(op: str, dtype: DType) -> bool:
    """Whether it is a function such as exp, whose code takes several numbers at once."""
    return op in FUNCTIONS and dtype.kind == "f" and not (op in ONE_LANE_AT_A_TIME and dtype.itemsize == 8)


class _Job(NamedTuple):
    """An op, its operands at each point of a shape, and the result for each such task that is still to be computed."""

    op: str
    dtype: DType
    shape: Shape
    tasks: list[Group]
    results: dict[Group, Element]


class Arithmetic(Elements):
    """Writes the arithmetic of one function, which has these tiny `kernels`."""

    def __init__(self, function: Function, kernels: Sequence[Kernel]) -> None:
        steps = [(step.dtype, x.points) for x in kernels for step in x.steps if step.op in OPERATIONS]
        dtypes = Counter(dtype for dtype, _ in steps)
        super().__init__(function, FLOAT32 if dtypes[FLOAT32] > dtypes[FLOAT64] else FLOAT64)
        # Among ops on arrays, a vector that has been gathered goes on to serve several. Among scalars it is soon split.
        self._share_of_gathering = 0.3 if 2 * sum(points < 4 for _, points in steps) < len(steps) else 1
        self._nowhere = Pointer(function, BOOL, "waiting")  # the home of an element until it has been computed
        self._waiting: list[_Job] = []
        self._waiting_outside: set[Element] = set()  # of the scope, where it cannot be computed
        self._inlined = 0
        self._negated: dict[Element, Element] = {}  # for the result of each negation, its operand

    def map(self, op: str, dtype: DType, *operands: np.ndarray, drops_zeros: bool = False) -> np.ndarray:
        """An elementwise op on arrays of one shape. A sum `drops_zeros`: it takes -0.0 + 0.0 to be -0.0."""
        if op in ("multiply", "divide", "add") and (result := self._without_negation(op, dtype, *operands)) is not None:
            return result
        job = _Job(op, dtype, operands[0].shape, list(zip(*(x.ravel().tolist() for x in operands))), {})
        results = []
        for task in job.tasks:
            key: Hashable = op, dtype, task
            while (found := self._known.get(key)) in self._waiting_outside:
                key = (key,)
            found = found or self._simplified(op, dtype, task, drops_zeros)
            if found is None:
                found = job.results[task] = self._known[key] = Element(dtype, home=self._nowhere)
            results.append(found)
        if op == "negative" and dtype.kind == "f":
            self._negated |= {x: task[0] for task, x in job.results.items()}
        if job.results:
            is_partial = is_vector_function(op, dtype) and len(job.results) < self.lanes
            self._waiting.append(job) if is_partial or (self._waiting and not self._is_ready(job)) else self._do(job)
        return as_array(results, job.shape)

    def _without_negation(self, op: str, dtype: DType, a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
        """Puts off a negation until a sum absorbs it: c + (-a)·b is c - a·b to the last bit, and takes less time."""
        for negated, other in ((b, a), (a, b)):
            if all(x in self._negated for x in negated.flat):
                plain = as_array([self._negated[x] for x in negated.flat], negated.shape)
                if op != "add":
                    product = self.map(op, dtype, *((other, plain) if negated is b else (plain, other)))
                    return self.map("negative", dtype, product)
                if not any(x.is_known for x in other.flat):  # A sum with 0 may need no code at all.
                    return self.map("subtract", dtype, other, plain)
        return None

    # Waiting

    def finish(self, needed: Iterable[Element]) -> None:
        """Computes all that waits, if any of these elements does."""
        if not self._waiting or all(x.home is not self._nowhere for x in needed):
            return
        while self._waiting:
            jobs, self._waiting = self._waiting, []
            op, dtype, *_ = jobs[0]
            alike = [x for x in jobs if (x.op, x.dtype) == (op, dtype) and self._is_ready(x)]
            results = {task: result for x in alike for task, result in x.results.items()}
            self._do(_Job(op, dtype, (len(results),), list(results), results))
            for job in jobs:
                if is_vector_function(job.op, job.dtype) or not self._is_ready(job):
                    self._waiting += [job] * (next(iter(job.results.values())).home is self._nowhere)
                else:
                    self._do(job)

    def _is_ready(self, job: _Job) -> bool:
        return all(x.home is not self._nowhere for task in job.results for x in task)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What waits now must not be needed inside."""
        before = self._waiting, self._waiting_outside
        self._waiting_outside = self._waiting_outside.union(*(job.results.values() for job in self._waiting))
        self._waiting = []
        with super().scope():
            yield
        self._waiting, self._waiting_outside = before

    def scalar(self, x: Element) -> Value:
        self.finish([x])
        return super().scalar(x)

    def store(self, base: Pointer, cells: dict[int, Element]) -> None:
        self.finish(cells.values())
        super().store(base, cells)

    # Computing

    def _do(self, job: _Job) -> None:
        op, dtype, shape, tasks, results = job
        is_function = is_vector_function(op, dtype)
        if len(results) == 1:  # Most are, in a program of scalars.
            ((task, result),) = results.items()
            result.home = self._alone(op, dtype, task, is_function)
            return
        weight = _FUNCTION_WEIGHT if is_function else _WEIGHTS.get(op, int(op not in FUNCTIONS))
        if is_function and len(results) < len(tasks):  # Fill each vector, though the lanes then lose their places.
            tasks, shape = list(results), (len(results),)
        ways = [self._batches(tasks, results, runs, weight) for runs in groupings(shape, self.lanes)]
        for batch, saving in max(ways, key=lambda way: sum(max(saving, 0) for _, saving in way)):
            if saving > 0:
                vector = self._compute(op, dtype, [self.vector(group) for group in zip(*batch)])
            for lane, task in enumerate(batch):
                home = (vector, lane) if saving > 0 else (self._alone(op, dtype, task, is_function), 0)
                results[task].home, results[task].place = home

    def _batches(
        self, tasks: list[Group], due: Iterable[Group], runs: list[list[int]], weight: int
    ) -> list[tuple[list[Group], float]]:
        """The tasks that are due in each run, and how many instructions it would save to do them in one vector."""
        left = dict.fromkeys(due, True)
        batches = [batch for run in runs if (batch := [tasks[i] for i in run if left.pop(tasks[i], False)])]
        uses = Counter(group for batch in batches for group in set(zip(*batch)))

        def saving(batch: list[Group]) -> float:
            if len(batch) == 1:
                return 0
            # Two scalars run side by side anyway, and to pair them would make a chain of steps longer.
            gain = (len(batch) - 1) * weight - (len(batch) == 2 and not all(x.is_a_lane for x in batch[0]))
            return gain - self._share_of_gathering * math.fsum(
                self.gathering_cost(x) / uses[x] for x in set(zip(*batch))
            )

        return [(batch, saving(batch)) for batch in batches]

    def _alone(self, op: str, dtype: DType, task: Group, is_function: bool) -> Value:
        """A function of scalars would be a call, around which no value stays in a register. One of vectors is not."""
        exponent = task[1].number if op == "power" and dtype == FLOAT64 else None
        is_fixed = exponent is not None and abs(exponent) <= LARGEST_FIXED_EXPONENT
        self._inlined += is_function or is_fixed
        if is_fixed and self._inlined <= _MOST_INLINED:
            operands = list(map(self.scalar, task))
            return fixed_power(operands[0], float(task[1].number), lambda: self._compute(op, dtype, operands))
        lanes = 2 if is_function and self._inlined <= _MOST_INLINED else 1
        value = self._compute(op, dtype, [self.scalar(x).splat(lanes) for x in task])
        return value.shuffle([0]) if lanes > 1 else value

    def _compute(self, op: str, dtype: DType, values: list[Value]) -> Value:
        if op == "cast":
            return values[0].astype(dtype)
        return Value.fma(*values) if op == "fma" else OPERATIONS[op](*values)

    def _simplified(self, op: str, dtype: DType, task: Group, drops_zeros: bool) -> Element | None:
        """The result, if it needs no code. NaN and infinity rule out x·0 and x - x."""
        first, last = task[0], task[-1]
        if op == "where":
            return last if task[1] is last else None if not first.is_known else task[1] if first.number else last
        if not (first.is_known or last.is_known):
            return None
        if first.is_known and last.is_known and (op in _FOLDED or (op == "cast" and first.dtype.kind != "f")):
            numbers = [x.number for x in task]
            with np.errstate(all="ignore"):
                return self.constant(numbers[0].astype(dtype) if op == "cast" else getattr(np, op)(*numbers), dtype)
        known, other = (first, last) if first.is_known else (last, first)
        if op in ("multiply", "divide") and known.number == 1 and (op == "multiply" or known is last):
            return other
        if op == "add" and known.number == 0 and (drops_zeros or dtype.kind != "f"):
            return other
        if op in ("bitwise_and", "bitwise_or") and dtype.kind == "b":
            return known if bool(known.number) == (op == "bitwise_or") else other
        return None

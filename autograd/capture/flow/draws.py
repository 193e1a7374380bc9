"""Calls such as `np.random.randn()` in each pass of a kept loop.

The launcher makes them all before the program, in the order in which eager code would, and each pass reads its own from
a table. What kind of value a call gives is known from the loop's first pass, which is not part of the kept loop.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.state.recipes import called
from tapegrad.autograd.capture.values import Late, is_a
from tapegrad.autograd.core.tensor import wrap
from tapegrad.autograd.jit.journal import Journal
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import roaming
from tapegrad.backends.arrays.dtypes import SUPPORTED, Shape
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_SIZE_COMES_AFTER = {"normal": 2, "uniform": 2, "standard_normal": 0, "random": 0, "random_sample": 0}
"""Samplers of NumPy's that give the same numbers in one call as in many, and how many parameters each has."""


class Draw(NamedTuple):
    """`slot` is that of its table among the program's inputs, and `sample` is a value that it has given."""

    slot: int
    site: Any
    sample: Any
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Passes(NamedTuple):
    length: int
    steps: list[Draw | Passes]


def from_table(interpreter: Interpreter, late: Late, sample: Any) -> Any:
    """What a call gives in the pass that is being traced, or NotImplemented if it cannot be made beforehand."""
    regions, trace = interpreter.outside.regions, interpreter.trace
    is_data = type(sample) in (bool, int, float, np.ndarray) or is_a(sample, np.generic)
    if not regions or not all(x.passes for x in regions) or not is_data or np.asarray(sample).dtype not in SUPPORTED:
        return NotImplemented
    counts, positions = zip(*(x.passes for x in regions if x.passes))
    shape, dtype = counts + np.shape(sample), np.asarray(sample).dtype
    regions[-1].draws.append(Draw(len(trace.feeds), late.site, sample, late.function, late.args, late.kwargs))
    blank = f"{trace.script.constant(np.empty)}({shape}, {trace.script.constant(dtype)})"  # if this trace is not used
    with trace.entered():
        table = roaming(wrap(trace.feed(blank, shape, dtype)))
    row = table[positions]
    return as_number(row) if type(sample) in (bool, int, float) else Plain(row.copy() if row.shape else row)


def each_once(passes: Passes, counts: Shape = ()) -> Iterator[tuple[Draw, Shape]]:
    """The draws, each with the lengths of the loops around it."""
    for x in passes.steps:
        yield from each_once(x, (*counts, passes.length)) if isinstance(x, Passes) else [(x, (*counts, passes.length))]


def _in_order(passes: Passes) -> Iterator[Draw]:
    if not any(isinstance(x, Passes) for x in passes.steps):
        return itertools.chain.from_iterable(itertools.repeat(passes.steps, passes.length))  # type: ignore[arg-type]
    steps = itertools.chain.from_iterable(itertools.repeat(passes.steps, passes.length))
    return itertools.chain.from_iterable(_in_order(x) if isinstance(x, Passes) else [x] for x in steps)


class Batch:
    """All the draws of one loop in one call. For each site, `before` is how many this call had made already.

    The journal knows a draw by its site and number. So a trace that unrolls the loop after all gets the same values.
    """

    def __init__(self, passes: Passes, before: dict[Any, int]) -> None:
        self._passes, self._before, self._draws = passes, before, list(each_once(passes))
        self.outline = [(x.site, counts, before[x.site]) for x, counts in self._draws]
        self.tables: list[np.ndarray] = []
        self.after = Counter(before)
        for x, counts in self._draws:
            self.after[x.site] += math.prod(counts)

    def __contains__(self, key: tuple[Any, int]) -> bool:
        return self._before.get(key[0], math.inf) < key[1] <= self.after[key[0]]

    def _keys(self) -> Iterator[tuple[tuple[Any, int], Draw]]:
        numbers = {site: itertools.count(count + 1) for site, count in self._before.items()}
        return (((x.site, next(numbers[x.site])), x) for x in _in_order(self._passes))

    def make(self, recall: Callable[..., Any] | None) -> None:
        """Fills the `tables`. If some of the draws have been made already, each goes through `recall`."""
        (first, counts), *others = self._draws
        if not others and recall is None and (table := _at_once(first, counts)) is not None:
            self.tables = [table]
            return
        drawn: dict[int, list[Any]] = {x.slot: [] for x, _ in self._draws}
        for key, x in self._keys() if recall else ():
            drawn[x.slot].append(recall(key, x.function, x.args, x.kwargs))  # type: ignore[misc]
        for x in () if recall else _in_order(self._passes):
            drawn[x.slot].append(_own(x.function(*x.args, **x.kwargs)))
        self.tables = [_as_table(x, drawn[x.slot]).reshape(counts + np.shape(x.sample)) for x, counts in self._draws]

    def one_by_one(self) -> Iterator[tuple[tuple[Any, int], Any]]:
        rows = {}
        for (x, counts), table in zip(self._draws, self.tables):
            flat = table.reshape(math.prod(counts), *np.shape(x.sample))
            rows[x.slot] = iter(flat.tolist() if type(x.sample) in (bool, int, float) else flat)
        return ((key, next(rows[x.slot])) for key, x in self._keys())


def draw_all(journal: Journal, passes: Passes, before: dict[Any, int]) -> list[np.ndarray]:
    """The table for each draw."""
    batch = Batch(passes, before)
    if (same := next((x for x in journal.batches if x.outline == batch.outline), None)) is not None:
        return same.tables
    batch.make(journal.call if any(journal.has((site, count + 1)) for site, count in before.items()) else None)
    journal.batches.append(batch)
    return batch.tables


def _own(x: Any) -> Any:
    return x.copy() if type(x) is np.ndarray else x  # an iterator may fill one array again and again


def _at_once(draw: Draw, counts: Shape) -> np.ndarray | None:
    name, size = getattr(draw.function, "__name__", ""), counts + np.shape(draw.sample)
    if not is_a(getattr(draw.function, "__self__", None), (np.random.RandomState, np.random.Generator)):
        return None
    if name in ("rand", "randn"):
        return draw.function(*size)
    if name not in _SIZE_COMES_AFTER or len(draw.args) > _SIZE_COMES_AFTER[name] + 1 or "out" in draw.kwargs:
        return None
    return called(draw.function, draw.args[: _SIZE_COMES_AFTER[name]], draw.kwargs | {"size": size})


def _as_table(draw: Draw, values: Sequence[Any]) -> np.ndarray:
    def kind(x: Any) -> Any:
        return (x.shape, x.dtype) if type(x) is np.ndarray else type(x)

    if not set(map(kind, values)) <= {kind(draw.sample), *[int] * (type(draw.sample) is float)}:
        name = getattr(draw.function, "__name__", draw.function)
        raise TraceError(f"`{name}` gives values of different types or shapes in one loop; make them all alike")
    return np.array(values, np.asarray(draw.sample).dtype)

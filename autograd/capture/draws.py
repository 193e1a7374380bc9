"""Calls such as `np.random.randn()` in each pass of a kept loop.

The launcher makes them all before the program, in the order in which eager code would, and each pass reads its own from
a table. What kind of value a call gives is known from the loop's first pass, which is not part of the kept loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapegrad.autograd.capture.recipes import called
from tapegrad.autograd.capture.traced_numbers import as_number
from tapegrad.autograd.capture.values import Late, is_a
from tapegrad.autograd.core.tensor import wrap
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
    blank = np.empty(counts + np.shape(sample), np.asarray(sample).dtype)  # in case this trace of the pass is not used
    regions[-1].draws.append(Draw(len(trace.feeds), sample, late.function, late.args, late.kwargs))
    with trace.entered():
        table = roaming(wrap(trace.feed(trace.script.constant(blank), blank.shape, blank.dtype)))
    row = table[positions]
    return as_number(row) if type(sample) in (bool, int, float) else Plain(row.copy() if row.shape else row)


def slots_of(passes: Passes) -> list[int]:
    return [slot for x in passes.steps for slot in (slots_of(x) if type(x) is Passes else [x.slot])]  # type: ignore[union-attr]


def draw_all(passes: Passes) -> dict[int, np.ndarray]:
    """The table for each slot."""
    drawn: dict[int, list[Any]] = {slot: [] for slot in slots_of(passes)}

    def run(loop: Passes) -> None:
        for _ in range(loop.length):
            for x in loop.steps:
                run(x) if isinstance(x, Passes) else drawn[x.slot].append(_own(x.function(*x.args, **x.kwargs)))

    def tables(step: Draw | Passes, counts: Shape) -> dict[int, np.ndarray]:
        if isinstance(step, Passes):
            return {slot: table for x in step.steps for slot, table in tables(x, (*counts, step.length)).items()}
        if len(drawn) == 1 and (table := _at_once(step, counts)) is not None:
            return {step.slot: table}
        if not drawn[step.slot]:
            run(passes)
        return {step.slot: _as_table(step, drawn[step.slot]).reshape(counts + np.shape(step.sample))}

    return tables(passes, ())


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

"""`jacobian` and `hessian` with `sparse=True`.

The function is always compiled, since its pattern comes from its graph. So `jit` keeps the pattern with the program,
and finds both again whenever something changes that they rely on.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, attaching, current_context, current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.sweep import Sweep
from tapegrad.autograd.jit.built_in import InputValues
from tapegrad.autograd.jit.function import jit, jit_or_else
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import WHERE
from tapegrad.autograd.recording.batching import JOIN, SPLIT
from tapegrad.autograd.recording.joint import expecting_no_nan
from tapegrad.autograd.recording.masks import Partial
from tapegrad.autograd.recording.operands import namespace
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.scipy.sparse.sparse_array import csr_array
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.autograd.sparsity.colouring import Colouring, coloured
from tapegrad.autograd.sparsity.dependence import dependence
from tapegrad.autograd.transforms.forward_call import as_result, swept
from tapegrad.autograd.transforms.recorded_call import Recording, pull_back
from tapegrad.autograd.transforms.vmap import mapping
from tapegrad.backends.arrays.batches import Level, batched, new_level, whole
from tapegrad.backends.arrays.dtypes import is_complex
from tapegrad.backends.compiler.ir.symbols import TraceError


def _starts(tensors: Sequence[Tensor]) -> list[int]:
    return list(itertools.accumulate((math.prod(x.shape) for x in tensors), initial=0))


def _pieces(flat: np.ndarray, tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [
        flat[start:stop].reshape(x.shape) for x, (start, stop) in zip(tensors, itertools.pairwise(_starts(tensors)))
    ]


def _pattern(run: Recording) -> Structure:
    """Where the Jacobian of all the outputs by all the inputs may not be 0.

    It reads the graph of a backward pass, and not the function's own. That is linear in its seed, so an elementwise op
    of any kind is a mere factor in it, and `stop_gradient` and a user's own rules count as they should.
    """
    draft = current_trace().draft  # type: ignore[union-attr]
    seeds = [wrap(namespace(y.device).full(y.shape, 0, y.dtype)) for y in run.outputs]
    start = len(draft.equations)
    gradients = [whole(x._live()._data).variable for x in pull_back(run.outputs, seeds, run.inputs, False)]
    equations = draft.equations[start:]
    # Nothing reads this pass, so it is left out of the program, as long as it has no check to make.
    draft.equations[start:] = [
        x._replace(primitive="asarray") if x.primitive == "expect_no_nan" else x for x in equations
    ]
    inputs = InputValues(hidden=[whole(x._data).variable for x in (*run.inputs, *seeds)])
    # If the Jacobian is itself differentiated, a factor that is 0 may still have a slope.
    found = dependence(equations, [x._data.variable for x in seeds], gradients, inputs, not run.is_connected)
    # Under `vmap`, a gradient has the elements of all examples, which share one pattern.
    columns = [places % max(x.size, 1) + first for (places, _), x, first in zip(found, run.inputs, _starts(run.inputs))]
    shape = _starts(run.outputs)[-1], _starts(run.inputs)[-1]
    return Structure(np.concatenate([rows for _, rows in found]), np.concatenate(columns), shape).merged.structure


def _forward_passes(run: Recording, colours: np.ndarray, count: int) -> list[Tensor]:
    """For each output, its tangent for each colour.

    Masks keep an infinite slope out of the other colours. As in a loop (see `recording/joint.py`), the program does
    without them until it meets a NaN.
    """
    is_careful = run.is_connected or current_trace().care.is_on  # type: ignore[union-attr]
    level = new_level(count)
    level, seeds = level._replace(number=-1 - level.number), []
    for x, own in zip(run.inputs, _pieces(colours, run.inputs)):
        xp = batched(namespace(x.device))
        moves = np.equal.outer(np.arange(count), own)
        seed, mask = (xp.split(xp.asarray(each), level) for each in (moves.astype(x.dtype), moves))
        seeds.append(Partial(seed, mask) if is_careful else seed)
    tangents = swept(run, Sweep(run.is_connected), seeds)
    tables = [apply(JOIN, as_result(tangent, y), level) for tangent, y in zip(tangents, run.outputs)]
    return tables if is_careful else list(map(expecting_no_nan, tables))


def _reverse_passes(run: Recording, colours: np.ndarray, count: int) -> list[Tensor]:
    """For each input, its gradient for each colour."""

    def each_colour(level: Level) -> list[Tensor]:
        sums = []
        for y, own in zip(run.outputs, _pieces(colours, run.outputs)):
            is_chosen = wrap(namespace(y.device).asarray(np.equal.outer(np.arange(count), own)))
            sums.append(apply(WHERE, apply(SPLIT, is_chosen, level), y, 0).sum())
        return [apply(JOIN, x, level) for x in pull_back(sums, [None] * len(sums), run.inputs, run.is_connected)]

    return mapping(count, each_colour)


def _entries(run: Recording, pattern: Structure, colouring: Colouring) -> Tensor:
    """The values of the pattern's entries."""
    (m, n), (forward, reverse) = pattern.shape, colouring.counts
    tables = []
    for passes, colours, count in (
        (_forward_passes, colouring.columns, forward),
        (_reverse_passes, colouring.rows, reverse),
    ):
        if count:
            parts = [x.reshape(count, -1) for x in passes(run, colours, count)]
            tables.append(concatenate(parts, 1).flatten())
    rows, columns = pattern.rows, pattern.columns
    by_row, by_column = colouring.rows[rows].astype(int), colouring.columns[columns].astype(int)
    places = np.where(by_row < 0, by_column * m + rows, forward * m + by_row * n + columns)
    return apply(GETITEM, concatenate(tables or [run.inputs[0].flatten()]), (places,))


def _blocks(run: Recording, pattern: Structure, values: Tensor, is_plain: bool) -> list[list[csr_array]]:
    """An array for each output and input."""
    blocks: list[list[Any]] = []
    for top, bottom in itertools.pairwise(_starts(run.outputs)):
        blocks.append([])
        for x, (left, right) in zip(run.inputs, itertools.pairwise(_starts(run.inputs))):
            rows, columns = pattern.rows - top, pattern.columns - left
            (own,) = np.nonzero((rows >= 0) & (rows < bottom - top) & (columns >= 0) & (columns < right - left))
            part = (values if len(own) == pattern.size else apply(GETITEM, values, (own,))).to(dtype=x.dtype)
            structure = Structure(rows[own], columns[own], (bottom - top, right - left))
            blocks[-1].append(csr_array._of(part if run.is_connected else part.detach(), structure, is_plain=is_plain))
    return blocks


def sparse_jacobian(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    needs_reverse_mode: Callable[[Recording], bool],
) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def traced(*args: Any, **kwargs: Any) -> Any:
        trace: Any = current_trace()
        run = Recording("jacobian", function, args, kwargs, argnums, has_aux)
        while hasattr(trace, "outer"):
            trace = trace.outer
        if trace.sizes.lengths:
            raise TraceError("a sparse Jacobian has a pattern for each shape")
        if any(map(is_complex, (*run.inputs, *run.outputs))):
            raise TypeError("jacobian: sparse=True takes real arguments and results; use their .real and .imag apart")
        with Setting(RECORDING, True):
            pattern = _pattern(run)
            values = _entries(run, pattern, coloured(pattern, not needs_reverse_mode(run)))
            is_plain = not (run.is_connected or current_context().in_transform or current_context().levels)
            result = run.like_outputs([run.like_inputs(row) for row in _blocks(run, pattern, values, is_plain)])
        return (result, run.deliver(run.aux)) if has_aux else result

    # Eager code has no graph, so a call that keeps needing a new program must go on compiling.
    compiled = jit_or_else(traced, lambda cause: jit(traced))

    def call(*args: Any, **kwargs: Any) -> Any:
        context = current_context()
        if context.trace or not context.intercepts:
            return compiled(*args, **kwargs)
        with attaching(witnesses=(), lanes=None):  # under which `jit` would run eagerly
            return compiled(*args, **kwargs)

    vars(call).update({name: getattr(compiled, name) for name in ("programs", "explain", "clear_cache", "around")})
    return call

"""Traces the backward pass, or the tangents, of a jitted function that was called in eager code.

The forward trace is taken up again, with its tape. The new program's inputs are the gradients and the values that the
call kept, and it repeats as many of the forward equations as it needs besides.
"""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.control.inner_tape import pulled_back
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.call import CallOp, Request, Saved
from tapegrad.autograd.jit.launcher import Launcher
from tapegrad.autograd.jit.levels import Levels, levels_now
from tapegrad.autograd.jit.results import Results
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.recording.joint import expecting_no_nan
from tapegrad.autograd.recording.masks import Partial


def trace_backward(op: CallOp, request: Request, entry: Entry, parts: list[Tensor]) -> tuple[Trace, Launcher]:
    """The launcher takes `(entry, parts)` as its `args`, and returns a share and a mask for each wanted operand."""
    trace, saved = op.trace, Saved(*entry.out)
    trace.resume(request.is_careful)
    try:
        script = trace.script
        arrays, floats, levels, sizes = (script.let(f"args[0].out[{place}]") for place in range(len(saved)))
        trace.levels = Levels(script, f"{script.constant(levels_now)}({levels})", levels_now(saved.levels), op.levels)
        trace.levels.guard()
        trace.sizes.resume(saved.sizes, sizes)
        for place, variable in enumerate(op.kept):
            trace.feed_again(f"{arrays}[{place}]", variable)
        for place, number in enumerate(op.floats):
            number.rebind(saved.floats[place], script.let(f"{floats}[{place}]"))
        seeded = op.starts if request.sweep else op.ends
        shapes = [seeded[place].shape for place, has_mask in request.seeded for _ in range(1 + has_mask)]
        given = iter(
            [trace.bind_tensor(x, script.let(f"args[1][{i}]"), "a gradient", shapes[i]) for i, x in enumerate(parts)]
        )
        with trace.running():
            seeds = []
            for place, has_mask in request.seeded:
                value = next(given) if request.records else next(given)._data
                seeds.append((seeded[place], Partial(value, next(given)._data) if has_mask else value))
            results = [_as_result(trace, x) for x in (_tangents if request.sweep else _shares)(op, request, seeds)]
            known = {start: f"args[0].parents[{place}]" for place, start in enumerate(op.starts)}
            return trace, Launcher(trace, Results(trace, (), {}, known), tuple(results))
    finally:
        for start in op.starts:
            start.attachments().takes_mask = None
        trace.draft.close(may_resume=True)


def _shares(op: CallOp, request: Request, seeds: list[tuple[Entry, Any]]) -> list[Any]:
    for place, takes_mask in request.wanted:
        op.starts[place].attachments().takes_mask = takes_mask
    return pulled_back(seeds, [op.starts[place] for place, _ in request.wanted], op.inner_entries)


def _tangents(op: CallOp, request: Request, seeds: list[tuple[Entry, Any]]) -> list[Any]:
    """There is a seed, and a result, for each part of what the sweep carries."""
    kind, *places = request.sweep
    sweep = kind(request.records, *(op.trace.levels.own[place] for place in places))
    parts = (seed for _, seed in seeds)
    known = dict.fromkeys(op.starts) | {start: sweep.whole(parts) for start, _ in seeds[:: sweep.width]}
    found = sweep.run([op.ends[place] for place, _ in request.wanted[:: sweep.width]], known)
    return [part for x in found for part in ([None] * sweep.width if x is None else sweep.parts(x))]


def _as_result(trace: Trace, share: Any) -> tuple[Tensor | None, Tensor | None]:
    value, mask = (share.value, share.selected) if type(share) is Partial else (share, None)
    if value is None:
        return None, None
    value = expecting_no_nan(value) if trace.care.is_lacking else value
    tensor = value._live() if isinstance(value, Tensor) else wrap(value)
    return wrap(tensor._data, tensor._entry), None if mask is None else wrap(mask)

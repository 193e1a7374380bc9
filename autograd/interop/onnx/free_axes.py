"""Chooses the axes of the inputs that are free, and the lengths at which to trace them first."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tapegrad.autograd.interop.onnx.conditions import Condition
from tapegrad.autograd.interop.onnx.frozen_trace import Frozen, Input
from tapegrad.backends.compiler.ir.symbols import TraceError

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]
Freeze = Callable[[Sequence[Input], Sequence[int]], Frozen]

_MOST_GUESSES = 32


class Start(NamedTuple):
    """A first trace. `names` and `lengths` are those of the free axes. `warning` says why the batch is fixed."""

    inputs: list[Input]
    names: list[str]
    lengths: list[int]
    trace: Frozen
    warning: str = ""


def named_axes(dynamic_axes: DynamicAxes, name: str, ndim: int) -> dict[int, str]:
    """The names of the free axes of an input or an output."""
    axes = dynamic_axes.get(name, {})
    if not isinstance(axes, (Mapping, list, tuple)) or not all(isinstance(x, int) and -ndim <= x < ndim for x in axes):
        raise ValueError(
            f"onnx.export: dynamic_axes has {axes!r} for {name!r}, which has {ndim} axes; "
            "give a dict from axes to names, such as {0: 'batch'}, or a list of axes"
        )
    return {axis % ndim: str(axes[axis]) if isinstance(axes, Mapping) else f"{name}_{axis % ndim}" for axis in axes}


def _equalities(trace: Frozen) -> list[Condition]:
    return [x for x in trace.sizes.conditions.values() if x.is_equality]


def _built_in(trace: Frozen) -> list[Condition]:
    return [x for x in _equalities(trace) if x.unknown is not None and x.unknown < len(trace.sizes.lengths)]


def _most_general(freeze: Freeze, inputs: Sequence[Input], examples: Sequence[int]) -> Frozen:
    """The trace that assumes least about the free lengths.

    A length of 1 broadcasts, and one that happens to equal another may be taken for it, so other lengths than the
    example's are tried too.
    """
    trials = [[max(n, 2) for n in examples], [max(n, 2) + 1 + i for i, n in enumerate(examples)], list(examples)]
    trials.insert(2, [2 * n for n in trials[0]])
    found = []
    for lengths in dict.fromkeys(map(tuple, trials)):
        found.append(trace := freeze(inputs, lengths))
        if isinstance(trace.error, TraceError) or not (trace.error or _equalities(trace)):
            break
    working = [x for x in found if x.error is None]
    return min(working, key=lambda x: (len(_built_in(x)), len(_equalities(x))), default=found[-1])


def _fixed(freeze: Freeze, inputs: Sequence[Input], warning: str = "") -> Start:
    trace = freeze(inputs, [])
    if trace.error:
        raise trace.error
    return Start(list(inputs), [], [], trace, warning)


def as_declared(freeze: Freeze, inputs: Sequence[Input], dynamic_axes: DynamicAxes) -> Start:
    """Axes with the same name have the same length."""
    examples: dict[str, int] = {}
    freed = []
    for x in inputs:
        axes = named_axes(dynamic_axes, x.name, len(x.shape))
        for axis, name in axes.items():
            if examples.setdefault(name, x.shape[axis]) != x.shape[axis]:
                raise ValueError(
                    f"onnx.export: {name!r} is {examples[name]} long, but axis {axis} of {x.name!r}, which has that "
                    f"name too, is {x.shape[axis]} long; give another name to an axis that may differ"
                )
        freed.append(x._replace(free={axis: list(examples).index(name) for axis, name in axes.items()}))
    if not examples:
        return _fixed(freeze, inputs)
    names, lengths = list(examples), [max(n, 1) for n in examples.values()]
    trace = _most_general(freeze, freed, lengths)
    if trace.error:
        _fixed(freeze, inputs)  # whose error speaks of the user's own shapes
        raise trace.error
    if built_in := _built_in(trace):
        name = names[built_in[0].unknown or 0]
        raise TraceError(
            f"onnx.export: the axis {name!r} cannot be free, since {_reason(trace, built_in[0])}; "
            "leave it out of dynamic_axes, or change that line"
        )
    return Start(freed, names, lengths, trace)


def _reason(trace: Frozen, condition: Condition) -> str:
    if condition.unknown in trace.sizes.needs:
        return f"Python needs its length as a plain int ({trace.sizes.needs[condition.unknown]})"
    return f"the code holds for only one length ({condition.line})"


def _guesses(inputs: Sequence[Input], leader: Input, axis: int) -> Iterator[list[Input]]:
    """Each other input has the batch on its first axis, or on none, or on another that is as long."""
    options: list[list[dict[int, int]]] = []
    for x in inputs:
        alike = [i for i, n in enumerate(x.shape) if n == leader.shape[axis]]
        alike.sort(key=lambda i: i != axis)
        options.append([{axis: 0}] if x is leader else [{i: 0} for i in alike])
        options[-1].insert(int(x is leader or axis in alike), {})
    places = [range(1 if x is leader else len(each)) for x, each in zip(inputs, options)]
    choices = itertools.islice(itertools.product(*places), 10_000)
    for choice in sorted(choices, key=lambda choice: (sum(map(bool, choice)), sum(choice)))[:_MOST_GUESSES]:
        yield [x._replace(free=each[i]) for x, each, i in zip(inputs, options, choice)]


def with_free_batch(freeze: Freeze, inputs: Sequence[Input], is_batch_first: bool) -> Start:
    """The batch is the first axis of the first input, or its second for a layer that takes the sequence first."""
    leader = next((x for x in inputs if x.shape), None)
    if leader is None:
        return _fixed(freeze, inputs)
    has_batch = len(leader.shape) == (3 if leader.dtype.kind == "f" else 2)  # of vectors, or of token ids
    axis, reason, is_checked = int(has_batch and not is_batch_first), "", False
    size = leader.shape[axis]
    for freed in _guesses(inputs, leader, axis):
        trace = _most_general(freeze, freed, [max(size, 1)])
        if trace.error is None and not _built_in(trace):
            return Start(freed, ["batch"], [max(size, 1)], trace)
        if trace.error and not is_checked:
            _fixed(freeze, inputs)
            is_checked = True
        reason = reason or (str(trace.error) if trace.error else _reason(trace, _built_in(trace)[0]))
        if trace.sizes.needs:
            break
    warning = (
        f"onnx.export: the file takes only a length of {size} on axis {axis} of {leader.name!r}, since {reason}. "
        "If that axis is no batch, pass dynamic_axes={}"
    )
    return _fixed(freeze, inputs, warning)

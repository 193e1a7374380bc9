"""What the transforms share: one call of a function, recorded from fresh variables, and the form of its results."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.core.context import (
    RECORDING,
    current_context,
    current_trace,
    followed,
    is_grad_enabled,
)
from tapegrad.autograd.core.entry import history, next_number
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.ops.casting import as_float_tensor, positive
from tapegrad.autograd.pytrees import is_anything, is_continuous
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.paths import is_live_leaf
from tapegrad.autograd.recording.roles import like
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.transforms import gradients


def as_numbers(x: Any, complaint: str) -> Tensor:
    """`x` as a tensor. If it is no number or array, the error is `complaint`, with its type in place of {}."""
    try:
        return as_tensor(x)
    except TypeError as error:
        if hasattr(x, "shape"):
            raise
        raise TypeError(complaint.format("None" if x is None else f"a {type(x).__name__}")) from error


def _variable(caller: str, x: Any, stays_connected: bool) -> Tensor:
    """The argument with a fresh entry, so that its other uses do not count towards this gradient."""
    is_copy = type(x) is np.ndarray or type(x) is float  # as a tensor, it has values of its own already
    x = as_numbers(
        x,
        f"{caller}: expected real numbers and arrays, in lists, tuples, dicts and dataclasses, to differentiate by, "
        "but got {}; pass that as another argument, and for a module pass its state_dict() to nn.functional_call",
    )
    if stays_connected and x.requires_grad:
        return positive(x)
    return as_float_tensor(x if is_copy else x._off_tape()).requires_grad_()


def _argument(given: Any, variable: Tensor) -> Any:
    """What the function gets in place of `given`: a copy of its variable, which it is free to write to."""
    copy = positive(variable)
    if pandas_labels.has_own_arithmetic(given):
        return pandas_labels.Labelled(copy, pandas_labels.axes_of("grad", given))
    return copy if copy.shape or np.isscalar(given) else like(as_tensor(given), copy)


def as_plain(x: Any) -> Any:
    """A tensor as a NumPy array, or as a NumPy scalar if it has no axes."""
    if not isinstance(x, Tensor):
        return x
    trace = current_trace()
    return x.numpy()[()] if trace is None else trace.as_plain(x)


def gives_tensors(arguments: Any) -> bool:
    """Whether a transform called with these returns tensors, even for results that are not recorded."""
    return bool(current_context().in_transform) or any(isinstance(x, Tensor) for x in trees.leaves(arguments))


class Recording:
    """One call of a function, recorded from fresh variables in place of the arguments `argnums`.

    It `is_connected` if its results depend on a recorded tensor from outside, which must get its gradient too.
    """

    def __init__(
        self,
        caller: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        is_one = isinstance(argnums, (int, np.integer))
        places = [argnums] if type(argnums) is int else np.ravel(argnums).tolist()
        if not all(-len(args) <= i < len(args) for i in places):
            raise TypeError(f"{caller}: argnums is {argnums}, but the call has {len(args)} positional arguments")
        is_recording, self.start, arguments = is_grad_enabled(), next_number(), list(args)
        with Setting(RECORDING, True), pandas_labels.in_transform(differentiates=True):
            given = {i % len(args): pytrees.leaves(args[i], pytrees.is_variable) for i in places}
            variables = {i: [_variable(caller, x, is_recording) for x in each] for i, each in given.items()}
            chosen = [pytrees.refill(args[i], variables[i % len(args)], is_continuous) for i in places]
            self.variables = chosen[0] if is_one else tuple(chosen)
            self.inputs: list[Tensor] = [x for i in places for x in variables[i % len(args)]]
            for i, each in given.items():
                arguments[i] = pytrees.refill(args[i], map(_argument, each, variables[i]), is_continuous)
            with self._while_running():
                result = followed(function)(*arguments, **kwargs)
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(
                    f"{caller}: with has_aux=True the function must return a pair, not a {type(result).__name__}"
                )
            complaint = f"{caller}: the function returned {{}}; it must return real numbers or arrays"
            value = result[0] if has_aux else result
            if value is None:
                raise TypeError(complaint.format("None"))
            self.value = pytrees.map_leaves(lambda y: as_numbers(y, complaint), value, is_continuous)
        self.aux = pytrees.map_leaves(pandas_labels.unlabelled, result[1], is_anything) if has_aux else None
        self.outputs: list[Tensor] = pytrees.leaves(self.value, is_continuous)
        self._gives_tensors = gives_tensors((args, kwargs, *given.values()))

        entries = {x._entry for x in self.inputs}
        recorded = [x._live()._entry for x in (*self.outputs, *pytrees.leaves(self.aux)) if isinstance(x, Tensor)]
        past = history(filter(None, recorded), since=self.start) if is_recording else []
        self.is_connected = any(x.number < self.start or (is_live_leaf(x) and x not in entries) for x in past)

    def _while_running(self) -> contextlib.AbstractContextManager[None]:
        """Keeps forward mode from forgetting the tape of this call."""
        if follower := current_context().follower:
            follower.wait_for(self, self.start)
        return contextlib.nullcontext()

    def like_inputs(self, leaves: Iterable[Any]) -> Any:
        return pytrees.derivatives_like(self.variables, leaves)

    def like_outputs(self, leaves: Iterable[Any]) -> Any:
        return pytrees.derivatives_like(self.value, leaves)

    def deliver(self, results: Any, more_arguments: Any = (), is_connected: bool = False) -> Any:
        """The results as the caller should get them: recorded, as tensors off the tape, or as plain arrays."""
        if is_connected or self.is_connected:
            return results
        if self._gives_tensors or gives_tensors(pytrees.leaves(more_arguments)):
            return pytrees.map_leaves(lambda x: x.detach() if isinstance(x, Tensor) else x, results)
        return pytrees.map_leaves(as_plain, results)


def pull_back(outputs: list[Tensor], weights: list[Any], inputs: list[Tensor], create_graph: bool) -> list[Tensor]:
    """The gradient of the weighted outputs by each input, which is zero if none depends on it."""
    pairs = [(y, weight) for y, weight in zip(outputs, weights) if y.requires_grad]
    found: Any = [None] * len(inputs)
    if pairs:
        found = gradients.grad(
            [y for y, _ in pairs], inputs, [w for _, w in pairs], True, create_graph, allow_unused=True
        )
    return [x._off_tape().zero_() if slope is None else slope for x, slope in zip(inputs, found)]

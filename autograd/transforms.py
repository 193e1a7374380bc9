"""Function transforms: from a function to the function that computes its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd import gradients, trees
from tapegrad.autograd.modes import IN_TRANSFORM, RECORDING, current_trace, is_grad_enabled, setting
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.arithmetic import copy
from tapegrad.autograd.tape import Entry, history, next_number
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import FLOAT64


def _variable(x: Any, stays_connected: bool) -> Tensor:
    """The argument with a fresh entry, so that its other uses do not count towards this gradient."""
    x = as_tensor(x)
    if stays_connected and x.requires_grad:
        return x.copy()
    return x.detach().to(dtype=x.dtype if x.dtype.kind == "f" else FLOAT64).requires_grad_()


def _is_live_leaf(entry: Entry) -> bool:
    """Whether somebody could still read its gradient. Nobody can for the variables of a finished inner transform."""
    return entry.op is None and entry.tensor is not None and entry.tensor() is not None


def as_plain(x: Any) -> Any:
    """A tensor as a NumPy array, or as a NumPy scalar if it has no axes."""
    if not isinstance(x, Tensor):
        return x
    trace = current_trace()
    return x.numpy()[()] if trace is None else trace.as_plain(x)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `(value, gradient)`, or `((value, aux), gradient)`.

    >>> value, slope = tg.value_and_grad(lambda x: x**3)(2.0)
    >>> print(value, slope)
    8.0 12.0
    """
    if not callable(function):
        raise TypeError(
            f"grad: expected a function, but got a {type(function).__name__}; "
            "for the gradient of a computed tensor use tg.autograd.grad"
        )
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= i < len(args) for i in places):
            raise TypeError(f"grad: argnums is {argnums}, but the call has {len(args)} positional arguments")
        is_recording, start, arguments = is_grad_enabled(), next_number(), list(args)
        with setting(RECORDING, True), setting(IN_TRANSFORM, True):
            for i in places:
                arguments[i] = trees.map_leaves(lambda x: _variable(x, is_recording), args[i])
            variables = [arguments[i] for i in places]
            inputs = trees.leaves(variables)
            entries = {x._entry for x in inputs}
            # The function gets copies, which it is free to write to.
            for i in places:
                arguments[i] = trees.map_leaves(copy, arguments[i])
            result = function(*arguments, **kwargs)
            value, aux = _split(result, has_aux)

        entry = value._live()._entry
        recorded = [x._live()._entry for x in trees.leaves((value, aux)) if isinstance(x, Tensor)]
        past = history(filter(None, recorded), since=start) if is_recording else []
        is_connected = any(x.number < start or (_is_live_leaf(x) and x not in entries) for x in past)
        found = (
            gradients.grad(value, inputs, None, True, is_connected, allow_unused=True)
            if entry
            else [None] * len(inputs)
        )
        slopes = iter([x.detach().zero_() if slope is None else slope for x, slope in zip(inputs, found)])
        gradient = trees.map_leaves(
            lambda _: next(slopes), variables[0] if isinstance(argnums, int) else tuple(variables)
        )

        results = ((value, aux) if has_aux else value), gradient
        if is_connected:
            return results
        if IN_TRANSFORM.get() or any(isinstance(x, Tensor) for x in trees.leaves((args, kwargs))):
            return trees.map_leaves(lambda x: x.detach() if isinstance(x, Tensor) else x, results)
        return trees.map_leaves(as_plain, results)

    return transformed


def _split(result: Any, has_aux: bool) -> tuple[Tensor, Any]:
    if has_aux != (isinstance(result, (tuple, list)) and len(result) == 2):
        raise TypeError(
            f"grad: the function returned a {type(result).__name__}; it must return one number, "
            "or a pair (number, anything) with has_aux=True"
        )
    value = as_tensor(result[0] if has_aux else result)
    if value.size != 1:
        raise ValueError(f"grad: the function must return one number, but returned shape {value.shape}; sum it")
    return value, result[1] if has_aux else None


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that computes the gradient of `function`, which returns one number.

    `argnums` picks the arguments to differentiate by; each may be nested lists, tuples and dicts of
    arrays. With `has_aux`, `function` returns `(number, aux)` and the new one `(gradient, aux)`.
    Plain arrays and numbers in give plain ones out, unless the result depends on a recorded tensor.

    >>> print(tg.grad(tg.grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return transformed

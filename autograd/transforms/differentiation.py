"""`grad` and `value_and_grad` make the function for a gradient, and `stop_gradient` keeps a value out of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd import pytrees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop.pandas_labels import Labelled
from tapegrad.autograd.recording.roles import like
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.autograd.transforms.recorded_call import Recording, pull_back
from tapegrad.autograd.transforms.transformed import Transformed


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

    def transformed(*args: Any, **kwargs: Any) -> Any:
        run = Recording("grad", function, args, kwargs, argnums, has_aux)
        if not isinstance(run.value, Tensor):
            raise TypeError(
                f"grad: the function returned a {type(run.value).__name__}; it must return one number, "
                "or a pair (number, anything) with has_aux=True"
            )
        if run.value.size != 1:
            raise ValueError(
                f"grad: the function must return one number, but returned shape {run.value.shape}; "
                "sum it, or use tg.jacobian"
            )
        gradient = run.like_inputs(pull_back(run.outputs, [None], run.inputs, run.is_connected))
        return run.deliver((((run.value, run.aux) if has_aux else run.value), gradient))

    return Transformed.of(transformed, value_and_grad, function, argnums, has_aux)


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that computes the gradient of `function`, which returns one number.

    `argnums` picks the arguments to differentiate by; each may be nested lists, tuples, dicts and
    dataclasses of arrays. With `has_aux`, `function` returns `(number, aux)` and the new one `(gradient, aux)`.
    Plain arrays and numbers in give plain ones out, unless the result depends on a recorded tensor.

    >>> print(tg.grad(tg.grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(function, argnums, has_aux)

    def transformed(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return Transformed.of(transformed, grad, function, argnums, has_aux)


def stop_gradient(x: Any) -> Any:
    """The same values, through which no gradient passes. `x` may be nested containers of arrays.

    >>> print(tg.grad(lambda x: x * tg.stop_gradient(x))(3.0))
    3.0
    """

    def stopped(leaf: Any) -> Any:
        if type(leaf) is Labelled:
            return Labelled(stopped(leaf._value), leaf._axes)
        if not isinstance(leaf, Tensor):
            return leaf
        return weak(leaf._off_tape()) if type(leaf) is Weak else like(leaf, leaf._off_tape())

    return pytrees.map_leaves(stopped, x, pytrees.is_anything)

"""HIPS autograd's differential operators, and its way to define and to check an op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.transforms import differentiation, jacobians
from tapegrad.autograd.transforms import primitive as primitives
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.jacobians import jvp, vjp
from tapegrad.autograd.transforms.raveling import ravel_pytree

Function = Callable[..., Any]
"""It takes and gives numbers, arrays, tensors, or nested containers of them."""


def _of_one(fun: Function, argnum: int, args: Sequence[object], kwargs: dict[str, object]) -> Function:
    """`fun` of one of its arguments, with the others fixed."""
    return lambda x: fun(*args[:argnum], x, *args[argnum + 1 :], **kwargs)


def _with_argnum(transform: Function) -> Callable[..., Function]:
    def operator(fun: Function, argnum: int | Sequence[int] = 0) -> Function:
        return transform(fun, argnum)

    operator.__name__, operator.__doc__ = transform.__name__, f"`tg.{transform.__name__}`, with `argnum` for `argnums`."
    return operator


grad, value_and_grad = _with_argnum(differentiation.grad), _with_argnum(differentiation.value_and_grad)
jacobian, hessian = _with_argnum(jacobians.jacobian), _with_argnum(jacobians.hessian)


def elementwise_grad(fun: Function, argnum: int = 0) -> Function:
    """The gradient of the sum of `fun`'s results. For an elementwise function that is each element's slope."""
    return grad(lambda *args, **kwargs: np.sum(fun(*args, **kwargs)), argnum)


def hessian_vector_product(fun: Function, argnum: int = 0) -> Function:
    """The function that takes `fun`'s arguments and then a vector, and multiplies the Hessian by that vector."""

    def along(*args: Any, **kwargs: Any) -> Any:
        return np.sum(grad(fun, argnum)(*args[:-1], **kwargs) * args[-1])

    return grad(along, argnum)


def make_vjp(fun: Function, argnum: int = 0) -> Function:
    """`make_vjp(fun)(*args)` gives the function from a cotangent to the gradient, and the value."""

    def at(*args: Any, **kwargs: Any) -> tuple[Function, Any]:
        value, pull = vjp(_of_one(fun, argnum, args, kwargs), args[argnum])
        return lambda g: pull(g)[0], value

    return at


def make_jvp(fun: Function, argnum: int = 0) -> Function:
    """`make_jvp(fun)(*args)(v)` gives the value, and the derivative in the direction v."""
    return lambda *args, **kwargs: lambda v: jvp(_of_one(fun, argnum, args, kwargs), (args[argnum],), (v,))


def check_grads(fun: Function, argnum: int = 0, modes: Sequence[str] = ("fwd", "rev"), order: int = 2) -> Function:
    """The function that takes `fun`'s arguments, and raises if a derivative differs from finite differences."""
    if not modes or not {*modes} <= {"fwd", "rev"}:
        raise ValueError(f"check_grads: modes is {modes!r}; use a list of 'fwd', 'rev' or both")

    def check(*args: Any, **kwargs: Any) -> None:
        vector, unravel = ravel_pytree(args[argnum])

        def flat(x: Tensor) -> Tensor:
            return ravel_pytree(_of_one(fun, argnum, args, kwargs)(unravel(x)))[0]

        gradcheck(flat, (vector,), order=order)
        if "fwd" in modes:
            direction = np.random.default_rng(0).normal(size=vector.shape).astype(vector.dtype)
            pushed = jvp(flat, (vector,), (direction,))[1]
            pulled = vjp(flat, vector)[1](pushed)[0]
            np.testing.assert_allclose(np.vdot(pushed, pushed).real, np.vdot(pulled, direction).real, 1e-6, 1e-12)

    return check


def primitive(fun: Function) -> Function:
    """Makes a function of plain arrays one op. `defvjp` then gives it its rules."""
    makers: dict[int, Function | None] = {}

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        places = [i for i, x in enumerate(args) if isinstance(x, Tensor)]
        if not places:
            return fun(*args, **kwargs)

        def filled(operands: Sequence[object]) -> list[object]:
            given = dict(zip(places, operands))
            return [given.get(i, x) for i, x in enumerate(args)]

        def rule(place: int, g: Tensor, out: Tensor, *operands: Tensor) -> Any:
            if place not in makers:
                raise NotImplementedError(f"{call.__name__}: argument {place} has no rule; give it one with defvjp")
            maker = makers[place]
            return maker(out, *filled(operands), **kwargs)(g) if maker else np.zeros_like(filled(operands)[place])

        forward = functools.wraps(fun)(lambda *operands: fun(*filled(operands), **kwargs))
        rules = [functools.partial(rule, place) for place in places]
        return primitives.primitive(forward, *rules, differentiable=True)(*[args[i] for i in places])

    vars(call)["vjp_makers"] = makers
    return call


def defvjp(fun: Function, *makers: Function | None, argnums: Sequence[int] | None = None) -> None:
    """For each argument, `maker(ans, *args)` gives the function from the result's gradient to that argument's."""
    if not hasattr(fun, "vjp_makers"):
        raise TypeError(f"defvjp: {fun!r} is not a primitive; wrap it with tapegrad.hips.primitive first")
    fun.vjp_makers.update(zip(range(len(makers)) if argnums is None else argnums, makers, strict=True))

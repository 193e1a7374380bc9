"""`tg.primitive`: an op of the user's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OUT, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.errors import UsersOp, broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array


class FirstOrderOp(UsersOp):
    """Its rules cannot be differentiated, so a Jacobian through it must be taken in reverse mode."""


def _fitted(name: str, share: Array, x: Array, out: Array) -> Array:
    is_broadcast = not broadcast_problem(x.shape, out.shape) and np.broadcast_shapes(x.shape, out.shape) == out.shape
    if share.shape != x.shape and not (is_broadcast and share.shape == out.shape):
        raise ValueError(
            f"{name}: its rule returned shape {share.shape} for an operand of shape {x.shape}; "
            "return the operand's shape, or the result's if the operand was broadcast"
        )
    return share


def _opaque(name: str, function: Callable[..., Any], count: int) -> Op:
    """An op that calls a function on plain arrays, and raises if it is differentiated."""

    def refuse(*unused: Any) -> Array:
        raise RuntimeError(
            f"{name}: its rule runs on plain arrays, so it has no second derivative and no jvp; write the rule "
            "with functions that take tensors, and pass differentiable=True to tg.primitive"
        )

    return UsersOp(f"{name}'s rule", lambda xp, *arrays: xp.foreign(function, *arrays), [refuse] * count)


def primitive(
    function: Callable[..., Any], *rules: Callable[..., Any] | None, differentiable: bool = False
) -> Callable[..., Tensor]:
    """Makes an op of a function of plain arrays, given a rule for each of its operands.

    `rule(g, out, *operands)` returns the operand's share of the gradient `g`; None means that it has
    none. Rules get plain arrays, and then a second derivative raises. With `differentiable` they get
    tensors instead, and may call the new op. Keyword arguments go to the function and its rules.
    Under `jit` the function is called from the compiled program, and once beforehand on made-up values.

    >>> import scipy.special
    >>> j0 = tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x))
    >>> tg.gradcheck(j0, np.array([0.5, 2.0]))
    True
    """
    name = getattr(function, "__name__", "primitive")
    if not rules:
        raise TypeError(f"primitive: {name} needs a rule(g, out, *operands), or None, for each operand")

    def adapt(place: int, rule: Callable[..., Any]) -> Callable[..., Array]:
        def share(xp: Any, g: Array, out: Array, *operands: Array) -> Array:
            arrays = (g, out, *operands)
            if not differentiable:
                result = xp.run(_opaque(name, rule, len(arrays)), *arrays)
            elif xp.records:
                result = as_tensor(rule(*arrays))
            else:
                result = as_tensor(rule(*map(wrap, arrays)))._live()._data
            return _fitted(name, result, operands[place], out)

        return share

    @functools.wraps(function, updated=())
    def call(*operands: Any, **settings: Any) -> Tensor:
        if len(operands) != len(rules):
            raise TypeError(f"{name}: expected {len(rules)} operands, one for each rule, but got {len(operands)}")
        forward = functools.partial(function, **settings)
        shares = [rule and adapt(i, functools.partial(rule, **settings)) for i, rule in enumerate(rules)]
        kind = UsersOp if differentiable else FirstOrderOp
        op = kind(name, lambda xp, *arrays: xp.foreign(forward, *arrays), shares)
        op.reads = ((OUT, *op.places),) * op.arity  # a rule may read anything
        return apply(op, *operands)

    return call

"""`tg.primitive`: an op of the user's own."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.broadcasting import unbroadcast
from tapegrad.autograd.core.context import current_trace, followed
from tapegrad.autograd.core.op import OUT, Op, Rule
from tapegrad.autograd.core.tensor import wrap
from tapegrad.autograd.recording.errors import UsersOp, broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.transforms.declared_results import Declaration, DTypes, Shapes
from tapegrad.autograd.transforms.plain_rules import tangent_by_calls
from tapegrad.backends.arrays.dtypes import (
    FLOAT64,
    INEXACT,
    Array,
    as_numpy,
)
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.backends.compiler.ir.symbols import TraceError


class FirstOrderOp(UsersOp):
    """A user's op whose rules take plain arrays. They cannot be differentiated, and forward mode calls them often."""


def _plain(result: Any) -> Array:
    return NUMPY.asarray(result if type(result) in DEVICE_ARRAYS else as_numpy(result))


def _fitted(name: str, share: Array, x: Array, outs: Sequence[Array]) -> Array:
    def is_broadcast_to(shape: tuple[int, ...]) -> bool:
        return not broadcast_problem(x.shape, shape) and broadcast_shapes(x.shape, shape) == shape

    if share.shape != x.shape and not any(share.shape == out.shape and is_broadcast_to(out.shape) for out in outs):
        raise ValueError(
            f"{name}: its rule returned shape {share.shape} for an operand of shape {x.shape}; "
            "return the operand's shape, or the result's if the operand was broadcast"
        )
    return share


class _Call:
    """One use of a primitive, with its keyword arguments. Its op learns how many results it has as it runs.

    On the tape, the results that have gradients must come first. `_places` says where each of the function's went.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        differentiable: bool,
        declare: Callable[[Sequence[Array]], Declaration] | None,
    ) -> None:
        self._name, self._function, self._declare, self._differentiable = name, function, declare, differentiable
        self._is_tuple, self._places = False, [0]

    def record(self, rules: Sequence[Callable[..., Any] | None], operands: Sequence[Any]) -> Any:
        shares = [rule and functools.partial(self._share, i, rule) for i, rule in enumerate(rules)]
        op = (UsersOp if self._differentiable else FirstOrderOp)(self._name, self._forward, shares)
        op.reads = ((OUT, *op.places),) * op.arity  # a rule may read anything
        self._op: Op = weakref.proxy(op)  # which holds this object, so a cycle would keep both alive
        return self._in_order(apply(op, *operands))

    def _forward(self, xp: Namespace, *operands: Array) -> Any:
        declared = self._declare(operands) if self._declare else None

        def run(*arrays: np.ndarray) -> tuple[Array, ...]:
            result = self._function(*arrays)
            self._is_tuple = isinstance(result, tuple)
            results = tuple(map(_plain, result if self._is_tuple else [result]))
            return declared.checked(results, self._is_tuple) if declared else results

        def outline(*arrays: np.ndarray) -> tuple[Any, ...]:
            results = run(*arrays)
            shapes = tuple([x.shape for x in results])
            return shapes if self._is_tuple else shapes[0], tuple([x.dtype for x in results])

        run.__name__ = self._name
        try:
            results = xp.foreign(run, operands, declared and declared.types)
        except TraceError:  # it has failed on made-up values, so the program must find this call's
            trace = current_trace()
            if declared or trace is None or (found := trace.ask(outline, operands)) is None:
                raise
            declared = Declaration(self._name, found[0], found[1], operands, {})
            results = xp.foreign(run, operands, declared.types)
        self._is_tuple = declared.is_tuple if declared else self._is_tuple
        if not self._is_tuple:
            return results[0]
        everything = list(results)
        if all(x.dtype.kind not in INEXACT for x in results):  # the tape needs one result that could have a gradient
            everything.append(xp.full((), 0, FLOAT64))
        order = sorted(range(len(everything)), key=lambda i: everything[i].dtype.kind not in INEXACT)
        self._places = [order.index(i) for i in range(len(results))]
        self._op.results = tuple([f"{self._name}[{i}]" for i in order if everything[i].dtype.kind in INEXACT])
        return tuple([everything[i] for i in order])

    def _in_order(self, results: Any) -> Any:
        """The op's results, as the function returned them."""
        return tuple([results[i] for i in self._places]) if self._is_tuple else results

    def _share(self, place: int, rule: Callable[..., Any], xp: Namespace, g: Any, out: Any, *operands: Array) -> Array:
        gs, outs, is_tuple = [g], [out], self._is_tuple
        if is_tuple:
            given, outs = self._in_order([*g, *[None] * len(out)]), self._in_order(out)
            gs = [xp.full(x.shape, 0, x.dtype) if each is None else each for each, x in zip(given, outs)]
        arrays, count = (*gs, *outs, *operands), len(outs)

        rule = followed(rule) if self._differentiable else rule

        def call(*flat: Any) -> Any:
            return rule(flat[:count], flat[count : 2 * count], *flat[2 * count :]) if is_tuple else rule(*flat)

        def on_plain_arrays(*flat: Array) -> Array:
            return _fitted(self._name, _plain(call(*flat)), flat[2 * count + place], flat[:count])

        if not self._differentiable:
            return xp.run(_plain_rule(self._name, on_plain_arrays, count, len(arrays), 2 * count + place), *arrays)
        share = as_tensor(call(*arrays)) if xp.records else as_tensor(call(*map(wrap, arrays)))._live()._data
        return _fitted(self._name, share, operands[place], outs)


def _plain_rule(name: str, rule: Callable[..., Array], gradients: int, count: int, place: int) -> Op:
    """An op that calls a rule on `count` plain arrays, to get the share of the one at `place`.

    The first are its `gradients`. It is linear in those, and its derivative by one of them is what forward mode needs.
    """

    def share(*arrays: np.ndarray) -> tuple[Array]:
        return (unbroadcast(NUMPY, rule(*arrays), arrays[place]),)  # type: ignore[arg-type]

    def by_gradient(which: int, xp: Namespace, g: Array, out: Array, *arrays: Array) -> Array:
        def pushed(tangent: np.ndarray, *rest: np.ndarray) -> tuple[Array]:
            def of_one(gradient: np.ndarray) -> Array:
                each = [gradient if i == which else np.zeros_like(x) for i, x in enumerate(rest[:gradients])]
                return rule(*[x.copy() for x in (*each, *rest)])

            return (tangent_by_calls(of_one, np.asarray(tangent), np.asarray(rest[which])),)

        return xp.run(_opaque(name, pushed, [], 1 + count - gradients, 1 + which), g, *arrays[gradients:])

    op = _opaque(name, share, [functools.partial(by_gradient, i) for i in range(gradients)], count, place)
    op.reads = (op.places[gradients:],) * gradients + op.reads[gradients:]
    return op


def _opaque(name: str, rule: Callable[..., tuple[Array]], known: list[Rule], count: int, like: int) -> Op:
    """An op that calls Python on plain arrays. Its result is `like` one operand. Few have `known` rules."""

    def forward(xp: Namespace, *arrays: Array) -> Array:
        return xp.foreign(rule, arrays, [(arrays[like].shape, arrays[like].dtype)])[0]

    def refuse(*unused: Any) -> Array:
        raise RuntimeError(
            f"{name}: its rule runs on plain arrays, so it has no second derivative; write the rule "
            "with functions that take tensors, and pass differentiable=True to tg.primitive"
        )

    rule.__name__ = f"{name}'s rule"
    return UsersOp(rule.__name__, forward, [*known, *[refuse] * (count - len(known))])


def primitive(
    function: Callable[..., Any],
    *rules: Callable[..., Any] | None,
    differentiable: bool = False,
    shape: Shapes | Callable[..., Shapes] | None = None,
    dtype: DTypes = None,
) -> Callable[..., Any]:
    """Makes an op of a function of plain arrays, given a rule for each of its operands.

    `rule(g, out, *operands)` returns the operand's share of the gradient `g`; None means that it has
    none. Rules get plain arrays, and then a second derivative raises. With `differentiable` they get
    tensors instead, and may call the new op. Keyword arguments go to the function and its rules.

    If the function returns a tuple, so does the op. Then `g` and `out` are tuples too, and `g` has zeros
    for a result that was not used.

    `shape` declares the shape of the result, or a list of shapes for several. It may be a function, which
    gets arrays of zeros like the operands. So may `dtype`, which by default is that of the float operands.
    Without `shape`, `jit` calls the function once beforehand on made-up values, to learn both. If it
    raises on those, it is called on the real ones, which takes one more program.

    >>> import scipy.special
    >>> j0 = tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x), shape=lambda x: x.shape)
    >>> tg.gradcheck(j0, np.array([0.5, 2.0]))
    True
    """
    name = getattr(function, "__name__", "primitive")
    if not rules:
        raise TypeError(f"primitive: {name} needs a rule(g, out, *operands), or None, for each operand")
    if shape is None and dtype is not None:
        raise TypeError(f"primitive: {name} declares a dtype but no shape; pass shape= too")

    @functools.wraps(function, updated=())
    def call(*operands: Any, **settings: Any) -> Any:
        if len(operands) != len(rules):
            raise TypeError(f"{name}: expected {len(rules)} operands, one for each rule, but got {len(operands)}")
        forward = functools.partial(function, **settings)
        bound = [rule and functools.partial(rule, **settings) for rule in rules]
        declare = None if shape is None else functools.partial(Declaration, name, shape, dtype, settings=settings)
        return _Call(name, forward, differentiable, declare).record(bound, operands)

    return call

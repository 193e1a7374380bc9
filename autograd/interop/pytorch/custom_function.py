"""`tg.autograd.Function`: an op of the user's own, written as in PyTorch."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, current_trace, followed, is_grad_enabled
from tapegrad.autograd.core.op import OUT
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.recording.errors import UsersOp
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import made
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.dtypes import INEXACT, Array
from tapegrad.backends.arrays.namespace import Namespace


class FunctionContext:
    """The `ctx` that `forward` fills for `backward`. It takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant_results: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """`backward` finds them in `ctx.saved_tensors`."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *results: Tensor) -> None:
        """These results get no gradient."""
        self._constant_results = results


class Function:
    """The base of an op with a gradient rule of your own. Give it two static methods, and call it by `apply`.

    `forward(ctx, *inputs)` is not recorded. `backward(ctx, *gradients)` gets the gradient of each result, and returns
    that of each input, or None. Both compute with tensors, so the op works under `jit` and `vmap`.

    >>> class RoundThrough(tg.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return x.round()
    ...     @staticmethod
    ...     def backward(ctx, gradient):
    ...         return gradient
    >>> x = Tensor(1.4, requires_grad=True)
    >>> (3 * RoundThrough.apply(x)).backward()
    >>> x.grad
    Tensor(3.)
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    setup_context: Callable[..., None]
    """If there is one, `forward` gets no `ctx`, and `setup_context(ctx, inputs, output)` fills that afterwards."""

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """What `forward` returns, on the tape."""
        trace = current_trace()
        forward, backward, setup = (
            trace.field(cls, name) if trace else getattr(cls, name, None)
            for name in ("forward", "backward", "setup_context")
        )
        if forward is None or backward is None:
            raise TypeError(f"{cls.__name__}: a Function needs the static methods forward and backward")
        ctx = FunctionContext(tuple([isinstance(x, Tensor) and x.requires_grad for x in inputs]))
        with Setting(RECORDING, False):
            output = followed(forward)(*inputs) if setup else followed(forward)(ctx, *inputs)
            if setup:
                followed(setup)(ctx, inputs, output)
        results = output if isinstance(output, tuple) else (output,)
        results = _Call(cls.__name__, backward, ctx, inputs).record(results)
        return results if isinstance(output, tuple) else results[0]


def _place(x: Any, among: Sequence[Any]) -> int | None:
    return next((i for i, y in enumerate(among) if y is x), None)


class _Call:
    """One use of a Function, as an op that is handed its results.

    The operands are the inputs that need gradients, the results, and all other tensors of `ctx`. So the tape holds what
    `backward` reads, as it does for any op, and `ctx` keeps only their places.
    """

    def __init__(self, name: str, backward: Callable[..., Any], ctx: FunctionContext, inputs: tuple[Any, ...]) -> None:
        self._name, self._backward, self._ctx, self._inputs = name, backward, ctx, inputs
        self._wanted = [i for i, needs in enumerate(ctx.needs_input_grad) if needs]
        self._arrived: object = None
        self._shares: dict[int, Any] = {}

    def record(self, results: tuple[Any, ...]) -> tuple[Any, ...]:
        inputs, constants = [self._inputs[i] for i in self._wanted], vars(self._ctx).pop("_constant_results")
        self._moving = [
            i
            for i, x in enumerate(results)
            if isinstance(x, Tensor) and x.dtype.kind in INEXACT and _place(x, constants) is None
        ]
        plain = [x._off_tape() if isinstance(x, Tensor) else x for x in results]
        if not (inputs and self._moving and is_grad_enabled()):
            return tuple(plain)
        self._layouts = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in results]
        operands = [*inputs, *(results[i] for i in self._moving)]
        count, end = len(inputs), len(operands)

        def stored(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            if _place(x, operands) is None:
                operands.append(x)
            return _Stored(_place(x, operands) or 0, _place(x, self._inputs) is not None)

        vars(self._ctx).update(trees.map_leaves(stored, vars(self._ctx)))
        places = {x.place for x in trees.leaves(vars(self._ctx)) if type(x) is _Stored}
        self._inputs = (None,) * len(self._inputs)
        rules = [functools.partial(self._share, i, x.shape) for i, x in zip(self._wanted, inputs)]
        op = UsersOp(self._name, lambda xp, *arrays: arrays[count:end], [*rules, *[None] * (len(operands) - count)])
        op.results = tuple([f"{self._name}[{i}]" if len(results) > 1 else self._name for i in self._moving])
        op.reads = (tuple({OUT if count <= i < end else i for i in places} | {OUT}),) * op.arity
        for i, x in zip(self._moving, apply(op, *inputs, *(x._off_tape() for x in operands[count:]))):
            plain[i] = x
        return tuple(plain)

    def _share(
        self, place: int, shape: Any, xp: Namespace, g: tuple[Array | None, ...], out: Any, *args: Array
    ) -> Array:
        if g is not self._arrived:  # the first of the rules in this pass
            self._arrived, self._shares = g, self._run(xp, g, out, args)
        share = self._shares.pop(place)
        if not self._shares:
            self._arrived = None
        if share is None:
            return xp.full(shape, 0, args[self._wanted.index(place)].dtype)
        if not broadcasts_to(shape, share.shape):
            raise ValueError(
                f"{self._name}.backward: it returned shape {share.shape} for input {place} of shape {shape}; "
                "return the input's shape, or one that the input was broadcast to"
            )
        return share if xp.records else share._live()._data

    def _run(self, xp: Namespace, g: tuple[Array | None, ...], out: Any, args: tuple[Array, ...]) -> dict[int, Any]:
        count, ctx = len(self._wanted), copy.copy(self._ctx)

        def tensor(x: Array) -> Tensor:
            return x if isinstance(x, Tensor) else wrap(x)

        def recalled(x: Any) -> Any:
            if type(x) is not _Stored:
                return x
            if 0 <= x.place - count < len(self._moving):
                return tensor(out[x.place - count])
            found = tensor(args[x.place])
            lacks_history = xp.records and not x.is_input and found.dtype.kind in INEXACT
            return self._without_slope(found, tensor(out[0])) if lacks_history else found

        arrived = dict(zip(self._moving, g))
        with Setting(RECORDING, xp.records):
            vars(ctx).update(trees.map_leaves(recalled, vars(ctx)))
            gradients = [
                layout and tensor(xp.full(layout[0], 0, layout[1]) if arrived.get(i) is None else arrived[i])
                for i, layout in enumerate(self._layouts)
            ]
            is_linked = xp.records and any(x is not None and x.requires_grad for x in gradients)
            shares = followed(self._backward)(ctx, *[x if x is None else x.copy() for x in gradients])
        shares = shares if isinstance(shares, tuple) else (shares,)
        if len(shares) < len(self._inputs) or any(x is not None for x in shares[len(self._inputs) :]):
            raise ValueError(
                f"{self._name}.backward: it returned {len(shares)} gradients for {len(self._inputs)} inputs; "
                "return one for each, with None for those that have none"
            )
        found = {i: None if shares[i] is None else as_tensor(shares[i]) for i in self._wanted}
        if is_linked and any(x is not None and not x.requires_grad for x in found.values()):
            raise RuntimeError(
                f"{self._name}.backward: its result was not recorded, so it has no second derivative and no jvp; "
                "compute it from its arguments with functions that take tensors, or return None for zeros"
            )
        return found

    def _without_slope(self, x: Tensor, result: Tensor) -> Tensor:
        """A tensor that `forward` has computed on the way. It depends on the inputs, but nobody has recorded how."""

        def refuse(*unused: Any) -> Array:
            raise RuntimeError(
                f"{self._name}: its backward reads floats that are neither inputs nor results, so it has no second "
                "derivative; save the inputs, and compute the rest again in backward"
            )

        return apply(UsersOp(self._name, lambda xp, x, result: x, [None, refuse]), x, result)


class _Stored:
    """Stands in `ctx` for the operand at some place."""

    def __init__(self, place: int, is_input: bool) -> None:
        self.place, self.is_input = place, is_input


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """What older programs wrap their tensors in: the same values, as a new leaf."""
    return made(data._off_tape()).requires_grad_(requires_grad)

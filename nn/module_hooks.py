"""Functions that run when a module does, forward or backward."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

from tapegrad.autograd.core.context import followed, is_grad_enabled
from tapegrad.autograd.core.entry import new_entry
from tapegrad.autograd.core.grads import as_gradient
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.several import picked
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.operands import namespace
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace

Gradients = tuple[Tensor | None, ...]


class Hook:
    """A function, and the moment at which it runs: "forward_pre", "forward" or "full_backward"."""

    def __init__(self, moment: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(
                f"register_{moment}_hook: expected a function, but got a {type(function).__name__}; pass f, not f(x)"
            )
        self.moment, self.function = moment, function

    def run(self, default: Any, *args: Any) -> Any:
        result = followed(self.function)(*args)
        return default if result is None else result


class Hooked(Protocol):
    """What the hooks ask of a module."""

    _hooks: tuple[Hook, ...]

    def forward(self, *args: Any, **kwargs: Any) -> Any: ...


class ModuleHookHandle:
    """Adds a hook to a module, until `remove()` or the end of a `with` block."""

    def __init__(self, module: Hooked, hook: Hook) -> None:
        module._hooks = (*module._hooks, hook)
        self._module, self._hook = weakref.ref(module), hook

    def remove(self) -> None:
        """Takes the hook off the module."""
        module = self._module()
        if module is not None and self._hook in module._hooks:
            module._hooks = tuple(hook for hook in module._hooks if hook is not self._hook)
            if not module._hooks:
                del module._hooks  # so that programs compiled before the hook suit the module again

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _as_tuple(x: Any) -> tuple[Any, ...]:
    return x if isinstance(x, tuple) else (x,)


def call_with_hooks(module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    before, after, backward = (
        [hook for hook in module._hooks if hook.moment == moment]
        for moment in ("forward_pre", "forward", "full_backward")
    )
    for hook in before:
        args = _as_tuple(hook.run(args, module, args))
    watch = _BackwardWatch(module, backward) if backward and is_grad_enabled() else None
    if watch:
        args = watch.inputs(args)
    output = module.forward(*args, **kwargs)
    for hook in after:
        output = hook.run(output, module, args, output)
    return watch.outputs(output) if watch else output


class _BackwardWatch:
    """Runs the backward hooks of one call, once the gradients of its outputs and inputs are both known."""

    def __init__(self, module: Hooked, hooks: list[Hook]) -> None:
        self.module, self.hooks = module, hooks
        self.grad_output: Gradients = ()

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.count, self.has_inputs = len(args), any(map(_needs_gradient, args))
        return _Junction(self._run).lead(args)

    def outputs(self, output: Any) -> Any:
        if not isinstance(output, (Tensor, tuple)):
            raise TypeError(
                f"{type(self.module).__name__} has a backward hook but returned a {type(output).__name__}; "
                "return a tensor or a tuple of them"
            )
        outputs = _Junction(self._note).lead(_as_tuple(output))
        return getattr(output, "_make", tuple)(outputs) if isinstance(output, tuple) else outputs[0]

    def _note(self, grad_output: Gradients) -> Gradients:
        self.grad_output = grad_output
        if not self.has_inputs:
            self._run((None,) * self.count)
        return grad_output

    def _run(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, ()
        for hook in self.hooks if grad_output else ():  # a higher derivative can bypass the outputs
            grad_input = _as_tuple(hook.run(grad_input, self.module, grad_input, grad_output))
            if len(grad_input) != self.count:
                raise ValueError(
                    f"a backward hook of {type(self.module).__name__} returned {len(grad_input)} gradients "
                    f"for {self.count} inputs; return one for each, or None to change nothing"
                )
        return grad_input


def _needs_gradient(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


class _Junction:
    """Leads several tensors, unchanged, through one op. There `change` sees all their gradients at once."""

    def __init__(self, change: Callable[[Gradients], Gradients]) -> None:
        self.change = change
        self.leaving: dict[int, Tensor | None] = {}

    def lead(self, values: Sequence[Any]) -> tuple[Any, ...]:
        tensors = {i: x._live() for i, x in enumerate(values) if _needs_gradient(x)}
        self.count, self.places = len(values), list(tensors)
        self.arrived_last: object = None
        rules = [functools.partial(self._rule, i, (x.shape, x.dtype, x.device)) for i, x in tensors.items()]
        op = Op("hook", lambda xp, *arrays: arrays, rules, results=["hook"] * len(tensors))
        entry = new_entry((), FLOAT64, op, [x._entry for x in tensors.values()])
        results = dict(zip(tensors, picked(entry, [x._data for x in tensors.values()])))
        return tuple([results.get(i, x) for i, x in enumerate(values)])

    def _rule(
        self, i: int, layout: tuple[Shape, DType, str], xp: Namespace, g: tuple[Array | None, ...], out: None
    ) -> Array:
        if g is not self.arrived_last:  # the first of the rules in this pass
            arrived = {i: x if xp.records else wrap(x) for i, x in zip(self.places, g) if x is not None}
            self.leaving = dict(enumerate(self.change(tuple(map(arrived.get, range(self.count))))))
        shape, dtype, device = layout  # the tensors need not all be on the device of `xp`
        zeros, gradient = wrap(namespace(device).full(shape, 0, dtype)), self.leaving.pop(i)
        self.arrived_last = None if i == self.places[-1] else g
        gradient = zeros if gradient is None else as_gradient("backward hook", gradient, zeros)
        return gradient if xp.records else gradient._data

"""Calls a module as a function of its parameters."""

from __future__ import annotations

import copy
import types
from collections.abc import Mapping
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.jit.function import jit
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.transforms.transformed import Transformed
from tapegrad.nn.module import Module, holds_parameters
from tapegrad.nn.parameter import as_state


def functional_call(
    module: Module, parameters: Mapping[str, ArrayLike], args: Any = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """`module(*args, **kwargs)` with these tensors, named as in `state_dict`, in place of its own.

    The module is not changed: batch norm updates the statistics that it is given. `args` is a tuple, or
    the one argument.

    >>> model = nn.Linear(3, 1)
    >>> def loss(parameters, x):
    ...     return nn.functional_call(model, parameters, x).sum()
    >>> per_example = tg.vmap(tg.grad(loss), in_axes=(None, 0))(model.state_dict(), tg.randn(5, 3))
    >>> per_example["weight"].shape
    (5, 1, 3)
    """
    buffers = dict(module.named_buffers())
    own = module._state() | buffers
    if unknown := [name for name in parameters if name not in own]:
        raise ValueError(f"functional_call: this {type(module).__name__} has no {unknown}; use the names {list(own)}")
    swaps: dict[int, Any] = {}
    for name, given in parameters.items():
        tensor = as_state(given) if name in buffers else as_tensor(given)
        if tensor.shape != own[name].shape:
            raise ValueError(
                f"functional_call: {name} has shape {own[name].shape}, but got {tensor.shape}; make them equal"
            )
        # A tied weight has several names. Each has its own copy in a `state_dict`, and the first stands for all.
        swaps.setdefault(id(own[name]), tensor)
    return _swapped(module, swaps)(*(args if isinstance(args, tuple) else (args,)), **kwargs or {})


def _swapped(x: Any, swaps: dict[int, Any]) -> Any:
    """A shallow copy of a tree of modules, so that other threads and traces never see the change."""
    if id(x) in swaps:
        return swaps[id(x)]
    if isinstance(x, Module):
        twin = swaps[id(x)] = copy.copy(x)
        vars(twin).update({name: _swapped(value, swaps) for name, value in vars(x).items()})
        return twin
    if isinstance(x, Transformed):
        function = _swapped(x.__wrapped__, swaps)
        if function is x.__wrapped__:
            return x
        return function if x.transform is jit else x.transform(function, *x.options)  # `jit` would compile each time
    if isinstance(x, types.MethodType) and id(x.__self__) in swaps:
        return types.MethodType(x.__func__, swaps[id(x.__self__)])
    if (pairs := trees.children(x)) is not None:
        return trees.rebuild(type(x), x, [_swapped(item, swaps) for _, item in pairs])
    if not holds_parameters(x):
        return x
    # A module also finds its parameters in deques, and in subclasses of tuples, lists and dicts.
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [_swapped(item, swaps) for item in x])
    container = copy.copy(x)
    for key, item in x.items() if isinstance(x, dict) else enumerate(x):
        container[key] = _swapped(item, swaps)
    return container

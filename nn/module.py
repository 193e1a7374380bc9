"""`Module`: an object that finds the parameters and the other modules among its attributes."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, Self, TypeVar
from weakref import ref

from tapegrad.autograd import trees
from tapegrad.autograd.core.entry import next_number
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.jit.watch import Watched, asked_again, guards_itself
from tapegrad.autograd.ops.casting import split_target
from tapegrad.autograd.recording.roles import SNAPSHOT
from tapegrad.backends.arrays.dtypes import INEXACT, complex_dtype, is_complex
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.nn.module_errors import note_failure
from tapegrad.nn.module_hooks import Hook, ModuleHookHandle, call_with_hooks
from tapegrad.nn.module_state import KeyReport, load_state
from tapegrad.nn.module_table import tabulate
from tapegrad.nn.parameter import Parameter, as_state
from tapegrad.nn.unpickling import restore_attributes

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

_CONTAINERS = (list, tuple, dict, deque)


@asked_again
def _has_any(container: Any, kind: Any) -> bool:
    items = container.values() if isinstance(container, dict) else container
    return any(_has_any(x, kind) if isinstance(x, _CONTAINERS) else isinstance(x, kind) for x in items)


def holds_parameters(x: Any) -> bool:
    """Whether `x` is a container in which a module would find parameters or other modules."""
    return isinstance(x, _CONTAINERS) and _has_any(x, (Parameter, Module))


def _flatten(name: str, value: Any, kind: type) -> Iterator[tuple[str, Any]]:
    """An attribute if it is of this kind, or such items of the containers that it is made of."""
    if isinstance(value, kind):
        yield name, value
    elif isinstance(value, _CONTAINERS) and _has_any(value, kind):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{name}.{key}", item, kind)


@guards_itself
def _now() -> int:
    return next_number()


@guards_itself
def _note_call(module: Module, output: Any, start: int) -> None:
    """For `tg.draw`: this module made the entries from `start` up to those that it returns."""
    for x in (output,) if isinstance(output, Tensor) else trees.leaves(output):
        if (entry := getattr(x, "_entry", None)) is not None and entry.number > start:
            entry.calls = type(module), ref(module), start, entry.calls


class _Forwarding(Protocol[P, R]):
    """Tells type checkers that calling a module takes and returns what its own `forward` does."""

    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Module(Watched):
    """The base of layers and models. Set parameters and modules as attributes, and define `forward`.

    Those in plain lists, tuples and dicts are found too. A type checker knows of a buffer only if the class
    declares it, as in `running_mean: Tensor`.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(3).item(), list(Scale().state_dict())
    (6.0, ['factor'])
    """

    training = True
    _keeps_its_dict = True
    _buffers: tuple[str, ...] = ()
    _unsaved: tuple[str, ...] = ()  # the buffers that `state_dict` leaves out
    _hooks: tuple[Hook, ...] = ()

    def __init__(self) -> None:
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define forward(self, x)")

    def __call__(self: _Forwarding[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs `forward`, with any hooks around it."""
        module: Any = self
        start = _now()
        try:
            output = call_with_hooks(module, args, kwargs) if module._hooks else module.forward(*args, **kwargs)
        except Exception as error:
            note_failure(module, error)
            raise
        _note_call(module, output, start)
        return output

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__dict__":  # the guards of `jit` hold the dict itself, so that is refilled and not replaced
            attributes = dict(value)
            vars(self).clear()
            return vars(self).update(attributes)
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, (Parameter, Module, type(None))):
            raise TypeError(
                f"{type(self).__name__}.{name} is a Parameter, and a {type(value).__name__} in its place would not "
                f"be trained; wrap it in nn.Parameter, or change the values with .{name}.data = ..."
            )
        for item in value if isinstance(value, (list, tuple)) else (value,):
            inner = getattr(item, "__wrapped__", None) if callable(item) else None
            if isinstance(inner, Module) and inner not in self.modules():
                raise TypeError(
                    f"{type(self).__name__}.{name}: a wrapped module hides its parameters, so they would not be "
                    "trained or saved; set the module itself, and jit the whole model"
                )
        if name in self._buffers and value is not None:
            value = as_state(value)
        super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with state_lock:
            return copy._reconstruct(self, memo, *self.__reduce_ex__(4))  # type: ignore[attr-defined]

    def __setstate__(self, state: Any) -> None:
        restore_attributes(self, state)
        for name in self._buffers:  # release 0.1.0 pickled buffers as plain tensors
            if isinstance(buffer := vars(self).get(name), Tensor):
                as_state(buffer)

    def register_buffer(self, name: str, tensor: ArrayLike | None, persistent: bool = True) -> None:
        """Sets an attribute that follows `to` but is not trained. If `persistent`, `state_dict` includes it."""
        self._buffers = (*self._buffers, name)
        self._unsaved = tuple(x for x in self._unsaved if x != name) + (() if persistent else (name,))
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Sets a parameter as an attribute."""
        self._register("register_parameter", name, param, Parameter)

    def add_module(self, name: str, module: Module | None) -> None:
        """Sets a module as an attribute."""
        self._register("add_module", name, module, Module)

    register_module = add_module

    def _register(self, caller: str, name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{caller}: {name} is a {type(value).__name__}; pass an nn.{kind.__name__}, or None")
        setattr(self, name, value)

    # Hooks. Each returns a handle, whose `remove()` takes the hook off again.

    def register_forward_pre_hook(self, hook: Callable[[Any, Any], object]) -> ModuleHookHandle:
        """Calls `hook(module, args)` before `forward`. What it returns, unless None, replaces the arguments."""
        return ModuleHookHandle(self, Hook("forward_pre", hook))

    def register_forward_hook(self, hook: Callable[[Any, Any, Any], object]) -> ModuleHookHandle:
        """Calls `hook(module, args, output)` after `forward`. What it returns, unless None, replaces the output.

        >>> layer = nn.Linear(4, 3)
        >>> with layer.register_forward_hook(lambda module, args, output: print(output.shape)):
        ...     y = layer(tg.ones((2, 4)))
        (2, 3)
        """
        return ModuleHookHandle(self, Hook("forward", hook))

    def register_full_backward_hook(self, hook: Callable[[Any, Any, Any], object]) -> ModuleHookHandle:
        """Calls `hook(module, grad_input, grad_output)` in the backward pass, and may replace `grad_input`.

        Both are tuples, for the positional arguments and the outputs, with None where there is no gradient.
        """
        return ModuleHookHandle(self, Hook("full_backward", hook))

    # What it holds

    def _members(self, kind: type) -> Iterator[tuple[str, Any]]:
        return (pair for item in list(vars(self).items()) for pair in _flatten(*item, kind))

    def _holds_state(self, name: str) -> bool:
        return _has_any([vars(self)[name]], (Tensor, Module))

    def _walk(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every module, once for each path that leads to it."""
        if id(self) in above:
            raise ValueError(
                f"{type(self).__name__} holds itself, as {prefix[:-1]}; modules in lists and dicts count as "
                "children too, so refer to an enclosing module with weakref.ref"
            )
        yield prefix, self
        for name, child in self._members(Module):
            yield from child._walk(f"{prefix}{name}.", (*above, id(self)))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, with their names."""
        return _unique(self._members(Module))

    def children(self) -> Iterator[Module]:
        """The modules directly inside this one."""
        return (child for _, child in self.named_children())

    def named_modules(self, *, prefix: str = "", remove_duplicate: bool = True) -> Iterator[tuple[str, Module]]:
        """This module, named "", and all inside it."""
        pairs = ((path.removesuffix("."), module) for path, module in self._walk(prefix and f"{prefix}."))
        return _unique(pairs) if remove_duplicate else pairs

    def modules(self) -> Iterator[Module]:
        """This module and all inside it, each once."""
        return (module for _, module in self.named_modules())

    def _own_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for pair in self._members(Tensor) if pair[0] in self._buffers)

    def _own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        return self._members(Parameter)

    def _named(
        self, own: Callable[[Module], Iterator[tuple[str, T]]], prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, T]]:
        prefix = prefix and f"{prefix}."
        modules = self._walk(prefix) if recurse else [(prefix, self)]
        pairs = ((path + name, x) for path, module in modules for name, x in own(module))
        return _unique(pairs) if remove_duplicate else pairs

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its path, such as "blocks.0.weight"."""
        return self._named(Module._own_parameters, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once, and if `recurse`, those of inner modules too."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its path."""
        return self._named(Module._own_buffers, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once, and if `recurse`, those of inner modules too."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as "blocks.0.attention"."""
        return _found("submodule", target, dict(self.named_modules(remove_duplicate=False)))

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a path such as "blocks.0.weight"."""
        return _found("parameter", target, dict(self.named_parameters(remove_duplicate=False)))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a path such as "norm.running_mean"."""
        return _found("buffer", target, dict(self.named_buffers(remove_duplicate=False)))

    def num_parameters(self) -> int:
        """How many numbers the parameters hold."""
        return sum(parameter.size for parameter in self.parameters())

    # Changing all of it

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Calls `function` on every module, inner ones first."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switches layers such as `Dropout` to their training behaviour, or back with `eval()`."""
        if not isinstance(mode, bool):
            raise TypeError(
                f"train: expected True or False, but got a {type(mode).__name__}; "
                "it only sets the mode, so call model.train() or model.eval()"
            )
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switches dropout off, and batch norm to its running statistics."""
        if vars(self).get("_trained_by_fit"):  # `fit` left it in eval mode, but now the user asks for that
            self._trained_by_fit = False
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the parameters' gradients, which `backward` would otherwise add to."""
        for parameter in self.parameters():
            parameter.grad = None if set_to_none or parameter.grad is None else 0

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes the parameters, or thaws them."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, target: DTypeLike | None = None, dtype: DTypeLike | None = None, *, device: str | None = None) -> Self:
        """Moves the module to a device, or casts its floats to a dtype: `model.to("cuda")`, `model.to("float64")`.

        Complex tensors stay complex, and take the precision of the dtype.
        """
        device, dtype = split_target(target, device, dtype)
        resolve(device)
        if dtype is not None and dtype.kind not in INEXACT:
            raise TypeError(f"to: a module's parameters must be float32 or float64, or complex, not {dtype}")

        def converted(x: Tensor | None) -> Tensor | None:
            if x is None or dtype is None or x.dtype.kind not in INEXACT:
                return None if x is None else x.detach().to(device)
            return x.detach().to(device, complex_dtype(dtype) if is_complex(x) else dtype)

        # All is converted before any is changed, so that running out of memory leaves the module whole.
        changes = [(x, converted(x), converted(x.grad)) for x in (*self.parameters(), *self.buffers())]
        for tensor, values, grad in changes:
            if values is not None and (values.dtype, values.device) != (tensor.dtype, tensor.device):
                tensor._replace(values._data)
                tensor.grad = grad
        return self

    def cpu(self) -> Self:
        """Moves the module to the CPU."""
        return self.to("cpu")

    def cuda(self) -> Self:
        """Moves the module to the GPU."""
        return self.to("cuda")

    def float(self) -> Self:
        """Casts the module's floats to float32."""
        return self.to("float32")

    def double(self) -> Self:
        """Casts the module's floats to float64."""
        return self.to("float64")

    # State

    def _state(self) -> dict[str, Tensor]:
        return {
            prefix + name: tensor
            for prefix, module in self._walk()
            for name, tensor in (*module._members(Parameter), *module._own_buffers())
            if name not in module._unsaved
        }

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers, by path. It is read-only, and training does not change it."""
        with state_lock:  # so that a step in another thread comes before all of it, or after
            state = {name: tensor._off_tape() for name, tensor in self._state().items()}
        for snapshot in state.values():
            snapshot._role = SNAPSHOT
        return state

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike], strict: bool = True) -> KeyReport:
        """Copies values in, from tensors or arrays. If any does not fit, it changes nothing and lists them all.

        Without `strict`, keys may be missing or unexpected, and the result lists those. A tied weight
        needs only one of its keys.
        """
        return load_state(type(self).__name__, self._state(), state_dict, strict)

    def extra_repr(self) -> str:
        """The settings to show in the module's `repr`."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}".replace("\n", "\n  ") for name, child in self._members(Module)]
        inside = "".join(f"\n  {line}" for line in lines) + "\n" if lines else ""
        return f"{type(self).__name__}({self.extra_repr()}{inside})"

    def _repr_html_(self) -> str:
        return tabulate(self)._repr_html_()


def _found(kind: str, path: str, by_path: dict[str, T]) -> T:
    if path not in by_path:
        import difflib

        nearest = ", ".join(map(repr, difflib.get_close_matches(str(path), by_path, cutoff=0))) or "none"
        raise AttributeError(f"get_{kind}: there is no {kind} at {path!r}; the nearest paths are {nearest}")
    return by_path[path]


def _unique(pairs: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, thing in pairs:
        if id(thing) not in seen:
            seen.add(id(thing))
            yield name, thing

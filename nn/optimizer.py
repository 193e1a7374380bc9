"""What all optimizers share. A subclass says what state a parameter has, and how one step changes both."""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.modes import TRACE, current_trace, enable_grad, setting
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.tensor import Tensor
from tapegrad.autograd.watch import Watched, WatchedDict
from tapegrad.backends.compiler.symbolic import LateNumber
from tapegrad.backends.dtypes import FLOAT64, Array
from tapegrad.backends.fused import fused
from tapegrad.backends.namespace import DEVICE_ARRAYS
from tapegrad.backends.switch import namespace_of

Settings = dict[str, Any]

# PyTorch's groups may hold these. They change the formula, so they cannot be passed over like other extra keys.
_TORCH_VARIANTS = ("amsgrad", "maximize", "decoupled_weight_decay")


def _as_list(caller: str, params: Any) -> list[Any]:
    """Sets are refused because saved state is matched to parameters by their order."""
    if isinstance(params, (Tensor, Set, Mapping)) or not isinstance(params, Iterable) or hasattr(params, "parameters"):
        raise TypeError(
            f"{caller}: expected a list of tensors, but got a {type(params).__name__}; pass model.parameters() or [x]"
        )
    return list(params)


@functools.cache
def _as_kernel(kind: Any, names: tuple[str, ...], counts: tuple[tuple[str, int], ...]) -> Callable[..., Any]:
    """`update` as a function of the weight, its gradient, its state and the settings' numbers, all in a row."""

    def kernel(xp: Any, weight: Array, grad: Array, *rest: Any) -> tuple[Array, ...]:
        state, values = dict(zip(names, rest)), iter(rest[len(names) :])
        settings = {key: next(values) if count == 1 else [*itertools.islice(values, count)] for key, count in counts}
        new = kind.update(object.__new__(kind), xp, weight, grad, state, settings)
        return (new, *(state[name] for name in names if name != "step"))

    return kernel


class Optimizer(Watched):
    """`params` is tensors, or groups of them as dicts with the key "params" and any settings of their own.

    The settings stay in `param_groups`, where they can be changed between steps, compiled ones too.
    """

    _guards_itself = ("param_groups", "state", "defaults")  # it tells `jit` what it reads

    def __init__(self, params: Iterable[Any], defaults: Settings) -> None:
        name = type(self).__name__
        items = _as_list(name, params)
        if not items:
            raise ValueError(
                f"{name}: got no parameters; call model.parameters() anew, and wrap weights in nn.Parameter"
            )
        self.defaults = defaults
        self._average: Callable[..., Any] | None = None  # of the gradients over all ranks, after `nn.data_parallel`
        self.state: dict[Tensor, dict[str, Tensor]] = WatchedDict()
        self.param_groups: list[Settings] = []
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Settings) -> None:
        """Adds parameters. One that is listed twice, such as a tied weight, still takes one step."""
        name, given = type(self).__name__, param_group["params"]
        params = list({id(x): x for x in ([given] if isinstance(given, Tensor) else _as_list(name, given))}.values())
        taken = {id(x) for x in self._parameters()}
        for x in params:
            if not isinstance(x, Tensor):
                raise TypeError(f"{name}: expected tensors, but got a {type(x).__name__}; pass model.parameters()")
            if not x.is_leaf:
                raise ValueError(f"{name}: a tensor was computed from others, so it cannot be trained; pass the leaves")
            if id(x) in taken:
                raise ValueError(f"{name}: a parameter of shape {x.shape} is in two groups; keep it in one")
        group = {**self.defaults, **param_group, "params": params}
        self._check_group(group)
        self.param_groups.append(group)

    def _check_group(self, group: Settings) -> None:
        name = type(self).__name__
        group = self._settings(group)
        for key in self.defaults:
            if any(isinstance(x, numbers.Real) and not float(x) >= 0 for x in trees.leaves(group[key])):
                raise ValueError(f"{name}: {key} must be 0 or more, but got {group[key]}")
        for key in _TORCH_VARIANTS:
            if key not in self.defaults and group.get(key):
                raise ValueError(f"{name}: {key} is not supported; the settings are {', '.join(self.defaults)}")
        self.check(group)

    def check(self, settings: Settings) -> None:
        """Raises if the settings make no sense."""

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        """The state that a parameter needs. All starts at 0: "step" as a number, the rest in its shape."""
        raise NotImplementedError

    def update(self, xp: Any, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        """The weight after one step. It puts the new state in `state`, where "step" already counts this step."""
        raise NotImplementedError

    def _parameters(self) -> list[Tensor]:
        return [x for group in self.param_groups for x in group["params"]]

    def _groups(self) -> list[Settings]:
        trace = current_trace()
        return self.param_groups if trace is None else trace.settings(self, "param_groups")

    def _settings(self, group: Settings) -> Settings:
        """The group, with Python floats for its numbers. Users may have put anything there since the last step."""
        return group | {key: self._as_floats(key, group[key]) for key in self.defaults}

    def _as_floats(self, key: str, x: Any) -> Any:
        if type(x) is float or type(x) is bool or isinstance(x, LateNumber):
            return x  # converting a `LateNumber` would compile the step anew for each value
        if isinstance(x, (tuple, list)):
            return tuple([self._as_floats(key, item) for item in x])
        if isinstance(x, Tensor) or (isinstance(x, str) and key == "lr"):
            raise TypeError(f"{type(self).__name__}: {key} must be a number, but got {x!r}; use .item() or float()")
        # A NumPy float64 as a rate would promote float32 weights; a Python float does not.
        return float(x) if isinstance(x, (numbers.Real, np.ndarray)) else x

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the parameters' gradients, which `backward` would otherwise add to."""
        for group in self._groups():
            for x in group["params"]:
                x.grad = None if set_to_none or x.grad is None else 0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each parameter that has a gradient. A `closure` is called first, and its result returned."""
        result = None if closure is None else enable_grad()(closure)()
        if self._average is not None:
            self._average()
        trace = current_trace()
        for group in map(self._settings, self._groups()):
            names = self.state_names(group)
            least = 16 if len(names) > 1 else 2048  # elements: more state means more passes to save
            compiled = None
            for parameter in group["params"]:
                weight = parameter if trace is None else parameter._live()
                grad = weight._grad
                if grad is None:
                    continue
                data, grad = weight._data, grad._live()._data if isinstance(grad, Tensor) else grad
                tensors = self._state_of(parameter, names)
                state = {name: x._data + 1 if name == "step" else x._data for name, x in tensors.items()}
                if (
                    type(data) is np.ndarray
                    and data.size >= least
                    and (compiled := compiled or self._kernel(group, names))
                ):
                    weight._data, *moments = fused(compiled[0], (data, grad, *state.values(), *compiled[1]), 0)
                    state.update(zip([name for name in names if name != "step"], moments))
                else:
                    weight._data = self.update(namespace_of(data), data, grad, state, group)
                for name, x in tensors.items():
                    x._data = state[name]
        if trace is not None:
            trace.depend_on(self, "state")
        return result

    def _kernel(self, group: Settings, names: tuple[str, ...]) -> tuple[Callable[..., Any], list[Any]] | None:
        """For eager code to compile, with its numbers. Only our own `update` is known to read just its arguments."""
        kind: Any = type(self)
        if not kind.update.__module__.startswith("tapegrad."):
            return None
        parts = {key: group[key] if type(group[key]) is tuple else (group[key],) for key in self.defaults}
        counts = tuple([(key, len(part)) for key, part in parts.items()])
        return _as_kernel(kind, names, counts), [x for part in parts.values() for x in part]

    def _state_of(self, parameter: Tensor, names: tuple[str, ...]) -> dict[str, Tensor]:
        state = self.state.get(parameter, {})
        is_complete = tuple(state) == names and not DEVICE_ARRAYS and current_trace() is None
        dtype = parameter._data.dtype
        if is_complete and [x._data.dtype for x in state.values()] == [
            FLOAT64 if x == "step" else dtype for x in names
        ]:
            return state
        if names and parameter not in self.state:
            state = self.state[parameter] = WatchedDict()
        if "step" in names and state and "step" not in state:  # as in PyTorch's SGD, which keeps no count
            with setting(TRACE, None):
                state["step"] = Tensor(1.0)
        for name in names:
            shape, dtype = ((), FLOAT64) if name == "step" else (parameter.shape, parameter.dtype)
            if name not in state or (state[name].dtype, state[name].device) != (dtype, parameter.device):
                with setting(TRACE, None):  # the state outlives a trace, so it is made of real arrays
                    state[name] = Tensor(state.get(name, np.zeros(shape)), dtype=dtype, device=parameter.device)
        return {name: state[name]._live() for name in names}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the state and settings, with parameters numbered in order."""
        numbered = {x: i for i, x in enumerate(self._parameters())}
        return {
            "state": {
                i: {name: x.detach() for name, x in self.state[p].items()}
                for p, i in numbered.items()
                if p in self.state
            },
            "param_groups": [
                {**group, "params": [numbered[x] for x in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the state and settings from `state_dict()`. If any does not fit, nothing is changed."""
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(
                "load_state_dict: expected a dict with the keys 'state' and 'param_groups'; pass optimizer.state_dict()"
            )
        groups, problems, state = state_dict["param_groups"], [], WatchedDict()
        sizes = [[len(group["params"]) for group in each] for each in (self.param_groups, groups)]
        if sizes[0] != sizes[1]:
            problems.append(f"the groups have {sizes[0]} parameters here but {sizes[1]} in the state")
        problems += [
            f"the setting {key} is missing" for key in self.defaults if any(key not in group for group in groups)
        ]
        for number, parameter in zip((i for group in groups for i in group["params"]), self._parameters()):
            for name, value in state_dict["state"].get(number, {}).items():
                tensor = state.setdefault(parameter, WatchedDict())[name] = as_tensor(value).detach()
                if tensor.shape != (() if name == "step" else parameter.shape):
                    problems.append(f"parameter {number} has shape {parameter.shape} but its {name} has {tensor.shape}")
        if problems:
            raise ValueError(
                f"load_state_dict: the state does not fit this {type(self).__name__}, so nothing was changed; "
                "use the same kind of optimizer, on the same parameters in the same order:\n  " + "\n  ".join(problems)
            )
        for group in groups:
            self._check_group(group)
        self.state = state
        for own, loaded in zip(self.param_groups, groups):
            own.update(loaded, params=own["params"])

    def __repr__(self) -> str:
        groups = [", ".join(f"{key}={group[key]}" for key in self.defaults) for group in self.param_groups]
        return f"{type(self).__name__}({'; '.join(groups)})"

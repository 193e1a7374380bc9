"""What all optimizers share. A subclass says what state a parameter has, and how one step changes both."""

from __future__ import annotations

import functools
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import attaching, current_context, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.watch import Watched, WatchedDict, guards_itself
from tapegrad.autograd.recording.grad_modes import enable_grad
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.symbols import LateNumber
from tapegrad.backends.eager.dispatch import fused
from tapegrad.nn.optim.parameter_state import States, restored, snapshot_of
from tapegrad.nn.optim.update_kernels import (
    Settings,
    bundles_on_gpu,
    prepared_kernel,
    updated,
    updated_by_name,
    with_state_first,
)
from tapegrad.nn.parameter import as_state
from tapegrad.nn.unpickling import restore_attributes

Params = Iterable[Tensor] | Iterable[Mapping[str, Any]]
"""Tensors, or groups of them as dicts with the key "params"."""

# PyTorch's groups may hold these. They change the formula, so they cannot be passed over like other extra keys.
_TORCH_VARIANTS = ("amsgrad", "maximize", "decoupled_weight_decay")


def _as_list(caller: str, params: Any) -> list[Any]:
    """Sets are refused because saved state is matched to parameters by their order."""
    if isinstance(params, (Tensor, Set, Mapping)) or not isinstance(params, Iterable) or hasattr(params, "parameters"):
        raise TypeError(
            f"{caller}: expected a list of tensors, but got a {type(params).__name__}; pass model.parameters() or [x]"
        )
    return list(params)


@functools.lru_cache(64)
def _kinds_of_state(kind: Any, names: tuple[str, ...]) -> tuple[set[str], list[tuple[int, str]], bool]:
    """The names; those that a kernel returns after the weight, with their places; and whether there may be a kernel.

    Only our own `update` methods are known to read nothing but their arguments.
    """
    moments = [name for name in names if name != "step"]
    return {*names}, list(enumerate(moments, 1)), kind.update.__module__.startswith("tapegrad.")


class Optimizer(Watched):
    """`params` is tensors, or groups of them as dicts with the key "params" and any settings of their own.

    The settings stay in `param_groups`, where they can be changed between steps, compiled ones too.
    A subclass defines `state_names` and `update`, or else a `step` that keeps what it needs in `state[parameter]`.
    """

    _guarded_attributes = ("param_groups", "state", "defaults")  # it tells `jit` what it reads

    def __init__(self, params: Params, defaults: Settings) -> None:
        name = type(self).__name__
        items = _as_list(name, params)
        if not items:
            raise ValueError(
                f"{name}: got no parameters; call model.parameters() anew, and wrap weights in nn.Parameter"
            )
        self.defaults = defaults
        self._note_made()
        self._average: Callable[..., Any] | None = None  # of the gradients over all ranks, after `nn.data_parallel`
        self.state: dict[Tensor, dict[str, Any]] = States()
        self.param_groups: list[Settings] = []
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    @guards_itself
    def _note_made(self) -> None:
        if (trace := current_context().trace) is not None:
            trace.made_in[id(self)] = self, trace

    def _home(self) -> Any:
        """The trace that made it, if a jitted function does so anew on each call. Its state is then part of that."""
        trace = current_context().trace
        return trace and trace.made_in.get(id(self), (None, None))[1]

    def __setstate__(self, state: Any) -> None:
        restore_attributes(self, state)
        if type(vars(self).get("state")) is WatchedDict:  # as release 0.1.0 pickled it
            self.state = States(self.state)
            for parameter in self._parameters():
                as_state(parameter)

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
        for x in params:
            as_state(x)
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
        return ()

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        """The weight after one step. It puts the new state in `state`, where "step" already counts this step."""
        raise NotImplementedError(f"{type(self).__name__} has no update method; define update, or step")

    def _parameters(self) -> list[Tensor]:
        return [x for group in self.param_groups for x in group["params"]]

    @guards_itself
    def _groups(self) -> list[Settings]:
        trace = current_context().trace
        return self.param_groups if trace is None else trace.settings(self, "param_groups")

    def _settings(self, group: Settings) -> Settings:
        """The group, with Python floats for its numbers. Users may have put anything there since the last step."""
        settings = dict(group)
        for key in self.defaults:
            if type(x := group[key]) is not float and type(x) is not bool:
                settings[key] = self._as_floats(key, x)
        return settings

    def _as_floats(self, key: str, x: Any) -> Any:
        if type(x) is float or type(x) is bool or isinstance(x, LateNumber):
            return x  # converting a `LateNumber` would compile the step anew for each value
        if isinstance(x, (tuple, list)) or (isinstance(x, np.ndarray) and x.size > 1):
            return tuple([self._as_floats(key, item) for item in x])
        if isinstance(x, Tensor) or (isinstance(x, str) and key == "lr"):
            raise TypeError(f"{type(self).__name__}: {key} must be a number, but got {x!r}; use .item() or float()")
        # A NumPy float64 as a rate would promote float32 weights; a Python float does not.
        return float(x) if isinstance(x, (numbers.Real, np.ndarray)) else x

    @guards_itself
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the parameters' gradients, which `backward` would otherwise add to."""
        is_plain = set_to_none and current_context().trace is None
        for group in self._groups():
            for x in group["params"]:
                if is_plain:
                    x._grad = None
                else:
                    x.grad = None if set_to_none or x.grad is None else 0

    @guards_itself
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each parameter that has a gradient. A `closure` is called first, and its result returned."""
        result = None if closure is None else enable_grad()(followed(closure))()
        if self._average is not None:
            self._average()
        trace, has_moved = current_context().trace, False
        with state_lock:  # another thread's snapshot gets all of the step, or none
            for group in self._groups():
                has_moved |= self._step_group(self._settings(group), trace is not None)
        if not has_moved:
            self._warn_of_no_gradients()
        if trace is not None and not self._home():
            trace.depend_on(self, "state")
            trace.depend_on(self, "_average")
        return result

    def _warn_of_no_gradients(self) -> None:
        """Only warns, since a program with several optimizers may leave one of them idle for a while."""
        followed(warnings.warn)(
            f"{type(self).__name__}.step: none of its parameters has a gradient, so nothing is trained; call backward "
            "first, and if the model was made again, make the optimizer again too",
            stacklevel=3,
        )

    def _step_group(self, group: Settings, is_traced: bool) -> bool:
        """Returns whether any parameter had a gradient."""
        names, has_moved = (followed(self.state_names) if is_traced else self.state_names)(group), False
        kind: Any = type(self)
        needed, moments, may_compile = _kinds_of_state(kind, names)
        least = math.inf
        if may_compile and not is_traced:
            try:
                kernel, constants = prepared_kernel(kind, names, *zip(self.defaults, map(group.get, self.defaults)))
                least = 1 if names else 2048  # elements: with no state, there is just one pass to save
            except TypeError:  # a subclass has a setting that cannot be hashed
                pass
        left = group["params"]
        if DEVICE_ARRAYS and least < math.inf:
            left = self._step_on_gpu(left, with_state_first(kernel, names), names, constants)
            has_moved = len(left) < len(group["params"])
        for parameter in left:
            weight = parameter._live() if is_traced else parameter
            data = weight._data
            grad = weight._grad
            if grad is None:
                continue
            has_moved = True
            if isinstance(grad, Tensor):
                grad = grad._live()._data
            state = self.state.get(parameter, {})
            if is_traced or DEVICE_ARRAYS or not needed <= state.keys():
                state = self._complete_state(parameter, names)
            if type(data) is np.ndarray and data.size >= least:
                args = [data, grad, *constants]
                for name in names:
                    args.append(state[name]._data)
                results = fused(kernel, args, 0)
                weight._data = results[0]
                for place, name in moments:
                    state[name]._data = results[place]
                if "step" in needed:
                    state["step"]._data = state["step"]._data + 1
            else:
                values = {name: state[name]._data for name in names}
                update = updated_by_name if is_traced else updated
                weight._data, values = update(self, namespace_of(data), data, grad, values, group)
                for name in names:
                    state[name]._data = values[name]
        return has_moved

    def _step_on_gpu(
        self, parameters: list[Tensor], kernel: Callable[..., Any], names: tuple[str, ...], constants: list[Any]
    ) -> list[Tensor]:
        """Returns the parameters that it has not moved."""
        from tapegrad.backends.eager.gpu_updates import update_on_gpu  # it imports CuPy

        needed, moved = set(names), set[Tensor]()
        for bundle in bundles_on_gpu(parameters):
            tensors = []
            for x in bundle:
                if not needed <= (state := self.state.get(x, {})).keys():
                    state = self._complete_state(x, names)
                tensors += [x, *[state[name] for name in names]]
            grads = [x._grad._live()._data if isinstance(x._grad, Tensor) else x._grad for x in bundle]
            if update_on_gpu(kernel, tensors, grads, constants):
                moved.update(bundle)
        return [x for x in parameters if x not in moved]

    def _complete_state(self, parameter: Tensor, names: tuple[str, ...]) -> dict[str, Tensor]:
        state, home = self.state[parameter] if names else {}, self._home()
        lasting = home.entered if home else functools.partial(attaching, trace=None)  # else it outlives the trace
        if "step" in names and state and "step" not in state:  # as in PyTorch's SGD, which keeps no count
            with lasting():
                state["step"] = Tensor(1.0, dtype=FLOAT64)
        for name in names:
            shape, dtype = ((), FLOAT64) if name == "step" else (parameter.shape, parameter.dtype)
            if name not in state or (state[name].dtype, state[name].device) != (dtype, parameter.device):
                with lasting():
                    state[name] = Tensor(state.get(name, np.zeros(shape)), dtype=dtype, device=parameter.device)
        return {name: state[name]._live() for name in names}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the state and settings, with parameters numbered in order."""
        numbered = {x: i for i, x in enumerate(self._parameters())}
        with state_lock:
            state = {i: snapshot_of(self.state[p]) for p, i in numbered.items() if p in self.state}
        return {
            "state": state,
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
        groups, problems, state = state_dict["param_groups"], [], States()
        sizes = [[len(group["params"]) for group in each] for each in (self.param_groups, groups)]
        if sizes[0] != sizes[1]:
            problems.append(f"the groups have {sizes[0]} parameters here but {sizes[1]} in the state")
        problems += [
            f"the setting {key} is missing" for key in self.defaults if any(key not in group for group in groups)
        ]
        for own, loaded in zip(self.param_groups, groups):
            names = self.state_names(own | loaded)
            for number, parameter in zip(loaded["params"], own["params"]):
                if number in state_dict["state"]:
                    state[parameter], misfits = restored(state_dict["state"][number], parameter, names)
                    problems += [f"parameter {number} has shape {parameter.shape} but {x}" for x in misfits]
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

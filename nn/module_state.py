"""Matches a saved state to a module's own tensors, for `Module.load_state_dict`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.threads import state_lock


class KeyReport(NamedTuple):
    """The keys that the module has and the state lacks, and those that only the state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _are_equal(a: Tensor, b: Tensor) -> bool:
    return a._data is b._data or np.array_equal(a.numpy(), b.numpy(), equal_nan=True)


def load_state(module_name: str, own: dict[str, Tensor], state_dict: Mapping[str, Any], strict: bool) -> KeyReport:
    """Copies `state_dict` into the tensors `own`, but only once all of it is known to fit."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"load_state_dict: expected a dict, but got a {type(state_dict).__name__}; pass model.state_dict()"
        )
    values = {name: as_tensor(state_dict[name]).detach() for name in own if name in state_dict}
    sources = {id(own[name]): name for name in values}  # of a tied weight's keys, the last
    report = KeyReport([x for x in own if id(own[x]) not in sources], [x for x in state_dict if x not in own])
    problems = [
        f"{name} has shape {own[name].shape} here but {value.shape} in the state"
        for name, value in values.items()
        if value.shape != own[name].shape
    ]
    problems += [
        f"{name} and {twin} are one tied tensor here but differ in the state"
        for name, value in values.items()
        if (twin := sources[id(own[name])]) != name and not _are_equal(value, values[twin])
    ]
    if strict:
        problems += [f"{name} is missing" for name in report.missing_keys]
        problems += [f"{name} is not in this module" for name in report.unexpected_keys]
    if problems:
        raise ValueError(
            f"load_state_dict: the state does not fit this {module_name}, so nothing was changed; build "
            "the module as it was when saved, or pass strict=False to skip keys:\n  " + "\n  ".join(problems)
        )
    with state_lock:
        for name, value in values.items():
            own[name].data = value.to(own[name].device, own[name].dtype)
    return report

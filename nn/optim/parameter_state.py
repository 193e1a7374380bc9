"""What an optimizer remembers of each parameter, such as its momentum, and how that is saved and loaded."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.watch import WatchedDict
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64


class States(WatchedDict):
    """Each parameter's state, which is empty until something is put in it."""

    def __missing__(self, parameter: Tensor) -> WatchedDict:
        state = self[parameter] = WatchedDict()
        return state


def snapshot_of(state: Any) -> Any:
    """A copy of one parameter's state that later steps do not change. A subclass may keep anything in it."""
    state = dict(state) if isinstance(state, Mapping) else state
    return trees.map_leaves(lambda x: x.detach() if isinstance(x, Tensor) else copy.deepcopy(x), state)


def restored(saved: Any, parameter: Tensor, names: tuple[str, ...]) -> tuple[Any, list[str]]:
    """A parameter's state from a saved one, and a description of each of the entries `names` whose shape is wrong."""
    state = trees.map_leaves(lambda x: x.to(parameter.device) if isinstance(x, Tensor) else x, snapshot_of(saved))
    if not isinstance(state, dict):
        return state, []
    misfits = []
    for name in (name for name in names if name in state):
        state[name] = as_tensor(state[name], FLOAT64 if name == "step" else None)
        if state[name].shape != (() if name == "step" else parameter.shape):
            misfits.append(f"its {name} has {state[name].shape}")
    return WatchedDict(state), misfits

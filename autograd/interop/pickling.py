"""How `pickle` and `copy` take a tensor apart, and put it together again."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.roles import MADE, SNAPSHOT, Role


def reduce(x: Tensor) -> tuple[Any, ...]:
    """Pickles and copies are leaves."""
    if not x.is_leaf:
        leave_tape(x, "copying or pickling")
    kind = Tensor if x._base is not None else type(x)
    grad = None if x.grad is None else x.grad.numpy()
    role = MADE if x._role is SNAPSHOT else x._role
    values = kind, x.numpy(), x.requires_grad and x.is_leaf, x.name, grad, x.device
    return _restore, values, role.name


def set_role(x: Tensor, role: str) -> None:
    x._role = Role[role]


def _restore(
    kind: type[Tensor], data: np.ndarray, requires_grad: bool, name: str | None, grad: Any, device: str
) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, data, requires_grad=requires_grad, name=name, device=device)
    tensor.grad = grad
    return tensor

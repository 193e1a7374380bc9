"""A tensor as text."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop.conversions import one_number
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.symbols import Symbol


def formatted(x: Tensor, spec: str) -> str:
    return format(one_number(x, "formatting a tensor"), spec) if spec else repr(x)


def as_text(x: Tensor) -> str:
    data, opening = x._live()._data, "Tensor(" if x._base is not None else f"{type(x).__name__}("
    if type(data) in (Symbol, Batched):
        return f"Tensor(<{'traced' if type(data) is Symbol else 'batched'}>, shape={x.shape}, dtype={x.dtype})"
    parts = [np.array2string(x.numpy(), separator=", ", prefix=opening)]
    if data.size == 0 or data.size > np.get_printoptions()["threshold"]:
        parts.append(f"shape={x.shape}")
    if x.dtype not in (FLOAT64, np.int64, np.bool_):
        parts.append(f"dtype={x.dtype}")
    if x.device != "cpu":
        parts.append(f"device={x.device!r}")
    if x.requires_grad:
        parts.append("requires_grad=True")
    if x.name is not None:
        parts.append(f"name={x.name!r}")
    return f"{opening}{', '.join(parts)})"

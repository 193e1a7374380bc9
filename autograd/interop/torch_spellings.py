"""Answers PyTorch's names for methods and functions with ours."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops import shapes

TORCH_SPELLINGS = {
    "cat": "tg.concatenate(tensors, axis=...)",
    "unsqueeze": "tg.expand_dims(x, axis) or x[:, None]",
    "view": "x.reshape(...)",
    "permute": "x.transpose(...)",
    "expand": "tg.broadcast_to(x, shape)",
    "clone": "x.copy()",
    "clamp": "x.clip(min, max)",
    "numel": "x.size",
    "dim": "x.ndim",
    "pow": "x ** y",
    "mul": "x * y",
    "sub": "x - y",
    "div": "x / y",
    "mm": "a @ b",
    "bmm": "a @ b",
    "t": "x.T",
    "float": "x.astype('float32')",
    "double": "x.astype('float64')",
    "long": "x.astype('int64')",
    "cpu": "x.to('cpu')",
    "cuda": "x.to('cuda')",
    "contiguous": "x itself, since layout never matters",
    "masked_fill": "tg.where(mask, value, x)",
    "from_numpy": "Tensor(array)",
    "add_": "x += y",
    "sub_": "x -= y",
    "mul_": "x *= y",
    "div_": "x /= y",
    "grad_fn": "x.requires_grad or x.is_leaf",
    "retain_grad": "x.grad, which every tensor that you hold gets",
}


def refuse_torch_spelling(name: str) -> NoReturn:
    raise AttributeError(f"`{name}` is PyTorch's spelling; in tapegrad, use {TORCH_SPELLINGS[name]}")


@functools.wraps(shapes.flatten)
def flatten(x: Tensor, order: Any = "C", *torch_style: Any, **torch_keywords: Any) -> Tensor:
    if not isinstance(order, str) or torch_style or torch_keywords:
        raise TypeError("flatten: it takes no axes, as in NumPy; to keep the first axis use x.reshape(len(x), -1)")
    return shapes.flatten(x, order)


def _refusal(name: str) -> property:
    return property(lambda self: refuse_torch_spelling(name), doc=f"PyTorch's spelling. Use {TORCH_SPELLINGS[name]}.")


REFUSALS = {name: _refusal(name) for name in TORCH_SPELLINGS if name not in ("cat", "from_numpy")}
"""Properties for Tensor that only raise. A `__getattr__` could do that, but it would slow down every attribute."""


def real_members(self: object) -> list[str]:
    """`dir(x)`, from which notebooks complete names, without the spellings that only raise."""
    return [name for name in object.__dir__(self) if name not in REFUSALS]

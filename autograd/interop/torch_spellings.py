"""Answers PyTorch's names for methods and functions with ours."""

from __future__ import annotations

from typing import NoReturn

from tapegrad.autograd import ops  # noqa: F401, since the methods that it adds must not be hidden
from tapegrad.autograd.core.tensor import Tensor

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


for _name in TORCH_SPELLINGS.keys() - {"cat", "from_numpy", *vars(Tensor)}:
    # Not `__getattr__`, whose presence slows down every attribute of a class.
    setattr(Tensor, _name, property(lambda self, name=_name: refuse_torch_spelling(name)))  # type: ignore[misc]

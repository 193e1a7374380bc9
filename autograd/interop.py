"""What NumPy's functions do with a tensor, and what PyTorch's spellings answer."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.modes import current_trace, is_grad_enabled
from tapegrad.autograd.publish import FUNCTIONS
from tapegrad.autograd.tape import FRESH
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.compiler.symbolic import TraceError

_LAYOUT_QUERIES = {"shape", "ndim", "size", "result_type", "iscomplexobj", "isrealobj"}
_NO_GRADIENT = {"allclose", "isclose", "array_equal", "array_equiv", "argsort", "count_nonzero", "nonzero"}


def _accepts(ours: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    return not keywords or keywords.keys() <= inspect.signature(ours).parameters.keys()


def call_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Our function of that name, which is recorded; or else NumPy's own, if no gradient can be lost."""
    if name == "where" and len(args) == 1:
        name = "nonzero"
    if name in FUNCTIONS and _accepts(FUNCTIONS[name], kwargs):
        return FUNCTIONS[name](*args, **kwargs)
    called = f"np.{name} with {', '.join(f'{key}=' for key in kwargs)}" if name in FUNCTIONS else f"np.{name}"

    def convert(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if name in _LAYOUT_QUERIES:
            return np.broadcast_to(x.dtype.type(0), x.shape)
        if current_trace():
            raise TraceError(f"{called} cannot be compiled; build it from tapegrad's functions, or call it outside")
        if name in _NO_GRADIENT:
            return x.numpy()
        if x._entry is not None and x._entry.state == FRESH and is_grad_enabled():
            remedy = "write `a = a + tensor`, not `a += tensor`" if "out" in kwargs else "use tapegrad's functions"
            raise TypeError(f"{called} is not recorded, so it would cut the gradient; {remedy}, or pass .detach()")
        array = np.asarray(x)
        array.flags.writeable = False  # a function that writes to its argument would write to this copy
        return array

    args, kwargs = trees.map_leaves(convert, (args, kwargs))
    return function(*args, **kwargs)


def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    if method == "__call__":
        return call_numpy(ufunc, ufunc.__name__, args, kwargs)
    if method == "at" and isinstance(args[0], Tensor):  # it ignores the read-only flag
        raise TypeError(f"np.{ufunc.__name__}.at cannot write to a tensor; assign by index")
    return call_numpy(getattr(ufunc, method), f"{ufunc.__name__}.{method}", args, kwargs)


def array_function(self: Any, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return call_numpy(function, name, args, kwargs)


Tensor.__array_ufunc__, Tensor.__array_function__ = array_ufunc, array_function  # type: ignore[attr-defined]
Tensor.__pandas_priority__ = 5000  # type: ignore[attr-defined]  # so that `series * tensor` comes to us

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
    "dot": "a @ b",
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

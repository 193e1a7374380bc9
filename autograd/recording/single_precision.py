"""`set_default_dtype`, and how ops keep to float32 once that is the default.

In NumPy, `1 / int64`, `float32 * int64` and `float32 * np.sqrt(2)` are all float64. With float32 as the default, an op
gives float64 only if one of its operands is a tensor or an array of float64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import OPS, Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import DTypeLike
from tapegrad.autograd.recording.operands import SINGLE, Proxy, as_tensor, from_python, is_number
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.weak import Weak
from tapegrad.backends.arrays.default_dtype import DEFAULT, UNCHOSEN
from tapegrad.backends.arrays.dtypes import BOOL, COMPLEX, FLOAT32, FLOAT64, INT64, DType, as_dtype
from tapegrad.backends.arrays.threads import mode_variable
from tapegrad.backends.compiler.ir.symbols import TraceError

AS_IN_NUMPY = mode_variable("as_in_numpy", False)
"""Set where tensors stand for NumPy's arrays or Python's numbers, which know nothing of the default."""


def set_default_dtype(dtype: DTypeLike | None) -> None:
    """Makes float32 or float64 the dtype of new tensors, random numbers and layers, in the whole process.

    It is also the dtype of Python's floats in `Tensor(...)`, and of floats that are computed from integers. NumPy's
    arrays keep their own. None restores the start, where tensors are float64 and layers are float32.

    >>> tg.set_default_dtype("float32")
    >>> tg.arange(2) / 2 + tg.zeros(2)
    Tensor([0. , 0.5], dtype=float32)
    >>> tg.set_default_dtype(None)
    """
    if current_trace():
        raise TraceError("set_default_dtype changes the whole process, so it cannot be compiled; call it beforehand")
    choice = UNCHOSEN if dtype is None or dtype is UNCHOSEN else as_dtype(dtype)
    if choice.kind != "f":
        raise TypeError(f"set_default_dtype: expected float32 or float64, but got {choice}; pass dtype= for others")
    DEFAULT.choose(choice)


def get_default_dtype() -> DType:
    """The dtype of new tensors. Passing it to `set_default_dtype` later restores that of layers too.

    >>> tg.get_default_dtype()
    dtype('float64')
    """
    return DEFAULT.choice


def _is_numpy_float(x: Any) -> bool:
    """Whether it is what `np.sqrt(2)` gives, or stands for that under `jit`."""
    return type(x) is np.float64 or (
        isinstance(x, Proxy) and isinstance(x, np.ndarray) and not x.shape and x.dtype == FLOAT64
    )


_KEEP_WHOLE = {"add", "subtract", "multiply"}


def _is_int64(x: Any) -> bool:
    return type(x) is int or (type(x) is Tensor and x._data.dtype == INT64)


def may_widen(op: Op, given: Sequence[Any]) -> bool:
    """Whether NumPy's rules could give float64 for operands that are not."""
    if op.unusual_dtypes is COMPLEX:
        return False
    if (op.name in _KEEP_WHOLE or op.kind in (Kind.VIEW, Kind.SELECTION)) and all(map(_is_int64, given[: op.arity])):
        return False
    has_tensor = has_other = has_single = has_bool = False
    for x in given[: op.arity]:
        if type(x) is Tensor and x._data.dtype in (FLOAT32, BOOL):  # the usual case, as in `where(x > 0, x, 0)`
            has_single, has_bool = has_single or x._data.dtype == FLOAT32, has_bool or x._data.dtype == BOOL
        elif type(x) in (int, float):
            continue
        elif type(x) is Weak or isinstance(x, (list, tuple)) or _is_numpy_float(x):
            has_other = True
        elif not is_number(x) and not isinstance(x, int):
            dtype = getattr(x, "dtype", FLOAT64)
            if dtype in SINGLE:
                return False
            has_other = has_other or getattr(dtype, "kind", "") in "biu"
        has_tensor = has_tensor or isinstance(x, Tensor)
    return has_tensor and (has_other or (has_bool and not has_single)) and not AS_IN_NUMPY.get()


def in_single_precision(apply: Callable[..., Any], op: Op, given: Sequence[Any]) -> Any:
    """`apply(op, *given)`, for an op that `may_widen`."""
    operands = list(given[: op.arity])
    with Setting(AS_IN_NUMPY, True):
        if not any(isinstance(x, Tensor) and type(x) is not Weak for x in operands):
            return apply(op, *given)  # Python's own arithmetic, in a compiled loop
        for i, x in enumerate(operands):
            if _is_numpy_float(x):
                operands[i] = float(x) if type(x) is np.float64 else as_tensor(x, FLOAT32)
            elif isinstance(x, (list, tuple)):
                operands[i] = from_python(x)
        arrays = {i: x for i, x in enumerate(operands) if hasattr(x, "dtype") and type(x) is not Weak}
        if any(x.dtype in SINGLE for x in arrays.values()):
            return apply(op, *given)
        has_float = any(isinstance(x, float) or getattr(x, "dtype", BOOL).kind == "f" for x in operands)
        if has_float and op.kind is Kind.ELEMENTWISE:  # which saves computing in float64
            for i, x in arrays.items():
                if op.has_rule[i] and x.dtype.kind in "iu" and isinstance(x, Tensor):
                    operands[i] = as_tensor(x, FLOAT32)
        result = apply(op, *operands, *given[op.arity :])
        if isinstance(result, Tensor) and result.dtype in SINGLE:
            return apply(OPS["astype"], result, SINGLE[result.dtype])
        return result

"""Tensors that stand for Python numbers, as a loop's index does, or a carry that starts as 0.0.

NumPy calls a Python number *weak*: it takes the dtype of the array that it meets, so `x * 0.5` stays float32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from tapegrad.autograd.core.op import OPS, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.operands import as_tensor, is_number, roaming
from tapegrad.backends.arrays.dtypes import BOOL, INEXACT, INT64
from tapegrad.backends.arrays.namespace import COMPARISONS

_OPERATORS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative", "absolute"}
_ON_NUMBERS = {*_OPERATORS, *COMPARISONS, "bitwise_and", "bitwise_or", "bitwise_xor"}
"""On Python numbers these give Python numbers. Any other function gives a NumPy scalar, which is not weak."""


class Weak(Tensor):
    """An int64, float64, complex128 or bool scalar. `casts` counts how often one has taken another dtype than those."""

    __slots__ = ()
    _is_weak = True
    casts: ClassVar[int] = 0


Weak.__name__ = "Tensor"  # for what is printed, where the difference is of no account


def weak(x: Tensor) -> Tensor:
    """Makes a new tensor weak. It roams, which sends its ops to the seam."""
    x.__class__, x._roams = Weak, True
    return x


def strong(x: Tensor) -> Tensor:
    if type(x) is not Weak:
        return x
    x = x._live()
    return roaming(wrap(x._data, x._entry))


def apply_to_weak(apply: Callable[..., Any], op: Op, given: Sequence[Any]) -> Any:
    """`apply(op, *given)`, where some of the operands are weak."""
    arguments = [x if is_number(x) else as_tensor(x) for x in given[: op.arity]]
    dtypes = [x.dtype for x in arguments if isinstance(x, Tensor) and type(x) is not Weak]
    for i, x in enumerate(arguments):
        if type(x) is Weak and x.dtype == BOOL:  # in Python, True + True is 2
            arguments[i] = as_tensor(strong(x), INT64 if op.name in _OPERATORS and not dtypes else BOOL)
        elif type(x) is Weak:
            arguments[i], dtype = strong(x), np.result_type(*dtypes, x.dtype.type(0).item())
            is_exact = op.name in COMPARISONS and dtype.kind not in INEXACT  # as NumPy compares int8 with 1000
            if op.number_types and dtype != x.dtype and not is_exact:
                arguments[i] = apply(OPS["astype"], arguments[i], dtype)
                Weak.casts += dtype.itemsize < x.dtype.itemsize or dtype.kind == "u"
    result = apply(op, *arguments, *given[op.arity :])
    return weak(result) if op.name in _ON_NUMBERS and not dtypes else result

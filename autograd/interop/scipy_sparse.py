"""What an op does with a sparse operand, and how SciPy's sparse arrays come to leave their operators to a tensor."""

from __future__ import annotations

from types import FrameType
from typing import Any

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_sparse

_OPERATORS = {"matmul": "matmul", "multiply": "mul", "divide": "truediv", "add": "add", "subtract": "sub"}
_DEFERRING = ("__matmul__", "__mul__", "__truediv__")


def with_sparse(op: Op, *arguments: Any) -> Any:
    """The op's result, by an operator of the sparse array."""
    from tapegrad.autograd.scipy.sparse.sparse_array import as_sparse  # SciPy loads on first use

    if op.name not in _OPERATORS or (op.name == "divide" and not is_sparse(arguments[0])):
        raise TypeError(f"{op.name}: an operand is a sparse array; apply this to its .data, or to .toarray()")
    a, b = arguments
    sparse, other, side = (a, b, "") if is_sparse(a) else (b, a, "r")
    return getattr(as_sparse(sparse), f"__{side}{_OPERATORS[op.name]}__")(other)


Sparse.in_place_of = with_sparse


def is_sparse_operator(caller: FrameType | None) -> bool:
    """Whether SciPy is converting the other operand of a sparse array.

    It ignores `__array_ufunc__` and `__array_priority__`. It gives way only if NumPy takes the operand for one object.
    """
    while caller and caller.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        if caller.f_code.co_name in _DEFERRING:
            return True
        caller = caller.f_back
    return False

"""What an op does with a sparse operand."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_sparse

_OPERATORS = {"matmul": "matmul", "multiply": "mul", "divide": "truediv", "add": "add", "subtract": "sub"}


def with_sparse(op: Op, *arguments: Any) -> Any:
    """The op's result, by an operator of the sparse array."""
    from tapegrad.autograd.scipy.sparse.sparse_array import as_sparse  # SciPy loads on first use

    if op.name not in _OPERATORS or (op.name == "divide" and not is_sparse(arguments[0])):
        raise TypeError(f"{op.name}: an operand is a sparse array; apply this to its .data, or to .toarray()")
    a, b = arguments
    sparse, other, side = (a, b, "") if is_sparse(a) else (b, a, "r")
    return getattr(as_sparse(sparse), f"__{side}{_OPERATORS[op.name]}__")(other)


Sparse.in_place_of = with_sparse

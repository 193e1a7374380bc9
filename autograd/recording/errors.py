"""Restates an error from an op's kernel with the op's name, what it was given and what to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.op import Kind, Op, Rule
from tapegrad.backends.arrays.namespace import OutOfRangeError
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes


class UsersOp(Op):
    """An op from `tg.primitive`. Its errors pass as they are, since only the user's function knows the cause."""

    def __init__(self, name: str, forward: Callable[..., Any], rules: Sequence[Rule | None]) -> None:
        super().__init__(name, forward, rules)
        self.for_complex = True  # its rules are the user's to get right


def explained(op: Op, args: Sequence[Any], error: Exception) -> Exception:
    if isinstance(error, (OutOfRangeError, np.linalg.LinAlgError)) or isinstance(op, UsersOp):
        return error
    shapes = [getattr(x, "shape", ()) for x in args[: op.arity]]
    if isinstance(error, MemoryError):
        return out_of_memory(f"{op.name} on shapes {' and '.join(map(str, shapes))}", error)
    reason = op.diagnose(*args) if op.diagnose else None
    if reason is None and isinstance(error, TypeError):
        dtypes = " and ".join(str(getattr(x, "dtype", type(x).__name__)) for x in args[: op.arity])
        reason = f"not defined for {dtypes}; convert with .astype(...) first"
    if reason is None and op.kind is Kind.ELEMENTWISE:
        reason = broadcast_problem(*shapes)
    base = next(base for base in (IndexError, TypeError, ValueError) if isinstance(error, base))
    return base(f"{op.name}: {reason or error}")


def out_of_memory(action: str, error: Exception) -> MemoryError:
    return MemoryError(
        f"{action}: out of memory; use a smaller batch, drop tensors that you no longer need, "
        f"put tg.checkpoint around a long loop, or evaluate under no_grad ({error})"
    )


def broadcast_problem(*shapes: tuple[int, ...]) -> str | None:
    try:
        broadcast_shapes(*shapes)
    except ValueError:
        return (
            f"shapes {' and '.join(map(str, shapes))} do not broadcast, since from the right their lengths must be "
            f"equal or 1; {_broadcast_remedy(*sorted(shapes, key=len)[-2:])}"
        )
    return None


def _broadcast_remedy(short: tuple[int, ...], long: tuple[int, ...]) -> str:
    for start in range(len(long) - len(short)):
        if short and long[start : start + len(short)] == short:
            index = ", ".join([":"] * len(short) + ["None"] * (len(long) - len(short) - start))
            return f"give the one of shape {short} more axes, with x[{index}]"
    if short == long[::-1]:
        return "transpose one with .T"
    if len(short) == len(long) == 1:
        return "make them the same length, or use x[:, None] on one to get all pairs"
    return "check how each was made, or reshape one"

"""An op: a forward kernel and its gradient rules, written once against an array namespace."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import OutOfRangeError
from tapegrad.backends.eager.thresholds import BY_NAME, Fusion

Rule = Callable[..., Array]

OPS: dict[str, Op] = {}
"""The ops of the library, by name."""


class Kind(enum.Enum):
    """How an op's result depends on its operands, element by element."""

    ELEMENTWISE = "each element comes from the operands' elements at the same place"
    VIEW = "the same elements, rearranged"
    SELECTION = "some of the elements, chosen by the user"
    OTHER = "anything else"


class Op:
    """`forward(xp, *operands, *settings)` computes the result. There is one rule for each operand.

    `rule(xp, g, out, *operands, *settings)` is a vector-Jacobian product: given the gradient `g` of
    the result `out`, it returns the operand's share. The tape undoes broadcasting and casts, so the
    share may have the result's shape and dtype. A rule of None means that the share is zero.

    `saves` lists, for each rule, which of its array parameters it reads. The tape keeps only those;
    of an operand that it did not keep, the operand's own rule can still read the shape and dtype.
    `diagnose(*operands, *settings)` may explain why `forward` raised. `fusion` says when eager code
    compiles these kernels.
    """

    __slots__ = (
        "arity",
        "diagnose",
        "forward",
        "kind",
        "least_fused",
        "name",
        "needs",
        "operands",
        "row_axes",
        "rules",
        "takes_numbers",
    )

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        rules: Sequence[Rule | None],
        saves: Sequence[str] = (),
        kind: Kind = Kind.OTHER,
        diagnose: Callable[..., str | None] | None = None,
        fusion: Fusion = Fusion.NEVER,
    ) -> None:
        self.name, self.forward, self.kind, self.diagnose = name, forward, kind, diagnose
        self.rules, self.arity = tuple(rules), len(rules)
        self.least_fused, self.row_axes = fusion.value
        self.takes_numbers = kind in (Kind.ELEMENTWISE, Kind.SELECTION)
        # For each rule, a bit for each thing that it reads: 1 for `out`, 2 for the first operand, and so on.
        self.needs = [0] * len(rules)
        for i, (rule, names) in enumerate(zip(rules, saves)):
            for parameter in names.split():
                assert rule is not None
                self.needs[i] |= 1 << (rule.__code__.co_varnames.index(parameter) - 2)
        # Late operands that no rule reads share a bit. One for each of a long list would take quadratic memory.
        last = max(max(self.needs, default=0).bit_length(), 64)
        self.operands = [(i, 2 << min(i, last), rule) for i, rule in enumerate(rules)]

    def explain(self, arguments: Sequence[Any], error: Exception) -> Exception:
        """An error from `forward`, restated with the op's name, what it was given and what to do."""
        if isinstance(error, (OutOfRangeError, np.linalg.LinAlgError)):
            return error
        shapes = [getattr(x, "shape", ()) for x in arguments[: self.arity]]
        if isinstance(error, MemoryError):
            return out_of_memory(f"{self.name} on shapes {' and '.join(map(str, shapes))}", error)
        reason = self.diagnose(*arguments) if self.diagnose else None
        if reason is None and isinstance(error, TypeError):
            dtypes = " and ".join(str(getattr(x, "dtype", type(x).__name__)) for x in arguments[: self.arity])
            reason = f"not defined for {dtypes}; convert with .astype(...) first"
        if reason is None and self.kind is Kind.ELEMENTWISE:
            reason = broadcast_problem(*shapes)
        base = next(base for base in (IndexError, TypeError, ValueError) if isinstance(error, base))
        return base(f"{self.name}: {reason or error}")

    def __repr__(self) -> str:
        return f"Op({self.name})"


def out_of_memory(action: str, error: Exception) -> MemoryError:
    return MemoryError(
        f"{action}: out of memory; use a smaller batch, drop tensors that you no longer need, "
        f"or evaluate under no_grad ({error})"
    )


def define(name: str, *args: Any, **kwargs: Any) -> Op:
    """Makes an `Op`, and lists it so that other ops' rules can call it as `xp.<name>`."""
    op = OPS[name] = Op(name, *args, **kwargs)
    if op.kind is Kind.ELEMENTWISE and "fusion" not in kwargs:
        op.least_fused, op.row_axes = BY_NAME.get(name, Fusion.ELEMENTS).value
    return op


def broadcast_problem(*shapes: tuple[int, ...]) -> str | None:
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        return (
            f"shapes {' and '.join(map(str, shapes))} do not broadcast; from the right, lengths must be equal "
            "or 1, so reshape an operand or add an axis with x[:, None]"
        )
    return None

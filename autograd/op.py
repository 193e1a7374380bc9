"""An op: a forward kernel and its gradient rules, written once against an array namespace."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.dtypes import Array
from tapegrad.backends.fused import WHOLE, fused
from tapegrad.backends.namespace import COMPARISONS, NUMPY, OutOfRangeError

Rule = Callable[..., Array]

OPS: dict[str, Op] = {}
"""The ops of the library, by name."""

_ONE_PASS = {"add", "subtract", "multiply", "negative", "astype", *COMPARISONS}


class Kind(enum.Enum):
    """How an op's result depends on its operands, element by element."""

    ELEMENTWISE = "each element comes from the operands' elements at the same place"
    VIEW = "the same elements, rearranged"
    SELECTION = "some of the elements, chosen by the user"
    OTHER = "anything else"


class Fusion(enum.Enum):
    """How eager code on the CPU may compile an op's kernels. The value is the least size at which that pays."""

    ELEMENTS = 2048
    ONE_PASS = 32768  # elementwise, and one quick primitive, so only threads and short rows gain
    ROWS = 256  # its first setting is the axes that it works along, and the result has the operand's shape
    WHOLE = 1024  # once for each shape, which only a heavy op repays
    NEVER = sys.maxsize


class Op:
    """`forward(xp, *operands, *settings)` computes the result. There is one rule for each operand.

    `rule(xp, g, out, *operands, *settings)` is a vector-Jacobian product: given the gradient `g` of
    the result `out`, it returns the operand's share. The tape undoes broadcasting and casts, so the
    share may have the result's shape and dtype. A rule of None means that the share is zero.

    `saves` lists, for each rule, which of its array parameters it reads. The tape keeps only those;
    of an operand that it did not keep, the operand's own rule can still read the shape and dtype.
    `diagnose(*operands, *settings)` may explain why `forward` raised.
    """

    __slots__ = (
        "arity",
        "diagnose",
        "forward",
        "fusion",
        "kind",
        "least_fused",
        "name",
        "needs",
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
        self.fusion, self.least_fused = fusion, fusion.value
        self.takes_numbers = kind in (Kind.ELEMENTWISE, Kind.SELECTION)
        # For each rule, a bit for each thing that it reads: 1 for `out`, 2 for the first operand, and so on.
        self.needs = [0] * len(rules)
        for i, (rule, names) in enumerate(zip(rules, saves)):
            for parameter in names.split():
                assert rule is not None
                self.needs[i] |= 1 << (rule.__code__.co_varnames.index(parameter) - 2)

    def run_fused(self, kernel: Callable[..., Array], args: Sequence[Any], settings: Sequence[Any]) -> Array:
        """Its `forward` or one of its rules, on large NumPy arrays."""
        if self.fusion is not Fusion.ROWS:
            return fused(kernel, args, WHOLE if self.fusion is Fusion.WHOLE else 0)
        axes, ndim = settings[0], args[0].ndim
        return fused(kernel, args, len(axes)) if axes == tuple(range(ndim - len(axes), ndim)) else kernel(NUMPY, *args)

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
    if op.kind is Kind.ELEMENTWISE:
        op.fusion = Fusion.ONE_PASS if name in _ONE_PASS else Fusion.ELEMENTS
        op.least_fused = op.fusion.value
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

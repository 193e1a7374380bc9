"""Lets a solver see the ops of a right-hand side, in eager code and under `jit` alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.core.context import attaching, current_context
from tapegrad.autograd.core.entry import next_number
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop.pandas_labels import in_transform
from tapegrad.autograd.scipy.ode.stepper import Field


def outer_test() -> Callable[[Any], bool]:
    """Tells whether an operand has a derivative, and was there before this call."""
    start = next_number()
    return lambda x: isinstance(x, Tensor) and (entry := x._live()._entry) is not None and entry.number < start


def offering(field: Field, see: Callable[..., Sequence[Any] | None]) -> Field:
    """The field, but `see(op, operands, *settings)` comes before each op, and may return other operands for it."""

    def seen_field(t: Tensor, y: Tensor) -> Tensor:
        with in_transform():
            context = current_context()

            def offered(apply: Callable[..., Any], op: Op, given: Sequence[Any]) -> Any:
                with attaching(in_transform=context.in_transform):
                    operands = see(op, given[: op.arity], *given[op.arity :])
                    if operands is not None:
                        return apply(op, *operands, *given[op.arity :])
                return context.in_transform(apply, op, given)  # type: ignore[misc]

            # Plain eager ops are offered to nobody, unless there is a witness.
            with attaching(in_transform=offered, witnesses=() if context.trace else (lambda *seen: None,)):
                return field(t, y)

    return seen_field

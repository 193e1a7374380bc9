"""What the library's losses tell `fit`, even from inside a function of the user's: how they reduced, and over what."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from tapegrad.autograd.core.context import current_context, current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.threads import mode_variable


class Term(NamedTuple):
    """One call of a loss function."""

    name: str
    reduction: str
    value: Tensor
    divisor: int | Tensor  # of a mean: a count of elements or examples, or the total weight of the labels
    scores: Tensor | None = None  # of a loss over classes, with those on the last axis
    wanted: Tensor | None = None  # probabilities like the scores, or labels on a last axis, negative if ignored


LISTENER: ContextVar[Callable[[Term], None] | None] = mode_variable("listener", None)


def with_terms(function: Callable[..., Any], *args: Any) -> tuple[Any, list[Term]]:
    """What the function returns, and the losses that it called."""
    terms: list[Term] = []
    trace, levels = current_trace(), len(current_context().levels)

    def listen(term: Term) -> None:
        # The tensors of an inner trace or mapping would not outlive the call.
        if current_trace() is trace and len(current_context().levels) == levels:
            terms.append(term)

    token = LISTENER.set(listen)
    try:
        return function(*args), terms
    finally:
        LISTENER.reset(token)

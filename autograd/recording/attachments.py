"""What a few entries carry besides their op. The backward pass treats an entry that has none of it as plain."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tapegrad.backends.arrays.batches import Level
from tapegrad.backends.arrays.dtypes import Array

if TYPE_CHECKING:
    from tapegrad.autograd.core.entry import Entry


class Recipe(Protocol):
    """How `checkpoint` computes an entry's saved arrays again."""

    def restore(self, entry: Entry) -> None: ...
    def drop(self, entry: Entry) -> None: ...


@dataclass(slots=True)
class Attachments:
    hooks: dict[object, Callable[[Array], Array]] | None = None  # they see its gradient
    levels: tuple[Level, ...] = ()  # the mappings of `vmap` in which its result is a batch
    origin: str | None = None  # the user's line, under `detect_anomaly`
    recipe: Recipe | None = None
    refusal: Callable[[], Exception] | None = None  # why no gradient may pass, if not because it was released
    results: tuple[weakref.ref[Entry], ...] = ()  # the entries of an op's several results
    takes_mask: bool | None = None  # for an input of a compiled call: whether the entry that it stands for does

    def awaits_a_result(self) -> bool:
        """Whether one of the several results is still alive, and has not had its backward pass."""
        return any((entry := result()) is not None and not entry.state for result in self.results)


def hooks_of(entry: Entry) -> dict[object, Callable[[Array], Array]] | None:
    return entry.attached.hooks if entry.attached else None


def levels_of(entry: Entry) -> tuple[Level, ...]:
    return entry.attached.levels if entry.attached else ()


def restore(entry: Entry) -> None:
    """Makes sure that the entry has the arrays that its rules read, which `checkpoint` may have dropped."""
    if entry.attached and entry.attached.recipe:
        entry.attached.recipe.restore(entry)

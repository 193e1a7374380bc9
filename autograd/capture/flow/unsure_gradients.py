"""A parameter that only one side of an `if` uses gets no gradient in eager code when the other side runs.

A compiled branch would give it zeros, and an optimizer would then decay it. So such an `if` is not compiled.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tapegrad.autograd.core.entry import Entry, history


class Fork(NamedTuple):
    """The result of a loop or a branch follows from the entries of just one of these `sides`."""

    site: Any
    sides: list[list[Any]]


def unsure_sites(output: Entry, forks: dict[Entry, Fork]) -> list[Any]:
    """The forks that decide whether some leaf gets a gradient from `output`."""
    entries = history([output])
    sure: dict[Entry, frozenset[Entry]] = {}
    doubted: list[tuple[Any, frozenset[Entry]]] = []

    def reached(parents: Iterable[Entry | None]) -> frozenset[Entry]:
        return frozenset().union(*(sure.get(x, [x] * (x.op is None)) for x in parents if x is not None))

    for entry in entries:
        if entry.op is None:
            sure[entry] = frozenset([entry])
        elif entry in forks:
            sides = list(map(reached, forks[entry].sides))
            sure[entry] = frozenset.intersection(*sides)
            doubted.append((forks[entry].site, frozenset.union(*sides)))
        else:
            sure[entry] = reached(entry.parents)
    return [site for site, leaves in doubted if not leaves <= sure[output]]

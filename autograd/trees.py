"""Nested lists, tuples and dicts, whose leaves are anything else."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from tapegrad.autograd.jit.records import make_record


def children(x: Any) -> Iterable[tuple[Any, Any]] | None:
    """A container's keys and items, or None for a leaf."""
    if not isinstance(x, (tuple, list, dict)):
        return None
    if isinstance(x, dict):
        return x.items() if type(x) in (dict, OrderedDict) else None
    return enumerate(x) if type(x) in (list, tuple) or (isinstance(x, tuple) and hasattr(x, "_make")) else None


def rebuild(kind: type, keys: Iterable[Any], items: Iterable[Any]) -> Any:
    if kind in (dict, OrderedDict):
        return kind(zip(keys, items))
    if not issubclass(kind, (list, tuple)):  # a dataclass, which only `pytrees` takes apart
        return make_record(kind, dict(zip(keys, items)))
    return getattr(kind, "_make", kind)(items)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    pairs = children(tree)
    return function(tree) if pairs is None else rebuild(type(tree), tree, [map_leaves(function, x) for _, x in pairs])


def leaves(tree: Any) -> list[Any]:
    pairs = children(tree)
    if pairs is None:
        return [tree]
    found = []
    for _, x in pairs:
        found += leaves(x)
    return found


def refill(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """The tree with other leaves."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)

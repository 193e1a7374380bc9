"""The first step in loading a pickled module or optimizer, which may come from an earlier release."""

from typing import Any


def restore_attributes(thing: object, state: Any) -> None:
    """Does what `pickle` does for a class without `__setstate__`. A subclass with `__slots__` has a pair of dicts."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(thing).update(attributes or {})
    for name, value in slots.items():
        setattr(thing, name, value)

"""Takes dataclasses and namespaces apart and puts them together, as `jit` does with arguments and results."""

from __future__ import annotations

import dataclasses
import types
from typing import Any


def is_record(x: Any) -> bool:
    """Whether it is a dataclass or a namespace, which `make_record` can copy."""
    return type(x) is types.SimpleNamespace or hasattr(type(x), "__dataclass_fields__")


def fields(record: Any) -> dict[str, Any]:
    declared = [] if type(record) is types.SimpleNamespace else dataclasses.fields(record)
    return {x.name: getattr(record, x.name, None) for x in declared} | getattr(record, "__dict__", {})


def make_record(kind: Any, values: dict[str, Any]) -> Any:
    record = kind.__new__(kind)
    for name, value in values.items():
        object.__setattr__(record, name, value)  # it may be frozen
    return record

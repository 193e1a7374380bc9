"""The containers that transforms take apart: those of `trees`, dataclasses, and None, which holds nothing.

Outside a dataclass every leaf must be data. Inside one, a transform says which values it `takes`. The others are
*settings*, such as a name, a function or a count, which it passes on as they are.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit import records
from tapegrad.autograd.jit.watch import Watched

Field = dataclasses.Field[Any]
Takes = Callable[[Any, Field], bool]
"""Whether a value that lies in this field of a dataclass is data."""

_UNDECLARED: Field = dataclasses.field(init=False)
_OF_A_NAMESPACE: Field = dataclasses.field()
_NUMBERS = {bool: "b", int: "i", float: "f", complex: "c"}


def is_record(x: Any) -> bool:
    """Whether it is a dataclass or a namespace of data. A model is not, however it was declared."""
    return records.is_record(x) and not issubclass(type(x), Watched)


def kind_of(x: Any) -> str:
    """NumPy's letter for the kind of a number or an array, such as "f", or "O" for any other object."""
    if isinstance(x, (bool, int, float, complex)) and not isinstance(x, enum.Enum):
        return next(kind for number, kind in _NUMBERS.items() if isinstance(x, number))
    dtype = getattr(x, "dtype", None)
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


def is_anything(x: Any, field: Field) -> bool:
    return True


def is_numeric(x: Any, field: Field) -> bool:
    return kind_of(x) in "biufc"


def is_tensor(x: Any, field: Field) -> bool:
    return isinstance(x, Tensor)


def has_axes(x: Any, field: Field) -> bool:
    """In a dataclass whose rows are mapped or scanned, a single number is the same for every row."""
    return is_numeric(x, field) and bool(getattr(x, "shape", ()))


def is_continuous(x: Any, field: Field) -> bool:
    """Whether it has a derivative. In a field that is declared as a float, 1 stands for 1.0."""
    kind = kind_of(x)
    return kind in "fc" or (kind in "iu" and field.type in (float, "float", complex, "complex"))


def parts(x: Any) -> dict[Any, Any] | None:
    """A container's items or a dataclass's fields, by key. None for a leaf."""
    if not is_record(x):
        pairs = trees.children(x)
        return None if pairs is None else dict(pairs)
    trace, kind = current_trace(), type(x)
    # A copy with other values must compute its cached properties again.
    names = [name for name in records.fields(x) if not isinstance(getattr(kind, name, None), functools.cached_property)]
    return {name: getattr(x, name, None) if trace is None else trace.field(x, name) for name in names}


def with_parts(x: Any, items: dict[Any, Any]) -> Any:
    """A container like `x` with these items. A dataclass's `__init__` is not called."""
    return trees.rebuild(type(x), items, items.values())


def field_of(x: Any, key: Any, outer: Field | None) -> Field | None:
    """The innermost field around a part of `x`, which itself lies in `outer`. A static one covers all within it."""
    if not is_record(x) or is_static(outer):
        return outer
    declared = getattr(x, "__dataclass_fields__", None)
    return _OF_A_NAMESPACE if declared is None else declared.get(key, _UNDECLARED)


def is_static(field: Field | None) -> bool:
    return field is not None and bool(field.metadata.get("static"))


def _same(x: Any) -> Any:
    return x


def map_leaves(
    function: Callable[[Any], Any], tree: Any, takes: Takes = is_numeric, for_settings: Callable[[Any], Any] = _same
) -> Any:
    """A copy of the tree with `function(leaf)` for each leaf of data."""
    return _mapped(function, tree, takes, for_settings, None, ())


def _mapped(
    function: Callable[[Any], Any],
    x: Any,
    takes: Takes,
    for_settings: Callable[[Any], Any],
    field: Field | None,
    around: tuple[int, ...],
) -> Any:
    if x is None or (field is not None and (is_static(field) or id(x) in around)):  # a field may hold its owner
        return x
    items = parts(x)
    if items is None:
        return function(x) if field is None or takes(x, field) else for_settings(x)
    around += (id(x),)
    if field is None and not is_record(x):
        new = [_mapped(function, item, takes, for_settings, None, around) for item in items.values()]
        return trees.rebuild(type(x), items, new)
    new = [_mapped(function, item, takes, for_settings, field_of(x, key, field), around) for key, item in items.items()]
    return x if all(map(operator.is_, new, items.values())) else with_parts(x, dict(zip(items, new)))


def leaves(tree: Any, takes: Takes = is_numeric, field: Field | None = None) -> list[Any]:
    """The leaves of data of a tree, which may itself lie in a field."""
    found: list[Any] = []

    def note(x: Any) -> Any:
        found.append(x)
        return x

    _mapped(note, tree, takes, _same, field, ())
    return found


def refill(
    tree: Any, new_leaves: Iterable[Any], takes: Takes = is_numeric, for_settings: Callable[[Any], Any] = _same
) -> Any:
    """The tree with other leaves of data."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree, takes, for_settings)


def derivatives_like(tree: Any, derivatives: Iterable[Any]) -> Any:
    """The tree with a derivative for each continuous leaf. An integer could be mistaken for one, so it becomes None."""
    return refill(tree, derivatives, is_continuous, lambda x: None if kind_of(x) in "iu" else x)


def is_variable(x: Any, field: Field) -> bool:
    """`is_continuous`, for an argument to differentiate by."""
    if not (answer := is_continuous(x, field)) or field.init:
        return answer
    attribute = "an attribute that is no field" if field is _UNDECLARED else f"the field `{field.name}`"
    raise TypeError(
        f"a dataclass has floats in {attribute}, which its __init__ does not take. If they are computed from other "
        "fields, the gradient of those would miss them; make that a property, or a constant with "
        "field(init=False, metadata={'static': True})"
    )

"""`vmap`: from a function of one example to a function of many."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, SupportsIndex

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import attaching, current_context, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import TRANSPOSE
from tapegrad.autograd.recording.batching import JOIN, SPLIT
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.transforms.recorded_call import as_plain, gives_tensors
from tapegrad.autograd.transforms.transformed import Transformed
from tapegrad.backends.arrays.batches import Level, levels_in, new_level


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


MappedAxes = SupportsIndex | tuple[Any, ...] | list[Any] | dict[Any, Any] | _Dataclass | None
"""An axis or None, or such values nested as the arguments or the results are."""


def mapping(size: int, work: Callable[[Level], Any]) -> Any:
    """`work(level)` in a new level. A tensor that outlives that may not be given a batch, and gets its values back."""
    level = new_level(size)
    overwritten: list[tuple[weakref.ref[Tensor], Any, Any]] = []
    try:
        with attaching(levels={**current_context().levels, level: overwritten}), pandas_labels.in_transform():
            result = work(level)
    finally:
        survivors = [(tensor, *state) for reference, *state in overwritten if (tensor := reference()) is not None]
        for tensor, data, entry in reversed(survivors):
            tensor._data, tensor._entry = data, entry
    trace = current_context().trace
    for tensor, _, _ in survivors:
        refusal = RuntimeError(
            f"vmap: the function writes each example's own values to one tensor of shape {tensor.shape} "
            "that outlives it; return them instead, and put batch norm in eval mode"
        )
        if trace is None:
            raise refusal
        trace.forbid_use(tensor, refusal)  # the trace itself may be all that holds it
    return result


def _is_stacked(x: Any, field: pytrees.Field) -> bool:
    """In a dataclass that is returned, a Python int or bool stays one, so that it can still be a count or a flag."""
    return pytrees.is_numeric(x, field) and not isinstance(x, int)


def _with_axes(
    function: Callable[[Any, Any], Any],
    tree: Any,
    axes: Any,
    name: str,
    takes: pytrees.Takes,
    field: pytrees.Field | None = None,
) -> Any:
    """Maps `function(leaf, axis)`, where `axes` is the tree with some of its branches cut down to one axis."""
    if tree is None or (axes is None and name == "in_axes"):
        return tree
    is_one = axes is None or isinstance(axes, (int, np.integer))
    is_row = type(tree) is list and all(type(x) in (int, float) for x in trees.leaves(tree))
    if is_one and is_row and tree and not pytrees.is_static(field):
        return function(tree, axes)  # numbers have no axis of their own, so the list is meant as an array
    items = pytrees.parts(tree)
    if field is not None and (pytrees.is_static(field) or (items is None and not takes(tree, field))):
        return function(tree, None)
    if is_one and items is None:
        return function(tree, axes)
    items = items or {}
    wanted = dict.fromkeys(items, axes) if is_one else pytrees.parts(axes) or {}
    fields = {key: pytrees.field_of(tree, key, field) for key in items}
    missing = [
        key
        for key in items
        if key not in wanted and (not fields[key] or pytrees.leaves(items[key], takes, fields[key]))
    ]
    if missing or wanted.keys() - items.keys() or not (is_one or wanted):
        raise ValueError(
            f"vmap: {name} has {axes!r} for a {type(tree).__name__} of {len(items)}; give an int or None for each"
        )
    return pytrees.with_parts(
        tree, {key: _with_axes(function, x, wanted.get(key), name, takes, fields[key]) for key, x in items.items()}
    )


def _move(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return x if source == destination else apply(TRANSPOSE, x, tuple(order))


def vmap(function: Callable[..., Any], in_axes: MappedAxes = 0, out_axes: MappedAxes = 0) -> Callable[..., Any]:
    """The function that applies `function` to each slice of its arguments, with no loop.

    `in_axes` is the axis to map over, or a tuple with one for each argument; None passes an argument
    whole. `out_axes` is where the results are stacked. Keyword arguments are mapped over axis 0.
    Random numbers differ between examples.

    >>> tg.vmap(lambda row, w: row @ w, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    def mapped(*args: Any, **kwargs: Any) -> Any:
        sizes: dict[int, tuple[int, ...]] = {}
        batches: list[tuple[Any, Tensor]] = []

        def batch_first(given: Any, axis: int | None) -> Any:
            if axis is None:
                return given
            x = as_tensor(given)
            axis = as_axis("vmap", axis, x.ndim)
            sizes.setdefault(next((n for n in sizes if n == x.shape[axis]), x.shape[axis]), x.shape)
            batches.append((given, _move(x, axis, 0)))
            return given

        _with_axes(batch_first, (args, kwargs), (in_axes, 0), "in_axes", pytrees.has_axes)
        if len(sizes) != 1:
            found = " and ".join(f"{size} in shape {shape}" for size, shape in sizes.items()) or "none"
            raise ValueError(f"vmap: expected mapped axes of one length, but got {found}; set in_axes to match")

        def on_batch(level: Level) -> Any:
            remaining = (x for _, x in batches)

            def example(x: Any, axis: int | None) -> Any:
                return x if axis is None else apply(SPLIT, next(remaining), level)

            def stacked(y: Any, axis: int | None) -> Any:
                if axis is None and isinstance(y, Tensor) and level in levels_in([y._data]):
                    raise ValueError("vmap: out_axes is None for a result that differs between examples; give an axis")
                if axis is None:
                    return y
                y = apply(JOIN, y, level)
                return _move(y, 0, as_axis("vmap", axis, y.ndim))

            positional, keywords = _with_axes(example, (args, kwargs), (in_axes, 0), "in_axes", pytrees.has_axes)
            return _with_axes(stacked, followed(function)(*positional, **keywords), out_axes, "out_axes", _is_stacked)

        result = mapping(next(iter(sizes)), on_batch)
        is_recorded = any(isinstance(y, Tensor) and y.requires_grad for y in pytrees.leaves(result))
        has_tensors = gives_tensors((args, kwargs, [given for given, _ in batches]))
        return result if is_recorded or has_tensors else pytrees.map_leaves(as_plain, result)

    return Transformed.of(mapped, vmap, function, in_axes, out_axes)

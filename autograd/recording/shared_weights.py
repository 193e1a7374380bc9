"""The gradient of a matrix by which every example of `vmap` was multiplied.

Its rule would give an outer product for each example, to be added up afterwards. But a sum of products is itself a
product, in which the examples are more rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS, Rule
from tapegrad.autograd.recording.batching import JOIN, finished_levels
from tapegrad.backends.arrays.batches import Level, levels_in
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_WEIGHTS = {"matmul": (0, 1), "linear": (1,), "linear_without_bias": (1,)}  # their places


def summing_examples(rules: Sequence[Rule | None], entry: Entry) -> Sequence[Rule | None]:
    """The rules for an entry whose result is a batch."""
    op = entry.op
    places = _WEIGHTS.get(op.name, ()) if op is not None and op is OPS.get(op.name) else ()
    return [functools.partial(_share, rule, entry, i) if i in places else rule for i, rule in enumerate(rules)]


def _share(rule: Any, entry: Any, place: int, xp: Namespace, g: Array, out: Array, *args: Any) -> Array:
    weight, other = entry.parents[place], args[1 - place]
    arrays = [x._data for x in (g, other)] if xp.records else [g, other]
    levels = finished_levels(arrays, weight)
    if not levels or weight.ndim != 2:
        return rule(xp, g, out, *args)
    if place == 0 and other.ndim > 1:  # the axis that the product sums over goes last
        g, other = (xp.transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) for x in (g, other))
    own = levels_in(arrays[1:])
    for level in [x for x in levels if x not in own]:
        g = xp.sum(xp.run(JOIN, g, level), (0,), False)
    g, other = (_as_rows(xp, x, [level for level in levels if level in own]) for x in (g, other))
    left, right = (other, g) if (entry.op.name, place) == ("matmul", 1) else (g, other)
    return xp.matmul(xp.transpose(left, (1, 0)), right)


def _as_rows(xp: Namespace, x: Array, levels: list[Level]) -> Array:
    for level in reversed(levels):
        x = xp.run(JOIN, x, level)
    return xp.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))

"""Second derivatives of a root's square where the root is 0.

`abs`, `hypot`, `std` and the Euclidean norm are each the root r of something smooth. At r = 0 they have a kink, but
r ** 2 has none. The chain rule sends the root a gradient of c * r there, and multiplies that by a slope that is not
defined. So a backward pass that is recorded looks for the factor c, and multiplies it by r * slope, which is smooth.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.entry import RELEASED, Entry
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.quotient import QUOTIENT
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_DEEPEST = 8  # ops: the gradient of a sum of (r / scale) ** 2 and another term has that many above r


class Factor(NamedTuple):
    value: Tensor  # NaN where there is none
    is_whole: bool  # whether the product is all of the gradient, and not just some of its terms

    def is_needed(self, g: Tensor, root: Tensor) -> Tensor:
        return (root == 0) & (g == 0) & (self.value == self.value)


def root_share(
    xp: Namespace,
    g: Array,
    out: Array,
    x: Array,
    name: str,
    arguments: Sequence[Any],
    shaped: Callable[[Array], Array] = lambda reduced: reduced,
) -> Array:
    """g * x / out: the share of an operand of the op `name`, whose result `out` has the slope x / out.

    `shaped` makes an array of the result's shape fit `x`.
    """
    if xp.records and (factor := factor_of_root(xp, g, name, arguments)) and factor.is_whole:
        is_needed = factor.is_needed(g, out)
        elsewhere = xp.run(QUOTIENT, x, shaped(g), shaped(xp.where(is_needed, 1, out)))  # or its tangents have 0 / 0
        return xp.where(shaped(is_needed), shaped(factor.value) * x, elsewhere)
    return xp.run(QUOTIENT, x, shaped(g), shaped(out))


def factor_of_root(xp: Namespace, g: Tensor, name: str, arguments: Sequence[Any]) -> Factor | None:
    """c, if `g` was computed as c * r, where r is the result of the op `name` on these arguments."""

    def search(entry: Entry | None, depth: int) -> Factor | None:
        if entry is None or entry.op is None or entry.state == RELEASED or depth > _DEEPEST:
            return None
        if math.prod(entry.shape) != g.size:  # it was broadcast
            return None
        if entry.op.name == name:
            is_root = all(map(_is_same, xp.recall(entry)[1], arguments))
            return Factor(xp.full(entry.shape, 1, entry.dtype), True) if is_root else None
        step = _STEPS.get(entry.op.name)
        return step(xp, entry, lambda i: search(entry.parents[i], depth + 1)) if step else None

    return search(g._entry, 0)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return type(a) is type(b) and a._data is b._data and a._entry is b._entry
    return a is b or (isinstance(a, (int, float, tuple)) and a == b)


# Each step takes the factor out of one op's result. `inner(i)` takes it out of operand i.

Inner = Callable[[int], Factor | None]


def _linear(xp: Namespace, entry: Entry, inner: Inner, place: int = 0) -> Factor | None:
    """The op is linear in this operand, so it does to the factor what it did to the product."""
    if (found := inner(place)) is None:
        return None
    args = xp.recall(entry)[1]
    args[place] = found.value
    return found._replace(value=xp.run(entry.op, *args))


def _product(xp: Namespace, entry: Entry, inner: Inner) -> Factor | None:
    return _linear(xp, entry, inner, 1) or _linear(xp, entry, inner, 0)


def _terms(xp: Namespace, entry: Entry, inner: Inner) -> Factor | None:
    """A sum, a difference or a `where`, which is linear in its last two operands together."""
    places = len(entry.parents) - 2, len(entry.parents) - 1
    found = [inner(place) for place in places]
    if not any(found):
        return None
    args, is_whole = xp.recall(entry)[1], True
    for place, term in zip(places, found):
        is_whole &= term.is_whole if term else type(args[place]) in (bool, int) and not args[place]
        args[place] = term.value if term else 0
    return Factor(xp.broadcast_to(xp.run(entry.op, *args), entry.shape), is_whole)


def _power(xp: Namespace, entry: Entry, inner: Inner) -> Factor | None:
    if (found := inner(0)) is None or not found.is_whole:
        return None
    base, exponent = (*xp.recall(entry)[1], 2)[:2]
    if isinstance(exponent, Tensor):
        return Factor(xp.where(exponent >= 1, found.value * base ** (exponent - 1), math.nan), True)
    return Factor(found.value * base ** (exponent - 1), True) if exponent >= 1 else None


_STEPS: dict[str, Callable[[Any, Entry, Inner], Factor | None]] = {
    **dict.fromkeys(("astype", "divide", "negative", "reshape"), _linear),
    **dict.fromkeys(("add", "subtract", "where"), _terms),
    **dict.fromkeys(("power", "square"), _power),
    "multiply": _product,
}

"""The tangent of one entry, from those of its operands.

`transposed` is right for every op. Three kinds have a shorter way:

- An elementwise op's Jacobian is diagonal, and so is its own transpose. Its gradient rules give the tangent too.
- A linear op does to the tangents what it does to the values.
- A product is linear in each of its two factors.

Masks work as they do for gradients (see `recording/masks.py`), but in the other direction. An element that `where`, an
index or `relu` took from a constant keeps a tangent of exactly 0, even through an infinite slope.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd.core.context import current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS, Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.forward.transposing import Tangent, arrays_in, masked, split, transposed
from tapegrad.autograd.ops.arithmetic import flat
from tapegrad.autograd.recording.errors import UsersOp
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.masks import Partial
from tapegrad.autograd.recording.spare import is_spare
from tapegrad.autograd.recording.usage import CHOICES
from tapegrad.backends.arrays.batches import Batched, batched
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import BOOL, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of

_SUMS = ("sum", "mean")
_LINEAR = (*_SUMS, "cumsum", "avg_pool", "resample", "enlarge", "to", "fft")
_PARTS = ("real", "imag", "conjugate")  # elementwise and linear, but they multiply by no number
_LAYERS = ("linear", "convolution", "transposed_convolution")
_PRODUCTS = ("matmul", "correlate", "filter_gradient", *_LAYERS, *(f"{name}_without_bias" for name in _LAYERS))
_ARITHMETIC = ("add", "subtract", "negative", "multiply", "divide")  # their rules take a gradient that broadcasts


class Way(enum.Enum):
    ELEMENTWISE = "by its gradient rules"
    MOVE = "by its kernel, which moves the masks too"
    LINEAR = "by its kernel"
    PRODUCT = "by its kernel, once for each factor"
    TRANSPOSED = "by a backward pass through its gradient rules"


ELEMENTWISE, MOVE, LINEAR, PRODUCT, TRANSPOSED = Way


def way_for(entry: Entry, given: Sequence[Tangent]) -> Way:
    op: Any = entry.op
    if op.kind is Kind.ELEMENTWISE and not op.results:
        return LINEAR if op.name in _PARTS else TRANSPOSED if slope_rules(entry) is None else ELEMENTWISE
    if op.results or isinstance(op, UsersOp):  # a user's op may have any name
        return TRANSPOSED
    if op.kind is not Kind.OTHER:
        return MOVE
    if (trace := current_trace()) and trace.care.is_on and Partial in map(type, given):
        return TRANSPOSED  # which passes on a mask that selects nothing
    if op.name in _PRODUCTS and all(x is None for x in given[2:]):  # a bias must be constant
        return PRODUCT
    return LINEAR if op.name in _LINEAR else TRANSPOSED


def slope_rules(entry: Entry) -> Sequence[Any] | None:
    """For an elementwise op, rules that multiply by its derivatives. With complex numbers, few ops have any."""
    op: Any = entry.op
    if entry.dtype.kind == "f":
        return None if "c" in [x.dtype.kind for x in entry.parents if x] else op.rules
    if op.name in ("add", "subtract", "negative"):
        return op.rules
    unconjugated = [getattr(rule, "__wrapped__", None) for rule in op.rules]  # see `ops/complex_forms.py`
    return unconjugated if all(unconjugated) else None


def namespaces(entry: Entry, given: Sequence[Tangent]) -> tuple[Any, Any]:
    """The namespace for the tangents, and the one for their masks. They differ if the sweep records."""
    arrays = arrays_in(given)
    plain = namespace_of(arrays[0])
    if (entry.attached and entry.attached.levels) or Batched in map(type, arrays):
        plain = batched(plain)
    return TensorNamespace.over(plain) if is_grad_enabled() else plain, plain


def saved(xp: Namespace, entry: Entry) -> tuple[Any, Sequence[Any]]:
    """The result and the arguments, as the entry's rules take them."""
    return xp.recall(entry) if xp.records else (entry.out, entry.args)


def pushed(entry: Entry, given: list[Tangent]) -> Tangent:
    """The tangent of an op with one result.

    It may empty the list, so as to write to an array that nothing else holds.
    """
    xp, plain = namespaces(entry, given)
    way = way_for(entry, given)
    if way is TRANSPOSED:
        return transposed(plain, entry, given, {0: entry})[0]
    value, mask = _SHORT_CUTS[way](xp, plain, entry, given)
    return None if value is None else masked(fitted(xp, value, entry), mask)


def pushed_to_several(entry: Entry, given: list[Tangent], results: Mapping[int, Entry]) -> dict[int, Tangent]:
    """For an op with several results: the tangents of those that are wanted, by their places."""
    if entry.op and is_module_hook(entry.op):
        return dict(enumerate(given))
    return transposed(namespaces(entry, given)[1], entry, given, results)


def is_module_hook(op: Op) -> bool:
    """Whether it leaves its operands as they are, and is there to show their gradients to a module's hooks."""
    return op.name == "hook" and not isinstance(op, UsersOp)


def fitted(xp: Namespace, value: Any, entry: Entry) -> Any:
    """`value` in the shape and dtype of the entry's result."""
    if value.dtype != entry.dtype:
        value = xp.astype(value, entry.dtype)
    is_fit = len(value.shape) == len(entry.shape) and value.shape == entry.shape
    return value if is_fit else xp.broadcast_to(value, entry.shape)


def _elementwise(xp: Namespace, plain: Any, entry: Entry, given: list[Tangent]) -> tuple[Any, Array]:
    op: Any = entry.op
    out, args = saved(xp, entry)
    rules: Any = op.rules if entry.dtype.kind == "f" else slope_rules(entry)
    total = moving = None
    for i, tangent in enumerate(given):
        if tangent is None or op.rules[i] is flat:
            continue
        value, mask = split(tangent)
        if op.name not in _ARITHMETIC or value.dtype != entry.dtype:
            value = fitted(xp, value, entry)
        is_small = xp.records or (xp is NUMPY and value.size < op.least_fused)
        share = (rules if is_small or rules is not op.rules else op.whole_rules)[i](xp, value, out, *args)
        if mask is not None and op.reads[i]:
            share = xp.where(mask, share, 0)
        if op.name in CHOICES:
            is_chosen = op.rules[i](plain, plain.full((), 1, entry.dtype), entry.out, *entry.args) != 0
            mask = is_chosen if mask is None else mask & is_chosen
        if total is None:
            total, moving = share, mask
        else:
            total, moving = total + share, None if mask is None or moving is None else moving | mask
    return total, moving


@dataclass(slots=True)
class _Target:
    """The array that a write goes to. Writing in place keeps a loop over x[i] = v linear."""

    array: Any


def _moved(xp: Namespace, plain: Any, entry: Entry, given: list[Tangent]) -> tuple[Any, Array]:
    op: Any = entry.op
    if op.arity == 1 and type(given[0]) is not Partial:
        return _move(xp, op, [given.pop(), *entry.args[1:]]), None
    values, masks = _operands_to_move(xp, plain, entry, given)
    given.clear()
    return _move(xp, op, values), None if masks is None else _move(plain, op, masks)


def _operands_to_move(
    xp: Namespace, plain: Any, entry: Entry, given: list[Tangent]
) -> tuple[list[Any], list[Any] | None]:
    """The op's arguments with tangents in place of its operands, and again with their masks, if there are any."""
    op: Any = entry.op
    values = list(entry.args or given)  # a concatenation keeps no arguments
    places = [i for i in op.places if op.has_rule[i]]
    masks = list(values) if any(given[i] is None or type(given[i]) is Partial for i in places) else None
    shapes = {i: shape for i, _, shape, *_ in entry.constants or ()}
    for i in places:
        value, mask = split(given[i])
        if value is None:
            shape = parent.shape if (parent := entry.parents[i]) else shapes.get(i, ())
            value = xp.broadcast_to(xp.full((), 0, entry.dtype), shape)
        values[i] = value
        if masks is not None:
            mask = plain.full((), given[i] is not None, BOOL) if mask is None else mask
            masks[i] = plain.broadcast_to(mask, value.shape)
    return values, masks


def _move(xp: Namespace, op: Op, args: list[Any]) -> Any:
    if op.name in ("setitem", "add_at"):
        target = _Target(args.pop(0))
        args[-1] = is_spare(target, "array")
        return xp.run(op, target.array, *args)
    result = xp.run(op, *args)
    return result if isinstance(result, Tensor) else compact(result)  # or a row would keep its array from being spare


def _linear(xp: Namespace, plain: Any, entry: Entry, given: list[Tangent]) -> tuple[Any, Array]:
    op: Any = entry.op
    value, mask = split(given[0])
    settings = entry.args[1:]
    if mask is None or op.name not in _SUMS:
        return xp.run(op, value, *settings), mask if op.name in _PARTS else None
    return xp.run(op, value, *settings), plain.sum(plain.broadcast_to(mask, value.shape), *settings) > 0


def product(xp: Namespace, entry: Entry, a: Any, b: Any) -> Any:
    """The entry's op on two other factors, and without its bias."""
    op: Any = entry.op
    return xp.run(OPS[f"{op.name}_without_bias"] if op.arity == 3 else op, a, b, *entry.args[op.arity :])


def _by_each_factor(xp: Namespace, plain: Any, entry: Entry, given: list[Tangent]) -> tuple[Any, Array]:
    a, b = saved(xp, entry)[1][:2]
    left, right = split(given[0])[0], split(given[1])[0]
    if left is None or right is None:
        return product(xp, entry, a if left is None else left, b if right is None else right), None
    return product(xp, entry, left, b) + product(xp, entry, a, right), None


_SHORT_CUTS = {ELEMENTWISE: _elementwise, MOVE: _moved, LINEAR: _linear, PRODUCT: _by_each_factor}

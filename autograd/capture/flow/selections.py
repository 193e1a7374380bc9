"""`x[mask]` for a traced mask, in one program however many rows it selects.

The selected rows come first in an array of a fixed size, and copies of the first row fill the rest. Ops that treat each
row by itself just run on that, and sums, means and losses leave the filling out. For anything else the function is
traced again, with a program for each number of rows.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tapegrad.autograd.capture.language.traced_numbers import as_number, known
from tapegrad.autograd.capture.values import Method, is_a
from tapegrad.autograd.core.context import attaching, current_context, current_trace
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.creation import counted
from tapegrad.autograd.ops.indexing import first_places, true_places
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.ir.symbols import Symbol

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LEAST_ROOM = 64  # rows
_ROOM_FACTOR = 4  # between one size and the next, each of which takes a program
_REASON = "the function needs the number of rows that a mask selects"
_NOT_ON_ROWS = ("item", "tolist", "numpy", "backward")
_ON_IMAGES = ("convolution", "transposed_convolution", "max_pool", "avg_pool", "enlarge")
_FIRST_AXIS_IS_BATCH = ("linear", *_ON_IMAGES, "matmul", "checked_labels")


@dataclass(frozen=True)
class Choice:
    """`places` are those of the true elements in the flattened `mask`, for the `count` rows that are `valid`.

    `needs_rows` is called by what would be wrong if there were none, and the filling were just any row.
    """

    mask: Any
    site: Any
    count: Tensor
    places: Tensor
    valid: Tensor
    give_up: Callable[[], NoReturn]
    needs_rows: Callable[[], None]


class Selected(Proxy):
    """`rows` is a tensor, or a stand-in for a plain array."""

    __slots__ = ("choice", "rows")

    def __init__(self, rows: Any, choice: Choice) -> None:
        self.rows, self.choice = rows, choice

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray if type(self.rows) is Plain else Tensor

    def as_tensor(self, *unused: Any, **unused_too: Any) -> NoReturn:
        self.choice.give_up()

    __array__ = __array_ufunc__ = __array_function__ = as_tensor
    __bool__ = __len__ = __iter__ = __float__ = __int__ = __eq__ = __getitem__ = __setitem__ = as_tensor

    def __getattr__(self, name: str) -> Any:
        if name in ("ndim", "dtype", "device", "requires_grad"):
            return getattr(self.rows, name)
        if name in ("dim", "numel"):
            return functools.partial(getattr, self, "ndim" if name == "dim" else "size")
        if name == "shape":
            return as_number(self.choice.count), *self.rows.shape[1:]
        if name == "size":
            return as_number(self.choice.count * math.prod(self.rows.shape[1:]))
        is_method = callable(getattr(Tensor, name, None)) and "_" not in (name[0], name[-1])
        return functools.partial(Method(name), self) if is_method and name not in _NOT_ON_ROWS else self.as_tensor()

    def valid(self) -> Any:
        """In a shape that broadcasts against the rows."""
        return self.choice.valid.reshape(-1, *[1] * (self.rows.ndim - 1))


def _tensor(x: Any) -> Tensor:
    return x._tensor if type(x) is Plain else x


def _opened(x: Any) -> Any:
    return x.rows if type(x) is Selected else x


def _may_guess(interpreter: Interpreter) -> bool:
    return current_trace() is interpreter.trace and not interpreter.trace.is_for_a_file


def _choose(interpreter: Interpreter, x: Any, mask: Any) -> Choice | None:
    """None if the index is not a traced mask over the first axes of `x`, or if it selects nothing."""
    site = interpreter.site
    if not is_a(mask, (Tensor, Plain)) or mask.dtype != BOOL or not mask.ndim or mask.shape != x.shape[: mask.ndim]:
        return None
    data = _tensor(mask)._live()._data
    if type(data) is not Symbol or site in interpreter.lessons.plain:
        return None
    if id(data.variable) not in interpreter.choices and known(mask) is None:
        flat = wrap(data).reshape(-1)
        count, sizes, may_guess = flat.sum(), [math.prod(mask.shape)], _may_guess(interpreter)
        while may_guess and sizes[-1] >= _LEAST_ROOM * _ROOM_FACTOR:
            sizes.append(sizes[-1] // _ROOM_FACTOR)
        level = sum(((count <= size).astype("int64") for size in sizes[1:]), (count == 0).astype("int64"))
        room = [*sizes, 0][interpreter.trace.guesses.take(level._data, None if sizes[1:] else 0) if may_guess else 0]
        choice = replace(_choice(interpreter, site, count, wrap(first_places(flat._data, room))), mask=wrap(data))
        interpreter.choices[id(data.variable)] = replace(choice, needs_rows=type(None)) if may_guess else choice
    return interpreter.choices.get(id(data.variable))


def _choice(interpreter: Interpreter, site: Any, count: Tensor, places: Tensor) -> Choice:
    return Choice(
        None,
        site,
        count,
        places,
        as_tensor(counted(places.size)) < count,
        lambda: interpreter.give_up(site, _REASON),
        lambda: interpreter.expect(count > 0, [site], _REASON),
    )


def first_rows(interpreter: Interpreter, table: Tensor, count: Tensor, site: Any, is_plain: bool) -> Selected:
    """`table[:count]`, which is what a list that a loop has filled is stacked to."""
    places, count = as_tensor(counted(table.shape[0])), strong(count)
    choice = _choice(interpreter, site, count, where(places < count, places, 0))
    choice.needs_rows()  # NumPy has no way to stack nothing
    rows = table[choice.places]
    return Selected(Plain(rows._off_tape()) if is_plain else rows, replace(choice, needs_rows=type(None)))


def nonzero(interpreter: Interpreter, mask: Any) -> Any:
    """`np.nonzero(mask)`, or NotImplemented unless it is traced."""
    mask = mask if mask.dtype == BOOL else mask != 0
    if (choice := _choose(interpreter, mask, mask)) is None:
        if not mask.ndim or type(data := _tensor(mask)._live()._data) is not Symbol:
            return NotImplemented
        exact = map(wrap, map(data.xp.asarray, true_places(data)))
        return tuple(map(Plain, exact) if type(mask) is Plain else exact)
    indexes = [choice.places // math.prod(mask.shape[axis + 1 :]) % size for axis, size in enumerate(mask.shape)]
    indexes = list(map(Plain, indexes)) if type(mask) is Plain else indexes
    return tuple([Selected(x, choice) if x.size else x for x in indexes])


def select(interpreter: Interpreter, x: Any, key: Any) -> Any:
    """`x[key]`, or NotImplemented unless the key starts with a traced mask."""
    mask, *rest = key if type(key) is tuple and key else (key,)
    if not all(type(item) in (int, slice) for item in rest) or (choice := _choose(interpreter, x, mask)) is None:
        return NotImplemented
    part = _tensor(x)[(slice(None),) * mask.ndim + tuple(rest)]
    rows: Any = part.reshape(mask.size, *part.shape[mask.ndim :])[choice.places]
    rows = Plain(rows) if type(x) is Plain else rows
    return Selected(rows, choice) if choice.places.size else rows


def write(interpreter: Interpreter, x: Any, mask: Any, value: Selected) -> None:
    """`x[mask] = value`."""
    choice = _choose(interpreter, x, mask)
    if choice is None or value.rows.shape[1:] != x.shape[mask.ndim :]:
        value.choice.give_up()
    _align(interpreter, choice, value.choice)
    ranks = np.maximum(choice.mask.reshape(-1).cumsum() - 1, 0)
    spread = _tensor(value.rows)[ranks].reshape(x.shape).astype(x.dtype)
    x[...] = where(choice.mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim)), spread, _tensor(x))


def _align(interpreter: Interpreter, a: Choice, b: Choice) -> None:
    """Two selections match row for row if they have as many."""
    if a is b:
        return
    if a.places.size != b.places.size:
        b.give_up()
    if not _may_guess(interpreter):
        interpreter.expect(a.count == b.count, [b.site], _REASON)
    elif not interpreter.trace.guesses.take((a.count == b.count)._data, True):
        b.give_up()


def call(interpreter: Interpreter, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls one of our functions, or NumPy's, on arguments among which there may be selections."""
    selections = [x for x in (*args, *kwargs.values()) if type(x) is Selected]
    if not selections:
        return function(*args, **kwargs)
    first, *others = selections
    for other in others:
        _align(interpreter, first.choice, other.choice)
    name = getattr(function, "__name__", "")
    if name == "squeeze" and not args[1:] and not kwargs:  # one row alone would lose its axis
        first.choice.give_up()
    try:
        if name in _REDUCTIONS and args[0] is first:
            function(*map(_opened, args), **kwargs)  # which refuses a call that could be NumPy's or PyTorch's
            if (result := _reduced(name, *args, **kwargs)) is not None:
                return result
        if name.endswith(("_loss", "_entropy", "_with_logits")):
            return _loss(function, first.choice, inspect.signature(function).bind(*args, **kwargs))
        return _row_by_row(function, first.choice, args, kwargs)
    except Exception:  # its message would have the wrong shapes
        first.choice.give_up()


# What leaves the filling out


def _mean(x: Selected, rows: Tensor, axis: Any, keepdims: bool, ddof: int = 0) -> Tensor:
    rows = rows if rows.dtype.kind in "fc" else rows.astype("float64")
    total = where(x.valid(), rows, 0).sum(axis, keepdims=keepdims)
    return total / (x.choice.count * (math.prod(rows.shape[1:]) // total.size) - ddof).clip(0).astype(total.dtype)


def _variance(x: Selected, rows: Tensor, axis: Any, keepdims: bool, ddof: int = 0) -> Tensor:
    deviations = rows - _mean(x, rows, axis, True)
    return _mean(x, (abs(deviations) if deviations.dtype.kind == "c" else deviations) ** 2, axis, keepdims, ddof)


def _with_filling(name: str, filling: float) -> Callable[..., Tensor]:
    def reduce(x: Selected, rows: Tensor, axis: Any, keepdims: bool) -> Tensor:
        if name not in ("sum", "prod"):
            x.choice.needs_rows()
        is_harmless = name in ("max", "min", "any", "all") and rows.dtype.kind != "f"
        return getattr(rows if is_harmless else where(x.valid(), rows, filling), name)(axis, keepdims=keepdims)

    return reduce


_FILLINGS = {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf, "any": 0, "all": 1}
_REDUCTIONS = {name: _with_filling(name, filling) for name, filling in _FILLINGS.items()}
_REDUCTIONS |= {"mean": _mean, "var": _variance, "std": lambda *args, **options: _variance(*args, **options).sqrt()}


def _reduced(name: str, x: Selected, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
    """None if the reduction does not go across the rows."""
    is_torchs = not options.keys().isdisjoint(("dim", "keepdim", "unbiased"))
    axis, keepdims = options.pop("dim", axis), options.pop("keepdim", keepdims)
    if axis is not None and 0 not in np.mod(axis, x.ndim).reshape(-1):
        return None
    if is_torchs and name in ("max", "min"):  # which give indices too
        x.choice.give_up()
    if is_torchs and name in ("var", "std"):
        options["ddof"] = options.pop("correction", int(options.pop("unbiased", True)))
    result = _REDUCTIONS[name](x, _tensor(x.rows), axis, keepdims, **options)
    return Plain(result) if type(x.rows) is Plain else result


def _loss(function: Any, choice: Choice, call: inspect.BoundArguments) -> Any:
    call.apply_defaults()
    choice.needs_rows()
    given = call.arguments
    input, target, reduction = given["input"], given["target"], given["reduction"]
    if type(input) is not Selected or type(target) is not Selected:
        choice.give_up()
    if "ignore_index" in given and target.dtype.kind == "i":
        given["input"], given["target"] = input.rows, where(target.valid(), target.rows, given["ignore_index"])
        result = function(*call.args, **call.kwargs)
        return Selected(result, choice) if reduction == "none" else result
    given["reduction"] = "none"
    each = _row_by_row(function, choice, call.args, call.kwargs)
    return each if reduction == "none" else _reduced({"mean": "mean", "sum": "sum"}[reduction], each)


# What treats each row by itself


def _row_by_row(function: Any, choice: Choice, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs a function on the filled rows, and watches each op that it applies to them. It may have named results."""
    selections = [x for x in (*args, *kwargs.values()) if type(x) is Selected]
    with_rows = [_tensor(x.rows)._live()._data.variable for x in selections]

    kinds: set[Kind] = set()

    def has_rows(x: Any) -> bool:
        return type(x) is Symbol and any(x.variable is variable for variable in with_rows)

    def witness(op: Op, operands: Sequence[Any], out: Any, entry: Any) -> None:
        index = operands[1] if op.name == "getitem" else ()
        if any(map(has_rows, (*operands, *index))):
            if out.shape[:1] != choice.places.shape or not _keeps_rows_apart(op, operands, out, has_rows):
                choice.give_up()
            with_rows.append(out.variable)
            kinds.add(op.kind)

    def selected(rows: Any) -> Selected:
        if not is_a(rows, (Tensor, Plain)) or not has_rows(_tensor(rows)._live()._data):
            choice.give_up()
        return next((x for x in selections if x.rows is rows), Selected(rows, choice))

    with attaching(witnesses=(witness, *current_context().witnesses)):
        result = function(*map(_opened, args), **{name: _opened(x) for name, x in kwargs.items()})
    result = result._make(map(selected, result)) if is_a(result, tuple) else selected(result)
    if kinds - {Kind.ELEMENTWISE}:
        choice.needs_rows()
    return result


def _keeps_rows_apart(op: Op, operands: Sequence[Any], out: Symbol, has_rows: Callable[[Any], bool]) -> bool:
    first, arrays = operands[0], [x for x in operands[: op.arity] if hasattr(x, "shape")]
    if op.kind is Kind.ELEMENTWISE or op.name == "where":
        return all(x.ndim == out.ndim if has_rows(x) else x.ndim < out.ndim or x.shape[0] == 1 for x in arrays)
    if op.name == "getitem":
        start, *rest = operands[1]
        if not has_rows(first):  # as in an embedding
            return has_rows(start) and all(
                type(x) in (int, slice) or (has_rows(x) and x.ndim == start.ndim) for x in rest
            )
        if type(start) is np.ndarray and any(map(has_rows, rest)):  # as in `gather`, where each row picks from itself
            is_own = np.array_equal(start, np.arange(first.shape[0]).reshape(-1, *[1] * (out.ndim - 1)))
            return is_own and all(x.ndim == out.ndim if has_rows(x) else x.ndim < out.ndim for x in rest)
        is_whole = len(rest) < first.ndim if start is ... else type(start) is slice and start == slice(None)
        return is_whole and all(type(x) in (int, slice, type(None), type(...)) for x in rest)
    if not has_rows(first) or any(map(has_rows, arrays[1:])):
        return False
    if op.name in ("reshape", "transpose"):
        return op.name == "reshape" or operands[1][0] == 0
    if op.name.removesuffix("_without_bias") in _FIRST_AXIS_IS_BATCH:
        return op.name == "checked_labels" or (first.ndim > 1 and (op.name != "matmul" or arrays[1].ndim <= 2))
    settings = dict(zip(list(inspect.signature(op.forward).parameters)[1:], operands))
    axes = operands[1] if op.name in _FILLINGS else settings.get("axes", settings.get("axis", 0))
    return 0 not in np.mod(axes, first.ndim).reshape(-1) and all(x.ndim < first.ndim for x in arrays[1:])

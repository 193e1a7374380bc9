"""Reads names, values and gradients off the tape, and changes nothing."""

from __future__ import annotations

import itertools
import math
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.entry import Entry, history
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.display.calls import Nesting, with_calls
from tapegrad.autograd.display.inputs import Given, Inputs
from tapegrad.autograd.display.insides import UNKNOWN, Insides
from tapegrad.autograd.display.numbers import Shown, as_number
from tapegrad.autograd.recording.masks import Cleared, Scattered
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import TraceError

_PLAIN_NAMES = {
    **{f"{name}_without_bias": name for name in ("linear", "convolution", "transposed_convolution")},
    **{f"plain_{name}": name for name in ("layer_norm", "batch_norm", "group_norm")},
    **{"mean_cross_entropy": "cross_entropy", "scaled_softplus": "softplus", "tanh_gelu": "gelu"},
    **dict.fromkeys(["pick_negated", "mean_pick_negated"], "nll_loss"),
}
_INDEXING = ("getitem", "setitem", "add_at")  # their index comes after their operands
_LABELLED = ("cross_entropy", "nll_loss")
_PART = 1 << 15  # elements, whose sum of squares is accurate in float32
_LEAST_SQUARES = 1e-20  # below this, squares that underflow may matter

Value = Entry | Given


def on_host(x: Any) -> Any:
    data = x._data if isinstance(x, Tensor) else x
    data = data.value if isinstance(data, Batched) else data
    return NUMPY.asarray(data) if hasattr(data, "shape") else np.asarray(data)


def _scalar(x: Any) -> Shown:
    """Inside `vmap`, a scalar has a value for each example."""
    if x is None or x is UNKNOWN:
        return None
    values = on_host(x)
    return "by example" if values.shape else as_number(values)


def is_finite(x: Array) -> bool:
    return x is None or bool(np.isfinite(on_host(x)).all())


def norm(x: Array) -> float:
    """The Euclidean norm, scaled so that it is infinite only if an element is."""
    if (flat := on_host(x).ravel("K")).dtype.kind == "f":
        with np.errstate(all="ignore"):
            parts = (flat[i : i + _PART] for i in range(0, flat.size, _PART))
            if _LEAST_SQUARES < (squares := sum(float(part @ part) for part in parts)) < math.inf:
                return math.sqrt(squares)
    sizes = np.abs(flat * np.float64(1))
    largest = float(sizes.max(initial=0))
    return largest * float(np.linalg.norm(sizes / largest)) if 0 < largest < math.inf else largest


def op_name(entry: Entry) -> str:
    if entry.op is OPS["astype"] and (source := entry.parents[0]) and source.dtype == entry.dtype:
        return "copy"
    return _PLAIN_NAMES.get(entry.op.name, entry.op.name) if entry.op else ""


def _outputs(caller: str, results: Any) -> list[Entry]:
    if current_trace():
        raise TraceError(f"{caller} needs values, which are not known while a function is traced; call it without jit")
    tensors = trees.leaves(results)
    for x in tensors or [results]:
        if not isinstance(x, Tensor):
            remedy = "pass its result, model(x)" if callable(x) else "pass a result that was computed from tensors"
            raise TypeError(f"{caller}: expected a Tensor or several, but got a {type(x).__name__}; {remedy}")
    entries = [x._entry for x in tensors if x._entry is not None]
    if not entries:
        raise ValueError(
            f"{caller}: nothing was recorded for this tensor; give its inputs requires_grad=True, "
            "and compute it outside no_grad and jit"
        )
    return entries


def _parents(entry: Entry) -> list[tuple[int, Entry]]:
    """One with no rule only keeps a gradient tied to its source."""
    return [(i, x) for i, x in enumerate(entry.parents) if x is not None and entry.op and entry.op.rules[i]]


def _holders(variables: Mapping[str, Any]) -> dict[Hashable, str]:
    """The first variable that holds each entry, or each piece of data by its identity. `_` is a notebook's own."""
    found: dict[Hashable, str] = {}
    for name, x in variables.items():
        if issubclass(type(x), (Tensor, np.ndarray)) and not name.startswith("_"):
            found.setdefault(getattr(x, "_entry", None) or id(weakref.ref(x)), name)
    return found


def parent_at(entry: Entry, i: int) -> Entry | None:
    """An index has a place too, after the operands."""
    return entry.parents[i] if i < len(entry.parents) else None


def kept_data(entry: Entry, i: int) -> Array | None:
    """An operand that needs no gradient, as the forward pass saw it."""
    copies = (copy for place, *_, copy in entry.constants or () if place == i)
    return next((x for x in (*entry.args[i : i + 1], *copies) if hasattr(x, "size")), None)


class Reading:
    """The part of the tape that some results depend on, which is `recorded`.

    `entries` are those to show. If it `looks_inside` jitted functions, they have copies in place of each call.
    `items` has their ops, gathered into the calls that made them, and `around` has each op's calls.
    A tensor or an array with no name of its own takes that of one of the `variables` that holds it.
    """

    def __init__(
        self, caller: str, results: Any, looks_inside: bool = True, variables: Mapping[str, Any] | None = None
    ) -> None:
        self.outputs = _outputs(caller, results)
        found, pending = set(), list(self.outputs)
        while pending:
            if (entry := pending.pop()) not in found:
                found.add(entry)
                pending += [x for _, x in _parents(entry)]
        self.recorded = self.entries = sorted(found, key=lambda entry: entry.number)
        nesting = Nesting()
        self.items, self.insides = nesting.gathered(self.recorded), Insides(nesting)
        if looks_inside:
            self.items = self.insides.opened(self.items)
        self.around = dict(with_calls(self.items))
        if self.insides.copies:
            leaves = (x for x in (*self.recorded, *self.insides.copies) if not x.op)
            self.entries = [*sorted(leaves, key=lambda entry: entry.number), *self.around]

        self.operands: dict[Entry, list[tuple[int, Value]]] = {}
        self.uses: dict[Value, list[tuple[Entry, int]]] = defaultdict(list)
        self.passes: dict[tuple[Entry, int], list[str]] = {}  # the ops on data alone that lie before a use
        self.roles: dict[Value, str] = {}  # what some data is for
        self.data: dict[Value, Array] = {}  # the elements of some
        inputs = Inputs(self.entries)
        for entry in self.entries:
            parents = [(0, source)] if (source := self.insides.sources.get(entry)) else _parents(entry)
            self.operands[entry] = sorted([*parents, *self._given(entry, inputs)], key=lambda pair: pair[0])
            for i, operand in self.operands[entry]:
                self.uses[operand].append((entry, i))

        given = {x: nesting.parameters.get(x) or getattr(x, "name", None) for x in self.entries}
        taken = {*given.values(), *(x.name for x in self.uses if isinstance(x, Given))}
        self._variables = _holders({name: x for name, x in (variables or {}).items() if name not in taken})
        given = {x: name or self._variables.get(x) for x, name in given.items()}
        taken |= set(given.values())
        spare = (name for i in itertools.count(1) if (name := f"t{i}") not in taken)
        self.names = {entry: str(name or next(spare)) for entry, name in given.items()}
        self.named = {entry for entry, name in given.items() if name}

    def _given(self, entry: Entry, inputs: Inputs) -> Iterator[tuple[int, Given]]:
        for i in (i for i, parent in enumerate(entry.parents) if parent is None):
            x, ops = inputs.find(entry, i)
            if x and x.shape:
                self.passes[entry, i] = [_PLAIN_NAMES.get(op, op) for op in ops]
                if i == 1 and op_name(entry) in _LABELLED:
                    self.roles[x] = "labels"
                if (data := kept_data(entry, i)) is not None and not self.passes[entry, i]:
                    self._note_data(x, data)
                yield i, x
            elif i < len(entry.args) and entry.args[i] is not None:
                name = x.name if x else None
                yield i, Given(name, (), None, _scalar(entry.args[i]), name or (entry.number, i))
        if op_name(entry) in _INDEXING and (place := len(entry.parents)) < len(entry.args):
            calls = self.around[entry]
            for i, index in enumerate((x for x in entry.args[place] if getattr(x, "shape", None)), place):
                x = Given(None, index.shape, index.dtype, None, (entry.number, i))
                self.roles[x] = "ids" if calls and calls[-1].name.startswith("Embedding") else "index"
                if entry not in self.insides.copies:
                    self._note_data(x, index)
                yield i, x

    def _note_data(self, x: Given, data: Array) -> None:
        """The op may have had it in another shape or dtype than the user gave it."""
        if (values := on_host(data)).size == math.prod(x.shape):
            self.data[x] = values.reshape(x.shape)

    def title(self, x: Given) -> str:
        return x.name or self._variables.get(x.identity) or self.roles.get(x, "data")

    def tensor(self, entry: Entry) -> Tensor | None:
        tensor = entry.tensor() if entry.tensor else None
        return tensor if tensor is not None and tensor._entry is entry else None

    def is_parameter(self, x: Value) -> bool:
        if isinstance(x, Given) or x.op:
            return False
        if (tensor := self.tensor(x)) is not None:
            return type(tensor).__name__ == "Parameter"
        return any(call.kind and call.module is None for use, _ in self.uses[x] for call in self.around[use])

    def value(self, entry: Entry) -> Array:
        """What the forward pass saw, if the tape kept it; else what the tensor holds, if anybody holds the tensor."""
        saved = (use.args[i] for use, i in self.uses[entry] if i < len(use.args))
        return next((x for x in (entry.out, *saved, self.tensor(entry)) if hasattr(x, "size")), None)

    def gradient(self, entry: Entry) -> Array:
        tensor = self.tensor(entry)
        return entry.grad if tensor is None else tensor.grad

    def scalar_value(self, x: Value) -> Shown:
        return x.value if isinstance(x, Given) else None if x.shape else _scalar(self.value(x))

    def gradient_size(self, entry: Entry) -> Shown:
        """A scalar's gradient, or the norm of an array's."""
        gradient = self.gradient(entry)
        return norm(gradient) if entry.shape and gradient is not None else _scalar(gradient)

    def is_sound(self, x: Value) -> bool:
        if isinstance(x, Given):
            return x.value == x.value  # an infinite constant is meant, as a mask or a bound
        return is_finite(self.value(x)) and is_finite(self.gradient(x))

    def share(self, entry: Entry, i: int) -> float | None:
        """What a real scalar op sent back to its operand `i` or, before a backward pass, what it will multiply by."""
        share, parent = self._sent(entry, i, entry.grad), parent_at(entry, i)
        if share is None or parent is None or entry.grad is None:
            return share
        # A branch that `where` left out sends exactly 0, whatever its rule says.
        return share if math.isfinite(share) or not is_finite(parent.grad) else 0.0

    def slope(self, entry: Entry, i: int) -> float | None:
        """The derivative of a real scalar op in its operand `i`."""
        return self._sent(entry, i, None)

    def _sent(self, entry: Entry, i: int, gradient: Array | None) -> float | None:
        parent = parent_at(entry, i)
        if not parent or entry in self.insides.copies:
            return None
        if not entry.op or OPS.get(entry.op.name) is not entry.op or entry.op.results:
            return None  # it may be the user's code, which must not run again
        is_batched = any(isinstance(x, Batched) for x in (gradient, entry.out, *entry.args))
        if (
            is_batched
            or is_complex(entry)
            or is_complex(parent)
            or entry.shape
            or any(x.shape for _, x in self.operands[entry])
        ):
            return None
        rule = entry.op.rules[i]
        assert rule is not None
        operands = [on_host(x) if hasattr(x, "size") else x for x in (entry.out, *entry.args)]
        with np.errstate(all="ignore"):
            sent = rule(NUMPY, entry.dtype.type(1) if gradient is None else on_host(gradient), *operands)
        if isinstance(sent, Cleared):
            sent = NUMPY.setitem(sent.value, False, sent.place)
        return float(as_number(sent.value if isinstance(sent, Scattered) else sent))

    def shares_to(self, entry: Entry) -> list[float]:
        """What each use of a scalar sent back to it, or nothing unless all of that is known."""
        uses = self.uses[entry]
        shares = [x for use, i in uses if use.grad is not None and (x := self.share(use, i)) is not None]
        return shares if len(shares) == len(uses) else []

    def adds_up(self, entry: Entry, shares: list[float]) -> bool:
        """Whether they make its gradient. Not so after several passes, a hook, or a use that is not drawn."""
        total, gradient = sum(shares), float(on_host(self.gradient(entry)))
        if not math.isfinite(total):
            return np.array_equal(total, gradient, equal_nan=True)
        eps = max(np.finfo(x.dtype).eps for x in (entry, *(use for use, _ in self.uses[entry])))
        return abs(total - gradient) <= 4 * len(shares) * float(eps) * sum(map(abs, shares))

    def is_skip(self, entry: Entry, i: int) -> bool:
        """Whether operand `i` of this op is the x of x + F(x), where F has weights."""
        if op_name(entry) != "add" or not entry.shape:
            return False
        calls = self.around[entry]
        if calls and calls[-1].is_residual and calls[-1].items[-1] is entry:
            return i == 0
        x, branch = dict(self.operands[entry])[i], entry.parents[1 - i]
        if branch is None or x.shape != entry.shape:
            return False
        inner = set(history([branch], since=self.uses[x][0][0].number if isinstance(x, Given) else x.number + 1))
        is_input = any(use in inner and not _shifts(use, place) for use, place in self.uses[x])
        return is_input and (isinstance(x, Given) or any(y.op is None and y is not x for y in inner))


def _shifts(entry: Entry, i: int) -> bool:
    """Whether operand `i` is only added to a result, as a bias or a mask is. Several layers may share one."""
    other = entry.parents[1 - i] if op_name(entry) == "add" else None
    return other is not None and other.op is not None

"""Reads names, values and gradients off the tape, and changes nothing."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.display.calls import Nesting
from tapegrad.autograd.display.text import Table, number
from tapegrad.autograd.modes import current_trace
from tapegrad.autograd.op import OPS
from tapegrad.autograd.shares import Cleared, Scattered
from tapegrad.autograd.tape import Entry, history
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.batched import Batched
from tapegrad.backends.compiler.symbolic import TraceError
from tapegrad.backends.dtypes import Array, Shape
from tapegrad.backends.namespace import NUMPY

_OPERATORS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "/", "power": "^", "matmul": "@"}
_PLAIN_NAMES = {
    **{f"{name}_without_bias": name for name in ("linear", "convolution")},
    **{f"plain_{name}": name for name in ("layer_norm", "batch_norm")},
    **{"mean_cross_entropy": "cross_entropy", "scaled_softplus": "softplus", "tanh_gelu": "gelu"},
    **dict.fromkeys(["pick_negated", "mean_pick_negated"], "nll_loss"),
}


@dataclass(frozen=True)
class Given:
    """An operand that needs no gradient. Named ones are equal wherever they are used; others have a `place`."""

    name: str | None
    shape: Shape
    dtype: Any
    value: str
    place: tuple[int, int] | None


Value = Entry | Given


def _on_host(x: Any) -> Any:
    data = x._data if isinstance(x, Tensor) else x
    data = data.value if isinstance(data, Batched) else data
    return NUMPY.asarray(data) if hasattr(data, "shape") else np.asarray(data)


def _scalar_text(x: Any) -> str:
    """Inside `vmap`, a scalar has a value for each example."""
    values = _on_host(x)
    return "by example" if values.shape else number(values.item())


def is_finite(x: Array) -> bool:
    return x is None or bool(np.isfinite(_on_host(x)).all())


def norm(x: Array) -> float:
    """The Euclidean norm, scaled so that it is infinite only if an element is."""
    sizes = np.abs(_on_host(x), dtype=float)
    largest = float(sizes.max(initial=0))
    return largest * float(np.linalg.norm(sizes / largest)) if 0 < largest < math.inf else largest


def layout_text(x: Value) -> str:
    return f"{x.shape} {x.dtype}" if x.shape else ""


def op_name(entry: Entry) -> str:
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


def _operands(entry: Entry) -> Iterator[tuple[int, Value]]:
    constants = {i: Given(name, shape, dtype, "", None) for i, name, shape, dtype in getattr(entry, "constants", ())}
    for i, parent in enumerate(entry.parents):
        if parent is not None:
            if entry.op and entry.op.rules[i]:  # with no rule, it only keeps a gradient tied to its source
                yield i, parent
        elif (constant := constants.get(i)) and constant.shape:
            place = None if constant.name else (entry.number, i)
            yield i, Given(constant.name, constant.shape, constant.dtype, "", place)
        elif i < len(entry.args) and entry.args[i] is not None:
            value = _scalar_text(entry.args[i])
            yield (
                i,
                Given(constant.name if constant else None, (), None, value, None if constant else (entry.number, i)),
            )


class Reading:
    """The part of the tape that some results depend on."""

    def __init__(self, caller: str, results: Any) -> None:
        self.outputs = _outputs(caller, results)
        self.operands: dict[Entry, list[tuple[int, Value]]] = {}
        self.uses: dict[Value, list[tuple[Entry, int]]] = defaultdict(list)
        pending = list(self.outputs)
        while pending:
            if (entry := pending.pop()) not in self.operands:
                self.operands[entry] = list(_operands(entry))
                pending += [x for _, x in self.operands[entry] if not isinstance(x, Given)]
        self.entries = sorted(self.operands, key=lambda entry: entry.number)
        for entry in self.entries:
            for i, operand in self.operands[entry]:
                self.uses[operand].append((entry, i))
        self.nesting = Nesting(self.entries)

        given = {x: self.nesting.parameters.get(x) or getattr(x, "name", None) for x in self.entries}
        taken = {*given.values(), *(x.name for x in self.uses if isinstance(x, Given))}
        spare = (name for i in itertools.count(1) if (name := f"t{i}") not in taken)
        self.names = {entry: str(name or next(spare)) for entry, name in given.items()}
        self.named = {entry for entry, name in given.items() if name}

    def tensor(self, entry: Entry) -> Tensor | None:
        tensor = entry.tensor() if entry.tensor else None
        return tensor if tensor is not None and tensor._entry is entry else None

    def is_parameter(self, x: Value) -> bool:
        if isinstance(x, Given) or x.op:
            return False
        if (tensor := self.tensor(x)) is not None:
            return type(tensor).__name__ == "Parameter"
        return any(call.module is None for use, _ in self.uses[x] for call in self.nesting.around[use])

    def value(self, entry: Entry) -> Array:
        """What the forward pass saw, if the tape kept it; else what the tensor holds, if anybody holds the tensor."""
        saved = (use.args[i] for use, i in self.uses[entry] if i < len(use.args))
        return next((x for x in (entry.out, *saved, self.tensor(entry)) if hasattr(x, "size")), None)

    def gradient(self, entry: Entry) -> Array:
        tensor = self.tensor(entry)
        return entry.grad if tensor is None else tensor.grad

    def value_text(self, entry: Entry) -> str:
        """A scalar's value, or what is wrong with an array."""
        if (value := self.value(entry)) is None:
            return ""
        if not entry.shape:
            return _scalar_text(value)
        return "" if is_finite(value) else "has nan" if np.isnan(_on_host(value)).any() else "has inf"

    def gradient_text(self, entry: Entry) -> str:
        """A scalar's gradient, or the norm of an array's."""
        gradient = self.gradient(entry)
        return "" if gradient is None else number(norm(gradient)) if entry.shape else _scalar_text(gradient)

    def is_from_one_pass(self, leaf: Entry) -> bool:
        """Whether a scalar leaf's gradient is that of the last backward pass alone."""
        return leaf.grad is not None and _scalar_text(leaf.grad) == self.gradient_text(leaf)

    def is_sound(self, entry: Entry) -> bool:
        return is_finite(self.value(entry)) and is_finite(self.gradient(entry))

    def formula(self, entry: Entry) -> str:
        """Such as "w × x" or "tanh(t1)"."""
        words = [
            (x.name or x.value or "data") if isinstance(x, Given) else self.names[x] for _, x in self.operands[entry]
        ]
        if op_name(entry) in _OPERATORS and len(words) == 2:
            return f" {_OPERATORS[op_name(entry)]} ".join(words)
        return f"{op_name(entry)}({', '.join(words if len(words) < 5 else [*words[:2], '…', words[-1]])})"

    def share_text(self, entry: Entry, i: int) -> str:
        """What a scalar op sent back to its operand `i` or, before a backward pass, what it will multiply by."""
        parent, gradient = entry.parents[i], entry.grad
        if not entry.op or not parent or OPS.get(entry.op.name) is not entry.op:
            return ""  # it may be the user's code, which must not run again
        is_batched = any(isinstance(x, Batched) for x in (gradient, entry.out, *entry.args))
        if is_batched or entry.shape or any(x.shape for _, x in self.operands[entry]):
            return ""
        rule = entry.op.rules[i]
        assert rule is not None
        operands = [_on_host(x) if hasattr(x, "size") else x for x in (entry.out, *entry.args)]
        with np.errstate(all="ignore"):
            sent = rule(NUMPY, np.float64(1) if gradient is None else _on_host(gradient), *operands)
        if isinstance(sent, Cleared):
            sent = NUMPY.setitem(sent.value, False, sent.place)
        share = float(sent.value if isinstance(sent, Scattered) else sent)
        if gradient is None:
            return f"× {number(share)}"
        # A branch that `where` left out sends exactly 0, whatever its rule says.
        return number(share if is_finite(share) or not is_finite(parent.grad) else 0.0)

    def is_skip(self, entry: Entry, i: int) -> bool:
        """Whether operand `i` of this op is the x of x + F(x), where F has weights."""
        if op_name(entry) != "add" or not entry.shape:
            return False
        calls = self.nesting.around[entry]
        if calls and calls[-1].is_residual and calls[-1].end == entry.number:
            return i == 0
        x, branch = entry.parents[i], entry.parents[1 - i]
        if x is None or branch is None or x.shape != entry.shape or branch.number < x.number:
            return False
        inner = history([branch], since=x.number + 1)
        return x in inner and any(y.op is None and y is not x for y in inner)

    def table(self) -> Table:
        """A row for each entry, without the columns that would be empty."""
        names = ("name", "op", "module", "shape", "value", "grad", "‖grad‖")
        columns = [x for x in zip(names, *map(self._cells, self.entries)) if any(x[1:])]
        head, *rows = zip(*columns)
        return Table(head, rows, numeric=names[-3:])

    def _cells(self, x: Entry) -> tuple[str, ...]:
        op = self.formula(x) if x.op else "parameter" if self.is_parameter(x) else "input"
        calls, gradient = self.nesting.around.get(x), self.gradient_text(x)
        gradients = ("", gradient) if x.shape else (gradient, "")
        return self.names[x], op, calls[-1].title if calls else "", layout_text(x), self.value_text(x), *gradients

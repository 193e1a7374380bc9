"""The words and numbers that stand for the tape's entries, in a picture or in a table."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.numbers import Numbers
from tapegrad.autograd.display.reading import Reading, Value, is_finite, on_host, op_name
from tapegrad.autograd.display.text import Table

_OPERATORS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "/", "power": "^", "matmul": "@"}
_PASSED_ON = {"carry": "carry", "row": "a row of {}", "loop result": "{} after the loop", "branch result": "{}"}
_MOST_TERMS = 4
_MOST_INTEGERS = 5


def layout_text(x: Value) -> str:
    return f"{x.shape} {x.dtype}" if x.shape else ""


def bracketed(word: str, may_be_negative: bool = False) -> str:
    """In brackets if its minus sign, or an operator in its name, could be misread."""
    if re.fullmatch(r"-?([\d.]+(e[-+]\d+)?|inf)", word):
        return f"({word})" if word[0] == "-" and not may_be_negative else word
    return f"({word})" if re.search(r"[-+−×*/^@]", word) else word


def formula(op: str, words: Sequence[str]) -> str:
    if (operator := _OPERATORS.get(op)) and len(words) == 2:
        return f"{bracketed(words[0], may_be_negative=operator != '^')} {operator} {bracketed(words[1])}"
    return f"{op}({', '.join(words if len(words) < 5 else [*words[:2], '…', words[-1]])})"


class Labels:
    """Among the values that are `shown`, numbers that differ look different. So do their gradients and shares."""

    def __init__(self, reading: Reading, shown: Collection[Value], with_shares: bool = False) -> None:
        self.reading = reading
        entries = [x for x in shown if not isinstance(x, Given)]
        uses = [(entry, i) for entry in entries for i, _ in reading.operands[entry]] if with_shares else []
        self._values = Numbers(map(reading.scalar_value, shown))
        self._gradients = Numbers([*map(reading.gradient_size, entries), *(reading.share(*use) for use in uses)])

    def value(self, x: Value) -> str:
        """A scalar's value, or what is wrong with an array."""
        if not x.shape or isinstance(x, Given):
            return self._values(self.reading.scalar_value(x))
        value = self.reading.value(x)
        return "" if is_finite(value) else "has nan" if np.isnan(on_host(value)).any() else "has inf"

    def integers(self, x: Given) -> str:
        """The first few token ids, labels or the like."""
        data = self.reading.data.get(x)
        if data is None or data.dtype.kind not in "iu":
            return ""
        return ", ".join([*map(str, data.flat[:_MOST_INTEGERS]), *"…" * (data.size > _MOST_INTEGERS)])

    def gradient(self, entry: Entry) -> str:
        """A scalar's gradient, or the norm of an array's."""
        return self._gradients(self.reading.gradient_size(entry))

    def share(self, entry: Entry, i: int) -> str:
        text = self._gradients(self.reading.share(entry, i))
        return f"× {text}" if text and entry.grad is None else text

    def meeting(self, entry: Entry) -> str:
        """How the shares that the uses of an entry send back make its gradient."""
        uses, total = self.reading.uses[entry], self.reading.gradient_size(entry)
        shares = self.reading.shares_to(entry)
        if shares and isinstance(total, float):
            if not self.reading.adds_up(entry, shares):
                # An op keeps the gradient of its last pass alone, and a leaf those of all passes.
                if entry.op:
                    return "not the sum of these arrows"
            elif 1 < len(shares) <= _MOST_TERMS:
                return f"= {self._gradients.sum(shares, total)}"
        return f"{len(uses):,} gradients add here" if len(uses) > 1 else ""

    def word(self, entry: Entry, i: int, x: Value) -> str:
        """What a formula calls operand `i`."""
        word = (x.name or self.value(x) or self.reading.title(x)) if isinstance(x, Given) else self.reading.names[x]
        for op in self.reading.passes.get((entry, i), ()):
            word = f"{op}({word})"
        return word

    def formula(self, entry: Entry) -> str:
        """Such as "w × x" or "tanh(t1)"."""
        words = [self.word(entry, i, x) for i, x in self.reading.operands[entry]]
        if entry in self.reading.insides.sources:
            return words[0]
        if entry in self.reading.insides.copies and op_name(entry) in _PASSED_ON:
            return _PASSED_ON[op_name(entry)].format(" or ".join(words))
        return formula(op_name(entry), words)


def table(reading: Reading) -> Table:
    """A row for each entry, without the columns that would be empty."""
    labels = Labels(reading, {*reading.entries, *reading.uses})

    def cells(x: Entry) -> tuple[str, ...]:
        op = labels.formula(x) if x.op else "parameter" if reading.is_parameter(x) else "input"
        calls, gradient = reading.around.get(x), labels.gradient(x)
        gradients = ("", gradient) if x.shape else (gradient, "")
        return reading.names[x], op, calls[-1].title if calls else "", layout_text(x), labels.value(x), *gradients

    names = ("name", "op", "module", "shape", "value", "grad", "‖grad‖")
    columns = [x for x in zip(names, *map(cells, reading.entries)) if any(x[1:])]
    head, *rows = zip(*columns)
    return Table(head, rows, numeric=names[-3:])

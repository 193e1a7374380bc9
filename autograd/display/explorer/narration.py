"""The steps of the two passes: what each op does, with the numbers filled in."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.captions import Labels, bracketed, formula
from tapegrad.autograd.display.explorer.glimpses import Glimpse
from tapegrad.autograd.display.explorer.rule_words import SHARES, SLOPES, words_for
from tapegrad.autograd.display.explorer.watched_pass import WatchedPass
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.numbers import Numbers, number
from tapegrad.autograd.display.reading import Reading, Value, op_name

_MOST_TERMS = 8


class Paragraph(NamedTuple):
    heading: str
    lines: list[str]


class Sent(NamedTuple):
    """What an op sends to its operand at `place`, and what that has in all by then."""

    to: Entry
    place: int
    share: Glimpse | None
    total: Glimpse | None
    is_last: bool


def _equal(*sides: str) -> str:
    return " = ".join(dict.fromkeys("-1" if side == "−1" else side for side in sides if side))


class Narration:
    """`sends` must be asked about each op once, newest first, since it counts the shares that have arrived."""

    def __init__(self, reading: Reading, labels: Labels, values: dict[Value, Glimpse], watched: WatchedPass) -> None:
        self._reading, self._labels, self._values, self._watched = reading, labels, values, watched
        self._expected = Counter([*set(reading.outputs), *(x for entry in reading.recorded for x in entry.parents)])
        self._arrived: dict[Entry, list[Glimpse | None]] = defaultdict(list)
        self._arrived.update({x: [Glimpse(np.ones(x.shape))] for x in reading.outputs})

    def _inline(self, x: Value) -> str:
        return self._values[x].inline if x in self._values else ""

    def forward(self, entry: Entry) -> list[Paragraph]:
        operands, name = self._reading.operands.get(entry, []), self._reading.names.get(entry)
        filled = [self._inline(x) for _, x in operands]
        if filled and all(filled) and self._inline(entry):
            return [Paragraph("", [_equal(name or "", formula(op_name(entry), filled), self._inline(entry))])]
        lines = [
            f"{self._labels.word(entry, i, x)}: {self._values[x].brief if x in self._values else x.shape}"
            for i, x in operands[:_MOST_TERMS]
            if x.shape or not isinstance(x, Given)
        ]
        return [Paragraph("takes", lines)] if lines else []

    def sends(self, entry: Entry) -> Iterator[Sent]:
        for i, parent in enumerate(entry.parents):
            if parent and entry.op and entry.op.rules[i] and not (parent.op and parent.op.results):
                share = self._watched.shares.get((entry, i))
                self._arrived[parent].append(share)
                is_last = len(self._arrived[parent]) == self._expected[parent]
                total = self._watched.gradients.get(parent) if is_last else self._watched.totals.get((entry, i))
                yield Sent(parent, i, share, total, is_last)

    def arrival(self, entry: Entry) -> list[Paragraph]:
        gradient = self._watched.gradients.get(entry)
        return [Paragraph("", [f"grad {self._reading.names[entry]} = {gradient.brief}"])] if gradient else []

    def backward(self, entry: Entry, sent: Sent) -> Paragraph:
        name = self._reading.names[sent.to]
        slope = self._reading.slope(entry, sent.place)
        lines = self._by_arrays(entry, sent) if slope is None else self._by_slope(entry, sent, slope)
        return Paragraph(f"to {name}", [*lines, *self._adding(name, sent)])

    def _filled(self, template: str, entry: Entry) -> tuple[str, str]:
        """A rule with the operands' names, and with their numbers if those are short."""
        operands = dict(self._reading.operands.get(entry, []))
        name, gradient = self._reading.names.get(entry, "result"), self._watched.gradients.get(entry)
        names = {"out": bracketed(name), "g": f"grad {name}"}
        numbers = {"out": self._inline(entry), "g": gradient.inline if gradient else ""}
        for i, letter in enumerate("ab"):
            names[letter] = bracketed(self._labels.word(entry, i, operands[i])) if i in operands else "data"
            numbers[letter] = self._inline(operands[i]) if i in operands else ""
        if template not in ("{a}", "{b}", "{out}"):
            numbers = {key: x if x.startswith("[") else bracketed(x) for key, x in numbers.items()}
        is_known = all(numbers[key] for key in numbers if f"{{{key}}}" in template)
        return template.format(**names), template.format(**numbers) if is_known else ""

    def _by_slope(self, entry: Entry, sent: Sent, slope: float) -> list[str]:
        names, gradient = self._reading.names, self._watched.gradients.get(entry)
        derivative = f"∂{bracketed(names[entry])}/∂{bracketed(names[sent.to])}"
        if self._reading.operands[entry].count((1 - sent.place, sent.to)):  # as in x × x
            derivative = f"slope in the {('first', 'second')[sent.place]} {names[sent.to]}"
        lines = [_equal(derivative, *self._filled(words_for(SLOPES, entry, sent.place), entry), number(slope))]
        if gradient and sent.share:
            product = f"{gradient.inline} × {bracketed(number(slope))}"
            if math.isfinite(slope) or sent.share.trouble:
                return [*lines, f"share = grad × slope = {product} = {sent.share.inline}"]
            lines.append("share = 0, since this result was not selected")
        return lines

    def _by_arrays(self, entry: Entry, sent: Sent) -> list[str]:
        rule = words_for(SHARES, entry, sent.place)
        if op_name(entry) == "matmul" and any(len(x.shape) < 2 for _, x in self._reading.operands[entry]):
            rule = ""  # a vector has no transpose
        if slope := words_for(SLOPES, entry, sent.place):
            factor = slope if slope in ("{a}", "{b}", "{out}") else f"({slope})"
            rule = {"1": "{g}", "−1": "−{g}"}.get(slope, f"{{g}} × {factor}")
            rule += ", summed over the broadcast axes" * (sent.to.shape != entry.shape)
        words, numbers = self._filled(rule, entry)
        share = sent.share.brief if sent.share else ""
        if ", " not in rule and sent.share and sent.share.inline:
            return [_equal("share", words, numbers, share)]
        return [f"share = {words}"] * bool(words) + [f"share: {share}"] * bool(share)

    def _adding(self, name: str, sent: Sent) -> list[str]:
        """How the shares add up, where a value was used more than once."""
        arrived, expected = self._arrived[sent.to], self._expected[sent.to]
        if sent.total is None or (expected == 1 and sent.share):
            return [f"grad {name} = {sent.total.inline}"] if sent.total and not sent.total.shape else []
        terms = [x for x in arrived[-_MOST_TERMS:] if x and x.inline]
        if len(arrived) == 1 or not sent.share:
            addition = ""
        elif len(terms) < len(arrived):
            addition = "the earlier shares + this one"
        elif isinstance(sent.total.number, float):
            addition = Numbers([]).sum([x.number or 0.0 for x in terms], sent.total.number)
        else:
            addition = " + ".join(x.inline for x in terms)
        state = f"all {expected:,} shares" if sent.is_last else f"{len(arrived):,} of {expected:,} shares so far"
        return [_equal(f"grad {name}", addition, sent.total.brief) + f" ({state})" * (expected > 1)]

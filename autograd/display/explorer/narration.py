"""The steps of the two passes: what each op does, with the numbers filled in."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.captions import Labels, bracketed, formula
from tapegrad.autograd.display.explorer.glimpses import Glimpse
from tapegrad.autograd.display.explorer.rule_words import SHARES, SLOPES, is_built_in, is_prose, words_for
from tapegrad.autograd.display.explorer.sums_of_products import first_sum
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


def _is_letter(rule: str) -> bool:
    return rule in ("{a}", "{b}", "{g}", "{out}")


def _first_element(worked: str, result: Glimpse) -> list[str]:
    """An array is too long to fill in, so one element stands for all."""
    return (
        [f"at {[0] * len(result.shape)}: {_equal(worked, result.first)}"]
        if worked and result.shape and result.count
        else []
    )


class Narration:
    """`sends` must be asked about each op once, newest first, since it counts the shares that have arrived."""

    def __init__(self, reading: Reading, labels: Labels, values: dict[Value, Glimpse], watched: WatchedPass) -> None:
        self._reading, self._labels, self._values, self._watched = reading, labels, values, watched
        self._operands = defaultdict(dict, {entry: dict(pairs) for entry, pairs in reading.operands.items()})
        self._expected = Counter([*set(reading.outputs), *(x for entry in reading.recorded for x in entry.parents)])
        self._arrived: dict[Entry, list[Glimpse | None]] = defaultdict(list)
        self._arrived.update({x: [Glimpse(np.ones(x.shape))] for x in reading.outputs})

    def _known(self, entry: Entry) -> dict[str, Glimpse]:
        """The numbers for the letters of a rule."""
        found = {"out": self._values.get(entry), "g": self._watched.gradients.get(entry)}
        found |= {letter: self._operand(entry, i) for i, letter in enumerate("ab")}
        return {letter: x for letter, x in found.items() if x}

    def _operand(self, entry: Entry, place: int) -> Glimpse | None:
        """Nothing if ops on data alone lie between the box and its use."""
        x = self._operands[entry].get(place)
        return None if x is None or self._reading.passes.get((entry, place)) else self._values.get(x)

    def forward(self, entry: Entry) -> list[Paragraph]:
        places, out = self._operands[entry], self._values.get(entry)
        operands = [self._operand(entry, i) for i in places]
        filled = [x.inline if x else "" for x in operands]
        if filled and all(filled) and out and out.inline:
            return [Paragraph("", [_equal(self._reading.names[entry], formula(op_name(entry), filled), out.inline)])]
        lines = [
            f"{self._labels.word(entry, i, x)}: {operand.brief if operand else x.shape}"
            for (i, x), operand in zip(places.items(), operands[:_MOST_TERMS])
            if x.shape or not isinstance(x, Given)
        ]
        firsts = [x.first if x else "" for x in operands]
        if words_for(SLOPES, entry, 0):
            worked = formula(op_name(entry), firsts) if all(firsts) else ""
        elif (worked := self._products(entry, None)) and len(firsts) == 3:  # a bias
            worked = f"{worked} + {bracketed(firsts[2])}" if firsts[2] else ""
        text = [Paragraph("takes", lines), Paragraph("gives", [out.brief, *_first_element(worked, out)] if out else [])]
        return [paragraph for paragraph in text if paragraph.lines]

    def _products(self, entry: Entry, place: int | None) -> str:
        """The sum for the first element of a matrix product or, with a `place`, of that operand's share."""
        shapes = {i: x.shape for i, x in self._operands[entry].items()}
        if len(shapes.get(0, ())) < 2 or len(shapes.get(1, ())) < 2 or not is_built_in(entry):
            return ""
        elements = math.prod(entry.shape if place is None else shapes[place])
        count = math.prod(entry.shape) * shapes[0][-1] // max(elements, 1)
        return first_sum(op_name(entry), place, self._known(entry), count)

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

    def _named(self, rule: str, entry: Entry) -> str:
        """A rule with the operands' names."""
        operands, name = self._operands[entry], self._reading.names.get(entry, "result")
        names = {"out": bracketed(name), "g": f"grad {name}"}
        for i, letter in enumerate("ab"):
            names[letter] = bracketed(self._labels.word(entry, i, operands[i])) if i in operands else "data"
        return rule.format(**names)

    def _filled(self, rule: str, entry: Entry, by_first: bool = False) -> str:
        """A rule with the operands' numbers if those are short, or with their first elements."""
        numbers = {letter: x.first if by_first else x.inline for letter, x in self._known(entry).items()}
        if not _is_letter(rule):
            numbers = {letter: x if x.startswith("[") else bracketed(x) for letter, x in numbers.items()}
        return rule.format(**numbers) if all(map(numbers.get, re.findall(r"{(\w+)}", rule))) else ""

    def _by_slope(self, entry: Entry, sent: Sent, slope: float) -> list[str]:
        names, gradient = self._reading.names, self._watched.gradients.get(entry)
        derivative = f"∂{bracketed(names[entry])}/∂{bracketed(names[sent.to])}"
        if self._reading.operands[entry].count((1 - sent.place, sent.to)):  # as in x × x
            derivative = f"∂{bracketed(names[entry])}/∂({('left', 'right')[sent.place]} {names[sent.to]})"
        rule = words_for(SLOPES, entry, sent.place)
        lines = [_equal(derivative, self._named(rule, entry), self._filled(rule, entry), number(slope))]
        if gradient and sent.share:
            product = f"{gradient.inline} × {bracketed(number(slope))}"
            if math.isfinite(slope) or sent.share.trouble:
                return [*lines, f"share = grad × slope = {product} = {sent.share.inline}"]
            lines.append("share = 0, since this result was not selected")
        return lines

    def _by_arrays(self, entry: Entry, sent: Sent) -> list[str]:
        rule, worked = words_for(SHARES, entry, sent.place), self._products(entry, sent.place)
        is_whole = sent.to.shape == entry.shape
        if op_name(entry) == "linear" and sent.place == 2 and is_whole:
            rule = "{g}"  # each example has a bias of its own
        if op_name(entry) == "matmul" and any(len(x.shape) < 2 for x in self._operands[entry].values()):
            rule = ""  # a vector has no transpose
        if slope := words_for(SLOPES, entry, sent.place):
            rule = {"1": "{g}", "−1": "−{g}"}.get(
                slope, "{g} × " + (slope if slope[0] != "−" and " " not in slope else f"({slope})")
            )
            worked = self._filled(rule, entry, by_first=True) if is_whole else ""
            rule += ", summed over the broadcast axes" * (not is_whole)
        words, share = self._named(rule, entry), sent.share
        if share and share.inline and not is_prose(rule):
            return [_equal("share", words, self._filled(rule, entry), share.inline)]
        lines = [f"share = {words}"] * bool(words)
        return (
            [*lines, f"{'that' if words else 'the share'} is {share.brief}", *_first_element(worked, share)]
            if share
            else lines
        )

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
        line = _equal(f"grad {name}", addition, sent.total.brief) + f" ({state})" * (expected > 1)
        firsts = [x.first for x in arrived[-_MOST_TERMS:] if x]
        is_worked = not sent.total.inline and 1 < len(arrived) == len(firsts)
        return [line, *_first_element(" + ".join(firsts).replace("+ -", "− ") * is_worked, sent.total)]

"""Puts the steps in order, and tells each box at which of them its numbers appear."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.explorer.boxes import Boxes, Json, rounded
from tapegrad.autograd.display.explorer.findings import Findings
from tapegrad.autograd.display.explorer.glimpses import Glimpse
from tapegrad.autograd.display.explorer.grouping import Group, Member, Outline
from tapegrad.autograd.display.explorer.narration import Narration, Paragraph
from tapegrad.autograd.display.numbers import number
from tapegrad.autograd.display.reading import Reading, Value

_MOST_PARAGRAPHS = 12  # in one step


class Timeline:
    """A box gets the steps at which it is `made` and `walked` back through, and its `sums` of shares at each step."""

    def __init__(self, reading: Reading, outline: Outline, findings: Findings, boxes: Boxes) -> None:
        self._reading, self._outline, self._findings, self._boxes = reading, outline, findings, boxes
        self._narration = Narration(reading, boxes.labels, findings.values, findings.watched)
        ops = [x for x in reading.recorded if x.op]
        self.steps: list[Json] = [{"phase": "start", "title": "At first, only the inputs are known"}]
        for entry in ops:
            self._forward(entry)
        self._seed()
        for entry in reversed(ops):
            self._backward(entry)
        self.steps.append({"phase": "end", "title": "After both passes"})
        for group in (x for x in boxes.ids if isinstance(x, Group) and x.is_module):
            self._weigh(group)

    def culprit(self) -> Json | None:
        """Where and when the first NaN is made."""
        if (found := self._findings.first_trouble()) is None:
            return None
        what, x, is_backward = found
        box = self._boxes.id(self._subject(x))
        step = self._boxes.all[box].get("walked" if is_backward else "made", 0)
        return {"what": f"{what} grad" if is_backward else what, "box": box, "step": step}

    def _subject(self, x: Value) -> Member:
        """A call of a jitted function takes one step, for its whole frame."""
        frame = self._reading.insides.frames.get(x) if isinstance(x, Entry) else None
        return self._outline.groups[frame] if frame else x

    def _has_step(self, entry: Entry) -> bool:
        return self._subject(entry) in self._boxes.ids and entry not in self._reading.insides.sources

    def _add(self, phase: str, subject: Member, text: list[Paragraph], title: str = "", **more: Any) -> None:
        title = title or self._boxes[subject].get("formula") or self._boxes[subject]["title"]
        self.steps.append({"phase": phase, "box": self._boxes.id(subject), "title": title, "text": text, **more})

    def _forward(self, entry: Entry) -> None:
        if self._has_step(entry):
            operands = [x for _, x in self._reading.operands.get(entry, enumerate(entry.parents)) if x]
            sources = list(map(self._boxes.id, operands))
            self._add("forward", self._subject(entry), self._narration.forward(entry), sources=sources)
        self._boxes[self._subject(entry)]["made"] = len(self.steps) - 1

    def _seed(self) -> None:
        reading, is_whole = self._reading, self._findings.watched.is_whole
        outputs = list(dict.fromkeys(reading.outputs))
        lines = [f"grad {reading.names[x]} = 1{', for each element' * bool(x.shape)}" for x in outputs]
        reason = "The result changes just as fast as itself."
        text = [Paragraph("", [*lines[:_MOST_PARAGRAPHS], reason])] if is_whole else []
        self._add("backward", outputs[-1], text, "The backward pass starts")
        for x in outputs:
            is_last = not (is_whole and reading.uses[x])
            total = self._findings.gradients.get(x) if is_last else Glimpse(np.ones(x.shape))
            self._note_total(x, total, len(self.steps) - 1, is_last)

    def _backward(self, entry: Entry) -> None:
        has_step = self._has_step(entry)
        text, shares = self._narration.arrival(entry) if has_step else [], []
        for sent in self._narration.sends(entry):
            self._note_total(sent.to, sent.total, len(self.steps) - (not has_step), sent.is_last)
            label = sent.share.inline if sent.share and not sent.share.shape else ""
            shares.append([self._boxes.id(sent.to), sent.place, label])
            if has_step and len(text) <= _MOST_PARAGRAPHS:
                text.append(self._narration.backward(entry, sent))
        if has_step:
            self._add("backward", self._subject(entry), text, shares=shares)
            self._boxes[self._subject(entry)]["walked"] = len(self.steps) - 1

    def _note_total(self, x: Entry, total: Glimpse | None, step: int, is_last: bool) -> None:
        if total and x in self._boxes.ids:
            text, sums = f"‖grad‖ {number(total.size)}" if total.shape else f"grad {total.inline}", self._sums(x)
            if sums and sums[-1][0] == step:
                sums.pop()
            sums.append((step, text if is_last else f"{text} + …"))

    def _sums(self, member: Member) -> list[tuple[int, str]]:
        sums: list[tuple[int, str]] = self._boxes[member].setdefault("sums", [])
        return sums

    def _weigh(self, module: Group) -> None:
        """What matters most of a layer is the gradient of its weights."""
        if weights := [x for x in self._boxes.parameters(module) if x in self._findings.gradients]:
            size = math.hypot(*(self._findings.gradients[x].size for x in weights))
            step = max((step for x in weights for step, _ in self._boxes[x].get("sums", ())), default=0)
            self._boxes[module].update(size=rounded(size), sums=[(step, f"‖grad‖ of weights {number(size)}")])

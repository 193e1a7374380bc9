"""What the page says of each value and each group."""

from __future__ import annotations

import math
import unicodedata
from typing import Any

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.captions import Labels, layout_text
from tapegrad.autograd.display.explorer.findings import Findings
from tapegrad.autograd.display.explorer.grouping import Group, Member, Outline, values_in
from tapegrad.autograd.display.explorer.source_lines import source_line
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value, op_name
from tapegrad.autograd.display.text import counted

Json = dict[str, Any]

_TITLE_LETTER, _LETTER, _ROW, _PADDING, _WIDEST = 7.2, 6, 15, 10, 300  # pixels, which suit `explorer.css`


def _letters(text: str) -> float:
    return sum(2 if unicodedata.east_asian_width(x) in "WF" else 1.3 if x.isupper() else 1 for x in text)


def rounded(size: float) -> float | None:
    return float(f"{size:.3g}") if math.isfinite(size) else None


class Boxes:
    """A box is known by its place in `all`. A group shows the numbers of its `result`, unless it has its own."""

    def __init__(self, reading: Reading, outline: Outline, findings: Findings) -> None:
        self._reading, self._outline, self._findings = reading, outline, findings
        members = [x for x in outline.homes if outline.shown(x) is x]
        self.ids = {member: i for i, member in enumerate(members)}
        self.labels = Labels(reading, [x for x in members if isinstance(x, Given)])
        self.all = [self._flags(x) | (self._group(x) if isinstance(x, Group) else self._single(x)) for x in members]

    def id(self, member: Member) -> int:
        return self.ids[self._outline.shown(member)]

    def __getitem__(self, member: Member) -> Json:
        return self.all[self.id(member)]

    def name(self, x: Value) -> str:
        return (
            self._reading.names[x] if isinstance(x, Entry) else x.name or self.labels.value(x) or self._reading.title(x)
        )

    def parameters(self, group: Group) -> list[Value]:
        return list(filter(self._reading.is_parameter, values_in(group)))

    def extent(self, box: Json) -> tuple[int, int]:
        """A width and a height that hold whatever the box says at any step."""
        shown = self.all[box["result"]] | box if "result" in box else box
        sums = max((text for _, text in shown.get("sums", ())), key=len, default="")
        rows = list(filter(None, [shown.get("shape"), shown.get("value"), sums]))
        title = (_letters(box["title"]) + 2 * ("ops" in box)) * _TITLE_LETTER
        width = max([title, *(_letters(row) * _LETTER for row in rows)]) + _PADDING
        return min(10 * math.ceil(width / 10) + 4, _WIDEST), _ROW * (1 + len(rows)) + _PADDING

    def _flags(self, member: Member) -> Json:
        """A group is flagged for what any value inside it has."""
        values, home, findings = list(values_in(member)), self._outline.homes[member], self._findings
        return {
            "parent": self.ids[home[-1]] if home else None,
            "dead": "dead" * any(map(findings.is_dead, values)),
            "badValue": max(map(findings.bad_value, values)),
            "badGradient": max(map(findings.bad_gradient, values)),
        }

    def _single(self, x: Value) -> Json:
        reading, name = self._reading, self.name(x)
        box: Json = {"name": name, "title": name, "shape": layout_text(x)}
        if value := self._findings.values.get(x):
            box |= {"values": [value.facts(), value.grid()], "value": "" if value.shape else f"value {value.inline}"}
        if isinstance(x, Given):
            if not x.name and not x.shape:
                return box | {"kind": "constant", "value": ""}
            return box | {"kind": "input", "value": box.get("value") or self.labels.integers(x)}
        kind = "parameter" if reading.is_parameter(x) else "op" if x.op else "input"
        box["kind"] = "output" if x in reading.outputs else kind
        if x.op:
            box["formula"] = f"{name} = {self.labels.formula(x)}"
            has_arrays = any(y.shape for _, y in [(0, x), *reading.operands[x]])
            box["title"] = f"{name} = {op_name(x)}" if has_arrays else box["formula"]
        elif (call := self._outline.homes[x][-1].call) and call.path:
            box["title"] = name.removeprefix(f"{call.path}.")
        if gradient := self._findings.gradients.get(x):
            box |= {"gradients": [gradient.facts(), gradient.grid()], "size": rounded(gradient.size), "sums": []}
        return box | {"line": source_line(x), "notes": list(self._findings.remarks(x))}

    def _group(self, group: Group) -> Json:
        title, ops = group.title, group.ops
        facts = {"op": len(ops), "parameter": sum(math.prod(x.shape) for x in self.parameters(group))}
        box: Json = {"name": title, "title": title, "kind": "module" if group.is_module else "loop", "ops": len(ops)}
        box["facts"] = [counted(count, noun) for noun, count in facts.items() if count]
        if group.is_sealed:
            box |= {"kind": "gap", "notes": ["The graph is too large for one page, so these ops are left out."]}
        elif ops and ops[-1] in self.ids:
            box |= {"shape": layout_text(ops[-1]), "result": self.ids[ops[-1]]}
        return box | {"single": True} if group.is_single else box

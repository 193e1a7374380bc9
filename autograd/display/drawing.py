"""How boxes, arrows and module frames look.

Boxes are opaque and all else has middle tones, so that one picture suits light and dark pages.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from html import escape
from typing import Any, NamedTuple

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.calls import Call
from tapegrad.autograd.display.captions import Labels, layout_text
from tapegrad.autograd.display.folding import Box
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.picture import Picture
from tapegrad.autograd.display.reading import Reading, op_name, parent_at
from tapegrad.autograd.display.text import counted, printable

INK, FAINT, LINE, GRADIENT, BACKWARD, SKIP, ALARM, CONTROL = (
    "#1f2328", "#57606a", "#7d8590", "#b3400a", "#dd6420", "#1a9988", "#cf222e", "#3b86d9"
)  # fmt: skip
LOOKS = {  # fill, outline, style
    "input": ("#dcecff", "#4a90e2", "filled"),
    "parameter": ("#dcf5e0", "#3fa457", "filled"),
    "constant": ("#e9ecef", "#8c959f", "filled,dashed"),
    "op": ("#ffffff", "#8c959f", "filled,rounded"),
    "output": ("#fff1bd", "#d4a017", "filled,rounded,bold"),
    "module": ("#eee6ff", "#9370db", "filled,rounded"),
    "repeat": ("#eee6ff", "#9370db", "filled"),
    "gap": ("#e9ecef", "#8c959f", "filled,rounded,dashed"),
}
_MOST_COLUMNS = 7  # a longer graph runs down the page
_LONGEST_LINE = 44


class Arrow(NamedTuple):
    source: Box
    target: Box
    use: Entry
    place: int


def _markup(text: str) -> str:
    # Graphviz expands \N and its kin even in an HTML label.
    return escape(printable(text)).replace("\\", "\\\\")


def _row(text: str, colour: str = FAINT, size: int = 10, bold: bool = False) -> str:
    lines = "<br/>".join(_markup(text[i : i + _LONGEST_LINE]) for i in range(0, len(text), _LONGEST_LINE))
    inner = f"<b>{lines}</b>" if bold else lines
    return f'<tr><td><font color="{colour}" point-size="{size}">{inner}</font></td></tr>' if text else ""


class Drawing:
    def __init__(self, reading: Reading, boxes: list[Box], backward: bool) -> None:
        self.reading, self.boxes, self.backward = reading, boxes, backward
        self.ids = {box: f"n{i}" for i, box in enumerate(boxes)}
        self.population = Counter(call for box in boxes for call in box.around)
        self.is_scalar = not any(entry.shape for entry in reading.entries)
        self.labels = Labels(reading, [box.values[-1] for box in boxes if box.kind != "gap"], with_shares=backward)
        self.home = home = {value: box for box in boxes for value in box.values}
        arrows: dict[Any, Arrow] = {}
        for entry in reading.entries:
            for i, x in reading.operands[entry]:
                if x in home and (source := home[x]) is not (target := home[entry]):
                    key = source, target, None if source.title or target.title else i
                    arrows.setdefault(key, Arrow(source, target, entry, i))
        self.arrows = list(arrows.values())
        # The ops that have a row of parameters above them, inside their module's frame.
        self.weighted = {x.target for x in self.arrows if x.source.around and reading.is_parameter(x.source.values[0])}

    def picture(self, note: str, direction: str | None) -> Picture:
        font = {"fontname": "Arial,Liberation Sans,sans-serif", "fontsize": "10", "fontcolor": LINE}
        spacing = {"nodesep": "0.22", "ranksep": "0.4" if self.backward else "0.3", "pad": "0.08"}
        picture = Picture(
            "tape",
            graph_attr={"bgcolor": "transparent", "rankdir": direction or self._direction(), **spacing, **font},
            node_attr={"margin": "0.12,0.06", "width": "0.3", "height": "0.25", **font},
            edge_attr={"color": LINE, "arrowsize": "0.65", "penwidth": "1.1", **font},
        )
        picture.attr(label=note, labelloc="t")
        self._add_boxes(picture, self.boxes, 0)
        for arrow in self.arrows:
            self._add_arrow(picture, arrow)
        for carry, end in self.reading.insides.carried.items():
            if (target := self.home[carry]) is not (source := self.home.get(end, target)):
                look = {"dir": "back", "style": "dashed", "color": CONTROL, "fontcolor": CONTROL}
                picture.edge(self.ids[target], self.ids[source], " next pass ", weight="0", **look)
        return picture

    def _direction(self) -> str:
        rank: dict[Box, int] = defaultdict(int)
        for arrow in sorted(self.arrows, key=lambda arrow: int(self.ids[arrow.target][1:])):
            rank[arrow.target] = max(rank[arrow.target], rank[arrow.source] + 1)
        columns = Counter(rank[box] for box in self.boxes if rank[box])
        is_short = len(columns) < _MOST_COLUMNS - self.backward and not self.weighted
        return "LR" if is_short or max(columns.values(), default=1) > len(columns) else "TB"

    def _add_boxes(self, graph: Picture, boxes: list[Box], level: int) -> None:
        frames: dict[Call, list[Box]] = defaultdict(list)
        for box in boxes:
            if level < len(box.around) and (self.population[box.around[level]] > 1 or not box.around[level].kind):
                frames[box.around[level]].append(box)
            else:
                self._add_box(graph, box, caption=box.around[-1].title if level < len(box.around) else "")
        for call, inside in frames.items():
            frame = Picture(f"cluster_{self.ids[inside[0]]}_{level}")
            ink = "#8a6fd1" if call.kind else CONTROL
            frame.attr(label=f"<<b>{_markup(call.title)}</b>>", labeljust="l", fontcolor=ink, margin="8")
            frame.attr(style="rounded,filled", color=f"{ink}70", fillcolor=f"{ink}0b")
            self._add_boxes(frame, inside, level + 1)
            graph.subgraph(frame)

    def _add_box(self, graph: Picture, box: Box, caption: str) -> None:
        kind, rows = self._fold(box) if box.title else self._single(box.values[0], caption)
        kind = kind if set(self.reading.outputs).isdisjoint(box.values) else "output"
        fill, outline, style = LOOKS[kind]
        if not all(map(self.reading.is_sound, box.values + box.absorbed)):
            fill, outline, style, kind = "#ffd7d5", ALARM, f"{style},bold", f"{kind} non-finite"
            rows += _row("nan or inf inside", ALARM, bold=True) if box.title else ""
        label = f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
        shape, style = ("box3d", style.replace(",rounded", "")) if box.kind == "repeat" else ("box", style)
        graph.node(self.ids[box], label, fillcolor=fill, color=outline, shape=shape, style=style, **{"class": kind})

    def _single(self, x: Entry | Given, caption: str) -> tuple[str, str]:
        reading, value = self.reading, self.labels.value(x)
        if isinstance(x, Given):
            if not x.name and not x.shape:
                return "constant", _row(value or "data", INK, 11)
            details = _row(layout_text(x)) + _row(f"value {value}" if value else self.labels.integers(x), INK)
            return "input", _row(reading.title(x), INK, 12, bold=True) + details
        kind, name = "op" if x.op else "parameter" if reading.is_parameter(x) else "input", reading.names[x]
        if self.is_scalar:
            title = f"{name} = {self.labels.formula(x)}" if x.op else name
        elif x.op:
            title = f"{name} = {op_name(x)}" if x in reading.named else op_name(x)
        else:
            title = name if x in reading.named else kind
        rows = _row(caption, "#6e4fc0", 9) + _row(title, INK, 12 if x.op or self.is_scalar else 11, bold=True)
        rows += _row(layout_text(x)) + (
            _row(value, ALARM, bold=True) if x.shape else _row(value and f"value {value}", INK)
        )
        return kind, rows + self._gradient_rows(x)

    def _gradient_rows(self, x: Entry) -> str:
        gradient = self.labels.gradient(x)
        rows = _row(gradient and f"{'‖grad‖' if x.shape else 'grad'} {gradient}", GRADIENT)
        return rows + _row(self.labels.meeting(x) if self.backward else "", GRADIENT, bold=True)

    def _fold(self, box: Box) -> tuple[str, str]:
        rows, last = _row(box.subtitle, "#6e4fc0", 9) + _row(box.title, INK, 12, bold=True), box.values[-1]
        if size := sum(math.prod(x.shape) for x in box.absorbed if not isinstance(x, Given)):
            rows += _row(counted(size, "parameter"), "#1f7a37")
        if box.kind != "gap" and not isinstance(last, Given):
            value = self.labels.value(last)
            rows += _row(layout_text(last)) if last.shape else _row(value and f"value {value}", INK)
            rows += self._gradient_rows(last)
        return box.kind, rows

    def _is_skip(self, arrow: Arrow) -> bool:
        """An arrow from a fold is one only if it bypasses a branch that is drawn outside."""
        source, target, use, i = arrow
        if target.title or source.kind == "gap" or not self.reading.is_skip(use, i):
            return False
        return all(self.home.get(x) is not source for place, x in self.reading.operands[use] if place != i)

    def _add_arrow(self, picture: Picture, arrow: Arrow) -> None:
        source, target, use, i = arrow
        look: dict[str, str] = {}
        if self._is_skip(arrow):
            look = {"color": SKIP, "fontcolor": SKIP, "penwidth": "2", "label": "<<b> skip </b>>"}
        elif parent_at(use, i) and source.values[-1] in self.reading.around:
            look = {"weight": "4"}  # keeps the main path straight
        elif ops := self.reading.passes.get((use, i)):
            look = {"label": f"< {_markup(', '.join(ops if len(ops) < 4 else [ops[0], '…', ops[-1]]))} >"}
        is_entering = target in self.weighted and source.around[: len(target.around)] != target.around
        length = "2" if is_entering else "1"  # room for that row, so that frames stack and do not stagger
        picture.edge(self.ids[source], self.ids[target], minlen=length, **look)
        if self.backward and parent_at(use, i):
            look = {"dir": "back", "style": "dashed", "color": BACKWARD, "fontcolor": BACKWARD, "penwidth": "1.4"}
            if not (source.title or target.title) and (share := self.labels.share(use, i)):
                look["label"] = f"<<b> {share} </b>>"
            picture.edge(self.ids[source], self.ids[target], minlen=length, **look)

"""All that the page shows, as plain data: its boxes, the layout of each group, and the steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.display.calls import Path
from tapegrad.autograd.display.explorer.boxes import Boxes, Json
from tapegrad.autograd.display.explorer.findings import Findings
from tapegrad.autograd.display.explorer.grouping import Group, Member, Outline
from tapegrad.autograd.display.explorer.placing import AGAIN, Port, Wiring, dot_source, layout_of
from tapegrad.autograd.display.explorer.timeline import Timeline
from tapegrad.autograd.display.reading import Reading
from tapegrad.autograd.display.text import counted, printable


def page_data(reading: Reading, opened: Sequence[Path]) -> Json:
    outline, findings = Outline(reading), Findings(reading)
    boxes = Boxes(reading, outline, findings)
    timeline = Timeline(reading, outline, findings, boxes)
    layouts = _lay_out_groups(boxes, Wiring(reading, outline))
    found = {
        "boxes": [{key: x for key, x in box.items() if x not in ("", [], None)} for box in boxes.all],
        "layouts": layouts,
        "steps": timeline.steps,
        "open": [boxes.ids[x] for x in outline.first_open(opened) if x in boxes.ids and not x.is_sealed],
        "culprit": timeline.culprit(),
        "notes": list(findings.general_remarks()),
        "coloured": any(x.shape for x in reading.entries),
    }
    return {key: _printable(x) for key, x in found.items()}


def _lay_out_groups(boxes: Boxes, wiring: Wiring) -> list[Json]:
    """Gives each group its `members`, among them a box for each port, its `edges`, and the number of its `layout`."""
    sources: dict[str, int] = {}
    for group in [x for x in boxes.ids if isinstance(x, Group) and not x.is_sealed]:
        members: dict[Member | Port, int] = {}
        for port in wiring.ports[group]:
            title = boxes.name(port.values[0]) if len(port.values) == 1 else counted(len(port.values), "input")
            stands = list(dict.fromkeys(map(boxes.id, port.values)))
            members[port] = len(boxes.all)
            boxes.all.append({"kind": "port", "title": title, "parent": boxes.id(group), "stands": stands})
        members.update({x: boxes.id(x) for x in group.members})
        places = {member: i for i, member in enumerate(members)}
        edges = [(places[a], places[b], i) for a, b, i in wiring.edges[group]]
        extents = [boxes.all[i].setdefault("extent", boxes.extent(boxes.all[i])) for i in members.values()]
        source = dot_source(extents, [(a, b, i == AGAIN) for a, b, i in edges])
        boxes[group].update(
            members=list(members.values()), edges=edges, layout=sources.setdefault(source, len(sources))
        )
    return [layout_of(source)._asdict() for source in sources]


def _printable(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _printable(x) for key, x in data.items()}
    if isinstance(data, (list, tuple)):
        return list(map(_printable, data))
    return printable(data) if isinstance(data, str) and not data.isprintable() else data

"""The headline chart. Its background is clear, and its colours read on light and dark pages alike."""

from __future__ import annotations

from engines import JAX, JIT, TORCH
from report import Figures, gain, number

COLOURS = {JIT.name: "#e8590c", JAX.name: "#4c8fd6", TORCH.name: "#9aa1a9"}
INK = "#737b85"
COLUMNS, WIDTH, HEIGHT, TOP, BAR, LONGEST = 3, 270, 84, 38, 15, 180


def _text(x: float, y: float, words: str, colour: str = INK, bold: bool = False) -> str:
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}" font-weight="{600 if bold else 400}">{words}</text>'


def _bar(x: float, y: float, length: float, engine: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR - 3}" rx="2" fill="{COLOURS[engine]}"/>'


def svg(microseconds: Figures) -> str:
    """A panel for each workload, with a scale of its own that starts at 0."""
    parts = [_text(0, 14, "Time of one training step, and speed over the faster peer", bold=True)]
    for x, engine in zip((WIDTH * 2 - 20, WIDTH * 2 + 90, WIDTH * 2 + 150), COLOURS):
        parts += [_bar(x + 20, 4, BAR - 3, engine), _text(x + 37, 14, engine)]
    for i, (name, row) in enumerate(microseconds.items()):
        x, y = i % COLUMNS * WIDTH, TOP + i // COLUMNS * HEIGHT
        times = {engine: row[engine] for engine in COLOURS if engine in row}
        ratio = gain(times, JIT.name)
        verdict = f'<tspan dx="8" fill="{COLOURS[JIT.name]}">{ratio:.1f}× as fast</tspan>' if ratio else ""
        parts.append(_text(x, y + 10, name + verdict, bold=True))
        for j, (engine, time) in enumerate(times.items()):
            top, length = y + 18 + j * BAR, max(1, LONGEST * time / max(times.values()))
            label = f"{number(time)} µs" if max(times.values()) < 2000 else f"{number(time / 1e3)} ms"
            parts += [_bar(x, top, length, engine), _text(x + length + 5, top + 10, label)]
    width, height = COLUMNS * WIDTH, TOP - 16 + -(-len(microseconds) // COLUMNS) * HEIGHT
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"])

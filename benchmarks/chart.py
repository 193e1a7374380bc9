"""Draws docs/images/speed.svg from three tables of docs/speed.md. Its colours read on light and dark pages alike."""

from __future__ import annotations

import math
import statistics
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = {"Training steps": "Small training steps", "Real models": "Real models", "Loops and branches": "Loops"}
RATIO = "jit over the best peer"

AHEAD, BEHIND, INK = "#e8590c", "#4c8fd6", "#737b85"
WIDTH, ONE, DOUBLING, TOP, ROW = 300, 152, 26, 66, 19  # A panel's bars start at ONE, and grow by DOUBLING for each 2x.


def ratios(page: str, section: str) -> dict[str, float]:
    """By workload, from the section's first table that has them."""
    text = page.split(f"\n## {section}\n")[1]
    table = next(block for block in text.split("\n\n") if block.startswith("|") and RATIO in block)
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0]: float(row[header.index(RATIO)][:-1]) for row in rows if row[0] != "geometric mean"}


def _text(x: float, y: float, words: str, colour: str = INK, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}" {style}>{escape(words)}</text>'


def _panel(left: int, title: str, gains: dict[str, float]) -> list[str]:
    mean, one, bottom = statistics.geometric_mean(gains.values()), left + ONE, TOP + len(gains) * ROW
    parts = [_text(left, TOP - 24, f"{title}: {mean:.1f}× on average", style='font-weight="600"')]
    for x, words in ((one, "1×"), (one + DOUBLING, "2×")):
        parts.append(f'<path d="M{x} {TOP - 3}V{bottom}" stroke="{INK}" stroke-opacity="0.4"/>')
        parts.append(_text(x, TOP - 7, words, style='text-anchor="middle" font-size="11"'))
    for i, (name, gain) in enumerate(gains.items()):
        y, length, colour = TOP + i * ROW, DOUBLING * math.log2(gain), AHEAD if gain >= 1 else BEHIND
        x = one + min(length, 0)
        parts.append(_text(left, y + 12, name))
        parts.append(f'<rect x="{x:.1f}" y="{y + 2}" width="{abs(length):.1f}" height="12" fill="{colour}"/>')
        parts.append(_text(one + max(length, DOUBLING) + 5, y + 12, f"{gain:.1f}×", colour))
    return parts


def svg(page: str) -> str:
    panels = {title: ratios(page, section) for section, title in SECTIONS.items()}
    parts = [_text(0, 14, "The speed of tg.jit over that of the fastest peer on each job, on a logarithmic scale")]
    for i, (title, gains) in enumerate(panels.items()):
        parts += _panel(i * WIDTH, title, gains)
    width, height = len(panels) * WIDTH, TOP + ROW * max(map(len, panels.values())) + 4
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "images/speed.svg").write_text(svg((DOCS / "speed.md").read_text("utf-8")), encoding="utf-8")

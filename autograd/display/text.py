"""Words and tables, as plain text and as HTML."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from html import escape
from typing import Any

MOST_ROWS = 60


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(name: Any) -> str:
    """A name as typed, with escapes for the characters that neither a table nor XML can hold."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in str(name))


def html_text(text: str) -> str:
    """Text that neither a browser nor a notebook's MathJax reads as markup."""
    return escape(text).replace("$", "<span>$</span>")


class Table:
    """Shows itself in a terminal and in a notebook. A long one leaves out its middle, but `rows` has them all."""

    def __init__(
        self, columns: Sequence[str], rows: Sequence[Sequence[str]], footer: str = "", numeric: Collection[str] = ()
    ) -> None:
        self.columns, self.rows, self.footer, self.numeric = columns, rows, footer, numeric

    def _shown(self) -> tuple[list[list[str]], str]:
        rows, footer, half = self.rows, self.footer, MOST_ROWS // 2
        if len(rows) > MOST_ROWS + 1:
            footer = f"{footer} ({len(rows) - MOST_ROWS:,} rows are not shown; see .rows)".strip()
            rows = [*rows[:half], ["…"] * len(self.columns), *rows[-half:]]
        return [list(map(printable, row)) for row in (self.columns, *rows)], footer

    def __repr__(self) -> str:
        rows, footer = self._shown()
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, ["-" * width for width in widths])
        pads = [str.rjust if name in self.numeric else str.ljust for name in self.columns]
        lines = ["  ".join(pad(x, width) for pad, x, width in zip(pads, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, footer]).rstrip()

    def _repr_html_(self) -> str:
        (head, *rows), footer = self._shown()
        styles = ["" if name in self.numeric else ' style="text-align:left"' for name in self.columns]

        def line(tag: str, row: list[str]) -> str:
            cells = (html_text(x).replace("  ", "&emsp;") for x in row)
            return "<tr>" + "".join(f"<{tag}{style}>{x}</{tag}>" for style, x in zip(styles, cells)) + "</tr>"

        body = "".join(line("td", row) for row in rows)
        return f"<table><thead>{line('th', head)}</thead><tbody>{body}</tbody></table><p>{html_text(footer)}</p>"

"""The user's line that made an entry."""

from __future__ import annotations

import ast
import itertools
import linecache
import os

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.text import printable
from tapegrad.autograd.recording.short_errors import name_of_line


def source_line(entry: Entry) -> list[str]:
    """Its place, and its text in three parts, of which the second is the op. It is empty if the line is not known."""
    code, site = getattr(entry, "line", None) or (None, None)
    if code is None or site is None:
        return []
    if isinstance(site, ast.AST):
        first, last, start, end = (
            getattr(site, x, None) for x in ("lineno", "end_lineno", "col_offset", "end_col_offset")
        )
    else:
        first, last, start, end = next(itertools.islice(code.co_positions(), site // 2, None))
    if first is None:
        return []
    file = code.co_filename
    text = linecache.getline(file, first).rstrip().encode()  # columns count bytes
    start, end = start or 0, end if end and last == first else len(text)
    parts = [x.decode(errors="replace") for x in (text[:start].lstrip(), text[start:end], text[end:])]
    place = name_of_line(file, first).replace(file, os.path.basename(file))  # a page may be passed on to others
    return list(map(printable, [place, *parts]))

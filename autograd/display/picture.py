"""A `graphviz` graph that is laid out in this process, by the Graphviz that comes with pygraphviz."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

_DRAWN = ("svg", "png", "pdf")
_SOURCE = ("dot", "gv")
_LARGEST_BITMAP = 30_000  # pixels a side; Cairo makes none larger
_DPI = 144
_WIDEST_SVG = 8.125  # inches, about a notebook's cell; some viewers crop a wider one


@functools.cache
def _load_fonts() -> None:
    """The bundled fontconfig prints warnings about newer systems' settings, once, which would land in a notebook."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class Picture(graphviz.Digraph):
    """Shows itself in a notebook, and needs no `dot` program. `source` is its DOT text."""

    def pipe(self, format: str | None = None, *, encoding: str | None = None) -> Any:
        """The picture in a format such as "svg": bytes or, with an `encoding`, text."""
        _load_fonts()
        format, graph = format or self.format, pygraphviz.AGraph(string=self.source)
        if format == "png":
            graph.graph_attr.update(dpi=_DPI, size=_LARGEST_BITMAP / _DPI)
        if format == "svg":
            graph.graph_attr.update(size=f"{_WIDEST_SVG},10000")
        data = graph.draw(format=format, prog=self.engine)
        if format == "svg":
            data = b'<svg style="max-width:100%;height:auto"' + data.partition(b"<svg")[2]
        return data.decode(encoding) if encoding else data

    def save(self, path: str | os.PathLike[str]) -> str:
        """Writes an .svg, .png, .pdf or .dot file, and returns its path."""
        file = Path(path).expanduser()
        format = file.suffix[1:].lower()
        if format not in _DRAWN + _SOURCE:
            raise ValueError(f"save: cannot tell the format of {file.name!r}; end the name in .svg, .png, .pdf or .dot")
        file.write_bytes(self.pipe(format) if format in _DRAWN else self.source.encode())
        return str(file)

    def render(
        self, filename: Any = "graph", *, format: str | None = None, view: bool = False, cleanup: bool = True
    ) -> str:
        """`graphviz`'s way to save, which adds the format to the name. It leaves no source file to clean up."""
        path = self.save(f"{os.fspath(filename)}.{format or self.format}")
        if view:
            graphviz.view(path)
        return path

    def __repr__(self) -> str:
        return '<Picture: shows itself in a notebook; elsewhere use .save("graph.svg")>'

    def view(self, filename: Any = "graph", cleanup: bool = True) -> str:
        """Saves the picture, and opens it in the system's viewer."""
        return self.render(filename, view=True)

"""A `graphviz` graph that is laid out by the Graphviz that comes with pygraphviz, or else by the system's."""

from __future__ import annotations

import functools
import os
import threading
from pathlib import Path
from typing import Any

import graphviz

_DRAWN = ("svg", "png", "pdf")
_SOURCE = ("dot", "gv")
_LARGEST_BITMAP = 30_000  # pixels a side; Cairo makes none larger
_DPI = 144
_WIDEST_SVG = 8.125  # inches, about a notebook's cell; some viewers crop a wider one

_graphviz_lock = threading.Lock()  # the library keeps the state of a layout in global variables


@functools.cache
def _pygraphviz() -> Any:
    """The module, ready to draw."""
    import pygraphviz

    # The bundled fontconfig prints warnings about newer systems' settings, once, which would land in a notebook.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    return pygraphviz


def _lay_out(source: str, engine: str, format: str) -> bytes:
    try:
        with _graphviz_lock:
            return _pygraphviz().AGraph(string=source).draw(format=format, prog=engine)
    except ImportError as missing:  # there is no wheel of it for free-threaded Python, Windows on Arm or musl
        try:
            return graphviz.pipe(engine, format, source.encode(), quiet=True)
        except graphviz.ExecutableNotFound:
            raise ImportError(
                f"draw: a picture needs pygraphviz ({missing}) or Graphviz's `dot` program, which is not on the PATH; "
                "install the package `graphviz` with apt, apk, brew, conda or winget, or .save() a .dot file"
            ) from None


class Picture(graphviz.Digraph):
    """Shows itself in a notebook. `source` is its DOT text."""

    def pipe(self, format: str | None = None, *, encoding: str | None = None) -> Any:
        """The picture in a format such as "svg": bytes or, with an `encoding`, text."""
        format, sized = format or self.format, self.copy()
        if format == "png":
            sized.graph_attr.update(dpi=str(_DPI), size=str(_LARGEST_BITMAP / _DPI))
        if format == "svg":
            sized.graph_attr.update(size=f"{_WIDEST_SVG},10000")
        data = _lay_out(sized.source, self.engine, format)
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

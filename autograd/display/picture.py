"""A `graphviz` graph that is laid out by the Graphviz that comes with pygraphviz, or else by the system's."""

from __future__ import annotations

import base64
import functools
import math
import os
import re
import threading
from pathlib import Path
from typing import Any

import graphviz

_DRAWN = ("svg", "png", "pdf")
_SOURCE = ("dot", "gv")
_LARGEST_BITMAP = 30_000  # pixels a side; Cairo makes none larger
_DPI = 144
_PAGE_DPI = 96  # of a browser's pixels
_CELL_WIDTH = 780  # such pixels, about a notebook's cell
_LEAST_SCALE = 0.8  # the smallest text is then 10 pixels high
_MOST_PIXELS = 4e6  # of the PNG that a notebook keeps

Bundle = tuple[dict[str, str], dict[str, dict[str, Any]]]
"""What a notebook is given to show: the forms by their media types, and the settings of each."""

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


def lay_out(source: str, engine: str, format: str) -> bytes:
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


def _size(svg: bytes) -> tuple[float, float]:
    """The width and height that the picture asks for, in a browser's pixels."""
    width, height = (float(x) * _PAGE_DPI / 72 for x in re.findall(rb'viewBox="\S+ \S+ (\S+) (\S+)"', svg)[0])
    return width, height


def _scale(width: float) -> float:
    """A wide picture shrinks towards a notebook's cell, but only while it can be read. Beyond that it scrolls."""
    return max(_LEAST_SCALE, min(1, _CELL_WIDTH / width))


class Picture(graphviz.Digraph):
    """Shows itself in a notebook. `source` is its DOT text."""

    def pipe(self, format: str | None = None, *, encoding: str | None = None) -> Any:
        """The picture in a format such as "svg": bytes or, with an `encoding`, text."""
        format = format or self.format
        data = self._png(_DPI) if format == "png" else lay_out(self.source, self.engine, format)
        if format == "svg":
            width, height = _size(data)
            size = f'width="{width * _scale(width):.0f}" height="{height * _scale(width):.0f}"'
            style = f'style="max-width:100%;min-width:{width * _LEAST_SCALE:.0f}px;height:auto"'
            data = f"<svg {size} {style} viewBox".encode() + data.partition(b"viewBox")[2]
        return data.decode(encoding) if encoding else data

    def _png(self, dpi: float) -> bytes:
        sized = self.copy()
        sized.graph_attr.update(dpi=f"{dpi:.1f}", size=f"{_LARGEST_BITMAP / dpi:.1f}")
        return lay_out(sized.source, self.engine, "png")

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> Bundle:
        """A notebook shows the SVG only once it is trusted, and until then the PNG."""
        svg = self.pipe("svg")
        width, height = _size(svg)
        png = self._png(min(_DPI, _PAGE_DPI * math.sqrt(_MOST_PIXELS / (width * height))))
        shown = {"width": round(width * _scale(width)), "unconfined": width * _LEAST_SCALE > _CELL_WIDTH}
        forms = {"image/svg+xml": svg.decode(), "image/png": base64.b64encode(png).decode()}
        return forms, dict.fromkeys(forms, shown)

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

"""The explorer as one HTML file, and as a notebook shows it."""

from __future__ import annotations

import html
import inspect
import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tapegrad.autograd.display.calls import paths_to
from tapegrad.autograd.display.drawing import Drawing
from tapegrad.autograd.display.explorer.page_data import page_data
from tapegrad.autograd.display.folding import arrange
from tapegrad.autograd.display.picture import Bundle, Picture
from tapegrad.autograd.display.reading import Reading
from tapegrad.autograd.recording.keepsakes import keeping, users_frame

_STILL_BOXES = 24

# A notebook that is not trusted takes out the frame and the style, which uncovers the still picture.
_IN_A_CELL = Template("""<style>
.tapegrad-still { display: none }
[data-jp-theme-light="true"] .tapegrad-explorer, .vscode-light .tapegrad-explorer { color-scheme: light }
[data-jp-theme-light="false"] .tapegrad-explorer, .vscode-dark .tapegrad-explorer { color-scheme: dark }
</style>
<iframe class="tapegrad-explorer" title="The graph explorer" sandbox="allow-scripts" allow="fullscreen"
style="width:100%;height:${height}px;border:0" srcdoc='$page'></iframe>
<div class="tapegrad-still"><img alt="The graph" width="$width" src="data:image/png;base64,$png">
<p>Run this cell, or trust the notebook, to explore the graph and step through it.</p></div>""")


def _text_of(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


class Explorer:
    """Shows itself in a notebook. `html` is the whole page, and `still` is a picture for where no script may run."""

    def __init__(self, data: dict[str, Any], still: Picture, height: int) -> None:
        self.still, self._height = still, height
        graph = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")  # no </script>
        parts = {"style": _text_of("explorer.css"), "script": _text_of("explorer.js"), "graph": graph}
        self.html = Template(_text_of("explorer.html")).substitute(parts)

    def save(self, path: str | os.PathLike[str]) -> str:
        """Writes an .html file that needs nothing else, and returns its path."""
        file = Path(path).expanduser()
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"save: the explorer is a web page, so end {file.name!r} in .html; tg.draw makes pictures")
        file.write_text(self.html, "utf-8")
        return str(file)

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> Bundle:
        forms, settings = self.still._repr_mimebundle_()
        png, shown = forms["image/png"], settings["image/png"]
        page = html.escape(self.html, quote=False).replace("'", "&#39;")
        cell = _IN_A_CELL.substitute(page=page, height=self._height, png=png, width=shown["width"])
        return {"text/html": cell, "image/png": png}, {"image/png": shown}

    def __repr__(self) -> str:
        return '<Explorer: shows itself in a notebook; elsewhere use .save("graph.html")>'


def explorer_of(x: Any, open: Any, height: int) -> Explorer:
    if inspect.isfunction(x) and not inspect.signature(x).parameters:
        with keeping():
            x = x()
    variables = {**users_frame().f_locals, **({str(key): x[key] for key in x} if isinstance(x, dict) else {})}
    reading = Reading("explore", x, variables=variables)
    paths = paths_to("explore", open, reading.around.values())
    boxes, _ = arrange(reading, None, _STILL_BOXES, paths)
    return Explorer(page_data(reading, paths), Drawing(reading, boxes, False).picture("", None), height)

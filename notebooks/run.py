"""Executes the notebooks and saves their outputs: `python notebooks/run.py`, or name the ones to run."""

import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image


def _with_palette(png: str) -> str:
    """The same picture on white and in 256 colours, which takes a third of the bytes."""
    file, picture = io.BytesIO(), Image.open(io.BytesIO(base64.b64decode(png))).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    on_white.convert("RGB").quantize().save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def execute(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, and with no record of the machine that ran it."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python"}
    for data in (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])):
        if png := data.get("image/png"):
            smaller = _with_palette(png)
            data.update(
                {form: text.replace(png, smaller) for form, text in data.items()}
            )  # an explorer's HTML has it too
    return notebook


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        nbformat.write(execute(path), path)

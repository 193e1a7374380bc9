"""Executes the notebooks, and checks that the saved copies are fit to read."""

import re
import runpy
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")
for needed in ("nbclient", "ipykernel", "matplotlib"):
    pytest.importorskip(needed)

FOLDER = Path(__file__).parents[1] / "notebooks"
PRINTS = {
    "1_scalars": [r"by hand: +(dE/dw.*)\nthe tape: \1\n"],
    "2_tensors": [r"(\w+ agrees with the engine: True\n){4}"],
    "3_approximation": ["sine: stopped after", "surface: stopped after"],
    "4_depth": [],
    "5_backends_and_jit": ["in 1 kernel", r"eager (0\.\d\d\d)\d+ +compiled \1"],
    "6_physics": ["poisson: stopped after", "inverse: stopped after"],
    "7_solvers": [r"rates: \[1\.[45]", r"phase: the largest error is \de-0[4-9]", r"structure: 3\.\d times as stiff"],
}
QUICK = ["1_scalars", "2_tensors"]


def check(notebook, name):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.get("name") == "stderr" or output.output_type == "error"] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
    text = "".join(output.get("text", "") for output in outputs)
    assert [pattern for pattern in PRINTS[name] if not re.search(pattern, text)] == []


def test_every_notebook_is_listed():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == set(PRINTS)


@pytest.mark.parametrize("name", PRINTS)
def test_saved_copy_has_outputs_and_no_local_paths(name):
    path = FOLDER / f"{name}.ipynb"
    check(nbformat.read(path, as_version=4), name)
    assert not re.search(r"site-packages|ipykernel_\d|\.py\b", path.read_text(encoding="utf-8"))
    assert path.stat().st_size < 250_000


@pytest.mark.parametrize("name", PRINTS)
def test_runs(name, tmp_path, pytestconfig):
    """Each cell runs twice, and the second outputs count. Notebooks that train do so only with --thorough."""
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    times = 2 if name in QUICK or pytestconfig.getoption("thorough") else 1
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code" for _ in range(times)]
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(notebook, tmp_path / "copy.ipynb")
    notebook = runpy.run_path(str(FOLDER / "run.py"))["execute"](tmp_path / "copy.ipynb")
    notebook.cells = notebook.cells[times - 1 :: times]
    check(notebook, name)

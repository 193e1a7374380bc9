"""Runs the Python blocks of the README and of each page of the manual, in order."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN_ELSEWHERE = {"pictures.md"}  # by the tests of `draw`, which compare the pictures too
NEEDS_MORE = re.compile(r"data_parallel\(|[\"'](cuda|cupy)[\"']")  # MPI or a GPU


def blocks_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    return [block for block in blocks if not NEEDS_MORE.search(block)]


PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [x for x in PAGES if x.name not in RUN_ELSEWHERE and blocks_of(x)], ids=lambda x: x.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks_of(page)), "utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


EXCERPTS = re.findall(r"^```py\n# (\S+)\n(.*?)^```", (ROOT / "docs/internals.md").read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize(("file", "excerpt"), EXCERPTS, ids=[file for file, _ in EXCERPTS])
def test_an_excerpt_is_the_real_code(file, excerpt):
    pieces = re.split(r"^ *\.\.\.\n", excerpt, flags=re.M)
    assert re.search(".*".join(map(re.escape, pieces)), (ROOT / file).read_text("utf-8"), re.S)

"""docs/api.md."""

import runpy
from pathlib import Path

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_api.py"))


def test_the_page_is_current():
    assert TOOL["PAGE"].read_text(encoding="utf-8") == TOOL["page"](), "run python tools/list_api.py"


def test_every_public_name_has_a_docstring():
    rows = [row for module in TOOL["MODULES"].values() for row in TOOL["rows"](module)]
    assert [row.name for row in rows if not row.summary] == []

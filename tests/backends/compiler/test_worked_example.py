"""The manual's page on the compiler shows what its code really prints, and names files that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "compiler.md").read_text("utf-8")


def test_each_block_prints_the_text_below_it(capsys):
    pairs, names = (
        re.findall(r"^```python\n(.*?)^```\n\n```text\n(.*?)^```", PAGE, re.S | re.M),
        {"__name__": "__main__"},
    )
    assert len(pairs) == PAGE.count("```python") > 0
    for code, text in pairs:
        exec(code, names)
        assert capsys.readouterr().out == text


def test_the_files_that_it_names_exist():
    folders = [ROOT / x for x in ("", "backends/compiler", "backends/eager")]
    folders += [ROOT / "backends/compiler" / x for x in ("passes", "simplify", "cpu")]
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", PAGE)
    assert paths and [x for x in paths if not any((folder / x).exists() for folder in folders)] == []

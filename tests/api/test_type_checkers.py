"""What mypy and pyright, at their strictest, say of users' programs against the package as it is installed."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


def run(folder, checker, *arguments):
    pytest.importorskip(checker, reason="the checkers are in the extra `lint`")
    done = subprocess.run([sys.executable, "-m", checker, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1) and done.stdout, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    found = re.findall(r"^(\S+):(\d+): error: (.*)", run(folder, "mypy", "--strict", "."), re.M)
    return [(name, int(line), message) for name, line, message in found]


def pyright(folder):
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    report = json.loads(run(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    return [(Path(x["file"]).name, x["range"]["start"]["line"] + 1, x["message"]) for x in report["generalDiagnostics"]]


@pytest.fixture(scope="module", params=[mypy, pyright])
def errors(request, tmp_path_factory):
    """The file, line and message of each error. The programs are copied out, so that our own settings do not apply."""
    return request.param(shutil.copytree(PROGRAMS, tmp_path_factory.mktemp("user"), dirs_exist_ok=True))


def test_a_right_program_passes(errors):
    assert [error for error in errors if error[0] != "mistakes.py"] == []


def test_each_mistake_is_reported_on_its_line(errors):
    lines = dict(enumerate((PROGRAMS / "mistakes.py").read_text("utf-8").splitlines(), 1))
    reported = {lines[number] for name, number, _ in errors if name == "mistakes.py"}
    assert reported == {line for line in lines.values() if line.endswith("# wrong")}


def test_the_right_program_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(PROGRAMS / "right.py"), run_name="__main__")
    assert "parameters" in capsys.readouterr().out

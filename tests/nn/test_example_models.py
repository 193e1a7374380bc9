"""The convnet and transformer examples learn tiny generated data, run as a user would run them."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *arguments):
    command = [sys.executable, "-X", "utf8", "-W", "error", EXAMPLES / example, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_the_convnet_learns_which_rows_are_bright(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 640), ("t10k", 50)):
        labels = rng.integers(0, 10, count)
        images = rng.integers(0, 50, (count, 28, 28)) + 200 * (np.arange(28) // 3 == labels[:, None])[..., None]
        for name, values in (("images-idx3", images), ("labels-idx1", labels)):
            header = np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes()
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.astype("u1").tobytes(), 1))
    result = run("fashion_convnet.py", tmp_path, "--epochs", "4")
    assert (result.returncode, result.stderr) == (0, "")
    assert float(re.search(r"test images: ([\d.]+)%", result.stdout)[1]) >= 90


def test_the_transformer_continues_a_repeating_text(tmp_path):
    (tmp_path / "a text.txt").write_text("añb→c😀 " * 30, encoding="utf-8")
    result = run("transformer.py", tmp_path / "a text.txt", "--steps", "30", "--sample", "28")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[-1][64:].count("añb→c😀") >= 2


def test_the_transformer_prints_to_a_terminal_that_lacks_a_character(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "text").write_text("café " * 20, encoding="utf-8")
    result = run("transformer.py", tmp_path / "text", "--steps", "0", "--sample", "0")
    assert result.returncode == 0 and "caf? caf?" in result.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has 0 characters, but training needs at least 65"),
        (b"x" * 64, "has 64 characters"),
        ("café".encode("latin-1") * 50, "is not UTF-8 text (byte 3"),
        (None, "cannot read"),
    ],
    ids=["empty", "short", "latin-1", "missing"],
)
def test_the_transformer_explains_a_file_that_it_cannot_use(content, message, tmp_path):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    result = run("transformer.py", tmp_path / "text")
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr

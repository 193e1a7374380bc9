"""The examples run as a user would run them."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_digits_reaches_96_percent_without_a_warning():
    result = subprocess.run([sys.executable, "-W", "error", EXAMPLES / "digits.py"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert float(re.search(r"held-out images: ([\d.]+)%", result.stdout)[1]) >= 96

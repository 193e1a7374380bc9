"""The public namespaces."""

import importlib
import subprocess
import sys

import pytest

from tapegrad import scipy

NAMESPACES = [
    "tapegrad", "tapegrad.autograd", "tapegrad.linalg", "tapegrad.backends", "tapegrad.nn",
    "tapegrad.nn.functional", "tapegrad.nn.init", "tapegrad.nn.utils", "tapegrad.optim", "tapegrad.optim.lr_scheduler",
    "tapegrad.typing", "tapegrad.array_api", "tapegrad.fft", "tapegrad.onnx", "tapegrad.scipy",
    "tapegrad.utils.data", "tapegrad.nn.utils.rnn", "tapegrad.distributions",
    *(f"tapegrad.scipy.{name}" for name in [*scipy.__all__, "sparse.linalg"]),
]  # fmt: skip


@pytest.mark.parametrize("name", NAMESPACES)
def test_all_that_a_namespace_lists_is_there(name):
    module = importlib.import_module(name)
    assert [x for x in module.__all__ if not hasattr(module, x) or x not in dir(module)] == []


def test_fit_loads_on_first_use():
    loaded = "print('tapegrad.nn.training.fitting' in sys.modules)"
    code = f"import sys, tapegrad; {loaded}; from tapegrad.nn import fit; {loaded}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]

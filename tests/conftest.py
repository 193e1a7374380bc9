"""Fixtures for the whole suite, and the `--device` option."""

import contextlib

import pytest

import tapegrad as tg
from tapegrad import backends


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "cuda", "stand-in"],
        default="cpu",
        help="where the tests make their tensors: the CPU, a real GPU, or the stand-in for CuPy",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu_only: runs on the CPU, whatever --device says")
    if config.getoption("device") == "cuda":
        try:
            with backends.using("cupy"):
                pass
        except backends.BackendError as error:
            raise pytest.UsageError(str(error)) from None
    elif config.getoption("device") == "stand-in":
        from gpu import standin

        stack = contextlib.ExitStack()
        stack.enter_context(standin.installed())
        config.add_cleanup(stack.close)


@pytest.fixture(autouse=True)
def _backend(request):
    """Sets the default of the process, which other threads see too."""
    on_cpu = request.config.getoption("device") == "cpu" or request.node.get_closest_marker("cpu_only")
    backends.use("numpy" if on_cpu else "cupy")
    yield
    backends.use("numpy")


@pytest.fixture(autouse=True)
def _seed(_backend):
    tg.manual_seed(0)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    """A decorator that leaves a function as it is, and then, in a second run of the test, compiles it."""
    return tg.jit if request.param == "jit" else lambda function: function

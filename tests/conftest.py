"""Fixtures for the whole suite, its options, and the skips for what a system lacks."""

import contextlib
import gc
import importlib.util
import os
import re
import shutil
import sys
import tempfile

import pytest

import tapegrad as tg
from tapegrad import backends

# What a run on another device skips: tests of the CPU's compiler and memory, of printed text, or of subprocesses.
CPU_ONLY = re.compile(
    r"backends/(compiler/\w+|eager)/test_(?!powers|caches)\w+\.py|test_(docstrings|examples|parallel|changing_lengths|random_sizes)\.py"
    r"|::test_(repr|copies_are_independent_leaves|deep_chain|loop_over_rows_is_linear|unshared_buffer_is_reused)\b"
    r"|::test_(it_saves_memory_eagerly|calls_keep_no_memory|memory_stays_flat|jit_lays_a_transposed_weight_out_once)\b"
    r"|::test_(a_small_tensor_shows_every_value|a_scalar_shows_its_gradient)\b"
    r"|::test_(one_program_serves_a_changing_batch_size|size_follows_lengths_that_change_under_jit)\b"
    r"|test_worked_example\.py|::test_batches_of_many_shapes_stay_compiled|\[any length\]|_runs\[jit\.md\]"
)
# A machine with a GPU may be offline, and lack these.
_NOT_INSTALLED = r"No module named '(graphviz|pygraphviz|sklearn|xarray|joblib|onnx|onnxruntime)'"


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "cuda", "stand-in"],
        default="cpu",
        help="where the tests make their tensors: the CPU, a real GPU, or the stand-in for CuPy",
    )
    parser.addoption("--thorough", action="store_true", help="run every case of the slow tests, and let NVRTC optimise")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=list(filter(_is_only_thorough, items)))
        items[:] = [item for item in items if not _is_only_thorough(item)]
    gc.set_threshold(20_000)  # Tracing makes many objects, and few of them are garbage.


def _is_only_thorough(item):
    def key(x):  # A case may hold arrays, which == would compare element by element.
        return x if isinstance(x, (int, str)) else id(x)

    marker = item.get_closest_marker("quick")
    return marker and any(key(item.callspec.params[name]) not in map(key, kept) for name, kept in marker.kwargs.items())


def pytest_configure(config):
    config.addinivalue_line("markers", "quick(name=values): a parameter's values to run unless --thorough is given")
    # Compiled code stays out of the user's cache. This comes before collection, which may compile too.
    cache, patch = tempfile.TemporaryDirectory(prefix="tapegrad-", ignore_cleanup_errors=True), pytest.MonkeyPatch()
    patch.setenv("TAPEGRAD_CACHE_DIR", cache.name)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(patch.undo)
    if config.getoption("device") == "stand-in":
        from gpu import standin

        stack = contextlib.ExitStack()
        stack.enter_context(standin.installed())
        config.add_cleanup(stack.close)
    if config.getoption("device") != "cpu":
        try:
            backends.use("cupy")
        except backends.BackendError as error:
            raise pytest.UsageError(str(error)) from None
        config.pluginmanager.register(_OnTheGpu())
        config.pluginmanager.register(_SkipErrors(_NOT_INSTALLED, r"\1 is not installed"))
    if not importlib.util.find_spec("pygraphviz") and not shutil.which("dot"):
        config.pluginmanager.register(_SkipErrors("a picture needs pygraphviz", "needs pygraphviz or Graphviz's dot"))
    if sys.platform == "win32" and "WINEPREFIX" in os.environ:
        config.pluginmanager.register(_SkipErrors("importing _safetensors_rust", "Wine 8 cannot load safetensors"))


class _OnTheGpu:
    def pytest_runtest_setup(self, item):
        if CPU_ONLY.search(item.nodeid):
            pytest.skip("it is about the CPU")

    def pytest_runtest_teardown(self):
        backends.use("cupy")


class _SkipErrors:
    """Skips any test that fails with this error, for a thing that this system lacks and tests all over need."""

    def __init__(self, pattern, reason):
        self._pattern, self._reason = pattern, reason

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return self._skipped((yield))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        return self._skipped((yield))

    def _skipped(self, report):
        if report.failed and (match := re.search(self._pattern, report.longreprtext)):
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, match.expand(self._reason))
        return report


@pytest.fixture(autouse=True, scope="module")
def _freeze():
    """Otherwise each collection of garbage would look through all the tests, and all that earlier ones compiled."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _seed():
    tg.manual_seed(0)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    """A decorator that leaves a function as it is, and then, in a second run of the test, compiles it."""
    return tg.jit if request.param == "jit" else lambda function: function


@pytest.fixture
def indexed_symbols(monkeypatch):
    """Lets a test of primitives write `x[0]` for `xp.getitem(x, (0,))`."""
    from tapegrad.backends.compiler.ir.symbols import Symbol

    def getitem(x, index):
        return x.xp.getitem(x, index if type(index) is tuple else (index,))

    monkeypatch.setattr(Symbol, "__getitem__", getitem, raising=False)

"""The tests in this folder start on the CPU, with a GPU at hand: the real one under `--device cuda`."""

import importlib.util
import inspect
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from gpu import mock_driver, standin

from tapegrad import backends
from tapegrad.backends.compiler.cuda import adapt, launches, splitting

SETTINGS = {
    "as shipped": {},
    "few threads": {(launches, "THREADS"): 8, (adapt, "FEW_CHECKS"): 0},
    "few blocks": {(launches, "THREADS"): 32, (launches, "MOST_BLOCKS"): 8, (splitting, "LARGE_TRANSPOSE"): 0},
    "cuBLAS and two stages": {(launches, "THREADS"): 16, (adapt, "SMALL_PRODUCT"): 0, (splitting, "LONG_REDUCTION"): 0},
}


@pytest.fixture(params=SETTINGS)
def first_seed(request, monkeypatch):
    for (module, name), value in SETTINGS[request.param].items():
        monkeypatch.setattr(module, name, value)
    return 1000 * list(SETTINGS).index(request.param)


@pytest.fixture(autouse=True)
def _start_on_the_cpu():
    before = backends.current()
    backends.use("numpy")
    yield
    backends.use(before)


@pytest.fixture
def gpu(request):
    """The stand-in's device, or None on a real GPU."""
    choice = request.config.getoption("device")
    if choice != "cpu":
        yield standin.DEVICE if choice == "stand-in" else None
        return
    with standin.installed() as device:
        backends.available()
        yield device


@pytest.fixture
def device(gpu):
    """The stand-in's device, for tests that count its work or make it fail."""
    if gpu is None:
        pytest.skip("only the stand-in counts its work and fails on demand")
    yield gpu
    gpu.allocations_left, gpu.status, gpu.driver, gpu.backwards = None, 0, 13000, False
    gpu.capability, gpu.missing, gpu.shared = "90", (), []


@pytest.fixture(scope="session")
def mock(request):
    """`mock(function, *arguments)` calls a function of a test's file, with the real CuPy on the mock driver in use."""
    if request.config.getoption("device") != "cpu":
        pytest.skip("the mock driver has a process of its own, so a run on the CPU covers it")
    if not importlib.util.find_spec("cupy_backends"):
        pytest.skip("CuPy is not installed")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), mock_driver.install) as process:

        def call(function, *arguments):
            path = inspect.getfile(function)
            return process.submit(mock_driver.call_from_file, path, function.__name__, arguments).result()

        yield call

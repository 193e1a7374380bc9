"""What the real CuPy and NVIDIA's compiler can check with no GPU."""

import ast
import functools
import importlib
import inspect
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu import standin
from gpu.simulations import SIMULATIONS
from gpu.support import BATCHES, TRAINING, cases_of, cuda_program, every_batch, planned, run_cases
from region_programs import Nested

import tapegrad as tg
from tapegrad import backends
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, LINALG_OPTIONS, LOGICAL, UFUNCS
from tapegrad.backends.compiler.cuda import cublas
from tapegrad.backends.compiler.cuda.source import OPTIONS
from tapegrad.backends.compiler.cuda.translation import CudaProgram
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan


@pytest.fixture
def cupy(request, monkeypatch):
    if request.config.getoption("device") == "stand-in":
        pytest.skip("the stand-in has taken CuPy's name")
    cupy = pytest.importorskip("cupy")
    if request.config.getoption("device") == "cpu":  # Some of `cupyx` loads cuBLAS, which may not be installed.
        monkeypatch.setitem(vars(cupy.cuda), "cublas", None)
    return cupy


def find(path):
    """The real object at a dotted path."""
    found = importlib.import_module(path.split(".")[0])
    for name in path.split(".")[1:]:
        found = getattr(found, name) if hasattr(found, name) else importlib.import_module(f"{found.__name__}.{name}")
    return found


def parameters(function):
    """Compiled functions have their signature in the first line of their docstring."""
    written = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
    if written is None:
        return list(inspect.signature(function).parameters)
    return re.findall(r"(\w+)(?::[^,=]+)?(?:=[^,]+)?(?:,|$)", written[1])


def test_the_stand_in_offers_no_name_or_keyword_that_cupy_lacks(cupy):
    """The backend runs on the stand-in, so this covers all that it reaches."""
    offered = {f"{path}.{name}": x for path, module in standin.modules().items() for name, x in vars(module).items()}
    offered = {path: x for path, x in offered.items() if "._" not in path}
    for path, kind in [(path, x) for path, x in offered.items() if inspect.isclass(x)]:
        offered |= {f"{path}.{name}": x for name, x in vars(kind).items() if callable(x) or name[0] != "_"}
    assert len(offered) > 150
    for path, ours in offered.items():
        if "._" in path and ".__" not in path:
            continue
        theirs = find(path)
        if path.endswith(".__init__"):
            theirs = find(path.removesuffix(".__init__"))
        if inspect.isfunction(ours) and not isinstance(theirs, type(int.__add__)) and path != "cupy.matmul":
            keywords = {x.name for x in inspect.signature(ours).parameters.values() if x.default is not x.empty}
            assert not keywords or keywords <= set(parameters(theirs)), path
    for name, options in LINALG_OPTIONS.items():
        assert set(options) <= set(parameters(getattr(cupy.linalg, name)))
    assert cupy.ndarray.__module__ == "cupy" and cupy.ndarray.__weakrefoffset__
    assert cupy.cuda.runtime.memcpyHostToDevice == standin.cuda.HOST_TO_DEVICE
    assert cupy.cuda.runtime.memcpyDeviceToHost == standin.cuda.DEVICE_TO_HOST
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_every_name_in_the_backends_source_is_cupys(cupy):
    trees = [ast.parse(path.read_text("utf-8")) for path in Path(backends.__file__).parent.rglob("*.py")]
    texts = {ast.unparse(node) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    paths = [text for text in texts if re.fullmatch(r"cupyx?(\.\w+)+", text)]
    assert len(paths) > 20
    assert all(find(path) is not None for path in paths)


@pytest.mark.parametrize("name", UFUNCS)
def test_cupy_gives_numpys_dtypes(cupy, name):
    """CuPy takes the first of its loops that the operands can be cast to."""
    ufunc, loops = getattr(np, name), [loop for loop in getattr(cupy, name).types if not set(loop) & set("EV")]
    given = [x for x in SUPPORTED if x.kind != "c" or name not in LOGICAL]  # The ops refuse those.
    for dtypes in itertools.product(given, repeat=ufunc.nin):
        try:
            expected = ufunc.resolve_dtypes((*dtypes, None))[-1]
        except TypeError:
            continue
        assert next(loop[-1] for loop in loops if all(map(np.can_cast, dtypes, loop))) == expected, dtypes


def test_the_stand_ins_views_are_cupys(cupy):
    """Views need no GPU, as long as nothing reads the memory."""
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, 192, None, 0), 0)
    arrays = {cupy: cupy.ndarray((2, 3, 4), memptr=memory), standin.modules()["cupy"]: standin.arrays.empty((2, 3, 4))}
    for view in (
        lambda xp, x: x[1, ::-1, 1:3],
        lambda xp, x: x[1, 2, 3][()],
        lambda xp, x: x.reshape((6, 4)).transpose((1, 0)),
        lambda xp, x: x.reshape(-1).view(np.uint8)[16:][:8],
        lambda xp, x: xp.broadcast_to(x[0, 0], (5, 4)),
        lambda xp, x: xp.lib.stride_tricks.as_strided(x[0, 0, ::-1], (3, 2), (-8, -8)),
    ):
        views = [(view(xp, x), x) for xp, x in arrays.items()]
        theirs, ours = ((y.shape, y.strides, y.data.ptr - x.data.ptr, y.base is x, y.base is None) for y, x in views)
        assert ours == theirs


def test_cublas_has_the_functions_that_are_called(cupy):
    from cuda.pathfinder import DynamicLibNotFoundError

    try:
        library = cublas.load_library()
    except DynamicLibNotFoundError:
        pytest.skip("cuBLAS is not installed")
    assert all(hasattr(library, name) for name in vars(standin.blas.Library) if name.startswith("cublas"))


@pytest.fixture
def compiles(cupy, request):
    """For a T4, and with --thorough for an H100 too."""
    from cupy.cuda import nvrtc

    try:
        nvrtc.getVersion()
    except RuntimeError:
        pytest.skip("NVRTC is not installed")

    def compile_source(card, source, *options):
        program = nvrtc.createProgram(source, "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, [*OPTIONS, "-ftz=true", f"-arch={card}", *options])
            return nvrtc.getCUBIN(program)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        finally:
            nvrtc.destroyProgram(program)

    cards = ["sm_75", "sm_90"] if request.config.getoption("thorough") else ["sm_75"]
    return lambda *arguments: all(b"level0" in compile_source(card, *arguments) for card in cards)


@pytest.mark.quick(rows=BATCHES[1::6])
@every_batch
def test_the_op_tables_kernels_compile(compiles, rows, request):
    program = planned(functools.partial(run_cases, cases_of(rows), "cpu", tg.jit))
    options = [] if request.config.getoption("thorough") else ["--Ofast-compile=max"]  # a tenth of the time
    assert compiles(program.source, *options)


@pytest.mark.quick(name=["sine", "digits", "convnet", "transformer"])
@pytest.mark.parametrize("name", TRAINING)
def test_the_benchmarks_kernels_compile(compiles, name):
    assert compiles(cuda_program(name).source)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_of_loops_and_branches_compile(compiles, seed):
    program = CudaProgram(plan(lower(Nested(seed, steps=4).graph, "cuda")), ())
    assert compiles(program.source)


@pytest.mark.parametrize("name", ["gradients of a pendulum", "branch on the time", "Newton"])
def test_loops_inside_a_kernel_compile(compiles, name):
    function, shape = SIMULATIONS[name]
    source = planned(lambda: tg.jit(function)(tg.ones(5000, *shape))).source
    assert "made++" in source and compiles(source)


def test_the_stand_in_leaves_no_trace(request):
    if request.config.getoption("device") != "cpu":
        pytest.skip("a GPU is in use for the whole run")
    before = sys.modules.get("cupy")
    with standin.installed():
        backends.use("cupy")
        assert tg.jit(lambda: tg.rand(2))().device == "cuda"
    assert (sys.modules.get("cupy"), DEVICE_ARRAYS, backends.current()) == (before, {}, "numpy")
    assert tg.rand(2).device == "cpu"

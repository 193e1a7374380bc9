"""The real CuPy with no GPU: a mock answers its calls of CUDA's runtime and driver, and counts them.

CuPy's dispatch, memory pool, streams and graphs are its own. Its kernels and its libraries do nothing, and whatever is
read back is 0. Inside `computing()`, copies are made and generated kernels run, so a compiled step has real results.

CuPy's Cython modules take each other's C functions from tables as they load. The mock replaces entries of those, so it
must come before the first `import cupy`, and it cannot be undone. Tests use it through the `mock` fixture, which has a
process of its own.
"""

import collections
import contextlib
import ctypes
import functools
import importlib
import itertools
import mmap
import os
import runpy
import sys
import types

from tapegrad.backends.arrays.cpython import capsule_contents, keep_forever

COUNTS = collections.Counter()
"""
| name | counts |
| --- | --- |
| instantiations | graphs that were made ready to launch |
| graphs | launches of graphs |
| nodes | kernels and library calls in the graphs that were launched |
| kernels | kernels, library calls and copies within the device that were launched one by one |
| uploads, downloads | copies to and from the device |
| waits | calls that block until the device has caught up |
| mallocs | requests for memory that CuPy's pool passed on to the driver |
| arrays | requests to that pool, inside `counting()` |
"""

_C_TYPES = {"int": ctypes.c_int, "unsigned int": ctypes.c_uint, "PyObject *": ctypes.py_object}
_ATTRIBUTES = {1: 1024, 10: 32, 16: 40, 75: 7, 76: 5}  # a T4's block size, warp size, processors and capability
_TO_DEVICE, _TO_HOST = 1, 2

_handles = itertools.count(1 << 20)
_things = {}  # the source, kernel or graph that each handle stands for
_device_memory, _pinned_memory = {}, {}  # by address
_captures = {}  # the work so far, for each stream that is being captured
_is_computing = False


def _handle(thing=None):
    _things[handle := next(_handles)] = thing
    return handle


def _allocate(memories, nbytes, flags=0):
    memory = mmap.mmap(-1, max(nbytes, 1))  # It takes room only where it is written.
    memories[address := ctypes.addressof(ctypes.c_char.from_buffer(memory))] = memory
    return address


def _malloc(nbytes):
    COUNTS["mallocs"] += 1
    return _allocate(_device_memory, nbytes)


def _lies_in(memories, address):
    return any(0 <= address - start < len(memory) for start, memory in memories.items())


def _submit(stream, work=None):
    if stream in _captures:
        _captures[stream].append(work)
    else:
        COUNTS["kernels"] += 1
        if work:
            work()


def _copy(target, source, nbytes, kind, stream):
    if kind not in (_TO_DEVICE, _TO_HOST):
        return _submit(stream, functools.partial(ctypes.memmove, target, source, nbytes) if _is_computing else None)
    if stream in _captures:
        raise RuntimeError("a copy between host and device while a graph is being captured")
    COUNTS["uploads" if kind == _TO_DEVICE else "downloads"] += 1
    if _is_computing:
        ctypes.memmove(target, source, nbytes)
    elif kind == _TO_HOST:
        ctypes.memset(target, 0, nbytes)
    return None


def _copy_and_wait(target, source, nbytes, kind):
    _copy(target, source, nbytes, kind, 0)
    _wait()


def _wait(stream=None):
    if stream in _captures:
        raise RuntimeError("a wait while a graph is being captured")
    COUNTS["waits"] += 1


def _launch_kernel(kernel, blocks, _rows, _layers, threads, _height, _depth, _shared, stream, parameters, _extra):
    source, name = _things[kernel]
    if not _is_computing:
        return _submit(stream)
    from gpu.standin.cuda import run_kernel

    if not name.startswith("level"):
        raise RuntimeError(f"the mock cannot run CuPy's own kernel {name}")
    pointers = [x[0] for x in (ctypes.POINTER(ctypes.c_size_t) * 2).from_address(parameters)]
    return _submit(stream, functools.partial(run_kernel, source, name, blocks, threads, pointers))


def _instantiate(graph):
    COUNTS["instantiations"] += 1
    return _handle(_things[graph])


def _launch_graph(graph, stream):
    COUNTS["graphs"] += 1
    COUNTS["nodes"] += len(_things[graph])
    if _is_computing:
        for work in _things[graph]:
            work()


def _nothing(*arguments):
    return None


def _runtime_functions(runtime):
    def memory_type(address):
        return 1 if _lies_in(_pinned_memory, address) else 2 * _lies_in(_device_memory, address)

    return {
        **dict.fromkeys(["setDevice", "_ensure_context", "eventRecord", "streamWaitEvent"], _nothing),
        **dict.fromkeys(["eventDestroy", "streamDestroy", "graphDestroy", "graphExecDestroy"], _nothing),
        **dict.fromkeys(["eventCreateWithFlags", "streamCreate", "streamCreateWithFlags"], lambda *_: _handle()),
        **dict.fromkeys(["deviceSynchronize", "streamSynchronize", "eventSynchronize"], _wait),
        **dict.fromkeys(["driverGetVersion", "runtimeGetVersion"], lambda: 13000),
        "streamCreateWithPriority": lambda flags, priority: _handle(),
        "getDevice": int,
        "getDeviceCount": lambda: 1,
        "getDeviceProperties": lambda device: {"name": b"mock", "warpSize": 32},
        "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
        "eventQuery": lambda event: 0,
        "malloc": _malloc,
        "free": functools.partial(_free, _device_memory),
        "hostAlloc": functools.partial(_allocate, _pinned_memory),
        "freeHost": functools.partial(_free, _pinned_memory),
        "pointerGetMemoryType": memory_type,
        "pointerGetAttributes": lambda at: runtime.PointerAttributes(0, at, at, memory_type(at)),
        "memcpy": _copy_and_wait,
        "memcpyAsync": _copy,
        "memset": lambda address, value, nbytes: _submit(0),
        "memsetAsync": lambda address, value, nbytes, stream: _submit(stream),
        "streamBeginCapture": lambda stream, *mode: _captures.__setitem__(stream, []),
        "streamEndCapture": lambda stream: _handle(_captures.pop(stream)),
        "streamIsCapturing": _captures.__contains__,
        "graphInstantiate": _instantiate,
        "graphLaunch": _launch_graph,
    }


def _free(memories, address):
    del memories[address]


_DRIVER_FUNCTIONS = {
    "moduleLoadData": lambda source: _handle(source.decode()),
    "moduleGetFunction": lambda module, name: _handle((_things[module], name)),
    "moduleUnload": _nothing,
    "funcGetAttribute": lambda attribute, kernel: 1024,
    "launchKernel": _launch_kernel,
}


def _replace(module, name, function):
    """Python finds a function of a Cython module by its name, and other Cython modules in `__pyx_capi__`."""
    setattr(module, name, function)
    if name not in module.__pyx_capi__:
        return
    signature = capsule_contents(module.__pyx_capi__[name])[1]
    result, _, listed = signature.removesuffix(")").partition("(")
    parameters = [x for x in listed.split(", ") if x != "void"]
    count = sum("__pyx" not in x for x in parameters)  # Cython's own come last
    kinds = [_C_TYPES.get(x.strip(), ctypes.c_ssize_t) for x in (result, *parameters)]
    kinds[0] = ctypes.py_object if "__pyx_obj" in result else kinds[0]

    def call(*arguments):
        try:
            return function(*arguments[:count])
        except BaseException as error:  # ctypes would print it, and CuPy would go on with no result
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)

    callback = keep_forever(ctypes.PYFUNCTYPE(*kinds)(call))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    module.__pyx_capi__[name] = new_capsule(("PyCapsule_New", ctypes.pythonapi))(
        ctypes.cast(callback, ctypes.c_void_p), keep_forever(signature.encode()), None
    )


class _IdleLibrary(types.ModuleType):
    """CuPy's binding of cuBLAS or cuSOLVER."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.isupper():
            return 0

        def call(*arguments):
            if not name.startswith(("create", "destroy", "get", "set", "_get")) and "bufferSize" not in name:
                _submit(0)
            return 13000 if "ersion" in name else 1

        call.__name__ = name
        return call


class _IdleCublas:
    """cuBLAS's C interface, which compiled programs call through ctypes."""

    stream = 0

    def cublasSetStream_v2(self, handle, stream):
        self.stream = stream.value

    def __getattr__(self, name):
        return (lambda *arguments: _submit(self.stream)) if "gemm" in name else _nothing


def install():
    """From here on, `backends.use("cupy")` works in this process."""
    assert "cupy" not in sys.modules, "the mock must come before CuPy"
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB's code calls CUDA without CuPy's tables
    from cupy_backends.cuda import libs
    from cupy_backends.cuda.api import driver, runtime

    for module, functions in ((runtime, _runtime_functions(runtime)), (driver, _DRIVER_FUNCTIONS)):
        for name, function in functions.items():
            _replace(module, name, function)
    import cupy

    from tapegrad.backends.compiler.cuda import cublas

    def load_uncompiled(source, *arguments, name_expressions=None, **options):
        module = cupy.cuda.Module()
        module.load(source.encode())
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    cupy.cuda.compiler._compile_module_with_cache = load_uncompiled
    for name in ("cublas", "cusolver"):
        library = sys.modules[f"{libs.__name__}.{name}"] = _IdleLibrary(name)
        setattr(libs, name, library)
        setattr(cupy.cuda, name, library)
    cublas.load_library = _IdleCublas
    importlib.import_module("cupy.cuda.thrust").argsort = lambda *arguments, **options: _submit(0)


@contextlib.contextmanager
def computing():
    """Inside, only generated kernels may be launched. It needs g++, as the stand-in does."""
    global _is_computing
    _is_computing = True
    try:
        yield
    finally:
        _is_computing = False


@contextlib.contextmanager
def counting():
    """Yields a dict, which after the block has the counts that are not 0."""
    import cupy

    def allocate(nbytes):
        COUNTS["arrays"] += 1
        return cupy.get_default_memory_pool().malloc(nbytes)

    counts, before = {}, COUNTS.copy()
    with cupy.cuda.using_allocator(allocate):
        yield counts
    counts.update(COUNTS - before)


def steady_counts(step, warm_up=20, steps=20):
    """The counts for one call of `step(number)`, on average, once it has been called a few times."""
    for number in range(warm_up):
        step(number)
    with counting() as counts:
        for number in range(warm_up, warm_up + steps):
            step(number)
    return {name: count / steps for name, count in counts.items()}


_names_in = functools.cache(runpy.run_path)


def call_from_file(path, name, arguments):
    """Another process cannot import a test's module by the name that pytest gave it."""
    from tapegrad import backends

    with backends.using("cupy"):
        return _names_in(path)[name](*arguments)

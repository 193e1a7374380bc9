"""A strict stand-in for CuPy, for machines with no GPU.

It offers only what the backend needs, refuses what CuPy refuses, and is silently wrong where CuPy is.
Device memory is host memory, so generated kernels really run, compiled by g++.
"""

import contextlib
import functools
import sys
import types

import numpy as np
import pytest
import scipy.special
from gpu.standin import arrays, blas, cuda, functions, linalg
from gpu.standin.device import DEVICE

from tapegrad.autograd.ops import random
from tapegrad.backends.arrays import switch
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, UFUNCS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.cuda import cublas

_IMPORTERS = (
    "tapegrad.backends.arrays.cupy_namespace",
    "tapegrad.backends.eager.gpu_updates",
    *(f"tapegrad.backends.compiler.cuda.{name}" for name in ("address_table", "capturing", "executable", "replay")),
)
_SPECIAL = ("erf", "erfc", "erfcx", "erfinv", "gamma", "gammaln", "digamma", "psi", "expit", "ndtr", "ndtri")
_SPECIAL += ("beta", "betainc", "betaincinv", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "gammasgn")
_SPECIAL += ("i0", "i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "rgamma", "y0", "y1")


def _named(*things):
    return {x.__name__: x for x in things}


@functools.cache
def modules():
    """The stand-in's modules, under CuPy's names for them."""
    f = functions
    contents = {
        "cupy": {
            **{name: arrays.Ufunc(getattr(np, name)) for name in (*UFUNCS, "isfinite")},
            **_named(arrays.ndarray, arrays.empty, arrays.asarray, arrays.matmul, f.from_dlpack, f.full, f.zeros),
            **_named(f.arange, f.where, f.broadcast_to, f.concatenate),
        },
        "cupy.fft": {name: f.transform(name) for name in ("fftn", "ifftn", "rfftn", "irfftn")},
        "cupy.lib": {},
        "cupy.lib.stride_tricks": _named(f.as_strided),
        "cupy.linalg": linalg.LINALG,
        "cupy.cuda": _named(cuda.Device, cuda.Stream, cuda.Graph, cuda.get_current_stream),
        "cupy.cuda.nvrtc": _named(cuda.getSupportedArchs),
        "cupy.cuda.pinned_memory": _named(cuda.is_memory_pinned),
        "cupy.cuda.runtime": {
            **_named(cuda.CUDARuntimeError, cuda.getDeviceCount, cuda.driverGetVersion, cuda.memcpyAsync),
            "memcpyHostToDevice": cuda.HOST_TO_DEVICE,
            "memcpyDeviceToHost": cuda.DEVICE_TO_HOST,
        },
        "cupyx": _named(linalg.errstate),
        "cupyx.scipy": {},
        "cupyx.scipy.linalg": _named(linalg.solve_triangular, linalg.lu_factor),
        "cupyx.scipy.special": {name: arrays.Ufunc(getattr(scipy.special, name)) for name in _SPECIAL},
    }
    contents["cupy"] |= _named(cuda.RawModule)
    contents["cupy.cuda"] |= _named(cuda.MemoryPointer, cuda.UnownedMemory)
    contents["cupyx.scipy.special"] |= _named(f.polygamma)
    made = {name: types.ModuleType(name) for name in contents}
    for name, module in made.items():
        vars(module).update(contents[name], __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(made[parent], child, module)
    return made


def _forget_cupy():
    """Makes tapegrad as it was before anybody asked for the GPU."""
    random._counter._data = NUMPY.asarray(random._counter._data)
    DEVICE_ARRAYS.clear()
    for name in _IMPORTERS:
        if sys.modules.pop(name, None):
            parent, _, child = name.rpartition(".")
            delattr(sys.modules[parent], child)


@contextlib.contextmanager
def installed():
    """Inside, `import cupy` gives the stand-in. Yields the device, which keeps the counts."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules().items():
            patch.setitem(sys.modules, name, module)
        patch.setattr(cublas, "load_library", blas.Library)
        patch.setattr(switch, "_default", NUMPY)
        _forget_cupy()
        try:
            yield DEVICE
        finally:
            _forget_cupy()

"""Finds the addresses of SciPy's LAPACK routines, and of the functions that set how many threads they use."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.cpython import capsule_contents
from tapegrad.backends.compiler.cpu.llvm_text import Address

_MODULE = "scipy.linalg.cython_lapack"
_MOST_FOR_ONE_THREAD_IN_LU = 750 * 750  # elements


@functools.cache
def _capsules() -> dict[str, Any]:
    """Importing the module would import all of `scipy.linalg` first, which takes ten times as long as it does alone."""
    if "scipy.linalg" in sys.modules:
        return importlib.import_module(_MODULE).__pyx_capi__
    import scipy

    spec = importlib.machinery.PathFinder.find_spec(_MODULE, [os.path.join(x, "linalg") for x in scipy.__path__])
    if spec is None or spec.loader is None:  # as in a frozen program
        return importlib.import_module(_MODULE).__pyx_capi__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(_MODULE, None)  # it has listed itself, and then a real import would not give it to its package
    return module.__pyx_capi__


def routine(name: str) -> Address:
    return Address(capsule_contents(_capsules()[name])[0])


def takes_c_ints() -> bool:
    """SciPy can also be built for a LAPACK whose integers have 64 bits."""
    return capsule_contents(_capsules()["dgetrf"])[1].startswith("void (int *")


@functools.cache
def thread_controls() -> tuple[Address, Address] | None:
    """For an OpenBLAS that came with SciPy, the addresses of `get_num_threads` and `set_num_threads`."""
    _capsules()
    found = [
        [getattr(pool.dynlib, f"{prefix}openblas_{verb}_num_threads", None) for verb in ("get", "set")]
        for pool in lapack.loaded_pools()
        for prefix in ("scipy_", "")
    ]
    return next(((_address(get), _address(set_count)) for get, set_count in found if get and set_count), None)


def uses_own_threads(side: int, is_lu: bool) -> bool:
    """Whether LAPACK is left to use its threads on a matrix of this side. They spin afterwards, and stall other pools.

    An LU factorisation repays that soonest. A Cholesky factor takes less time than the products in its gradient.
    """
    return side**2 > (_MOST_FOR_ONE_THREAD_IN_LU if is_lu else lapack.MOST_FOR_ONE_THREAD) or thread_controls() is None


def _address(function: Any) -> Address:
    return Address(ctypes.cast(function, ctypes.c_void_p).value or 0)

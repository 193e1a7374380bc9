"""Tells the user's own code from ours and from other libraries'."""

from __future__ import annotations

import functools
import sys
import sysconfig
import types
from typing import Any

_WELL_KNOWN = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "sklearn", "matplotlib", "pytest", "tqdm"}
_WELL_KNOWN |= {"cupy", "mpi4py", "torch", "jax", "sympy", "IPython", "ipykernel", "wandb", "tensorboardX", "xarray"}
_WELL_KNOWN |= {"einops"}


def _package(thing: Any) -> str:
    if isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")  # not __module__, which decorators copy
    elif isinstance(thing, types.FrameType):
        name = thing.f_globals.get("__name__")
    else:
        name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def is_ours(thing: type | types.FunctionType | types.ModuleType | types.FrameType) -> bool:
    return _package(thing) == "tapegrad"


def is_library(module: Any) -> bool:
    """Whether code in the module of this name is ours, or plumbing that is interpreted along with it."""
    return isinstance(module, str) and module.partition(".")[0] in ("tapegrad", "contextlib")


def is_core(thing: type | types.FunctionType) -> bool:
    """Whether it is ours, and lies below the layers. Such code reads no state that it does not tell the trace of."""
    name = thing.__globals__.get("__name__") if isinstance(thing, types.FunctionType) else thing.__module__
    return isinstance(name, str) and name.startswith(("tapegrad.autograd", "tapegrad.backends"))


def is_foreign(thing: type | types.FunctionType | types.ModuleType) -> bool:
    """Whether it belongs to Python or to a well-known library, whose code is not interpreted."""
    name = _package(thing)
    return (name != "contextlib" and name.lstrip("_") in _WELL_KNOWN and not _is_users_package(name)) or (
        name in sys.builtin_module_names and name != "__main__"
    )


def is_users(thing: type | types.FunctionType | types.ModuleType | types.FrameType) -> bool:
    """True unless it belongs to tapegrad, to Python, or to an installed package that does not use tapegrad."""
    return _is_users_package(_package(thing))


@functools.cache
def _is_users_package(name: str) -> bool:
    if name == "tapegrad" or name in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None and name in _WELL_KNOWN and name in sys.modules:  # it is frozen into the interpreter
        return False
    if name == "__main__" or file is None or not ("-packages" in file or file.startswith(_python_folders())):
        return True
    if name in _WELL_KNOWN:
        return False
    modules = [module for key, module in list(sys.modules.items()) if key == name or key.startswith(f"{name}.")]
    kinds = (type, types.FunctionType, types.ModuleType)
    variables = (x for module in modules for x in list(getattr(module, "__dict__", {}).values()))
    return any(issubclass(type(x), kinds) and is_ours(x) for x in variables)


@functools.cache
def _python_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib"))

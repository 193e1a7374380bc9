"""Tells the user's own code from ours and from other libraries'."""

from __future__ import annotations

import functools
import sys
import sysconfig
import types
from typing import Any

_WELL_KNOWN = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "sklearn", "matplotlib", "pytest", "_pytest"}


def _package(thing: Any) -> str:
    if isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")  # not __module__, which decorators copy
    elif isinstance(thing, types.FrameType):
        name = thing.f_globals.get("__name__")
    else:
        name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def is_ours(thing: type | types.FunctionType | types.ModuleType) -> bool:
    return _package(thing) == "tapegrad"


def is_users(thing: type | types.FunctionType | types.ModuleType | types.FrameType) -> bool:
    """True unless it belongs to tapegrad, to Python, or to an installed package that does not use tapegrad."""
    return _is_users_package(_package(thing))


def has_settings(module: types.ModuleType) -> bool:
    """Whether a module's variables may be reassigned, as `np.pi` will not be."""
    return is_users(module) or not (is_ours(module) or _package(module) in _WELL_KNOWN)


@functools.cache
def _is_users_package(name: str) -> bool:
    if name == "tapegrad" or name in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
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

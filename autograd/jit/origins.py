"""Tells the user's own code from ours and from other libraries'."""

from __future__ import annotations

import functools
import sys
import sysconfig
import types
from typing import Any

_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")})


def _package(thing: Any) -> str:
    if isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")  # not __module__, which decorators copy
    else:
        name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def is_ours(thing: type | types.FunctionType | types.ModuleType) -> bool:
    return _package(thing) == "tapegrad"


def is_users(thing: type | types.FunctionType | types.ModuleType) -> bool:
    """True unless it belongs to tapegrad, to Python, or to an installed package that does not use tapegrad."""
    return _is_users_package(_package(thing))


@functools.cache
def _is_users_package(name: str) -> bool:
    if name == "tapegrad" or (name in sys.stdlib_module_names and name in sys.builtin_module_names):
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or file is None or not (file.startswith(_INSTALLED) or "-packages" in file):
        return True
    modules = [module for key, module in list(sys.modules.items()) if key.partition(".")[0] == name]
    kinds = (type, types.FunctionType, types.ModuleType)
    return any(issubclass(type(x), kinds) and is_ours(x) for module in modules for x in list(vars(module).values()))


def users_line(traceback: types.TracebackType | None) -> str:
    """Where the innermost of the user's frames in a traceback was."""
    place = ""
    while traceback is not None:
        frame = traceback.tb_frame
        if _is_users_package(frame.f_globals.get("__name__", "").partition(".")[0]):
            place = f"{frame.f_code.co_filename}, line {traceback.tb_lineno}"
        traceback = traceback.tb_next
    return place

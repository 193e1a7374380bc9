"""Writes docs/api.md from the signatures and docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import tapegrad as tg
from tapegrad import hips
from tapegrad.autograd.interop.pytorch import torch_spellings
from tapegrad.autograd.ops.publish import FUNCTIONS

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """# API reference

<!-- This page is written by tools/list_api.py. -->

Each public name, with its arguments and the start of its docstring; `help(name)` shows the rest. The array functions
are in [Functions](functions.md). A method is listed under the first class that has it. The types of the arguments are
described in [Editors and type checkers](typing.md).
"""
MODULES = {
    "tg": tg,
    "tg.autograd": tg.autograd,
    "nn": tg.nn,
    "nn.functional": tg.nn.functional,
    "nn.init": tg.nn.init,
    "nn.utils": tg.nn.utils,
    "nn.utils.rnn": tg.nn.utils.rnn,
    "optim": tg.optim,
    "optim.lr_scheduler": tg.optim.lr_scheduler,
    "tg.utils.data": tg.utils.data,
    "tg.distributions": tg.distributions,
    "tg.onnx": tg.onnx,
    "backends": tg.backends,
    "tapegrad.hips": hips,
}
BASES = (tg.Tensor, tg.nn.Module, tg.optim.Optimizer, tg.optim.lr_scheduler.LRScheduler, tg.distributions.Distribution)


class Row(NamedTuple):
    name: str
    arguments: str
    summary: str


class _Shown(str):
    """A default value, as it is to appear in a signature."""

    __repr__ = str.__str__


def _is_ours(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").startswith("tapegrad")


def _arguments(thing: Any, is_method: bool) -> str:
    """Without annotations, whose text depends on the version of Python."""
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not callable(function) or not _is_ours(function):
        return ""
    parameters = [
        x.replace(annotation=x.empty, default=_Shown(x.default.__name__) if _is_named(x.default) else x.default)
        for x in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[is_method or inspect.isclass(thing) :]))


def _is_named(default: Any) -> bool:
    return default is not inspect.Parameter.empty and hasattr(default, "__name__")


def _row(name: str, thing: Any, is_method: bool = False) -> Row:
    text = inspect.cleandoc(thing.__doc__ or "") if inspect.isclass(thing) else inspect.getdoc(thing) or ""
    return Row(name, _arguments(thing, is_method), " ".join(re.split(r"\n\s*\n", text)[0].split()))


def _members(kind: type) -> Iterator[Row]:
    """The methods and properties that a class adds to its base's, and a `forward` that explains itself."""
    base = next((x for x in BASES if issubclass(kind, x) and kind is not x), object)
    for name in sorted({name for each in kind.__mro__ if _is_ours(each) for name in vars(each)}):
        member = getattr(kind, name)
        if name.startswith("_") or not (inspect.isroutine(member) or inspect.isdatadescriptor(member)):
            continue
        if kind is tg.Tensor and (
            member is FUNCTIONS.get(name) or name in torch_spellings.METHODS | torch_spellings.PROPERTIES
        ):
            continue
        if not hasattr(base, name) or (name == "forward" and member.__doc__ and member is not getattr(base, name)):
            is_static = isinstance(inspect.getattr_static(kind, name), staticmethod)
            yield _row(f"{kind.__name__}.{name}", member, inspect.isfunction(member) and not is_static)


def rows(module: ModuleType) -> Iterator[Row]:
    """What a module offers. A class is followed by its members."""
    for name in sorted(getattr(module, "__all__", vars(module)), key=lambda name: (name.lower(), name)):
        thing = getattr(module, name)
        if _is_ours(thing) and not name.startswith("_") and not (module is tg and name in FUNCTIONS):
            yield _row(name, thing)
            if inspect.isclass(thing):
                yield from _members(thing)


def _constants() -> list[str]:
    """The names that `tg` takes from NumPy."""
    return sorted(name for name, x in vars(tg).items() if name in np.__all__ and x is getattr(np, name))


def page() -> str:
    lines = [INTRODUCTION]
    for title, module in MODULES.items():
        lines.append(f"## `{title}`\n")
        for name, arguments, summary in rows(module):
            indent = "  " if "." in name else ""
            lines.append(f"{indent}- **`{name}`**" + (arguments and f"`{arguments}`") + (summary and f": {summary}"))
        if module is tg:
            methods = sorted(name for name, x in FUNCTIONS.items() if getattr(tg.Tensor, name, None) is x)
            lines.append(f"\nThese functions are methods of `Tensor` too: {', '.join(f'`{x}`' for x in methods)}.")
            lines.append(f"\nThese are NumPy's own: {', '.join(f'`{x}`' for x in _constants())}.")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

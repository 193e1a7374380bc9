"""Lets one of NumPy's functions be called as PyTorch's of the same name is.

Where both libraries use a call, NumPy's meaning holds, and a keyword such as `dim=` asks for PyTorch's.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from tapegrad.autograd.core.context import current_trace

KEYWORDS = {
    "dim": ("axis", "axes"),
    "dims": ("axis", "axes"),
    "keepdim": ("keepdims",),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "diagonal": ("k",),
    "shifts": ("shift",),
    "steps": ("num",),
    "end": ("stop",),
}
"""PyTorch's keywords that are only other names for NumPy's."""

OWN_MEANINGS = {
    **dict.fromkeys(("max", "min", "median", "squeeze", "x.repeat", "meshgrid"), ()),
    **dict.fromkeys(("var", "std"), ("unbiased",)),
    **dict.fromkeys(("sort", "argsort", "x.sort"), ("descending",)),
    "split": ("split_size_or_sections",),
    "transpose": ("dim0", "dim1"),
    "arange": ("start", "end", "step"),
    "full": ("size",),
    "nonzero": ("as_tuple",),
}
"""The functions for which other names are not enough, with the further keywords that only PyTorch's takes."""

FORMS: dict[str, Callable[..., Any]] = {}
"""For some of those, what a call with one of PyTorch's keywords goes to."""
JUDGES: dict[str, Callable[..., Any]] = {}
"""For some, what first sees a call with no keywords. It gives None if the call can only be NumPy's, the result if it
can only be PyTorch's, and else a string that says how to choose."""


def renamed_keywords(plain: Callable[..., Any]) -> dict[str, str]:
    """For each of PyTorch's keywords that has a counterpart among a function's parameters, that parameter."""
    code = plain.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {theirs: ours for theirs, options in KEYWORDS.items() for ours in options if ours in names}


def accepting_torch(function: Callable[..., Any], name: str) -> Any:
    """The function, which now also takes the arguments of what PyTorch calls `name`."""
    plain = inspect.unwrap(function)
    renamed = renamed_keywords(plain)
    keywords = frozenset({*renamed, *OWN_MEANINGS.get(name, ())})
    is_reduction = "keepdim" in renamed and plain.__code__.co_varnames[1] == "axis"

    def has_flag(args: tuple[Any, ...]) -> bool:
        """As in `x.sum(1, True)`."""
        return is_reduction and len(args) > 2 and type(args[2]) is bool

    def as_torch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name in FORMS:
            return FORMS[name](*args, **kwargs)
        if has_flag(args):
            kwargs = {"keepdim": args[2], **kwargs}
            args = args[:2] + args[3:]
        translated = {renamed.get(keyword, keyword): x for keyword, x in kwargs.items()}
        if len(translated) < len(kwargs):
            raise TypeError(f"{name}: got one setting under two names, in {', '.join(kwargs)}; give it once")
        return plain(*args, **translated)

    def translating(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not keywords.isdisjoint(kwargs):
            return as_torch(args, kwargs)
        try:
            return plain(*args, **kwargs)
        except TypeError:  # asking first would slow down every call
            if not has_flag(args):
                raise
        return as_torch(args, kwargs)

    def judging(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            return plain(*args, **kwargs) if keywords.isdisjoint(kwargs) else as_torch(args, kwargs)
        if len(args) > 2 and has_flag(args):
            return as_torch(args, kwargs)
        if args and name in JUDGES and (verdict := JUDGES[name](*args)) is not None:
            if type(verdict) is not str:
                return verdict
            refuse_in_torch_program(sys._getframe(1), name, verdict)
        return plain(*args)

    if not keywords and name not in OWN_MEANINGS:
        return plain
    published: Any = functools.wraps(plain)(judging if name in OWN_MEANINGS else translating)
    published.torch_name = name  # for tools/write_stubs.py
    return published


def is_torch_program(caller: FrameType) -> bool:
    """Whether the caller's file says `import tapegrad as torch`."""
    names = caller.f_globals
    if (trace := current_trace()) and names.get("__name__", "").startswith("tapegrad.autograd.capture"):
        names = trace.callers_globals()
    return "torch" in names and names["torch"] is sys.modules["tapegrad"]


def refuse_in_torch_program(caller: FrameType, name: str, choices: str) -> None:
    """Raises if the caller's file uses tapegrad as `torch`, since this call would silently differ from PyTorch's."""
    if is_torch_program(caller):
        raise TypeError(f"{name}: this call means one thing in PyTorch and another here; {choices}")

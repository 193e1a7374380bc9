"""Gives an exception from interpreted code the traceback that it would have had, with the user's own lines."""

from __future__ import annotations

import ast
import types
from typing import Any

from tapegrad.backends.compiler.ir.symbols import TraceError


class Stopped(BaseException):
    """Carries a StopIteration through the interpreter's generators, where Python would turn it into another error."""

    def __init__(self, stop: StopIteration) -> None:
        self.stop = stop


def is_for_the_user(error: BaseException, raised: BaseException | None) -> bool:
    """Whether the interpreted code's `except` and `finally` should see it. Eager code would have had no refusal.

    `raised` is what that code has raised itself, which may be a `SystemExit` or the like.
    """
    return (
        (isinstance(error, (Exception, Stopped, GeneratorExit)) or error is raised)
        and not isinstance(error, TraceError)
        and not isinstance(error.__cause__, TraceError)
    )


def note_line(error: BaseException, frame: Any) -> None:
    """Adds a frame's line to an error's traceback, as the error leaves each interpreted function."""
    if frame.site is not None:
        vars(error).setdefault("_lines", []).append((frame.code, frame.names.get("__name__"), frame.site))


def with_users_lines(error: BaseException) -> BaseException:
    """The error, with those lines in place of the interpreter's own."""
    entries: list[types.TracebackType] = []
    traceback = error.__traceback__
    while traceback is not None:
        is_ours = str(traceback.tb_frame.f_globals.get("__package__")).startswith(__package__)
        entries = [] if is_ours else [*entries, traceback]
        traceback = traceback.tb_next
    traceback = entries[0] if entries else None
    for code, module, site in vars(error).pop("_lines", ()):
        made = _entry(code, module, getattr(site, "context_expr", site))
        traceback = types.TracebackType(traceback, made.tb_frame, made.tb_lasti, made.tb_lineno)
    return error.with_traceback(traceback)


def _entry(code: types.CodeType, module: str | None, site: ast.AST) -> types.TracebackType:
    """Python makes frames only by running code. This runs a name that is not defined, at the node's place."""
    name = ast.copy_location(ast.Name("undefined", ast.Load()), site)
    member = site.func if isinstance(site, ast.Call) else site
    if isinstance(member, ast.Attribute) and (line := member.end_lineno or 0) > member.lineno:  # a chain of methods
        name.lineno, name.col_offset = line, max((member.end_col_offset or 0) - len(member.attr), 0)
    stub = compile(ast.Expression(name), code.co_filename, "eval").replace(co_name=code.co_name)
    try:
        eval(stub, {"__name__": module})
    except NameError as error:
        assert error.__traceback__ is not None and error.__traceback__.tb_next is not None
        return error.__traceback__.tb_next
    raise AssertionError("the name is defined")

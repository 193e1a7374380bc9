"""Finds the syntax tree of a function, and makes sure that it is that of the code that would run."""

from __future__ import annotations
import __future__

import ast
import bisect
import copy
import dis
import functools
import linecache
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

Function = ast.FunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_UNSUPPORTED = {"ClassDef", "AsyncFunctionDef", "Await", "TryStar", "TypeAlias", "TemplateStr"}
_PADDING = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP", "NOT_TAKEN"}


class Definition(NamedTuple):
    node: Function
    variables: frozenset[str]  # its own
    is_generator: bool


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes below this one, without the insides of functions and the variables of comprehensions."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield child
            if not isinstance(child, (ast.FunctionDef, ast.Lambda)):
                yield from own_nodes(child)


@functools.lru_cache(4096)
def as_definition(node: Function) -> Definition | None:
    """None if it has something that the interpreter does not run."""
    bound: set[str | None] = set()
    declared, yields, statements = set(), set(), set()
    for x in own_nodes(node):
        if type(x).__name__ in _UNSUPPORTED or _unpacks_in_comprehension(x):
            return None
        if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load):
            bound.add(x.id)
        elif isinstance(x, ast.arg):
            bound.add(x.arg)
        elif isinstance(x, ast.alias):
            bound.add(x.asname or x.name.partition(".")[0])
        elif isinstance(x, (ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping)):
            bound.add(x.rest if isinstance(x, ast.MatchMapping) else x.name)
        elif isinstance(x, (ast.Global, ast.Nonlocal)):
            declared.update(x.names)
        elif isinstance(x, (ast.Yield, ast.YieldFrom)):
            yields.add(x)
        elif isinstance(x, (ast.Expr, ast.Assign)):
            statements.add(x.value)
    if not yields <= statements:
        return None
    return Definition(node, frozenset(filter(None, bound - declared)), bool(yields))


def _unpacks_in_comprehension(node: ast.AST) -> bool:
    """Python 3.15 has `[*row for row in rows]` and `{**part for part in parts}`."""
    if isinstance(node, ast.DictComp):
        return node.value is None
    return isinstance(node, COMPREHENSIONS) and isinstance(getattr(node, "elt", None), ast.Starred)


_made: dict[types.CodeType, Function] = {}  # for the code that `code_for` has compiled, and still holds


def definition_of(function: types.FunctionType) -> Definition | None:
    code = function.__code__
    if code not in _made:
        linecache.lazycache(code.co_filename, function.__globals__)
    node = _made.get(code) or _node_of(code, code.co_filename)
    return as_definition(node) if node else None


@functools.lru_cache(2048)
def _node_of(code: types.CodeType, filename: str) -> Function | None:
    """The file may have been edited since it was imported, and one line may hold several lambdas."""
    for lines in _sources(code):
        for node in _candidates(code, lines):
            if _is_source(node, code, lines):
                return _Mangler(_class_name(code)).visit(copy.deepcopy(node)) if _has_private_names(code) else node
    return None


def _sources(code: types.CodeType) -> Iterator[list[str]]:
    """The texts that the code may have come from."""
    filename = code.co_filename
    yield linecache.getlines(filename)
    linecache.checkcache(filename)
    yield linecache.getlines(filename)
    if hasattr(linecache, "_getlines_from_code"):  # where later Pythons keep what is typed at the prompt
        yield linecache._getlines_from_code(code)
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    if filename.startswith("<") and "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        for cell in reversed(shell.history_manager.input_hist_raw):  # only this has the body of a `%%time` cell
            if cell.lstrip().startswith("%%"):
                yield shell.transform_cell(cell.lstrip().partition("\n")[2]).splitlines(keepends=True)


def _is_source(node: Function, code: types.CodeType, lines: list[str]) -> bool:
    try:
        if _is_same(_compiled(node, code, code.co_freevars), code):
            return True
    except SyntaxError:
        return False
    return isinstance(node, ast.FunctionDef) and _is_in_file(code, lines) and _is_whole(node, lines)


def _is_whole(node: ast.FunctionDef, lines: list[str]) -> bool:
    """Whether `node` has all the lines of its function.

    Last lines that compile to nothing leave no trace in the code object, and so may not have been parsed.
    """
    return any(
        isinstance(x, ast.FunctionDef) and (x.lineno, x.end_lineno) == (node.lineno, node.end_lineno)
        for x in ast.walk(_parsed("".join(lines)) or ast.Pass())
    )


@functools.lru_cache(8)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has shown them once
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _candidates(code: types.CodeType, lines: list[str]) -> Iterator[Function]:
    """Most functions parse from their own lines, which is much quicker than from the whole file."""
    first = code.co_firstlineno
    own = lines[first - 1 : max([end or first for _, end, _, _ in code.co_positions()], default=first)]
    start = "\n" * (first - 2) + "if 1:\n" if own and own[0][:1].isspace() else "\n" * (first - 1)
    for text in (start + "".join(own), "".join(lines))[code.co_name == "<lambda>" :]:
        for node in ast.walk(_parsed(text) or ast.Pass()):
            if (
                isinstance(node, (ast.FunctionDef, ast.Lambda))
                and getattr(node, "name", "<lambda>") == code.co_name
                and first in (node.lineno, *(x.lineno for x in getattr(node, "decorator_list", ())))
            ):
                yield node


def _class_name(code: types.CodeType) -> str:
    parts = code.co_qualname.split(".")
    return next((a for a, b in zip(parts[-2::-1], parts[::-1]) if "<" not in a and b != "<locals>"), "")


def _has_private_names(code: types.CodeType) -> bool:
    return any(
        f"{_class_name(code).lstrip('_')}__" in name
        for each in nested_code(code)
        for name in each.co_names + each.co_varnames
        if _class_name(code)
    )


class _Mangler(ast.NodeTransformer):
    """Renames `__x` as Python does inside a class."""

    def __init__(self, class_name: str) -> None:
        self._prefix = f"_{class_name.lstrip('_')}"

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("id", "attr", "arg") if not isinstance(node, ast.keyword) else ():
            name = getattr(node, field, "")
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, self._prefix + name)
        return super().generic_visit(node)


def _compiled(node: Function, around: types.CodeType, free: tuple[str, ...]) -> types.CodeType:
    """The function's code, where the names `free` belong to a function around it."""
    outer = ast.parse(f"class {_class_name(around) or '_'}:\n def outer({', '.join(free)}): pass")
    inner = copy.copy(node)
    inner.args = copy.copy(node.args)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    name = getattr(node, "name", "<lambda>")
    statements: list[ast.stmt] = (
        [ast.copy_location(ast.Expr(inner), node)] if isinstance(inner, ast.Lambda) else [inner]
    )
    if isinstance(inner, ast.FunctionDef):
        inner.decorator_list = []
        statements[:0] = ast.parse(f"global {name}").body if name not in free else []
    outer.body[0].body[0].body = statements  # type: ignore[attr-defined]
    flags = around.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        module = compile(outer, around.co_filename, "exec", flags, dont_inherit=True)
    return next(x for x in list(nested_code(module))[3:] if x.co_name == name)


def cells_of(function: types.FunctionType) -> dict[str, types.CellType]:
    """The variables that a function closes over, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType) and inner.co_name != "__annotate__":
            yield from nested_code(inner)


def _is_same(ours: types.CodeType, theirs: types.CodeType) -> bool:
    if "@pytest_ar" in (name for each in nested_code(theirs) for name in each.co_names):
        return ours.co_varnames[: ours.co_argcount] == theirs.co_varnames[: theirs.co_argcount]  # its asserts differ
    return _outline(ours, _bytes) == _outline(theirs, _bytes) or _outline(ours, _steps) == _outline(theirs, _steps)


def _outline(code: types.CodeType, of_one: Callable[[types.CodeType], object]) -> list[object]:
    return [(x.co_varnames, x.co_freevars, x.co_argcount, of_one(x)) for x in nested_code(code)]


def _bytes(code: types.CodeType) -> object:
    constants = [repr(x) for x in code.co_consts if not isinstance(x, types.CodeType)]
    return code.co_code, code.co_exceptiontable, code.co_names, constants


def _steps(code: types.CodeType) -> object:
    """Python compiles `np.sin(x)` in two ways, depending on whether it has seen `np` being imported."""
    bytecode = dis.Bytecode(code)
    steps = [x for x in bytecode if x.opname not in _PADDING]
    number_at = functools.partial(bisect.bisect_left, [x.offset for x in steps])

    def argument(step: dis.Instruction) -> object:
        if step.opcode in dis.hasjrel:
            return number_at(step.argval)
        if isinstance(step.argval, types.CodeType):
            return None
        if step.opname == "KW_NAMES" and step.arg is not None:  # which Python 3.11 does not look up
            return code.co_consts[step.arg]
        return step.argval if isinstance(step.argval, frozenset) else repr(step.argval)

    entries = bytecode.exception_entries  # type: ignore[attr-defined]
    handlers = {i: number_at(x.target) for x in entries for i in range(number_at(x.start), number_at(x.end))}
    return [(x.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(x), handlers.get(i)) for i, x in enumerate(steps)]


def _is_in_file(code: types.CodeType, lines: list[str]) -> bool:
    """The slow way, for the few functions whose code depends on still more of what is around them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return code in nested_code(compile("".join(lines), code.co_filename, "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return False


@functools.lru_cache(2048)
def code_for(node: Function, around: types.CodeType, free: tuple[str, ...]) -> types.CodeType:
    """The code of a function that interpreted code defines. It is a real one, since it may outlive the trace."""
    code = _compiled(node, around, free)
    code = code.replace(co_qualname=f"{around.co_qualname}.<locals>.{code.co_name}")
    if len(_made) > 4096:
        _made.clear()
        code_for.cache_clear()
    _made[code] = node
    return code

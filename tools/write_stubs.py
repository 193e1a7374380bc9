"""Writes the two stub files from which editors and type checkers learn what is only put together at run time.

`autograd/core/signatures.pyi` declares the members that `autograd/methods.py` gives to Tensor, and the elementwise
functions, which have no `def` of their own. `api/__init__.pyi` says where each name in `tg` is declared.
"""

import ast
import builtins
import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tapegrad as tg
from tapegrad.autograd import methods
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.signatures import Signatures

ROOT = Path(__file__).parents[1]
NOTICE = "# This file is written by tools/write_stubs.py.\n"

# Checkers object that these two do not return a bool, as `object`'s do.
OVERRIDES = {"__eq__", "__ne__"}


def _is_elementwise(function: Any) -> bool:
    """Whether `elementwise` made it. Its operands are then all that it takes."""
    return inspect.isfunction(function) and function.__module__ == "tapegrad" and function.__name__ in OPS


def _elementwise_functions() -> dict[str, Any]:
    return {name: getattr(tg, name) for name in tg.__all__ if _is_elementwise(getattr(tg, name))}


def _elementwise_parameters(function: Any) -> list[str]:
    names = ["x"] if len(OPS[function.__name__].rules) == 1 else ["a", "b"]
    return [f"{name}: ArrayLike" for name in names]


def _definition(name: str, parameters: str, returns: str, doc: str | None, comment: str = "") -> str:
    text = inspect.cleandoc(doc or "")
    body = '"""' + text + "\n" * ("\n" in text) + '"""' if text else "..."
    return f"def {name}({parameters}) -> {returns}:{comment}\n{_indented(body)}"


def _indented(text: str) -> str:
    return "".join(f"    {line}".rstrip() + "\n" for line in text.splitlines())


def _source_of(function: Any) -> tuple[str, str]:
    """A function's parameters, with `self` for the first, and its return type, as its source spells them."""
    node = ast.parse(inspect.getsource(function)).body[0]
    assert isinstance(node, ast.FunctionDef) and node.returns, f"{function.__name__} needs a def with annotations"
    first = (node.args.posonlyargs or node.args.args)[0]
    first.arg, first.annotation = "self", None
    return ast.unparse(node.args), ast.unparse(node.returns)


def _member(name: str, member: Any) -> str:
    if isinstance(member, property):
        text = "@property\n" + _definition(name, "self", _source_of(member.fget)[1], member.__doc__)
        if member.fset is not None:
            text += f"@{name}.setter\n" + _definition(name, *_source_of(member.fset), None)
        return text
    forward = methods.OPERATORS.get(re.sub("^__[ri]", "__", name))
    if forward not in (None, member):  # such as `__radd__` and `__iadd__`, which are made from `__add__`
        returns = "Self" if name.startswith("__i") else _source_of(forward)[1] if name == "__rdivmod__" else "Tensor"
        return _definition(name, "self, other: ArrayLike, /", returns, None)
    if _is_elementwise(member):
        return _definition(
            name, ", ".join(["self", *_elementwise_parameters(member)[1:], "/"]), "Tensor", member.__doc__
        )
    comment = "  # type: ignore[override]" * (name in OVERRIDES)
    return _definition(name, *_source_of(member), member.__doc__, comment)


def _imports_for(members: dict[str, Any]) -> Iterator[str]:
    """An import for each name that the members' annotations could use: the imports and classes of their files."""
    for member in members.values():
        module = inspect.getmodule(member.fget if isinstance(member, property) else member)
        if module is tg:
            continue
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.Import):
                yield ast.unparse(node)
            elif isinstance(node, ast.ImportFrom) and node.module != "__future__":
                yield from (f"from {node.module} import {ast.unparse(alias)}" for alias in node.names)
            elif isinstance(node, ast.ClassDef):
                yield f"from {module.__name__} import {node.name}"


def signatures_stub() -> str:
    protocols = {name: x for name, x in methods.PROTOCOLS.items() if name.startswith("__") and inspect.isfunction(x)}
    members = methods.OPERATORS | methods.PROPERTIES | methods.METHODS | protocols
    body = "".join(_member(name, member) for name, member in members.items())
    mentioned = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)} - set(vars(builtins))
    imports = sorted({line for line in _imports_for(members) if line.split()[-1] in mentioned})
    heading = "\n".join([f"{NOTICE}# ruff: noqa: E501\n", "from typing import Self", *imports])
    functions = "".join(
        _definition(name, ", ".join([*_elementwise_parameters(function), "/"]), "Tensor", function.__doc__)
        for name, function in _elementwise_functions().items()
    )
    return f"{heading}\n\nclass Signatures:\n{_indented(body)}\n{functions}"


def package_stub() -> str:
    elementwise = _elementwise_functions()
    imports = [
        f"from {Signatures.__module__ if alias.name in elementwise else node.module} "
        f"import {alias.name} as {alias.name}\n"  # without `as`, jedi takes the name for a private one
        for node in ast.parse((ROOT / "api" / "__init__.py").read_text(encoding="utf-8")).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name in tg.__all__
    ]
    return f'{NOTICE}"""{tg.__doc__}"""\n\n{"".join(imports)}\n__all__ = {tg.__all__}\n__version__: str\n'


def _ruff(text: str, path: Path, *command: str) -> str:
    arguments = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(path)]
    return subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8", check=True, cwd=ROOT).stdout


def stubs() -> dict[Path, str]:
    """The text of each stub, with its imports sorted and its lines wrapped as in the rest of the source."""
    drafts = {ROOT / "autograd/core/signatures.pyi": signatures_stub(), ROOT / "api/__init__.pyi": package_stub()}
    return {
        path: _ruff(_ruff(text, path, "check", "--select", "I,RUF022", "--fix-only"), path, "format")
        for path, text in drafts.items()
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")

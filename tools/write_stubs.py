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
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_overloads

import tapegrad as tg
from tapegrad.autograd import methods
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.signatures import Signatures
from tapegrad.autograd.interop.pytorch import torch_calls, torch_shapes, torch_spellings

ROOT = Path(__file__).parents[1]
NOTICE = "# This file is written by tools/write_stubs.py.\n"

# Checkers object that these two do not return a bool, as `object`'s do.
OVERRIDES = {"__eq__", "__ne__"}

OWN_FORMS = torch_calls.FORMS | {"x.repeat": torch_shapes.tile}
# A call that fits NumPy's form and PyTorch's has NumPy's meaning, as it has for a checker, which takes the first.
MYPY = '# mypy: disable-error-code="overload-overlap, overload-cannot-match"\n'


def _is_elementwise(function: Any) -> bool:
    """Whether `elementwise` made it. Its operands are then all that it takes."""
    return inspect.isfunction(function) and function.__module__ == "tapegrad" and function.__name__ in OPS


def _elementwise_functions() -> dict[str, Any]:
    return {name: getattr(tg, name) for name in tg.__all__ if _is_elementwise(getattr(tg, name))}


def _functions_with_two_forms() -> dict[str, Any]:
    names = [*tg.__all__, *torch_spellings.FUNCTIONS]
    return {name: x for name in names if inspect.isfunction(x := getattr(tg, name)) and hasattr(x, "torch_name")}


def _elementwise_parameters(function: Any) -> list[str]:
    names = ["x"] if len(OPS[function.__name__].rules) == 1 else ["a", "b"]
    return [f"{name}: ArrayLike" for name in names]


def _definition(name: str, parameters: str, returns: str, doc: str | None, comment: str = "") -> str:
    text = inspect.cleandoc(doc or "")
    body = '"""' + text + "\n" * ("\n" in text) + '"""' if text else "..."
    return f"def {name}({parameters}) -> {returns}:{comment}\n{_indented(body)}"


def _indented(text: str) -> str:
    return "".join(f"    {line}".rstrip() + "\n" for line in text.splitlines())


def _source_of(function: Any, is_method: bool = True, renamed: dict[str, str] | None = None) -> tuple[str, str]:
    """A function's parameters and its return type, as its source spells them. A method's first parameter is `self`."""
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(node, ast.FunctionDef) and node.returns, f"{function.__name__} needs a def with annotations"
    for parameter in (*node.args.args, *node.args.kwonlyargs):
        parameter.arg = (renamed or {}).get(parameter.arg, parameter.arg)
    if is_method:
        first = (node.args.posonlyargs or node.args.args)[0]
        first.arg, first.annotation = "self", None
    return ast.unparse(node.args), ast.unparse(node.returns)


def _forms(function: Any, is_method: bool) -> list[tuple[str, str]]:
    """The ways to call a function. For one of NumPy's, those of PyTorch's of the same name follow."""
    plain = inspect.unwrap(function)
    forms = [_source_of(each, is_method) for each in get_overloads(plain) or [plain]]
    name = getattr(function, "torch_name", None)
    if name in OWN_FORMS:
        forms.append(_source_of(OWN_FORMS[name], is_method))
    if name and name not in torch_calls.FORMS:
        renamed = torch_calls.renamed_keywords(plain)
        for unused in ("dims", "dim"):  # which of the two it is depends on the function
            swapped = {ours: theirs for theirs, ours in renamed.items() if theirs != unused}
            forms.append(_source_of(plain, is_method, swapped))
    return list(dict.fromkeys(forms))


def _definitions(name: str, function: Any, is_method: bool = True, comment: str = "") -> str:
    forms = _forms(function, is_method)
    return "".join("@overload\n" * (len(forms) > 1) + _definition(name, *x, function.__doc__, comment) for x in forms)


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
    if _is_elementwise(plain := inspect.unwrap(member)):
        return _definition(
            name, ", ".join(["self", *_elementwise_parameters(plain)[1:], "/"]), "Tensor", member.__doc__
        )
    comment = "  # type: ignore[override]" * (name in OVERRIDES)
    return _definitions(name, member, comment=comment)


def _imports_for(members: dict[str, Any]) -> Iterator[str]:
    """An import for each name that the members' annotations could use: the imports and classes of their files."""
    for member in members.values():
        module = inspect.getmodule(member.fget if isinstance(member, property) else inspect.unwrap(member))
        if module is tg:
            continue
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.Import):
                yield ast.unparse(node)
            elif isinstance(node, ast.ImportFrom) and node.module != "__future__":
                yield from (f"from {node.module} import {ast.unparse(alias)}" for alias in node.names)
            elif isinstance(node, ast.ClassDef):
                yield f"from {module.__name__} import {node.name}"


def _torch_members() -> str:
    """Some have the names of Python's types, which the annotations beside them must then spell out."""
    members = torch_spellings.METHODS | torch_spellings.PROPERTIES
    lines = "".join(_member(name, member) for name, member in members.items()).splitlines(keepends=True)
    hidden = re.compile(rf"(?<!def )\b({'|'.join(sorted(members.keys() & vars(builtins)))})\b")
    return "".join(hidden.sub(r"builtins.\1", line) if line.startswith("def ") else line for line in lines)


def signatures_stub() -> str:
    protocols = {name: x for name, x in methods.PROTOCOLS.items() if name.startswith("__") and inspect.isfunction(x)}
    members = methods.OPERATORS | methods.PROPERTIES | methods.METHODS | protocols
    text = f"class _TorchSignatures:\n{_indented(_torch_members())}\nclass Signatures(_TorchSignatures):\n"
    text += _indented("".join(_member(name, member) for name, member in members.items()))
    for name, function in _elementwise_functions().items():
        text += _definition(name, ", ".join([*_elementwise_parameters(function), "/"]), "Tensor", function.__doc__)
    for name, function in _functions_with_two_forms().items():
        text += _definitions(name, function, is_method=False)
    mentioned = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)} - set(vars(builtins))
    tables = (members, torch_spellings.METHODS, _functions_with_two_forms(), OWN_FORMS)
    imports = {x for table in tables for x in _imports_for(table) if x.split()[-1] in mentioned}
    heading = [f"{NOTICE}{MYPY}# ruff: noqa: E501\n", "import builtins", "from typing import Self", *sorted(imports)]
    return "\n".join([*heading, text])


def _torch_names(declared: set[str]) -> Iterator[str]:
    """Lines that give each of PyTorch's names the type of what it stands for."""
    for name, x in torch_spellings.FUNCTIONS.items():
        source = x if inspect.isclass(x) or inspect.isroutine(x) else type(x)
        module, path = source.__module__, source.__qualname__
        if name in declared or _is_elementwise(x) or hasattr(x, "torch_name"):
            module, path = Signatures.__module__, name if name in declared else path
        private = f"_{module.rpartition('.')[2]}"
        yield f"import {module} as {private}\n"
        yield f"{name}{' =' if source is x else ':'} {private}.{path}\n"


def package_stub() -> str:
    declared = {*_elementwise_functions(), *_functions_with_two_forms()}
    imports = [
        f"from {Signatures.__module__ if alias.name in declared else node.module} "
        f"import {alias.name} as {alias.name}\n"  # without `as`, jedi takes the name for a private one
        for node in ast.parse((ROOT / "api" / "__init__.py").read_text(encoding="utf-8")).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name in tg.__all__
    ]
    lines = [*imports, *sorted(set(_torch_names(declared)), key=lambda line: (not line.startswith("import "), line))]
    return f'{NOTICE}"""{tg.__doc__}"""\n\n{"".join(lines)}\n__all__ = {tg.__all__}\n__version__: str\n'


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

"""The shape of the source: which file may import which, what files are called, and what gets installed."""

import ast
import graphlib
import importlib.util
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
PACKAGES = {folder: package for package, folder in SETUPTOOLS["package-dir"].items()}

MAY_NOT_IMPORT = {
    "nn/": ("api/",),
    "autograd/": ("api/", "nn/"),
    "backends/": ("api/", "nn/", "autograd/"),
    "backends/arrays/": ("backends/eager/",),
    "backends/compiler/": ("backends/eager/",),
}


def package_of(path):
    top, *folders, _ = path.split("/")
    return ".".join([PACKAGES[top], *folders])


def module_of(path):
    return f"{package_of(path)}.{Path(path).stem}".removesuffix(".__init__")


def nodes_that_run(node):
    """All the code below a node, apart from what only a type checker sees."""
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield child
        yield from nodes_that_run(child)


def imported_names(path, text, modules):
    """The modules that a file imports, anywhere in it. A name that is not a module is taken from its package."""
    nodes, package = list(nodes_that_run(ast.parse(text))), package_of(path)
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    loaders = {"import_module", "__import__"}
    loaders |= {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in loaders}
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in loaders:
            names = spellings([*node.args, *(x.value for x in node.keywords)][0], strings, package)
            yield from (importlib.util.resolve_name(name, package) for name in names)


def spellings(node, strings, package):
    """What an expression for a module's name may come to. A variable in it may be any string of the file."""
    if isinstance(node, ast.Constant):
        return {str(node.value)}
    if isinstance(node, ast.FormattedValue):
        return spellings(node.value, strings, package)
    if not isinstance(node, (ast.JoinedStr, ast.BinOp)):
        return {package, *(x for x in strings if x.removeprefix(".").replace(".", "_").isidentifier())}
    names = {""}
    for part in node.values if isinstance(node, ast.JoinedStr) else (node.left, node.right):
        names = {start + end for start in names for end in spellings(part, strings, package)}
    return names


def imports(sources):
    """For each file, the other files that it imports."""
    paths = {module_of(path): path for path in sources}
    return {
        path: sorted({paths[name] for name in imported_names(path, text, paths) if name in paths} - {path})
        for path, text in sources.items()
    }


def cycles(sources):
    found, graph = [], imports(sources)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            found.append(" -> ".join(cycle))
            graph[cycle[0]].remove(cycle[1])  # so that the next round finds another
        else:
            return found


def imports_against_the_order(sources):
    return [
        f"{path} -> {imported}"
        for path, all_imported in imports(sources).items()
        for folder, forbidden in MAY_NOT_IMPORT.items()
        for imported in all_imported
        if path.startswith(folder) and imported.startswith(forbidden)
    ]


def shared_names(sources):
    by_name = defaultdict(list)
    for path in sources:
        if not path.startswith(("api/scipy/", "api/fft.py")):  # SciPy and NumPy chose these names
            by_name[Path(path).name].append(path)
    by_name.pop("__init__.py", None)
    return [paths for paths in by_name.values() if len({path.replace("/cuda/", "/cpu/") for path in paths}) > 1]


def packages_listed_wrongly(sources):
    """Those that would not be installed, and those that are listed but gone."""
    return sorted(set(map(package_of, sources)) ^ set(SETUPTOOLS["packages"]))


@pytest.fixture(scope="module")
def sources():
    files = sorted(path for folder in PACKAGES for path in (ROOT / folder).rglob("*.py"))
    return {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in files}


@pytest.mark.parametrize("faults", [cycles, imports_against_the_order, shared_names, packages_listed_wrongly])
def test_the_source_has_no(faults, sources):
    assert not (found := faults(sources)), "\n".join(map(str, found))


# That each check can fail.

SMALL = {
    "nn/__init__.py": "from tapegrad.nn.top import Top",
    "nn/top.py": "from tapegrad.nn import middle",
    "nn/middle.py": "import tapegrad.nn.bottom",
    "nn/bottom.py": "",
    "nn/aside.py": "",
}


@pytest.mark.parametrize(
    "text",
    [
        "import tapegrad.nn.top",
        "from tapegrad.nn.top import Top",
        "from tapegrad.nn import top",
        "from tapegrad.nn import Top",
        "from . import top",
        "from .top import *",
        "class A:\n def f(self):\n  from tapegrad.nn.top import Top",
        "if TYPE_CHECKING:\n pass\nelse:\n import tapegrad.nn.top",
        "importlib.import_module('tapegrad.nn.top')",
        "from importlib import import_module as load\nload(name='.top', package=__package__)",
        "__import__('tapegrad.nn.' + 'top')",
        "def load(name): return import_module(f'tapegrad.nn.{name}')\nload('top')",
        "LAZY = {'Top': 'top'}\nimport_module(f'{__package__}.{LAZY[name]}')",
    ],
)
def test_a_cycle_is_found(text):
    (cycle,) = cycles(SMALL | {"nn/bottom.py": text})
    assert "nn/top.py -> nn/middle.py" in cycle


@pytest.mark.parametrize(
    "text",
    ["if TYPE_CHECKING:\n from tapegrad.nn.top import Top", "from tapegrad.nn import aside", "import_module('top')"],
)
def test_what_is_no_cycle_passes(text):
    assert cycles(SMALL | {"nn/bottom.py": text}) == []


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("nn/a.py", "api/__init__.py"),
        ("autograd/a.py", "nn/b.py"),
        ("backends/a.py", "autograd/b.py"),
        ("backends/eager/a.py", "nn/b.py"),
        ("backends/arrays/a.py", "backends/eager/b.py"),
        ("backends/compiler/cpu/a.py", "backends/eager/b.py"),
    ],
)
def test_an_import_against_the_order_is_found(lower, higher):
    upwards = {lower: f"def f():\n import {module_of(higher)}", higher: ""}
    assert imports_against_the_order(upwards) == [f"{lower} -> {higher}"]
    assert imports_against_the_order({lower: "", higher: f"import {module_of(lower)}"}) == []


def test_a_shared_name_is_found():
    fine = ["nn/__init__.py", "api/__init__.py", "backends/compiler/cpu/a.py", "backends/compiler/cuda/a.py"]
    assert shared_names(fine) == []
    assert shared_names([*fine, "nn/a.py"]) == [[*fine[2:], "nn/a.py"]]


def test_a_package_that_is_not_listed_is_found(sources):
    assert "tapegrad.nn.new" in packages_listed_wrongly([*sources, "nn/new/a.py"])
    assert "tapegrad" in packages_listed_wrongly([path for path in sources if not path.startswith("api/")])

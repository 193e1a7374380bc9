"""What an editor, a notebook and `help` show of the public names. jedi stands for the editors."""

import inspect
import pydoc
import runpy
from pathlib import Path

import pytest

import tapegrad as tg

jedi = pytest.importorskip("jedi", reason="jedi is in the extra `lint`")

START = "import tapegrad as tg\nx = tg.Tensor([1.0])\n"
MEMBERS = {name for name in dir(tg.Tensor([1.0])) if not name.startswith("_")}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    project, environment = jedi.Project(tmp_path_factory.mktemp("user")), jedi.InterpreterEnvironment()
    return lambda line: jedi.Script(START + line, project=project, environment=environment)


def public(completions):
    return {each.name for each in completions if not each.name.startswith("_")}


def test_the_stubs_are_current():
    pytest.importorskip("ruff", reason="ruff is in the extra `lint`")
    stubs = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "write_stubs.py"))["stubs"]()
    stale = [path.name for path, text in stubs.items() if path.read_text("utf-8") != text]
    assert not stale, "run python tools/write_stubs.py"


@pytest.mark.parametrize("tensor", ["x", "tg.sin(x)", "x.sum()", "x.T", "tg.nn.Linear(2, 3).weight"])
def test_an_editor_completes_just_the_real_members(script, tensor):
    assert public(script(f"{tensor}.").complete()) == MEMBERS


def test_a_notebook_completes_just_the_real_members():
    assert public(jedi.Interpreter("x.", [{"x": tg.Tensor([1.0])}]).complete()) == MEMBERS


def test_an_editor_completes_every_function(script):
    assert public(script("tg.").complete()) >= set(tg.__all__)


@pytest.mark.parametrize(
    ("call", "parameters", "words"),
    [
        ("tg.sin", ["x"], "The sine"),
        ("tg.add", ["a", "b"], "The sum a + b"),
        ("x.sin", [], "The sine"),
        ("x.flatten", ["start_dim", "end_dim", "order"], "as one axis"),
        ("x.sum", ["axis", "dtype", "keepdims", "initial", "where"], "The sum along"),
        ("tg.sum", ["x", "axis", "dtype", "keepdims", "initial", "where"], "The sum along"),
    ],
)
def test_parameters_and_docstrings_are_shown(script, call, parameters, words):
    signature = script(f"{call}(").get_signatures()[0]  # PyTorch's may follow
    assert [each.name for each in signature.params] == parameters
    assert words in signature.docstring()
    assert words in script(call).help()[0].docstring()

    function = eval(call, {"tg": tg, "x": tg.Tensor([1.0])})
    assert list(inspect.signature(function).parameters) == parameters
    assert words in pydoc.render_doc(function)

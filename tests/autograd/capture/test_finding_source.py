"""`jit` finds a function's source wherever Python keeps it, and believes it only if it is that of the running code."""

import linecache
import os
import subprocess
import sys
import textwrap
import traceback

import numpy as np
import pytest
from cells import notebook, table

import tapegrad as tg
from tapegrad.autograd.capture.language.syntax import definition_of


@pytest.fixture
def script(tmp_path):
    """Runs text as a file, compiled whole. With `edited`, the file then has that text."""

    def run(text, edited=None):
        path, names = tmp_path / "script.py", {"__name__": "__main__"}
        path.write_text(textwrap.dedent(edited or text))
        exec(compile(textwrap.dedent(text), str(path), "exec"), names)
        return names

    yield run
    linecache.checkcache()


EDITS = {
    "a line is indented": (
        "def f(x, on):\n    if on:\n        x = x + 1\n    x = x * 2\n    x = x - 1\n    return x**2 + 3 * x\n",
        ("    x = x * 2", "        x = x * 2"),
    ),
    "a keyword is renamed": ("def f(x, on):\n    return x * dict(a=3).get('a', 1)\n", ("a=3", "b=3")),
    "a line leaves a try": (
        "def f(x, on):\n    try:\n        x = x + 1\n        #\n        x = x * {}[on]\n"
        "    except KeyError:\n        pass\n    return x\n",
        (
            "        #\n        x = x * {}[on]\n    except KeyError:\n        pass\n",
            "    except KeyError:\n        pass\n    else:\n        x = x * {}[on]\n",
        ),
    ),
}


@pytest.mark.parametrize(("text", "edit"), EDITS.values(), ids=EDITS)
def test_a_small_edit_after_import_is_not_believed(text, edit, script):
    f = script(text, text.replace(*edit))["f"]
    assert tg.jit(f)(np.ones(2), False).tolist() == f(np.ones(2), False).tolist()


def test_a_call_of_a_module_with_many_keywords(script):
    keywords = ", ".join(f"k{i}={i}" for i in range(15))
    f = script(f"import collections\ndef f():\n    return collections.OrderedDict((), {keywords})\n")["f"]
    assert definition_of(f) is not None


NEW_SYNTAX = table("""
## 12 type parameters
class Box[T]:
    def __init__[U](self, item: T):
        self.item = item
def f[T](x: T) -> T:
    def twice[U](y: U) -> U:
        return 2 * y
    return twice(Box(x).item)
## 12 nested quotes
def f(x):
    return x * len(f"{"-".join(f"{i}" for i in range(3))}")
## 12 type alias
def f(x):
    type Vector = list[float]
    return x * 2
## 14 lazy annotations
def f(x: NotDefined):
    def twice(y: x.not_there) -> NotDefined:
        return 2 * y
    try:
        return {}["a"]
    except KeyError, IndexError:
        return twice(x)
## 15 unpacking in comprehensions
def f(x):
    return x * sum([*row for row in [[1, 2], [3]]]) * len({**part for part in [{1: 2}, {3: 4}]})
""")


@pytest.mark.parametrize("name", [name for name in NEW_SYNTAX if int(name[:2]) <= sys.version_info.minor] or [None])
def test_syntax_of_later_pythons(name):
    f = notebook(NEW_SYNTAX.get(name, "def f(x): return 2 * x"))["f"]
    assert tg.jit(f)(np.ones(2)).tolist() == f(np.ones(2)).tolist()


LOOP = """
import numpy as np, tapegrad as tg
@tg.jit
def f(x):
    for _ in range(1000):
        x = np.sin(x)
    return x

f(np.ones(2)).shape
print(str(f.explain()).splitlines()[-1])
"""


@pytest.mark.parametrize("how", ["-c", *["prompt"] * (sys.version_info >= (3, 13))])
def test_a_loop_is_kept_with_no_file(how):
    arguments, typed = (["-c", LOOP], "") if how == "-c" else (["-i"], LOOP)
    done = subprocess.run([sys.executable, *arguments], input=typed, capture_output=True, text=True, timeout=120)
    assert "was kept" in done.stdout, done.stderr


def test_a_loop_is_kept_in_a_timed_cell_of_ipython(tmp_path):
    pytest.importorskip("IPython")
    text = f"import IPython; IPython.InteractiveShell.instance().run_cell({'%%time' + LOOP!r}, store_history=True)"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", text], env=environment, capture_output=True, text=True, timeout=120)
    assert "was kept" in done.stdout, done.stdout + done.stderr


FAILING = table("""
## a name
def f(x):
    y = x + 1
    return (y +
            missing)  # here
## a comprehension
def f(x):
    return [
        x.reshape(n)  # here
        for n in (2, 7)
    ]
## a generator expression
def f(x):
    return tuple(
        x.reshape(n)  # here
        for n in (2, 7)
    )
## raised again
def f(x):
    try:
        x.reshape(7)  # here
    except ValueError:
        y = x + 1
        raise
## unpacking
def f(x):
    y = (abs(x),
         x + 1)
    a, b, c = y  # here
## a helper
def helper(x):
    return x.reshape(7)  # here
def f(x):
    y = x + 1
    return helper(y)
## a generator
def parts(x):
    yield x
    yield x.reshape(7)  # here
def f(x):
    for part in parts(x):
        x = x + part
## a chain of methods
def f(x):
    return (
        x.copy()
        .reshape(7)  # here
        .sum()
    )
## a function under grad
def inner(x):
    return x.reshape(7).sum()  # here
def f(x):
    return tg.grad(inner)(x)
## a kept loop
def f(x):
    for i in range(1000):
        x = x + 1
        x = x.reshape(7)  # here
## raised on a traced value
def check(x):
    if x.sum() > 0:
        raise ValueError("positive")  # here
def f(x):
    y = x + 1
    check(y)
## wrong arguments
def helper(x):
    return x
def f(x):
    y = x + 1
    return helper(x, y)  # here
""")


@pytest.mark.parametrize("text", FAILING.values(), ids=FAILING)
def test_a_traceback_ends_at_the_users_line(text):
    with pytest.raises((NameError, ValueError, TypeError)) as caught:
        tg.jit(notebook(text)["f"])(np.ones(2))
    entries = [x for x in traceback.extract_tb(caught.tb) if x.filename.startswith("<cell")]
    assert entries[-1].line.endswith("# here")

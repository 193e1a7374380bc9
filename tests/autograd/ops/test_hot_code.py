"""The forms that are derived from `apply` and `replay` must do just what those do."""

import contextlib
import functools
import itertools
import subprocess
import sys
import traceback

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.ops import hot_code

PLAIN_REPLAY = hot_code._compiled(hot_code._definition(hot_code._REPLAY), hot_code._REPLAY)
ELEMENTWISE = list(hot_code._functions)
KINDS = {
    "leaf": lambda x: tg.tensor(x, requires_grad=True),
    "data": lambda x: tg.tensor(x, name="data"),
    "number": lambda x: float(x.flat[0]),
}
LAYOUTS = [[((), "float64")] * 2, [((3,), "float32")] * 2, [((), "float32"), ((2, 1), "float64")]]


@pytest.fixture(scope="module", autouse=True)
def _all_hot():
    hot_code.heat(ELEMENTWISE)


@np.errstate(all="ignore")
def outcome(function, kinds, values):
    operands = [KINDS[kind](x) for kind, x in zip(kinds, values)]
    try:
        result = function(*operands)
    except TypeError as error:
        return str(error)
    if not result.requires_grad:
        return repr(result)
    tapes, passes = [str(tg.tape(result))], 0
    with contextlib.suppress(RuntimeError):
        for passes in (1, 2, 3):  # noqa: B007
            result.backward(np.full(result.shape, 1.5))
    tensors = [result, result.grad, *(x.grad for x in operands if getattr(x, "requires_grad", False))]
    return [*tapes, str(tg.tape(result))], passes, [(x.dtype, x.shape, x.numpy().tobytes()) for x in tensors]


@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_same_values_gradients_tape_and_release(op, monkeypatch):
    rng = np.random.default_rng(0)
    for function, layouts in itertools.product(hot_code._functions[op], LAYOUTS):
        assert function.__code__.co_name == "apply"
        order = -1 if function.__code__.co_varnames[0] == "b" else 1
        values = [rng.uniform(0.5, 1, shape).astype(dtype) for shape, dtype in layouts]
        for kinds in itertools.product(KINDS, repeat=op.arity):
            hot = outcome(lambda *operands, f=function, order=order: f(*operands[::order]), kinds, values)
            with monkeypatch.context() as patch:
                patch.setattr(hot_code._REPLAY, "__code__", PLAIN_REPLAY)
                assert hot == outcome(functools.partial(apply, op), kinds, values), kinds


def test_a_traceback_shows_the_line_of_the_source():
    with pytest.raises(ValueError, match="do not broadcast") as caught:
        tg.ones(2) * tg.ones(3)
    assert traceback.extract_tb(caught.tb)[-1].line.startswith("raise explained(")


@pytest.mark.parametrize("edited", ["kernel = lambda xp, a, b: a - b", "kernel = lambda xp, a, b: a +"])
def test_a_kernel_is_not_taken_from_a_file_that_has_changed(tmp_path, edited):
    file, names = tmp_path / "kernels.py", {}
    file.write_text(edited)
    exec(compile("kernel = lambda xp, a, b: a + b", str(file), "exec"), names)
    assert hot_code._as_lambda(names["kernel"]) is None
    assert hot_code._as_lambda(OPS["add"].forward) is not None


LOOP = """
import contextvars, sys, threading
import tapegrad as tg

def loop(count):
    y = x = tg.Tensor(1.0, requires_grad=True)
    for _ in range(count):
        y = y + x
    y.backward()
    print(tg.add.__code__.co_name, x.grad.item())

def deep(frames):
    return deep(frames - 1) if frames else loop(20)

def in_a_thread(x):
    thread = threading.Thread(target=contextvars.Context().run, args=[loop, 20])  # or it might inherit the trace
    thread.start()
    thread.join()
    return x

loop(4990)
"""


@pytest.mark.parametrize(
    ("then", "last_line"),
    [
        ("loop(20)", "apply 21.0"),
        ("deep(sys.getrecursionlimit() - 20); loop(5000)", "apply 5001.0"),
        ("tg.jit(tg.primitive(in_a_thread, None))(tg.ones(1))", "apply 21.0"),
    ],
    ids=["plainly", "with little stack left", "while a jitted function waits"],
)
def test_a_long_loop_starts_plain_and_gets_hot(then, last_line):
    command = [sys.executable, "-c", LOOP + then]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.splitlines()
    assert (printed[0], printed[-1]) == ("add 4991.0", last_line)

"""Who holds an array, and the checks of what tapegrad assumes about objects in memory."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tapegrad.backends.arrays import cpython
from tapegrad.backends.arrays.cpython import Field, Flag, has_one_holder, holds_alone


@pytest.mark.parametrize("make", [lambda: np.ones(6), lambda: np.ones(6).reshape(2, 3).T], ids=["own", "view"])
@pytest.mark.parametrize("hold", [lambda x: x, lambda x: [x], lambda x: x[1:], memoryview])
def test_any_second_holder_counts_until_it_lets_go(make, hold):
    owner = SimpleNamespace(array=make())
    answers = [holds_alone(owner, "array") for _ in range(200)]  # enough for Python to specialise the code
    other = hold(owner.array)
    assert not any(holds_alone(owner, "array") for _ in range(200))
    del other
    assert all(answers) and holds_alone(owner, "array")


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.broadcast_to(np.ones(1), 4),
        lambda: np.ones(8)[::2],
        lambda: np.frombuffer(bytearray(8)),
        lambda: np.float64(1) + 1,
    ],
    ids=["read-only", "with gaps", "borrowed", "scalar"],
)
def test_memory_that_cannot_simply_be_overwritten_is_never_held_alone(make):
    assert not holds_alone(SimpleNamespace(array=make()), "array")


def test_holders_are_counted_whichever_thread_made_them():
    owner = SimpleNamespace(array=np.ones(3))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(holds_alone, owner, "array").result()
        thread.submit(lambda: setattr(owner, "other", owner.array)).result()
        assert not thread.submit(holds_alone, owner, "array").result()
        assert not holds_alone(owner, "array")


def test_an_item_with_one_holder():
    holders = [np.ones(3)]
    items = (None, holders[0])
    answers = [has_one_holder(items, 1)]
    holders *= 2
    answers.append(has_one_holder(items, 1))
    assert answers == [True, False]


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "message"),
    [
        (sys, "maxsize", 2**31 - 1, "64-bit"),
        (Field, "TYPE", 0, "type ends its header"),
        (Field, "ITEMS", Field.ITEMS - 1, "tuple holds its items"),
        (Field, "VALUE", Field.TYPE, "float holds its value"),
        (Field, "DTYPE", Field.BASE, "fields are in order"),
        (Field, "SHAPE", Field.STRIDES, "shape and strides"),
        (Flag, "WRITEABLE", Flag.ALIGNED, "flags are known"),
        (cpython, "references", lambda address: 1, "each holder"),
    ],
)
def test_a_false_assumption_is_named(monkeypatch, owner, name, wrong, message):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=f"assumes that .*{message}.* NumPy"):
        patch.setattr(owner, name, wrong)
        cpython.check_assumptions()


def test_the_checks_pass_under_a_debugger():
    seen, before = [], sys.gettrace()

    def look(frame, event, argument):
        seen.append(len(frame.f_locals))
        return look

    sys.settrace(look)
    try:
        cpython.check_assumptions()
    finally:
        sys.settrace(before)
    assert seen

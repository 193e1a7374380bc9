"""What compiled code cannot repeat is refused at the user's line, and leaves nothing behind."""

import contextlib
import cProfile
import inspect
import re
import sys
import textwrap

import numpy as np
import pytest
from cells import notebook, run_cell

import tapegrad as tg
from tapegrad import Tensor, optim

# A line of `f(x, a)` for a tensor and an array, and words of the error.
REFUSED = {
    "np.unique": ("y = np.unique(a) * y[0]", "np.unique"),
    "NumPy with no counterpart": ("y = y * np.fft.fft(a).real", "np.fft.fft"),
    "np.asarray": ("y = y * np.asarray(a)", "tg.asarray"),
    "indexing a plain array": ("y = y * np.arange(5.0)[a.astype(int)]", "values"),
    "a masked result": ("y = x[x > 1]", "mask|shape|where"),
    "a shape that depends on values": ("y = tg.ones(int(x[1])) * y[0]", "shape|values"),
    "a shape that grows in a traced while": ("while y.sum() < 9: y = tg.concatenate([y, y])", "shape"),
}


@pytest.mark.parametrize(("line", "words"), REFUSED.values(), ids=REFUSED)
def test_what_needs_values_is_right_or_refused_by_name(line, words):
    cells = notebook("log = []")
    file = run_cell(f"def f(x, a):\n y = x + 1; log.append(1)\n {line}\n return y", cells)
    jitted = tg.jit(cells["f"])
    for values in ([1.0, 2.0], [3.0, 3.0]):
        arguments, before = (Tensor(values), np.array(values)), len(cells["log"])
        try:
            result = jitted(*arguments)
        except tg.TraceError as error:
            assert re.search(words, str(error)) and file in str(error)
            assert len(cells["log"]) == before
        else:
            assert result.tolist() == cells["f"](*arguments).tolist()
    assert sys.getprofile() is None


def test_a_refused_step_moves_no_weight():
    w = Tensor(1.0, requires_grad=True)
    optimizer, outside, log = optim.SGD([w], 0.1), Tensor(1.0, requires_grad=True) * 2, []

    @tg.jit
    def step():
        (w * w).backward()
        optimizer.step()
        log.append(w.item())
        (outside * 3).backward()

    with pytest.raises(tg.TraceError, match="test_refusals"):
        step()
    assert (w.item(), w.grad, log) == (1, None, [])


def test_a_refusal_cannot_be_swallowed():
    def f(x):
        try:
            return x * 2 if x > 0 else x
        except Exception:
            return x

    # With no source, the `if` may be refused. The handler must not then run as though eager code had raised.
    text = textwrap.dedent(inspect.getsource(f))
    with contextlib.suppress(tg.TraceError):
        assert tg.jit(notebook(text, source=False)["f"])(Tensor(2.0)).item() == 4


def test_results_that_cannot_be_made_again():
    with pytest.raises(tg.TraceError, match="returns a generator"):
        tg.jit(lambda x: (x * i for i in range(2)))(Tensor(1.0))


def test_a_gradient_cannot_leave_through_an_outside_history():
    outside = Tensor(1.0, requires_grad=True) * 2
    with pytest.raises(tg.TraceError, match="computed outside"):
        tg.jit(lambda: (outside * 3).backward())()


def test_a_profiler_survives():
    def marker():
        pass

    with cProfile.Profile() as profile:
        tg.jit(lambda x, verbose: print(x) if verbose else x)(tg.ones(2), False)
        marker()
    assert any(entry.code is marker.__code__ for entry in profile.getstats())


def test_jit_needs_a_function():
    with pytest.raises(TypeError, match="pass f, not f"):
        tg.jit(Tensor(1.0))

"""What compiled code cannot repeat is refused at the user's line, and leaves nothing behind."""

# ruff: noqa: E501 (a case reads best on one line)

import cProfile
import sys

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn, optim

IMPORTS = "import collections, datetime, io, itertools, math, random, time, numpy as np, pandas as pd, tapegrad as tg"
BOX = "class Box: pass\nb = Box(); b.n = 0"

# A first cell, a line of `f(x, a)` for a tensor and an array, words of the error, and what must still be true.
REFUSED = {
    "global counter": ("n = 0", "global n; n += 1", "`n`", "n == 0"),
    "new global": ("", "global last; last = x", "`last`", "'last' not in globals()"),
    "attribute counter": (BOX, "b.n += 1", "`b.n`", "b.n == 0"),
    "class counter": ("class C: n = 0\nc = C()", "C.n += c.n + 1", "`C.n`", "C.n == 0 and not vars(c)"),
    "inherited counter": ("class C: n = 0\nc = C()", "c.n += 1", "`c.n`", "c.n == 0 and not vars(c)"),
    "function attribute": ("def g(): pass\ng.n = 0", "g.n += 1", "`g.n`", "g.n == 0"),
    "new attribute": (BOX, "b.last = x", "`b.last`", "not hasattr(b, 'last')"),
    "new attribute in a loop": (BOX + "; bs = [b]", "for each in bs: each.last = x", "last", "not hasattr(b, 'last')"),
    "setattr": (BOX + "; name = 'last'", "setattr(b, name, x)", "vars", "not hasattr(b, 'last')"),
    "property setter": ("log = []\nclass C: p = property(None, lambda s, v: log.append(v))\nc = C()", "c.p = 1", None, "log == []"),
    "list": ("log = []", "log.append(x)", "`log`", "log == []"),
    "dict": ("d = {'n': 0}", "d['n'] += 1", "`d`", "d == {'n': 0}"),
    "defaultdict": ("d = collections.defaultdict(list)", "d['loss'].append(x)", "`d`", "not d"),
    "deque": ("d = collections.deque([1], 1)", "d.append(2)", "`d`", "list(d) == [1]"),
    "captured array": ("c = np.zeros(2)", "c[0] += 1", "`c`", "not c.any()"),
    "captured frame": ("d = pd.DataFrame({'a': [1]})", "d['b'] = 2", "`d`", "list(d) == ['a']"),
    "rebound weight": ("w = tg.ones(1)", "global w; w = w - 1", "in place", "w.item() == 1"),
    "learning rate": ("o = tg.optim.SGD([tg.ones(1, requires_grad=True)], 1.0)", "o.param_groups[0]['lr'] *= 0.5", "param_groups", "o.param_groups[0]['lr'] == 1"),
    "NumPy's generator": ("np.random.seed(0)", "np.random.rand()", "tg.rand", "np.random.rand() == np.random.RandomState(0).rand()"),
    "Python's generator": ("random.seed(0)", "random.random()", "tg.rand", "random.random() == random.Random(0).random()"),
    "a Generator": ("g = np.random.default_rng(0)", "g.normal()", "`g`", "g.random() == np.random.default_rng(0).random()"),
    "a RandomState": ("g = np.random.RandomState(0)", "g.randn()", "`g`", "g.rand() == np.random.RandomState(0).rand()"),
    "no seed": ("seed = None", "np.random.default_rng(seed).random()", "no seed", "True"),
    "no seed in Python": ("", "random.Random().random()", "no seed", "True"),
    "the system's generator": ("g = random.SystemRandom()", "g.random()", "no seed", "True"),
    "clock": ("", "time.perf_counter()", "perf_counter", "True"),
    "renamed clock": ("clock = time.time", "clock()", "time", "True"),
    "clock imported inside": ("", "import time as t; t.time()", "time", "True"),
    "date": ("", "datetime.datetime.now()", "now", "True"),
    "eval": ("s = 1", "eval('s')", "eval", "True"),
    "iterator": ("it = itertools.count()", "next(it)", "`it`", "next(it) == 0"),
    "file": ("file = io.StringIO('1\\n2')", "file.readline()", "`file`", "file.readline() == '1\\n'"),
    "item": ("", "x.sum().item()", ".item", "True"),
    "branch": ("", "1 if x.sum() > 0 else 0", "tg.where", "True"),
    "mask": ("", "x[x > 0]", "where", "True"),
    "math": ("", "math.sin(x[0])", "values", "True"),
    "formatting": ("", "f'{x[0]:.3f}'", "values", "True"),
    "branch on an array": ("", "1 if a[0] > 0 else 0", "tg.where", "True"),
    "np.asarray": ("", "np.asarray(a)", "tg.asarray", "True"),
    "filling a plain array": ("", "np.zeros(2)[0] = x[0]", "values", "True"),
    "indexing a plain array": ("c = np.ones(2)", "c[a.astype(int)]", "values", "True"),
    "NumPy with no counterpart": ("", "np.fft.fft(a)", "np.fft.fft", "True"),
}  # fmt: skip


@pytest.mark.parametrize(("first", "line", "words", "afterwards"), REFUSED.values(), ids=REFUSED)
def test_refused(first, line, words, afterwards):
    cells = {"__name__": "__main__"}
    exec(f"{IMPORTS}\n{first}", cells)
    exec(compile(f"def f(x, a):\n y = x + 1\n {line}\n return y", "cell.py", "exec"), cells)
    with pytest.raises(tg.TraceError, match=words) as caught:
        tg.jit(cells["f"])(Tensor([1.0, 2.0]), np.ones(2))
    assert str(caught.value).endswith("(cell.py, line 3)") or words is None
    assert eval(afterwards, cells)
    assert sys.getprofile() is None


def test_a_nonlocal_counter():
    calls = 0

    @tg.jit
    def f(x):
        nonlocal calls
        calls += 1
        return x

    with pytest.raises(tg.TraceError, match="`calls`"):
        f(Tensor(1.0))
    assert calls == 0


def test_a_refused_step_moves_no_weight():
    w = Tensor(1.0, requires_grad=True)
    optimizer = optim.SGD([w], 0.1)

    @tg.jit
    def step():
        (loss := w * w).backward()
        optimizer.step()
        return loss.item()

    with pytest.raises(tg.TraceError, match="test_refusals"):
        step()
    assert (w.item(), w.grad) == (1, None)


def test_a_layer_that_keeps_its_output():
    class Spy(nn.Module):
        def forward(self, x):
            self.seen = x
            return x

    model = nn.Sequential(Spy())
    with pytest.raises(tg.TraceError, match="seen"):
        tg.jit(model)(Tensor(1.0))
    assert not hasattr(model[0], "seen")


def test_an_optimizer_that_keeps_traced_values():
    class Mine(optim.SGD):
        def step(self):
            for p in self.param_groups[0]["params"]:
                self.state[p] = self.state.get(p, 0) + p.detach()

    optimizer = Mine([Tensor(1.0, requires_grad=True)])
    with pytest.raises(tg.TraceError, match="state"):
        tg.jit(optimizer.step)()
    assert not optimizer.state


def test_a_refusal_cannot_be_swallowed():
    def f(x):
        try:
            return x * x.item()
        except Exception:
            return x

    with pytest.raises(tg.TraceError, match="catches the error"):
        tg.jit(f)(Tensor(2.0))


def test_results_that_cannot_be_made_again():
    with pytest.raises(tg.TraceError, match="returns a generator"):
        tg.jit(lambda x: (x * i for i in range(2)))(Tensor(1.0))


def test_a_gradient_cannot_leave_through_an_outside_history():
    outside = Tensor(1.0, requires_grad=True) * 2
    with pytest.raises(tg.TraceError, match="computed outside"):
        tg.jit(lambda: (outside * 3).backward())()


def test_print_warns_that_it_runs_once(capsys):
    f = tg.jit(lambda x: print(x.shape))
    with pytest.warns(UserWarning, match="print runs only") as caught:
        f(tg.ones(2))
    assert (caught[0].filename, capsys.readouterr().out) == (__file__, "(2,)\n")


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

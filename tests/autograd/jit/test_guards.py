"""A Python value that changes between calls is noticed, and one that does not matter costs no new trace."""

# ruff: noqa: E501 (a case reads best on one line)

import array
import collections
import dataclasses
import enum
import functools
import importlib
import operator
import sys
import textwrap
import types

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.sparse
import scipy.stats

import tapegrad as tg
from tapegrad import Tensor, nn

LIBRARIES = (array, collections, dataclasses, enum, functools, operator, types)
NAMES = {module.__name__: module for module in LIBRARIES} | {"np": np, "pd": pd, "scipy": scipy, "tg": tg, "nn": nn}
BOX = "class Box: pass\nb = Box(); b.s = 2\n"
ATTRS = "class D(dict):\n __getattr__ = dict.__getitem__\n __setattr__ = dict.__setitem__\n"
NET = "class Net(nn.Module):\n def __init__(self):\n  super().__init__(); self.s = 2; self.l = [nn.Linear(1, 1)]\n"

# A notebook's first cell, the body of `f(x)`, and a later cell that changes its result.
CHANGES = {
    "global": ("s = 2", "x * s", "s = 3"),
    "zero's sign": ("s = 0.0", "x * np.copysign(1, s)", "s = -0.0"),
    "global tensor": ("s = tg.ones(1)", "x * s", "s = tg.zeros(1)"),
    "length of a tensor": ("t = tg.ones(2)", "x * len(t)", "t.data = tg.ones(3)"),
    "closure": ("def make(s):\n def put(v):\n  nonlocal s; s = v\n return (lambda: s), put\ng, put = make(2)", "x * g()", "put(3)"),
    "attribute path": (BOX + "b.b = Box(); b.b.s = 2", "x * b.b.s", "b.b.s = 3"),
    "middle of a path": (BOX + "b.b = b", "x * b.b.s", "b.b = Box(); b.b.s = 3"),
    "item": ("d = {'a': [1, 2]}", "x * d['a'][-1]", "d['a'].append(5)"),
    "computed key": ("d = {'a': 1}; k = 'a'", "x * d[k]", "d['a'] = 2"),
    "missing key": ("d = {}", "x * d.get('a', 1)", "d['a'] = 2"),
    "object as key": (BOX + "d = {b: 1}", "x * sum(k.s for k in d)", "b.s = 3"),
    "dict view": ("d = {'a': 1}; v = d.values()", "x * sum(v)", "d['a'] = 2"),
    "read-only dict": ("d = {'a': 1}; v = types.MappingProxyType(d)", "x * v['a']", "d['a'] = 2"),
    "UserDict": ("d = collections.UserDict(a=1)", "x * d['a']", "d['a'] = 2"),
    "ChainMap": ("d = collections.ChainMap({'a': 1})", "x * d['a']", "d['a'] = 2"),
    "set": ("s = {1}", "x * (2 in s)", "s.add(2)"),
    "array.array": ("a = array.array('d', [1])", "x * a[0]", "a[0] = 2"),
    "dataclass": ("@dataclasses.dataclass(slots=True)\nclass C:\n s: int = 2\nc = C()", "x * c.s", "c.s = 3"),
    "asdict": ("@dataclasses.dataclass\nclass C:\n s: int = 2\nc = C()", "x * dataclasses.asdict(c)['s']", "c.s = 3"),
    "namespace": ("c = types.SimpleNamespace(s=2)\ng = lambda c: c.s", "x * g(c)", "c.s = 3"),
    "named tuple": ("c = collections.namedtuple('C', 's')([2])", "x * c.s[0]", "c.s[0] = 3"),
    "attribute dict": (ATTRS + "c = D(s=2)", "x * c.s", "c.s = 3"),
    "attribute dict passed on": (ATTRS + "c = D(s=2)\ng = lambda c: c.s", "x * g(c)", "c.s = 3"),
    "delegation": (BOX + "class W:\n def __getattr__(self, n): return getattr(b, n)\nw = W()", "x * w.s", "b.s = 3"),
    "enum": ("M = enum.Enum('M', 'a b'); m = M.a", "x * (m is M.a) + m.value", "m = M.b; x = x * 2"),
    "getattr": (BOX, "x * getattr(b, 's')", "b.s = 3"),
    "getattr's default": (BOX, "x * getattr(b, 't', 1)", "b.t = 3"),
    "getattr of a built name": (BOX + "b.s1 = 1; n = '1'", "x * getattr(b, 's' + n)", "b.s1 = 3"),
    "getattr of a missing variable name": (BOX + "n = 't'", "x * getattr(b, n, 1)", "b.t = 3"),
    "getattr on a class": ("class C: s = 2\nn = 's'", "x * getattr(C, n)", "C.s = 3"),
    "hasattr": (BOX, "x * hasattr(b, 't')", "b.t = 3"),
    "vars": (BOX, "x * sum(vars(b).values())", "b.t = 3"),
    "__dict__": (BOX, "x * b.__dict__['s']", "b.s = 3"),
    "property": (BOX + "Box.p = property(lambda self: self.s)", "x * b.p", "b.s = 3"),
    "property replaced": (BOX + "Box.p = property(lambda self: 1)", "x * b.p", "Box.p = property(lambda self: 2)"),
    "cached property": ("class C:\n @functools.cached_property\n def p(self): return 2\nc = C()", "x * c.p", "c.p = 3"),
    "class attribute": ("class C: s = 2\nc = C()", "x * c.s", "C.s = 3"),
    "class attribute shadowed": ("class C: s = 2\nc = C()", "x * c.s", "c.s = 3"),
    "type(self)": ("class C:\n s = 2\n def g(self): return type(self).s\nc = C()", "x * c.g()", "C.s = 3"),
    "classmethod": ("class C:\n s = 2\n @classmethod\n def g(cls): return cls.s", "x * C.g()", "C.s = 3"),
    "staticmethod replaced": ("class C: g = staticmethod(tg.sin)\nc = C()", "c.g(x)", "C.g = staticmethod(tg.cos)"),
    "method replaced": (BOX + "Box.g = lambda self: 1", "x * b.g()", "Box.g = lambda self: 2"),
    "method shadowed": (BOX + "Box.g = lambda self: 1", "x * b.g()", "b.g = lambda: 2"),
    "bound method": (BOX + "Box.g = lambda self: self.s\ng = b.g", "x * g()", "b.s = 3"),
    "operator": (BOX + "Box.__rmul__ = lambda self, n: n * self.s", "x * (1 * b)", "b.s = 3"),
    "constructor": ("s = 2\nclass C:\n def __init__(self): self.t = s", "x * C().t", "s = 3"),
    "super": ("class A:\n def g(self): return self.s\nclass B(A):\n def g(self): return super().g()\nb = B(); b.s = 2", "x * b.g()", "b.s = 3"),
    "super's property": ("s = 2\nclass A:\n p = property(lambda self: s)\nclass B(A):\n @property\n def p(self): return super().p\nb = B()", "x * b.p", "s = 3"),
    "helper redefined": ("def h(): return 1\ndef g(): return h()", "x * g()", "def h(): return 2"),
    "helper reloaded in place": ("__name__ = 'helpers'\ndef g(): return 1", "x * g()", "g.__code__ = (lambda: 2).__code__"),
    "function attribute": ("def g(): pass\ng.s = 2\nh = lambda g: g.s", "x * h(g)", "g.s = 3"),
    "default": ("d = [2]\ndef g(d=d): return d[0]", "x * g()", "d[0] = 3"),
    "partial": (BOX + "g = functools.partial(lambda b: b.s, b=b)", "x * g()", "b.s = 3"),
    "decorator": ("s = 2\ndef deco(f):\n return lambda *a: f(*a)\n@deco\ndef g(): return s", "x * g()", "s = 3"),
    "no_grad": ("s = 2\n@tg.no_grad()\ndef g(): return s", "x * g()", "s = 3"),
    "singledispatch": ("s = 2\ng = functools.singledispatch(abs)\ng.register(int, lambda n: s)", "x * g(1)", "s = 3"),
    "inner jit": ("s = 2\ng = tg.jit(lambda x: x * s)", "g(x)", "s = 3"),
    "inner grad": ("s = 2\ng = tg.grad(lambda x: (x * s).sum())", "g(x)", "s = 3"),
    "generator": (BOX + "def g(): yield b.s", "x * sum(g())", "b.s = 3"),
    "comprehension": (BOX + "bs = [b]", "x * sum([b.s for b in bs])", "b.s = 3"),
    "either of two": (BOX + "c = Box(); c.s = 1", "x * (b if b else c).s", "b.s = 3"),
    "array refilled": ("a = np.ones(1)", "x * np.exp(a)", "a[0] = 2"),
    "base of a view refilled": ("a = np.ones(4); v = a[::4]", "x * v", "a[0] = 2"),
    "frame": ("d = pd.DataFrame({'a': [1.0]})", "x * d['a'].to_numpy() + d.a.sum()", "d.loc[0, 'a'] = 2"),
    "sparse matrix": ("m = scipy.sparse.csr_array(np.ones((1, 1)))", "x * (m @ np.ones(1))", "m.data[0] = 2"),
    "vectorize": ("s = 2\ng = np.vectorize(lambda v: v * s)", "x * g(np.ones(1))", "s = 3"),
    "distribution": ("d = scipy.stats.norm(0, 1)", "x * d.mean()", "d.args = (1, 1)"),
    "interpolator": ("g = scipy.interpolate.CubicSpline([0, 1], [0, 1])", "x * g(0.5)", "g.c[:] *= 2"),
    "layer's attribute": (NET + " def forward(self, x): return x * self.s\nm = Net()", "m(x)", "m.s = 3"),
    "layer's forward": (NET + " def forward(self, x): return x\nm = Net()", "m(x)", "Net.forward = lambda s, x: -x"),
    "layer in a list": (NET + " def forward(self, x): return self.l[0](x)\nm = Net()", "m(x)", "m.l[0] = nn.Linear(1, 1)"),
    "layer appended": (NET + "m = Net()", "x * len(list(m.parameters()))", "m.l.append(nn.Linear(1, 1))"),
    "layer added": (NET + "m = Net()", "x * len(list(m.parameters()))", "m.head = nn.Linear(1, 1)"),
    "layer in Sequential": ("m = nn.Sequential(nn.Linear(1, 1))", "m(x)", "m[0].weight = nn.Parameter([[5.0]])"),
    "library setting": ("m = nn.Sequential(nn.LeakyReLU(0.1))", "m(-x)", "m[0].negative_slope = 0.5"),
    "class setting of a layer": ("class L(nn.LeakyReLU):\n negative_slope = 0.1; inplace = False\n def __init__(self): pass\nm = L()", "m(-x)", "L.negative_slope = 0.5"),
}  # fmt: skip

# The same, with a later cell that makes no difference.
NO_CHANGES = {
    "an equal number": ("s = 2.5", "x * s", "s = float('2.5')"),
    "an equal tuple": ("s = (1, 2.5)", "x * sum(s)", "s = (1, float('2.5'))"),
    "another attribute": (BOX + "b.epoch = 0\ng = lambda b: b.s", "x * g(b)", "b.epoch += 1"),
    "another attribute beside getattr": (BOX + "b.epoch = 0", "x * getattr(b, 's', 1)", "b.epoch += 1"),
    "another item": ("d = {'s': 2, 'epoch': 0}", "x * d['s']", "d['epoch'] += 1"),
    "another key of an attribute dict": (ATTRS + "c = D(s=2, epoch=0)", "x * c.s", "c.epoch += 1"),
    "a layer's log": (NET + " def forward(self, x): return x\nm = Net(); m.log = [x]; m.last = x", "m(x)", "m.log.append(x + 1); m.last = x + 1"),
    "an array whose shape is read": ("a = np.ones(2)", "x * a.shape[0]", "a[0] = 5"),
    "a tensor's values": ("t = tg.ones(1)", "x * t", "t += 1"),
    "a clock that is not read": ("import time\ndebug = False", "x * time.time() if debug else x", "pass"),
    "a seeded generator": ("", "x * np.random.default_rng(0).random()", "pass"),
}  # fmt: skip


def notebook(first, body):
    cells = {"__name__": "__main__", **NAMES, "x": Tensor([1.5])}
    exec(f"{first}\ndef f(x): return {body}", cells)
    return cells, tg.jit(cells["f"])


@pytest.mark.parametrize(("first", "body", "later"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed(first, body, later):
    cells, jitted = notebook(first, body)
    x = cells["x"]
    before = jitted(x).item()
    assert before == jitted(x).item() == pytest.approx(cells["f"](x).item())
    assert len(jitted.programs) == 1
    exec(later, cells)
    assert before != jitted(x).item() == pytest.approx(cells["f"](x).item())


@pytest.mark.parametrize(("first", "body", "later"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_what_does_not_matter_costs_no_trace(first, body, later):
    cells, jitted = notebook(first, body)
    jitted(cells["x"])
    exec(later, cells)
    assert jitted(cells["x"]).item() == pytest.approx(cells["f"](cells["x"]).item())
    assert len(jitted.programs) == 1


class Scaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 2

    def forward(self, x):
        return x * self.scale

    @tg.jit
    def compiled(self, x):
        return self(x)

    @tg.jit
    @tg.no_grad()
    def predict(self, x):
        return self(x)


WRAPPINGS = {
    "decorated method": lambda model: model.compiled,
    "twice decorated method": lambda model: model.predict,
    "model": tg.jit,
    "bound method": lambda model: tg.jit(model.forward),
    "partial": lambda model: tg.jit(functools.partial(Scaler.forward, model)),
    "argument": lambda model: functools.partial(tg.jit(lambda model, x: model(x)), model),
    "keyword": lambda model: functools.partial(tg.jit(lambda x, model: model(x)), model=model),
    "in a list": lambda model: functools.partial(tg.jit(lambda models, x: models[0](x)), [model]),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_each_object_is_followed_however_it_is_reached(wrap):
    models = Scaler(), Scaler()
    first, second = map(wrap, models)
    assert first(Tensor(1.0)).item() == second(Tensor(1.0)).item() == 2
    models[1].scale = 3
    assert (first(Tensor(1.0)).item(), second(Tensor(1.0)).item()) == (2, 3)


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(source):
        (tmp_path / "lab_settings.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("lab_settings", None)


def test_a_module_from_a_file(write_module):
    write_module("SCALE = 2\nSHIFT = 0\ndef scaled(x): return x * SCALE")
    module = importlib.import_module("lab_settings")
    f = tg.jit(lambda x: module.scaled(x) + module.SHIFT)
    assert f(Tensor(1.0)).item() == 2
    module.SCALE = 3
    assert f(Tensor(1.0)).item() == 3
    module.SHIFT = 1
    assert f(Tensor(1.0)).item() == 4


def test_a_module_first_imported_inside(write_module):
    write_module("SCALE = 2")

    @tg.jit
    def f(x):
        from lab_settings import SCALE

        return x * SCALE

    assert f(Tensor(1.0)).item() == 2
    sys.modules["lab_settings"].SCALE = 3
    assert f(Tensor(1.0)).item() == 3


def test_a_deleted_value_raises_as_in_eager_code():
    config = types.SimpleNamespace(scale=2)
    f = tg.jit(lambda x: x * config.scale)
    f(Tensor(1.0))
    del config.scale
    with pytest.raises(AttributeError, match="scale"):
        f(Tensor(1.0))


def test_a_large_captured_array_earns_a_hint():
    data = np.ones(200_000)
    with pytest.warns(UserWarning, match="`data` is a large array.*Tensor"):
        assert tg.jit(lambda x: x * data.sum())(Tensor(1.0)).item() == 200_000

"""A Python value that changes between calls is noticed wherever it lives, and one that does not matter costs no trace."""

# ruff: noqa: E501 (a case reads best on one line)

import array
import collections
import contextlib
import contextvars
import dataclasses
import enum
import functools
import importlib
import operator
import os
import queue
import sys
import textwrap
import threading
import types
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.optimize
import scipy.sparse
import scipy.stats
from cells import notebook, run_cell, transcript

import tapegrad as tg
from tapegrad import Tensor, nn

LIBRARIES = (
    array,
    collections,
    contextlib,
    contextvars,
    dataclasses,
    enum,
    functools,
    operator,
    os,
    queue,
    threading,
    types,
    weakref,
)
NAMES = {module.__name__: module for module in LIBRARIES} | {"pd": pd, "scipy": scipy}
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
    "cached property": ("class C:\n @functools.cached_property\n def p(self): return 2\nc = C(); c.p", "x * c.p", "c.p = 3"),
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
    "attribute added to a namespace": ("import argparse\nargs = argparse.Namespace()", "x * getattr(args, 'k', 1)", "args.k = 3"),
    "hasattr in a helper": (BOX + "def g(o, n): return 2 if hasattr(o, n) else 1", "x * g(b, 't')", "b.t = 3"),
    "attribute deleted": (BOX, "x * getattr(b, 's', 1)", "del b.s"),
    "attribute added to a base class": ("class A: pass\nclass B(A): pass\nb = B()", "x * getattr(b, 's', 1)", "A.s = 3"),
    "AttributeError caught": (BOX + "def g():\n try: return b.t\n except AttributeError: return 1", "x * g()", "b.t = 3"),
    "KeyError caught": ("d = {}\ndef g():\n try: return d['a']\n except KeyError: return 1", "x * g()", "d['a'] = 3"),
    "NameError caught": ("def g():\n try: return s\n except NameError: return 1", "x * g()", "s = 3"),
    "builtin shadowed": ("", "x * abs(-2)", "abs = lambda n: 5"),
    "globals()": ("s = 2", "x * globals()['s']", "s = 3"),
    "cached model": ("@functools.cache\ndef get_model(): return nn.Dropout(1.0)", "get_model()(x)", "get_model().eval()"),
    "cached object": (BOX + "@functools.lru_cache\ndef get(): return b", "x * get().s", "b.s = 3"),
    "cache cleared": ("s = 2\n@functools.cache\ndef g(): return s", "x * g()", "s = 3; g.cache_clear()"),
    "singleton": ("class C:\n one = None; s = 2\n def __new__(cls):\n  cls.one = cls.one or super().__new__(cls)\n  return cls.one\nC()", "x * C().s", "C().s = 3"),
    "singleton by a metaclass": (BOX + "class M(type):\n def __call__(cls): return b\nclass C(metaclass=M): pass", "x * C().s", "b.s = 3"),
    "weak reference": (BOX + "r = weakref.ref(b)", "x * r().s", "b.s = 3"),
    "weak reference made inside": (BOX, "x * weakref.ref(b)().s", "b.s = 3"),
    "weak proxy": (BOX + "r = weakref.proxy(b)", "x * r.s", "b.s = 3"),
    "weak dict": (BOX + "d = weakref.WeakKeyDictionary({b: 2})", "x * d[b]", "d[b] = 3"),
    "getenv": ("os.environ['LAB_SCALE'] = '2'", "x * float(os.getenv('LAB_SCALE'))", "os.environ['LAB_SCALE'] = '3'"),
    "environ, not set at first": ("", "x * int(os.environ.get('LAB_SCALE', 1))", "os.environ['LAB_SCALE'] = '3'"),
    "ContextVar": ("v = contextvars.ContextVar('v', default=2)", "x * v.get()", "v.set(3)"),
    "thread's local": ("l = threading.local(); l.s = 2", "x * l.s", "l.s = 3"),
    "Event": ("e = threading.Event()", "x * e.is_set()", "e.set()"),
    "partial's keywords": ("g = functools.partial(lambda x, s: x * s, s=2)", "g(x)", "g.keywords['s'] = 3"),
    "keywords of a partial of an op": ("g = functools.partial(F.leaky_relu, negative_slope=0.1)", "g(-x)", "g.keywords['negative_slope'] = 0.5"),
    "vars of a module": ("m = types.ModuleType('m'); m.s = 2", "x * m.s", "vars(m).update(s=3)"),
    "vars of a layer": (NET + " def forward(self, x): return x * self.s\nm = Net()", "m(x)", "vars(m).update(s=3)"),
    "vars of a library layer": ("m = nn.LeakyReLU(0.1)", "m(-x)", "vars(m).update(negative_slope=0.5)"),
    "library function replaced": ("", "F.relu(x)", "patch(F, 'relu', tg.sin)"),
    "NumPy's function replaced": ("", "x * np.cbrt(8.0)", "patch(np, 'cbrt', np.sqrt)"),
    "library layer's forward replaced": ("m = nn.Sequential(nn.ReLU())", "m(x)", "patch(nn.ReLU, 'forward', lambda self, x: -x)"),
    "one layer's forward replaced": ("m = nn.Sequential(nn.ReLU())", "m(x)", "m[0].forward = lambda x: -x"),
    "hook added": ("m = nn.Sequential(nn.ReLU())", "m(x)", "m[0].register_forward_hook(lambda m, i, out: -out)"),
    "hook's global": ("s = 2\nm = nn.ReLU(); m.register_forward_hook(lambda m, i, out: s * out)", "m(x)", "s = 3"),
    "__defaults__": ("def g(s=2): return s", "x * g()", "g.__defaults__ = (3,)"),
    "__kwdefaults__": ("def g(*, s=2): return s", "x * g()", "g.__kwdefaults__['s'] = 3"),
    "__class__": ("class A: s = 2\nclass B: s = 3\na = A()", "x * a.s", "a.__class__ = B"),
    "isinstance": ("s = 2", "x * isinstance(s, int)", "s = 2.0"),
    "an equal value of another type": ("s = 1", "x * len(str(s))", "s = True"),
    "identity": ("a = b = [1]", "x * (a is b)", "b = [1]"),
    "truth of a list": ("l = []", "x * (2 if l else 1)", "l.append(0)"),
    "__bool__": (BOX + "Box.__bool__ = lambda self: self.s > 2", "x * (2 if b else 1)", "b.s = 3"),
    "__len__": (BOX + "Box.__len__ = lambda self: self.s", "x * len(b)", "b.s = 3"),
    "__iter__": (BOX + "Box.__iter__ = lambda self: iter([self.s])", "x * sum(b)", "b.s = 3"),
    "__float__": (BOX + "Box.__float__ = lambda self: self.s / 1", "x * float(b)", "b.s = 3"),
    "__array__": (BOX + "Box.__array__ = lambda self, dtype=None, copy=None: np.array([self.s])", "x * np.sum(b)", "b.s = 3"),
    "__format__": (BOX + "Box.__format__ = lambda self, spec: str(self.s)", "x * int(f'{b}')", "b.s = 3"),
    "__eq__ in a list": (BOX + "Box.__eq__ = lambda self, n: self.s == n", "x * (3 in [b])", "b.s = 3"),
    "descriptor": (BOX + "class D:\n def __get__(self, *_): return b.s\nclass C: p = D()\nc = C()", "x * c.p", "b.s = 3"),
    "context manager": (BOX + "@contextlib.contextmanager\ndef c(): yield b.s\ndef g():\n with c() as s: return s", "x * g()", "b.s = 3"),
    "match": (BOX + "def g():\n match b:\n  case Box(s=2): return 1\n return 5", "x * g()", "b.s = 3"),
    "attrgetter": (BOX + "g = operator.attrgetter('s')", "x * g(b)", "b.s = 3"),
    "str.format of an attribute": (BOX, "x * int('{0.s}'.format(b))", "b.s = 3"),
    "key of sorted": ("s = 1", "x * sorted([1, 2], key=lambda n: s * n)[0]", "s = -1"),
    "map and reduce": ("s = 1", "x * functools.reduce(lambda a, n: a + n, map(lambda n: n * s, [1, 2]))", "s = 3"),
    "bound method of a dict": ("d = {'a': 1}; g = d.get", "x * g('a')", "d['a'] = 2"),
    "order of a dict": ("d = {'a': 1, 'b': 2}", "x * next(iter(d.values()))", "d['a'] = d.pop('a')"),
    "unpacked list": ("l = [1, 2]", "x * max(*l)", "l[0] = 5"),
    "unpacked dict": ("d = {'s': 2}\ng = lambda s: s", "x * g(**d)", "d['s'] = 3"),
    "nested list made an array": ("l = [[1.0]]", "x * np.array(l)[0]", "l[0][0] = 2.0"),
    "list as an operand": ("l = [1.0]", "x * l", "l[0] = 2.0"),
    "deep copy": ("import copy\nd = {'a': [1]}", "x * copy.deepcopy(d)['a'][0]", "d['a'][0] = 2"),
    "json": ("import json\nd = {'a': [1]}", "x * len(json.dumps(d))", "d['a'].append(2)"),
    "bytearray": ("a = bytearray([1])", "x * a[0]", "a[0] = 2"),
    "array reshaped in place": ("a = np.ones(4)", "x * len(a)", "a.resize((2, 2))"),
    "file read again": ("path.write_text('2')", "x * float(path.read_text())", "path.write_text('3')"),
    "file opened again": ("path.write_text('2')\ndef g():\n with open(path) as file: return float(file.read())", "x * g()", "path.write_text('3')"),
    "np.loadtxt": ("path.write_text('2')", "x * np.loadtxt(str(path))", "path.write_text('3')"),
    "file that appears": ("", "x * os.path.exists(str(path))", "path.write_text('3')"),
    "callback of SciPy's": ("s = 2", "x * scipy.optimize.brentq(lambda r: r - s, 0, 9)", "s = 3"),
    "read in a kept loop": (BOX + "def g(x):\n for _ in range(40): x = x + b.s\n return x", "g(x)", "b.s = 3"),
    "length of a kept loop": ("n = 40\ndef g(x):\n for _ in range(n): x = x + 1\n return x", "g(x)", "n = 41"),
    "read on one side of a branch": (BOX, "x * b.s if x > 0 else x", "b.s = 3"),
    "read in the body of a scan": (BOX, "tg.fori_loop(0, 3, lambda i, y: y * b.s, x)", "b.s = 3"),
    "read under vmap": (BOX, "tg.vmap(lambda y: y * b.s)(x)", "b.s = 3"),
    "read under checkpoint": (BOX, "tg.checkpoint(lambda y: y * b.s, x)", "b.s = 3"),
    "eval of a formula": ("s = 2", "eval('s * np.sin(x)')", "s = 3"),
    "eval of another formula": ("formula = 'x + 1'", "eval(formula, {'np': np}, {'x': x})", "formula = 'np.exp(x)'"),
    "eval of compiled code": (BOX + "code = compile('b.s * x', 'formula', 'eval')", "eval(code)", "b.s = 3"),
    "lambda made by eval": ("s = 2\ng = eval('lambda x: s * x')", "g(x)", "s = 3"),
    "second of two lambdas on a line": ("s = t = 2\ng, h = lambda x: x * s, lambda x: x + t", "g(x) - 3 * h(x)", "t = 3"),
    "lambda inside a lambda": ("s = 2\ng = lambda x: lambda y: x * s + y", "g(x)(1)", "s = 3"),
    "private name": ("class C:\n def __init__(self): self.__s = 2\n def g(self): return self.__s\nc = C()", "x * c.g()", "c._C__s = 3"),
}  # fmt: skip

# A first cell and the body of `f(x)`, whose result differs on every call with no later cell.
MOVING = {
    "a seeded distribution": ("d = scipy.stats.norm(); d.random_state = np.random.default_rng(0)", "x * d.rvs()"),
    "a distribution on NumPy's stream": ("np.random.seed(0)", "x * scipy.stats.norm.rvs(size=1)"),
    "a quasi-random sampler": ("d = scipy.stats.qmc.Halton(1, scramble=False)", "x * d.random(1)[0]"),
    "a frame's sample": ("np.random.seed(0); d = pd.Series(np.arange(99.0))", "x * d.sample(1).to_numpy()"),
    "Queue": ("q = queue.Queue()\nfor n in range(9): q.put(n)", "x * q.get()"),
    "SimpleQueue": ("q = queue.SimpleQueue()\nfor n in range(9): q.put(n)", "x * q.get()"),
    "deque": ("q = collections.deque(range(9))", "x * q.popleft()"),
    "heap": ("import heapq\nq = list(range(9))", "x * heapq.heappop(q)"),
    "generator": ("def count():\n yield from range(9)\ng = count()", "x * next(g)"),
    "bound __next__": ("g = iter(range(9)).__next__", "x * g()"),
    "mutable default": ("def g(seen=[]):\n seen.append(1)\n return len(seen)", "x * g()"),
    "callable object": ("class C:\n n = 0\n def __call__(self):\n  self.n += 1\n  return self.n\nc = C()", "x * c()"),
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


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Makes a notebook that defines `f`. Its cells may use `path`, `patch` and one environment variable."""
    monkeypatch.setenv("LAB_SCALE", "")  # so that it is put back
    monkeypatch.delenv("LAB_SCALE")

    def start(first, body, source=True):
        names = NAMES | {"x": Tensor([1.5]), "path": tmp_path / "scale.txt", "patch": monkeypatch.setattr}
        return notebook(f"{first}\ndef f(x): return {body}", source=source, **names)

    return start


@pytest.fixture(params=[True, False], ids=["source", "no source"])
def source(request):
    return request.param


def refusable(source):
    """A function with no source may be refused, but it may not be wrong."""
    return contextlib.nullcontext() if source else contextlib.suppress(tg.TraceError)


@pytest.mark.parametrize(("first", "body", "later"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed(first, body, later, source, start):
    cells = start(first, body, source)
    jitted, x = tg.jit(cells["f"]), cells["x"]
    with refusable(source):
        before = jitted(x).item()
        assert before == jitted(x).item() == pytest.approx(cells["f"](x).item())
        assert len(jitted.programs) == 1 or not source
        run_cell(later, cells, source=source)
        assert before != jitted(x).item() == pytest.approx(cells["f"](x).item())


@pytest.mark.parametrize(("first", "body"), MOVING.values(), ids=MOVING)
def test_what_moves_on_is_read_once_in_each_call(first, body, source, start):
    def results(wrap):
        cells = start(first, body, source)
        f = wrap(cells["f"])
        return [f(cells["x"]).item() for _ in range(4)]

    want = results(lambda f: f)
    assert len(set(want)) == 4
    with refusable(source):
        assert results(tg.jit) == pytest.approx(want)


@pytest.mark.parametrize(("first", "body", "later"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_what_does_not_matter_costs_no_trace(first, body, later, start):
    cells = start(first, body)
    jitted = tg.jit(cells["f"])
    jitted(cells["x"])
    run_cell(later, cells)
    assert jitted(cells["x"]).item() == pytest.approx(cells["f"](cells["x"]).item())
    assert len(jitted.programs) == 1


def test_each_call_is_logged(source, start):
    cells = start("import logging", "logging.info('called') or x", source)
    jitted = tg.jit(cells["f"])
    with refusable(source), transcript() as text:
        for _ in range(3):
            jitted(cells["x"])
        assert text.getvalue() == "INFO root called\n" * 3


KINDS = [
    "np.isscalar(x.sum())",
    "isinstance(x[0], float)",
    "isinstance(x, np.ndarray)",
    "isinstance(x, Tensor)",
    "type(x * 2) is np.ndarray",
    "hasattr(x, 'backward')",
    "isinstance(x.sum().item(), float)",
]


@pytest.mark.parametrize("make", [np.array, Tensor], ids=["array", "tensor"])
@pytest.mark.parametrize("question", KINDS)
def test_a_traced_value_is_of_the_kind_that_eager_code_sees(question, make, source, start):
    f, x = start("", f"x * (2 if {question} else 3)", source)["f"], make([1.5])
    with refusable(source):
        assert tg.jit(f)(x).item() == f(x).item()


def test_a_primitive_that_fails_on_made_up_values_gets_real_ones(source, start):
    first = """def solve(a):
    return scipy.optimize.brentq(lambda r: r * r - a, 1.5, 10)
root = tg.primitive(solve, lambda g, out, a: g / (2 * out))"""
    cells = start(first, "root(x)", source)
    jitted = tg.jit(tg.value_and_grad(cells["f"]))
    with refusable(source):
        assert [*jitted(np.array(4.0)), *jitted(np.array(25.0))] == pytest.approx([2, 0.25, 5, 0.1])


@pytest.mark.parametrize("options", [{}, {"modules": "numpy", "cse": True}], ids=["default", "cse"])
def test_lambdify(options):
    sympy = pytest.importorskip("sympy")
    a, b = sympy.symbols("a b")
    formulas = [sympy.sin(a * b) + sympy.exp(-a * b), sympy.sqrt(a) * sympy.pi + b**2]
    cells = notebook("def f(x): return g(x[0], x[1])")
    jitted = tg.jit(tg.grad(cells["f"]))
    for formula in formulas:
        cells["g"] = sympy.lambdify((a, b), formula, **options)
        for x in ([0.5, 2.0], [1.5, -1.0]):
            want = [float(formula.diff(name).subs({a: x[0], b: x[1]})) for name in (a, b)]
            assert jitted(np.array(x)) == pytest.approx(want)
    assert len(jitted.programs) <= len(formulas)


def test_two_lambdas_on_one_line():
    double, square = tg.jit(lambda x: x + x), tg.jit(lambda x: x * x)
    triple, quadruple = tg.jit(lambda x: x * 3), tg.jit(lambda x: x * 4)
    assert [f(Tensor(5.0)).item() for f in (square, double, quadruple, triple)] == [25, 10, 20, 15]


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


@pytest.fixture(params=["project", "lib/site-packages", "my-packages/lab"])
def write_module(request, tmp_path, monkeypatch):
    folder = tmp_path / request.param
    folder.mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        (folder / "lab_settings.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("lab_settings", None)


# A module, and a statement in it that changes what its `f(x)` gives.
MODULES = {
    "global": ("s = 2\ndef f(x): return x * s", "s = 3"),
    "dict": ("d = {'s': 2}\ndef f(x): return x * d['s']", "d['s'] = 3"),
    "config object": (BOX + "def f(x): return x * b.s", "b.s = 3"),
    "method": (BOX + "class C:\n def g(self, x): return x * b.s\nf = C().g", "b.s = 3"),
    "getter": ("s = 2\ndef get(): return s\ndef f(x): return x * get()", "s = 3"),
    "layer": ("from tapegrad import nn\ns = 2\n" + NET + " def forward(self, x): return x * s\nf = Net()", "s = 3"),
    "random generator": ("import numpy\ng = numpy.random.default_rng(0)\ndef f(x): return x * g.random()", "pass"),
    "generator": ("g = (n for n in range(9))\ndef f(x): return x * next(g)", "pass"),
    "counter": ("n = 0\ndef f(x):\n global n\n n += 1\n return x * n", "pass"),
}


@pytest.mark.parametrize("is_wrapped", [False, True], ids=["itself", "called from a cell"])
@pytest.mark.parametrize(("text", "later"), MODULES.values(), ids=MODULES)
def test_state_in_a_module_wherever_it_is_installed(text, later, is_wrapped, write_module):
    write_module(text)

    def results(wrap):
        sys.modules.pop("lab_settings", None)
        module = importlib.import_module("lab_settings")
        f = wrap(notebook("def f(x): return lab.f(x)", lab=module)["f"] if is_wrapped else module.f)
        before = [f(Tensor(1.0)).item() for _ in range(2)]
        exec(later, vars(module))
        return [*before, f(Tensor(1.0)).item()]

    want = results(lambda f: f)
    assert want[1] != want[2] and results(tg.jit) == pytest.approx(want)


EDITS = {
    "another constant": "s = 2\ndef f(x):\n    return x * s + 7\n",
    "another operator": "s = 2\ndef f(x):\n    return x * s - 1\n",
    "lines moved": "def g(x):\n    return -x\ns = 2\ndef f(x):\n    return x * s + 1\n",
    "half written": "s = 2\ndef f(x:\n",
    "emptied": "",
}


@pytest.mark.parametrize("edited", EDITS.values(), ids=EDITS)
def test_a_file_that_was_edited_after_import_is_not_believed(edited, write_module):
    write_module("s = 2\ndef f(x):\n    return x * s + 1\n")
    module = importlib.import_module("lab_settings")
    write_module(edited)
    jitted = tg.jit(module.f)
    with refusable(source=False):
        assert jitted(Tensor(1.0)).item() == 3
        module.s = 3
        assert jitted(Tensor(1.0)).item() == 4


def test_a_module_that_is_reloaded(write_module):
    write_module("def f(x): return x + 1")
    module = importlib.import_module("lab_settings")
    jitted = tg.jit(lambda x: module.f(x))
    assert jitted(Tensor(1.0)).item() == 2
    write_module("def f(x): return x + 10 if x > 0 else x")
    importlib.reload(module)
    assert jitted(Tensor(1.0)).item() == 11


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


def test_a_function_with_no_source_takes_a_layers_weights_as_inputs():
    names = {"layer": nn.Linear(3, 3)}
    exec("def f(x): return getattr(layer(x), 'sum')()", names)
    compiled, x = tg.jit(names["f"]), tg.ones(3)
    for _ in range(3):
        np.testing.assert_allclose(compiled(x).item(), names["f"](x).item(), atol=1e-5)
        names["layer"].bias.data += 1
    assert len(compiled.programs) == 1

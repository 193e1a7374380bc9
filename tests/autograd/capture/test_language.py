"""Python's statements, containers and standard library mean under `jit` what they mean in eager code."""

# ruff: noqa: E501 (a case reads best on one line)

import sys

import pytest
from cells import assert_same, story, table

import tapegrad as tg

# A case defines `f`, and may replace `call`.
FIRST_CELL = """
import argparse, bisect, collections, contextlib, contextvars, dataclasses, enum, functools, heapq, io, itertools
import math, operator, os, pathlib, random, sys, threading, types, typing
model = nn.MLP([3, 4, 1]).to("float64")

def batch(i):
    return np.sin(np.arange(24.0).reshape(8, 3) * (i + 1.3) + i)

def train(x):
    model.zero_grad()
    model(x).sum().backward()
    optim.SGD(model.parameters(), lr=0.1).step()

def call(i):
    return f(batch(i))
"""

CASES = table("""
## a new object is printed and then changed
@dataclasses.dataclass
class C:
    n: int
@jit
def f(x):
    c = C(1)
    print(c)
    c.n = 2
    s = repr(c)
    c.n = 3
    return s
## a new deque is printed and then changed
@jit
def f(x):
    d = collections.deque([1])
    print(d)
    d.append(2)
    c = collections.Counter('aab')
    print(c)
    c['a'] += 4
    return 1
## a new list is kept and then changed
log = []
@jit
def f(x):
    r = [1]
    log.append(r)
    r.append(x.sum())
    return len(log)
def call(i):
    return (f(batch(i)), log)
## text is made of an object that changes
class C:
    n = 0
    def __str__(self):
        return f'n={self.n}'
c = C()
@jit
def f(x):
    a = str(c)
    c.n += 1
    print(a, c)
    c.n += 1
    return a
## each returned closure has its own variable
@jit
def f(x):
    n = 0
    def g():
        nonlocal n
        n += 1
        return n
    return g
def call(i):
    g = f(batch(i))
    return (g(), g())
## each returned closure has its own list
@jit
def f(x):
    l = []
    return lambda: (l.append(1), len(l))[1]
def call(i):
    return f(batch(i))()
## a returned function has a traced default
@jit
def f(x):
    return lambda s=x.sum(): s
def call(i):
    return f(batch(i))()
## a window in a deque
d = collections.deque(maxlen=2)
@jit
def f(x):
    d.append(float(x.sum()))
    return sum(d) / len(d)
## a Counter counts items
c = collections.Counter()
@jit
def f(x):
    c.update(['a', 'b', 'a'])
    c['z'] += 1
    return (c.most_common(1), c.total())
def call(i):
    return (f(batch(i)), dict(c))
## a Counter adds a dict
c = collections.Counter()
@jit
def f(x):
    c.update({'a': 2})
    c.subtract({'b': 1})
def call(i):
    return (f(batch(i)), dict(c))
## an OrderedDict is reordered between calls
c = collections.OrderedDict(a=1.0, b=2.0)
@jit
def f(x):
    return ([k for k in c], list(c.values()))
def call(i):
    c.move_to_end(next(iter(c)))
    return f(batch(i))
## the first key of a dict is moved to its end
c = dict(a=1.0, b=2.0)
@jit
def f(x):
    k = next(iter(c))
    v = c.pop(k)
    c[k] = v
    return x.sum() * v
def call(i):
    return (f(batch(i)), list(c))
## a list grows while a loop goes through it
@jit
def f(x):
    q = [1]
    for a in q:
        if a < 5:
            q.append(a + 1)
    return q
## a loop stores to the items ahead of it
w = [1.0, 2.0, 3.0]
@jit
def f(x):
    t = 0
    for i, a in enumerate(w):
        if i < 2:
            w[i + 1] = a + w[i + 1]
        t += a
    return t
## a heap from outside
h = []
@jit
def f(x):
    heapq.heappush(h, float(x.sum()))
    return h[0]
## a new heap
@jit
def f(x):
    h = []
    heapq.heappush(h, 3)
    heapq.heappush(h, 1)
    return x.sum() * h[0]
## insort
h = []
@jit
def f(x):
    bisect.insort(h, 3)
    return 1
def call(i):
    return (f(batch(i)), list(h))
## operator.setitem
h = {'a': 0}
@jit
def f(x):
    operator.setitem(h, 'b', 3)
    return 1
def call(i):
    h.pop('b', 0)
    return (f(batch(i)), dict(h))
## methodcaller
class C:
    n = 0
    def up(self):
        self.n += 1
c = C()
@jit
def f(x):
    operator.methodcaller('up')(c)
    return x.sum()
def call(i):
    return (f(batch(i)), c.n)
## attrgetter
cfg = types.SimpleNamespace(a=1.0)
g = operator.attrgetter('a')
@jit
def f(x):
    return x.sum() * g(cfg)
def call(i):
    cfg.a += 1
    return f(batch(i))
## replace and asdict
@dataclasses.dataclass
class C:
    a: float
    b: object = None
c = C(1.0)
@jit
def f(x):
    d = dataclasses.replace(c, b=x.sum())
    return dataclasses.asdict(d)
def call(i):
    c.a += 1
    return f(batch(i))
## a dataclass with every option
@dataclasses.dataclass(slots=True, kw_only=True)
class C:
    a: float
    s: dataclasses.InitVar[float] = 2.0
    l: list = dataclasses.field(default_factory=list)
    z: float = dataclasses.field(init=False)
    def __post_init__(self, s):
        self.z = self.a * s
        self.l.append(1)
@jit
def f(x):
    return C(a=x.sum())
def call(i):
    c = f(batch(i))
    return (c.a, c.z, c.l)
## a named tuple is replaced
class P(typing.NamedTuple):
    a: float
    b: float = 2.0
    def n(self):
        return self.a * self.b
p = P(1.0)
@jit
def f(x):
    global p
    p = p._replace(a=p.n() + x.sum())
    q = P._make([1, x.max()])
    return (p._asdict(), q.n(), p.b)
## a named tuple has its own constructor
class P(collections.namedtuple('P', 'a b')):
    def __new__(c, a):
        return super().__new__(c, a, a * K)
K = 1
@jit
def f(x):
    return P(x.sum()).b
def call(i):
    global K
    K += 1
    return f(batch(i))
## an enumeration has a property
class M(enum.Enum):
    A = 1
    B = 2
    @property
    def k(self):
        return K * self.value
    def m(self):
        return K
K = 1
@jit
def f(x):
    return x.sum() * M.A.k
def call(i):
    global K
    K += 1
    return f(batch(i))
## an enumeration holds a list
class M(enum.Enum):
    A = [1.0]
@jit
def f(x):
    return x.sum() * M.A.value[0]
def call(i):
    M.A.value[0] += 1
    return f(batch(i))
## an enumeration is matched
class M(enum.Enum):
    A = 1
    B = 2
    def m(self):
        return K
K = 1
@jit
def f(x, m):
    match m:
        case M.A:
            return x.sum() * m.m()
        case _:
            return (M(1).name, M['B'].value, [a.name for a in M], len(M))
def call(i):
    global K
    K += 1
    return f(batch(i), M(1 + i % 2))
## an exception of the user's makes its message
class E(Exception):
    def __init__(self, v):
        super().__init__(f'bad {v}')
        self.v = v
@jit
def f(x):
    try:
        raise E(x.sum())
    except E as e:
        return (e.v, str(e))
## raise from
@jit
def f(x):
    try:
        {}['a']
    except KeyError as e:
        raise ValueError('no') from e
def call(i):
    try:
        f(batch(i))
    except ValueError as e:
        return (repr(e.__cause__), repr(e.__context__))
## an iterator is started again
data = [1.0, 2.0]
it = iter(data)
@jit
def f(x):
    global it
    try:
        b = next(it)
    except StopIteration:
        it = iter(data)
        b = next(it)
    return x.sum() * b
def call(i):
    return (f(batch(i)), f(batch(i)))
## a generator is started again
def gen():
    yield 1.0
    yield 2.0
it = gen()
@jit
def f(x):
    global it
    b = next(it, None)
    if b is None:
        it = gen()
        b = next(it)
    return x.sum() * b
def call(i):
    return (f(batch(i)), f(batch(i)))
## a random generator is made on the first call
class S:
    rng = None
s = S()
@jit
def f(x):
    if s.rng is None:
        s.rng = np.random.default_rng(0)
    return x.sum() + s.rng.normal()
## the streams are seeded inside
@jit
def f(x):
    a = np.random.rand()
    np.random.seed(3)
    random.seed(2)
    return x.sum() + np.random.rand() + a + random.random()
## contextmanager
st = []
@contextlib.contextmanager
def cm(k):
    global K
    old = K
    K = k
    print('in')
    try:
        yield k
    finally:
        K = old
        print('out')
K = 1
@jit
def f(x):
    with cm(3) as a, cm(4):
        y = x.sum() * K * a
    return y * K
## managers that swallow an error
@contextlib.contextmanager
def cm():
    try:
        yield
    except KeyError:
        print('sw')
@jit
def f(x):
    with cm():
        {}['a']
    with contextlib.suppress(ZeroDivisionError):
        1 / 0
    with contextlib.nullcontext(3) as a:
        return x.sum() * a
## ExitStack
@jit
def f(x):
    with contextlib.ExitStack() as s:
        s.enter_context(tg.no_grad())
        s.callback(print, 'bye')
        y = model(x)
    return (y.requires_grad, model(x).requires_grad)
## redirect_stdout
@jit
def f(x):
    b = io.StringIO()
    with contextlib.redirect_stdout(b):
        print(x.sum().round(3))
    print('after')
    return b.getvalue()
## a stream is read after a print to it
b = io.StringIO()
@jit
def f(x):
    print('a', file=b)
    return [b.getvalue()]
## a lock is released when the program raises
L = threading.Lock()
@jit
def f(x):
    with L:
        assert x.sum() > 0.2
        return x.sum()
def call(i):
    try:
        r = f(batch(i))
    except AssertionError:
        r = 0
    k = L.locked()
    if k:
        L.release()
    return (r, k)
## a generator is left early
def gen():
    try:
        yield 1
        yield 2
    finally:
        print('closed')
@jit
def f(x):
    for a in gen():
        break
    print('after')
    return x.sum()
## send
def gen():
    t = 0
    while True:
        v = (yield t)
        t = t + v
@jit
def f(x):
    g = gen()
    next(g)
    g.send(x.sum())
    return g.send(1)
## yield from gives a result
def a():
    yield 1
    return 5
def b():
    r = (yield from a())
    yield r
@jit
def f(x):
    return list(b())
## no_grad ends with its generator
def gen(x):
    with tg.no_grad():
        yield model(x)
@jit
def f(x):
    y = next(gen(x))
    return (y.requires_grad, model(x).requires_grad)
## assignment expressions
@jit
def f(x):
    t = 0
    r = [(t := (t + a)) for a in x[0]]
    return (r, t, [y for a in range(4) if (y := (a * 2)) > 2], y)
## closures in a comprehension
@jit
def f(x):
    fs = [lambda: i for i in range(3)]
    gs = [lambda i=i: i for i in range(3)]
    return [g() for g in fs + gs]
## an inner function declares a global
K = 1
@jit
def f(x):
    K = 5
    def g():
        global K
        K += 1
        return K
    return (g(), K)
## del of what is not there
@jit
def f(x):
    a = 1
    del a
    try:
        a
    except NameError:
        r = 1
    try:
        del a
    except NameError:
        r += 1
    try:
        del model.zzz
    except AttributeError:
        r += 1
    return r
## the name of an exception ends with its block
@jit
def f(x):
    e = 1
    try:
        1 / 0
    except Exception as e:
        pass
    return 'e' in locals()
## ways of formatting
@jit
def f(x):
    return ('%.3f %s' % (x.sum(), 'a'), '{a:.2f}'.format(a=x.max()), f'x.sum()={x.sum():.2f}', f'{x.min():{8}.{2}f}|' + 'a', ', '.join((f'{v:.1f}' for v in x[0])).upper())
## a sort by the user's comparison
class C:
    def __init__(self, a):
        self.a = a
    def __lt__(self, o):
        return self.a < o.a
a, b = (C(1), C(2.5))
@jit
def f(x):
    l = [a, b]
    l.sort()
    return l[0] is a
def call(i):
    a.a += 1
    return f(batch(i))
## match on traced values
@jit
def f(x):
    match x.sum().item():
        case float():
            a = 1
        case _:
            a = 2
    match x:
        case np.ndarray():
            b = 1
        case _:
            b = 2
    match int(x[0, 0] > 0):
        case 0:
            c = 5
        case 1:
            c = 6
    return (a, b, c)
## an attribute of a function
def g():
    g.n += 1
    return g.n
g.n = 0
@jit
def f(x):
    return x.sum() * g()
## a default that is a list
def g(a, m=[]):
    m.append(a)
    return len(m)
@jit
def f(x):
    return x.sum() * g(1)
## a class counts its objects
class C:
    n = 0
    def __init__(self):
        C.n += 1
        type(self).m = self.n
        self.i = C.n
@jit
def f(x):
    return x.sum() * C().i * C.m
## a property of a metaclass
class M(type):
    @property
    def k(c):
        return K
class C(metaclass=M): pass
K = 1
@jit
def f(x):
    return x.sum() * C.k
def call(i):
    global K
    K += 1
    return f(batch(i))
## a class is subscripted
class C:
    def __class_getitem__(c, k):
        return K
K = 1
@jit
def f(x):
    return x.sum() * C[0]
def call(i):
    global K
    K += 1
    return f(batch(i))
## a descriptor on a class
class cp:
    def __init__(self, f):
        self.f = f
    def __get__(self, o, c):
        return self.f(c)
class C:
    @cp
    def k(c):
        return 2
@jit
def f(x):
    return x.sum() * C.k
## a cache is made inside
@jit
def f(x):
    @functools.cache
    def fib(n: int) -> int:
        return n if n < 2 else fib(n - 1) + fib(n - 2) * K
    return x.sum() * fib(10)
K = 1
def call(i):
    global K
    K += 1
    return f(batch(i))
## stores through __dict__
class C: pass
c = C()
c.a = 0
@jit
def f(x):
    c.__dict__.update(a=c.a + 1)
    r = c.a
    c.b = x.sum()
    return (r, vars(c)['b'])
## a dict with attributes
class D(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__
m = D(k=1.0)
@jit
def f(x):
    m.k += 1
    return x.sum() * m.k
## an argparse namespace
m = argparse.Namespace(k=1.0, n=0)
@jit
def f(x):
    m.n += 1
    m.l = x.sum()
    return x.sum() * m.k * m.n + m.l
def call(i):
    m.k += 1
    return f(batch(i))
## a thread's own state
m = threading.local()
m.n = 0
@jit
def f(x):
    m.n += 1
    return x.sum() * m.n
## a context variable is set
v = contextvars.ContextVar('v', default=1)
@jit
def f(x):
    t = v.set(3)
    y = x.sum() * v.get()
    v.reset(t)
    return y * v.get()
## itertools on traced values
@jit
def f(x):
    return (list(itertools.accumulate(x[0])), [a * b for a, b in itertools.pairwise(x[1])], functools.reduce(operator.add, x), math.prod(x[0]), list(itertools.chain.from_iterable([[1], [2]])))
## chain looks into lists
ls = [[1.0], [2.0]]
@jit
def f(x):
    return x.sum() * sum(itertools.chain.from_iterable(ls))
def call(i):
    ls[0][0] += 1
    return f(batch(i))
## dict looks into pairs
ls = [['a', 1.0]]
@jit
def f(x):
    return x.sum() * dict(ls)['a']
def call(i):
    ls[0][1] += 1
    return f(batch(i))
## starmap looks into lists
ls = [[2.0, 1.0]]
@jit
def f(x):
    return x.sum() * sum(itertools.starmap(pow, ls))
def call(i):
    ls[0][1] += 1
    return f(batch(i))
## filter looks into lists
ls = [[], [1]]
@jit
def f(x):
    return len(list(filter(None, ls)))
def call(i):
    ls[0].append(1) if i == 2 else 0
    return f(batch(i))
## sys.exit on a traced value
@jit
def f(x):
    try:
        if x.sum() > 0.3:
            print('bye')
            sys.exit(3)
    finally:
        print('fin')
    return x.sum()
def call(i):
    try:
        return f(batch(i))
    except SystemExit as e:
        return e.code
## a SystemExit that is not reached
@jit
def f(x):
    if x.sum() > 1000000000.0:
        raise SystemExit('diverged')
    return x.sum()
## a KeyError for some arguments
d = {1: 2.0}
@jit
def f(x, i):
    try:
        k = d[i]
    except KeyError:
        k = 0.0
    return x.sum() * k
def call(i):
    return f(batch(i), i)
## an IndexError for some arguments
d = [1.0, 2.0, 3.0]
@jit
def f(x, i):
    try:
        k = d[i]
    except IndexError:
        k = 0.0
    return x.sum() * k
def call(i):
    return f(batch(i), i)
## a ZeroDivisionError for some arguments
@jit
def f(x, i):
    try:
        k = 1 / (i - 2)
    except ZeroDivisionError:
        k = 0.0
    return x.sum() * k
def call(i):
    return f(batch(i), i)
## getattr with a default on another library's object
@jit
def f(x):
    return getattr(pathlib.Path('a'), 'zzz', 3)
## suppress around a traced assert
@jit
def f(x):
    with contextlib.suppress(AssertionError):
        assert x.sum() < 0.6
        return x.sum()
    return x.max()
## a manager swallows a traced raise
class M:
    def __enter__(self):
        pass
    def __exit__(self, *a):
        print('exit', a[0])
        return True
@jit
def f(x):
    y = x.sum()
    with M():
        if y > 0.6:
            raise ValueError
        y = y * 2
    return y
## finally after a traced raise
@jit
def f(x):
    try:
        if x.sum() > 0.6:
            raise ValueError
    finally:
        print('fin')
def call(i):
    try:
        f(batch(i))
    except ValueError:
        return 1
## a loop prints a new object
@dataclasses.dataclass
class C:
    a: object
@jit
def f(x):
    y = x.sum()
    for i in range(200):
        y = y * 0.99
        if i % 100 == 0:
            print(C(round(float(y), 3)))
    return y
## a callback holds a number that changes
import scipy.optimize as so
k = 1.0
@jit
def f(x):
    c = k * 2
    return x.sum() * so.brentq(lambda t: t * t - c, 0, 10)
def call(i):
    global k
    k += 1
    return f(batch(i))
## a callback holds the variable of a loop
import scipy.optimize as so
@jit
def f(x):
    r = []
    for c in (2.0, 3.0):
        r.append(so.brentq(lambda t: t * t - c, 0, 10))
    return (x.sum() * r[0], r[1])
## vectorize and frompyfunc
k = 1.0
v = np.vectorize(lambda v: v * k)
u = np.frompyfunc(lambda v: v * k, 1, 1)
@jit
def f(x):
    return (x * v(np.ones(3)), float(u(1.0)))
def call(i):
    global k
    k += 1
    return f(batch(i))
## a pool of threads
from concurrent.futures import ThreadPoolExecutor
@jit
def f(x):
    with ThreadPoolExecutor(2) as p:
        r = list(p.map(lambda a: a * 2.0, [1, 2]))
    return x.sum() * r[1]
## another library's iterator is summed
import heapq
@jit
def f(x):
    return x.sum() * sum(heapq.merge([1.0], [2.0]))
## an attribute of a float
class U(float):
    def d(self):
        return self * K
K = 1
__u = U(2.0)
@jit
def f(x):
    return x.sum() * __u.d() * __u.extra
def call(i):
    __u.extra = i + 1.0
    return f(batch(i))
## an attribute of an array
class A(np.ndarray): pass
a = np.ones(3).view(A)
@jit
def f(x):
    return x.sum() * a.k
def call(i):
    a.k = i + 1.0
    return f(batch(i))
## an attribute of a jitted function
g = tg.jit(lambda x: x)
@jit
def f(x):
    return x.sum() * getattr(g, 'k', 1.0)
def call(i):
    if i >= 2:
        g.k = 3.0 + i
    return f(batch(i))
## an attribute of an exception
e = ValueError()
e.k = 1.0
@jit
def f(x):
    return x.sum() * e.k
def call(i):
    e.k += 1
    return f(batch(i))
## a subclass's reflected operator
class A:
    def __add__(self, o):
        return 1
class B(A):
    def __radd__(self, o):
        return 2
@jit
def f(x):
    return A() + B()
## total_ordering
@functools.total_ordering
class A:
    def __init__(self, a):
        self.a = a
    def __eq__(self, o):
        return self.a == o.a
    def __lt__(self, o):
        return self.a < o.a
@jit
def f(x):
    return A(x.sum()) >= A(0.6)
## any stops short of a print
@jit
def f(x):
    def g(v):
        print('g')
        return v > 0.5
    return any((g(v) for v in x[0]))
## keywords named as the interpreter's own parameters
def g(self, function, interpreter=1):
    return self * function * interpreter
@jit
def f(x):
    return (g(self=x.sum(), function=2, interpreter=3), dict(self=1, function=2, interpreter=3), '{function}'.format(function=x.shape, self=1), '{function:.2f}'.format(function=x.sum()))
## deep recursion
def shrink(n, x):
    return x if n == 0 else shrink(n - 1, x * 0.99)
@jit
def f(x):
    return shrink(500, x.sum())
## a loop over the end of a log
rows = []
@jit
def f(x):
    rows.append({'loss': float(x.sum())})
    return np.mean([row['loss'] for row in rows[-3:]])
## another library is given a generator
@jit
def f(x):
    return x.sum() * sum(heapq.nlargest(2, (k * 1.0 for k in range(5))))
## another library is given a zip
import csv
@jit
def f(x):
    csv.writer(sys.stdout).writerows(zip('abc', x[0].tolist()))
## cast gives the very object
@jit
def f(x):
    items = [x.sum()]
    typing.cast(typing.TypeVar('T'), items).append(1)
    return items
## a dict that mirrors its attributes
class Settings(dict):
    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        super().__setitem__(name, value)
settings = Settings()
settings.calls = 0
@jit
def f(x):
    settings.calls += 1
    return x.sum() * settings['calls']
## a frozen object is filled as attrs does it
class Frozen:
    def __init__(self, total):
        object.__setattr__.__get__(self)('total', total)
@jit
def f(x):
    return Frozen(x.sum()).total
## another library is given a new object that holds a traced value
import queue
results = queue.Queue()
@jit
def f(x):
    return results.put(types.SimpleNamespace(loss=float(x.sum())))
def call(i):
    return f(batch(i)), results.get().loss
## a file is loaded after it is saved
@jit
def f(x):
    np.save(folder + '/x.npy', x)
    return np.load(folder + '/x.npy').sum()
## an error from a call with no result is caught
@jit
def f(x):
    try:
        os.remove(folder + '/missing')
    except OSError:
        print('missing')
## print options hold for the prints in their block
@jit
def f(x):
    with np.printoptions(precision=2):
        print(x[0])
    print(x[1])
""")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_call_does_what_eager_code_does(case, tmp_path):
    cells = [FIRST_CELL, f"folder = {str(tmp_path)!r}", case]
    _, want = story(cells, 4, compiled=False)
    _, got = story(cells, 4, compiled=True)
    assert_same(got, want)


OUT_OF_ORDER = table("""
## a generator reads what has been stored
k = 0
def gen():
    while True:
        yield float(k)
g = gen()
@jit
def f(x):
    global k
    k += 1
    return x.sum() * next(g)
## a generator reads a model that has been trained
def gen():
    while True:
        yield model(batch(0)).sum().item()
g = gen()
@jit
def f(x):
    train(x)
    return next(g) * x.sum()
## a cached function reads what has been stored
k = 0
@functools.lru_cache(maxsize=0)
def g():
    return float(k)
@jit
def f(x):
    global k
    k += 1
    return x.sum() * g()
## a callback reads what has been stored
import scipy.optimize as so
k = 1.0
@jit
def f(x):
    global k
    k += 1
    return x.sum() * so.brentq(lambda t: t * t - k, 0, 10)
## a callback counts
import scipy.optimize as so
@jit
def f(x):
    n = 0
    def g(t):
        nonlocal n
        n += 1
        return t * t - 2
    return (x.sum() * so.brentq(g, 0, 10), n)
## a callback appends
import scipy.optimize as so
@jit
def f(x):
    l = []
    def g(t):
        l.append(t)
        return t * t - 2
    return (x.sum() * so.brentq(g, 0, 10), len(l))
""")


@pytest.mark.parametrize("case", OUT_OF_ORDER.values(), ids=OUT_OF_ORDER)
def test_code_that_another_library_would_run_out_of_turn_is_refused(case):
    story([FIRST_CELL, case], 1, compiled=False)
    with pytest.raises(tg.TraceError, match=r"must run before the program|another library calls"):
        story([FIRST_CELL, case], 1, compiled=True)


PACKAGE = """
class Tally:
    def __init__(self):
        self.reset()
    def reset(self):
        self.total = 0.0
    def add(self, x):
        self.total = self.total + x
"""

USES_PACKAGE = """
@jit
def f(x):
    import tallies
    tally = tallies.Tally()
    tally.add(x.sum())
    return 2 * tally.total
"""


def test_an_installed_package_changes_a_new_object_at_once(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "tallies.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(folder)
    try:
        want, got = (story([FIRST_CELL, USES_PACKAGE], 3, compiled=compiled)[1] for compiled in (False, True))
    finally:
        sys.modules.pop("tallies", None)
    assert_same(got, want)

"""A write to an array, a list or a dict shows under all its names, also after a loop or a branch."""

import pytest
from cells import table
from twins import agreeing, assert_kept

import tapegrad as tg

KEPT = table("""
## a write after a rebinding on one side
def f(p):
    x, v = p[0] * 1, p[1] * 1
    for t in range(30):
        x += 0.1 * v
        if x[0] < 0:
            v = -v
        v += 0.1 * p[2]
    return (x**2).sum()
## buffers that swap
def f(p):
    u = p[:, 0] * 1
    v = u * 0
    for t in range(21):
        v[1:-1] = np.sin(u[2:] + u[:-2])
        u, v = v, u
    return (u * u).sum() + v.sum()
## rows
def f(p):
    x = np.concatenate([p, p, p])
    for row in x:
        row *= 2
    return x.sum()
## rows that are swapped through views
def f(p):
    x = np.concatenate([p, p, p])
    for i in range(23):
        x[i], x[i + 1] = x[i + 1], x[i]
    return (x * np.arange(24)[:, None]).sum()
## a transpose
def f(p):
    a = p[:3] * 1
    b = a.T
    for i in range(20):
        a[0, 1] += b[0, 1] * 0.1
        b[0, 1] *= 0.9
    return a.sum()
## a helper returns its argument
def up(v, d):
    v += d
    return v
def f(p):
    a = p[0] * 1
    b = a
    for t in range(20):
        b = up(b, p[1] * 0.1)
    return a.sum() + 2 * b.sum()
## a view that is written on one side
def f(p):
    x = p * 1
    r = x[1]
    for t in range(12):
        if x[t % 8, 0] > 0:
            r *= 0.9
        else:
            x[t % 8] = np.sin(r)
    return (x**2).sum()
## an element is a copy
def f(p):
    x = p * 1
    path = []
    for t in range(20):
        x *= 0.9
        path.append(x[0, 1])
    return np.stack(path).sum()
## a write after a while with an if
def f(p):
    u = p[0] * 1
    b = abs(p[1, 1]) + 1
    while b > 0.3:
        b = b * 0.6
        if p[0, 1] * b > 0:
            u = np.sin(u)
    u[1] = 5
    return u.sum()
## a write on one side and a new array on another
def f(p):
    u, v = p[0] * 1, p[1] * 1
    for i in range(17):
        if p[i % 8, 1] > 0.5:
            u[1] = 0.3
        elif p[i % 8, 0] > 0:
            u = np.sin(u)
            u[1:] = np.sin(v)[:2]
        else:
            v *= np.sin(u)
    return u @ v
""")

# Eager code has one object here, where a compiled loop or branch would have two.
SHARED = table("""
## the previous value is the same array
def f(p):
    x = p[0] * 1
    d = 0.0
    for t in range(20):
        old = x
        x += 0.1 * np.sin(x)
        d = d + (x - old).sum()
    return d + old.sum()
## the best so far is the same array
def f(p):
    x = p[0] * 1
    best = x
    bl = 9.0
    for t in range(20):
        x -= 0.3 * np.sin(5 * x)
        loss = (x**2).sum()
        if loss < bl:
            best, bl = x, loss
    return best.sum()
## a view is appended
def f(p):
    x = p * 1
    path = []
    for t in range(20):
        x *= 0.9
        path.append(x[0])
    return np.stack(path).sum()
## a row is appended and written to later
def f(p):
    x = p * 1
    path = []
    for t in range(20):
        path.append(x[t % 8])
        x[(t + 3) % 8] *= 0.5
    return np.stack(path).sum()
## the last row
def f(p):
    x = np.concatenate([p, p, p])
    for row in x:
        s = row.sum()
    row[:] = 7
    return x.sum()
## a window is carried
def f(p):
    x = p.ravel() * 1
    w = x[:3]
    s = 0.0
    for i in range(19):
        x[i] *= 2
        s = s + w.sum()
        w = x[i + 1 : i + 4]
    return s
## a write to one of two rows
def f(p):
    x = p * 1
    r = x[0] if p[0, 1] > 0 else x[1]
    r *= 3
    return x.sum()
## a write to the base of one of two rows
def f(p):
    x = p * 1
    r = x[0] if p[0, 1] > 0 else x[1]
    x *= 3
    return r.sum()
## a while that may make no pass
def f(p):
    a = p[0] * 1
    b = a
    while b[1] > 0.1:
        b = b * 0.5
    b += 1
    return a.sum()
## an array that is read from a list
def f(p):
    items = [p[0] * 1, p[1] * 1]
    s = 0.0
    for i in range(21):
        r = items[i % 2]
        items[0] *= 0.9
        s = s + r.sum()
    return s
## an item of a comprehension
def f(p):
    path = [p[0] * t for t in range(20)]
    path[2][0] = 5
    path[-1] *= 2
    for r in path:
        r += 1
    return np.stack(path).sum()
## one of two lists
def f(p):
    a, b = [p[0, 0]], [p[1, 1]]
    c = a if p[0, 1] > 0 else b
    c[0] = c[0] * 5
    return a[0] + 2 * b[0]
## an append to one of two lists
def f(p):
    a, b = [p[0, 0]], [p[1, 1]]
    (a if p[0, 1] > 0 else b).append(p[2, 2])
    return sum(a) + 2 * sum(b)
## one of two dicts
def f(p):
    a, b = {"x": p[0, 0]}, {"x": p[1, 1]}
    c = a if p[0, 1] > 0 else b
    a["x"] = p[3, 1]
    return c["x"]
## lists that swap
def f(p):
    a, b = [p[0, 0], p[0, 1]], [p[1, 1], p[2, 2]]
    keep = a
    for t in range(21):
        b[0] = np.sin(a[1])
        b[1] = a[0] + 0.1
        a, b = b, a
    return keep[0] + 2 * a[0] + 3 * b[1]
## a dict that the first pass changes
def f(p):
    s = {"x": p[0, 1]}
    t = s
    for i in range(20):
        s["x"] = s["x"] + 1
        s = {"x": s["x"] * 0.5}
    return t["x"] + s["x"]
## a new list with two names
def f(p):
    if p[0, 1] > 0:
        a = b = [p[0, 0]]
    else:
        a = b = [p[1, 1]]
    a[0] = p[2, 2]
    return b[0]
## is
def f(p):
    a = p * 1
    b = a
    if p[0, 1] > 0:
        b = a * 2
    return p.sum() * (2 if b is a else 3)
## an item of a list that a loop sets others of
def f(p):
    items = [p[i] * 1 for i in range(3)]
    a = items[0]
    for t in range(12):
        items[1 + t % 2] = np.sin(items[t % 3])
    a += 1
    return np.stack(items).sum()
## a ufunc's positional output
def f(p):
    a = np.ones(3)
    s = p[0, 1]
    for t in range(12):
        np.multiply(a, 2, a)
        s = s * 0.9 + a[0]
    return s
## operator.setitem on one side
import operator
def f(p):
    a = [3, 4]
    if p[0, 1] > 0:
        operator.setitem(a, 0, 7)
        list.append(a, 1)
    return (a[0] + len(a)) * p[1, 1]
""")

FROM_OUTSIDE = table("""
## arguments that swap
U, W = np.arange(8.0), np.ones(8)
def f(u, v):
    for t in range(21):
        v[1:-1] = 0.5 * (u[2:] + u[:-2]) + 0.1
        u, v = v, u
    return u.sum()
def call(i):
    return step(U, W), U.copy(), W.copy()
## globals that swap
U, W = np.arange(8.0), np.ones(8)
def f(p):
    global U, W
    for t in range(21):
        W[1:-1] = 0.5 * (U[2:] + U[:-2]) + p[0, 1]
        U, W = W, U
    return U.sum()
U0, W0 = U, W
def call(i):
    return step(sample(i)), U.copy(), W.copy(), U0.copy(), W0.copy(), U is U0
## an argument on one side
def f(p):
    r = p if p[0, 1] > 0 else p * 2
    r += 1
def call(i):
    x = sample(i)
    step(x)
    return x
## one of two dicts
A, B = {"n": 0}, {"n": 0}
def f(p):
    c = A if p[0, 1] > 0 else B
    c["n"] += 1
def call(i):
    step(sample(i))
    return dict(A), dict(B)
## one of two lists
A, B = [], []
def f(p):
    c = A if p[0, 1] > 0 else B
    c.append(1)
def call(i):
    step(sample(i))
    return list(A), list(B)
## one of two arrays
A, B = np.zeros(3), np.ones(3)
def f(p):
    c = A if p[0, 1] > 0 else B
    c += p[1]
def call(i):
    step(sample(i))
    return A.copy(), B.copy()
## one of two parameters
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
def f(p):
    w = a if p[0, 1] > 0 else b
    with tg.no_grad():
        w -= p[1]
    return a.detach() * 1, b.detach() * 1
## the order of a dict's keys
def f(d, p):
    v = d.pop("a")
    d["a"] = v * p[0, 1]
def call(i):
    d = {"a": 1.0, "b": 2.0}
    step(d, sample(i))
    return d
## a list that is reversed
def f(items, p):
    items.reverse()
    items[0] += p[0]
def call(i):
    a, b = np.ones(3), np.zeros(3)
    items = [a, b]
    step(items, sample(i))
    return items, a, b, items[0] is b
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case, "gradient")


@pytest.mark.parametrize("case", SHARED.values(), ids=SHARED)
def test_a_write_shows_under_both_names(case):
    agreeing(case)


@pytest.mark.parametrize("case", FROM_OUTSIDE.values(), ids=FROM_OUTSIDE)
def test_a_write_reaches_the_caller(case):
    agreeing(case)


def test_an_argument_that_is_also_a_global_is_refused_if_it_is_written_to():
    with pytest.raises(tg.TraceError, match="may share its memory"):
        agreeing("""
        shared = np.arange(10.0)
        def f(x):
            for _ in range(20):
                x += 0.01 * shared
        def call(i):
            step(shared if i else shared.copy())
        """)

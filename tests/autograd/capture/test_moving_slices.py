"""Slices whose place differs from pass to pass, or from call to call."""

import pytest
from cells import table
from twins import TRANSFORMS, agreeing, assert_kept

KEPT = table("""
## an autoregression
def f(p):
    y = p.ravel() * 1
    for t in range(3, 24):
        y[t] = np.tanh(p[1] @ y[t - 3 : t])
    return y.sum()
## two axes, a step and an ellipsis
def f(p):
    x = np.concatenate([p, p * 2, p * 3], 1)
    s = 0.0
    for i in range(6):
        for j in range(7):
            s = (
                s * 0.9
                + (x[i : i + 3, j : j + 3] * p[:3]).sum()
                + x[i, j : j + 2].sum()
                + x[..., j : j + 3 : 2].sum()
                + x[None, i : i + 2, j][0, 1]
            )
    return s
## a write to a block
def f(p):
    x = np.concatenate([p, p * 2, p * 3], 1)
    for i in range(6):
        for j in range(7):
            x[i : i + 2, j : j + 3] = np.sin(x[i + 1 : i + 3, j : j + 3]) + p[0]
    return (x**2).sum()
## a window is a view
def f(p):
    x = p.ravel() * 1
    for i in range(20):
        w = x[i : i + 3]
        x[i + 1] = w.sum() * 0.3
        w[2] += w[1]
    return x.sum()
## windows that overlap
def f(p):
    x = p.ravel() * 1
    for i in range(19):
        x[i + 1 : i + 4] += 0.3 * x[i : i + 3]
    return x.sum()
## beside a list of indexes
def f(p):
    x = np.concatenate([p, p, p])
    s = 0.0
    for t in range(20):
        s = s * 0.9 + (x[t : t + 2, [0, 2]] * p[:2, :2]).sum()
    return s
## only in the passes in which it fits
def f(p):
    x = p.ravel()
    s = 0.0
    for t in range(24):
        if t >= 3:
            s = s * 0.9 + x[t - 3 : t].sum()
    return s
## in a while
def f(p):
    x = p.ravel()
    s = 0.0
    a = 0
    while a < 20 and s < 3:
        s = s + x[a : a + 3].sum()
        a += 2
    return s
""")

OTHERS = table("""
## a start below zero
def f(p):
    x = p.ravel()
    s = 0.0
    for t in range(22):
        s = s * 0.9 + x[t - 2 : t + 1].sum()
    return s
## past the end
def f(p):
    x = p.ravel()
    s = 0.0
    for t in range(24):
        s = s * 0.9 + x[t : t + 5].mean()
    return s
## counted from the end
def f(p):
    x = p.ravel()
    s = 0.0
    for t in range(1, 20):
        s = s * 0.9 + x[-t - 3 : -t].sum()
    return s
## clipped by min and max
def f(p):
    x = p.ravel()
    s = 0.0
    for t in range(24):
        s = s * 0.9 + x[max(0, t - 2) : min(24, t + 3)].mean()
    return s
## at a place that the program finds
def f(p):
    x = p.ravel()
    k = int(x.argmax())
    return x[k : k + 3].sum() + x[k - 7 : k + 2].sum()
## between arguments
D = np.arange(30.0)
def f(a, b):
    return D[a:b] * 2
def call(i):
    return [step(*ab) for ab in [(i, i + 3), (i + 1, i + 4), (28, 31 + i), (-4, -1), (5, 2), (i, 2 * i + 1)]]
## a write at an argument
D = np.arange(30.0)
def f(a, p):
    D[a : a + 3] = p[0]
    return D.sum()
def call(i):
    return step(i * 5, sample(i)), D.copy()
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case, "gradient")


@pytest.mark.parametrize("case", OTHERS.values(), ids=OTHERS)
def test_other_slices_are_right(case):
    agreeing(case)


@pytest.mark.parametrize("way", TRANSFORMS)
@pytest.mark.parametrize("name", ["an autoregression"])
def test_under_a_transform(name, way):
    agreeing(KEPT[name], way)

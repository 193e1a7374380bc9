"""Python's ints, floats and None keep their meaning inside compiled loops."""

import numpy as np
import pytest
from cells import notebook, table
from twins import agreeing, assert_kept

KEPT = table("""
## products that fit in 64 bits
def f(p):
    s = p[0, 1]
    k = 1
    for t in range(50):
        k = (k * 1103515245 + 12345) % 2**31
        s = s + k / 2**31
    return s
## a Python float beside float32 arrays
def f(p):
    y = p[0].astype("float32")
    t = 0.0
    n = 0
    while t < 1:
        t += 0.1
        n += 1
        y = y * 0.9
    return n, t, y
## an array of int32
def f(p):
    k = (p * 9).astype("int32")
    for t in range(12):
        k = k * 2 % 7 + t
    return k
## a range of a traced length
def f(p):
    n = int(p[1, 1] * 20)
    s = p[0, 1]
    t = -1
    for t in range(n):
        s = s * 0.9 + t
    for j in range(n, 3, -2):
        s = s * 0.9 + j
    return s + t
## a division that a test guards
def f(p):
    n = 0
    s = 0.0
    for v in p.ravel():
        if v > 0.99:
            n += 1
            s = s + v * v
    return s / n if n else p[0, 1] ** 2
## the best so far starts as None
def f(p):
    b = None
    k = None
    for i, v in enumerate(p.ravel()):
        if b is None or v > b:
            b, k = v, i
    return b * k
## a variable that may stay None
def f(p):
    b = None
    for i, v in enumerate(p.ravel()):
        if v > 0.99 and (b is None or v < b):
            b = v
    return p.sum() if b is None else b
## a tuple or None
def f(p):
    b = None
    for t in range(20):
        if p[t % 8, 1] > 0.9:
            b = (t, p[t % 8] * 2)
    return p.sum() if b is None else b[0] * b[1].sum()
## a search that may find nothing
def f(p):
    s = 0.0
    for i in range(12):
        k = None
        for j in range(24):
            if p.ravel()[j] > i / 11:
                k = j
                break
        s = s + (p[1, 1] if k is None else p.ravel()[k])
    return s
## the previous value starts as None
def f(p):
    prev = None
    x = p[1, 1]
    while prev is None or abs(x - prev) > 1e-6:
        prev = x
        x = np.cos(x)
    return x
""")

OTHERS = table("""
## signs and rounding
def f(p):
    s = p[0, 1]
    found = []
    for t in range(-10, 10):
        found.append(
            (
                t // 3,
                t % 3,
                t // -3,
                t % -3,
                t / 4,
                (t * 0.7) // 2,
                (t * 0.7) % -2,
                divmod(t, 4),
                -t,
                abs(t),
                ~t,
                t & 5,
                t | 2,
                t ^ 3,
                t << 2,
                t >> 1,
                round(t / 2),
                int(t * 0.7),
                round(t * 0.37, 1),
                t**2,
            )
        )
        s = s * 0.9
    return found, s
## negative powers
def f(p):
    s = p[0, 1]
    for t in range(12):
        s = s + 2**-t + (-1) ** t + 2 ** (t - 5)
    return s
## large powers
def f(p):
    s = p[0, 1]
    for t in range(80):
        s = s + 1 / 2**t + 1 / 10**t
    return s
## products that outgrow 64 bits
def f(p):
    s = p[0, 1]
    k = 1
    for t in range(50):
        k = (k * 6364136223846793005 + 1442695040888963407) % 2**64
        s = s + k / 2**64
    return s
## sums that outgrow 64 bits
def f(p):
    s = p[0, 1]
    k = 1
    for t in range(70):
        k += k
        s = s + 1 / k
    return s, k
## products of the loop variable
def f(p):
    s = p[0, 1]
    for t in range(20):
        s = s + (t * 1000003 * 1000003 * 1000003 * 1000003) % 7
    return s
## a large argument
def f(p, n):
    s = 0
    for t in range(12):
        s = (n * n * t) % 11
        p = p * 0.9
    return s, p
def call(i):
    return step(sample(i), 10 ** (4 * i) + 3)
## math's functions of ints
def f(p):
    found = []
    for t in range(1, 14):
        p = p * 0.9
        found.append(
            (
                math.gcd(t, 12),
                math.isqrt(t),
                math.comb(t, 2),
                math.floor(t),
                math.lcm(t, 4),
                pow(t, 2, 5),
                t.bit_length(),
                math.ldexp(1.0, t),
            )
        )
    return found, p
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case)


@pytest.mark.parametrize("case", OTHERS.values(), ids=OTHERS)
def test_other_arithmetic_is_right(case):
    agreeing(case)


@pytest.mark.parametrize(
    ("term", "error"),
    [("1 / (t - 5)", ZeroDivisionError), ("t % (t - 5)", ZeroDivisionError), ("math.sqrt(5 - t)", ValueError)],
)
def test_an_error_of_python_is_raised(term, error):
    names = notebook(f"""
    import math
    @jit
    def f(y):
        for t in range(12):
            y = y + {term}
        return y
    """)
    with pytest.raises(error):
        names["f"](np.ones(3))

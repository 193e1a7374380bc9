"""Prints, random draws and exceptions inside loops come in eager code's order."""

import pytest
from cells import table
from twins import agreeing, assert_kept

KEPT = table("""
## prints in nested loops and branches
def f(p):
    print("a")
    for t in range(10):
        print("b", t, end=" ")
        y = abs(p[t % 8, 1])
        while y > 0.3:
            print("c", f"{y:.3f}", sep="|")
            y = y * 0.5
            if y < 0.35:
                print("d")
                break
        else:
            print("e")
    print("z")
    return p.sum()
## more prints than the first call made
def f(n):
    t = 0
    while t < n:
        print(t)
        t += 1
def call(i):
    step([5, 3000, 9000, 0][i])
## a print of a counter
class C:
    n = 0
c = C()
def f(p):
    for t in range(12):
        c.n += 1
        p = np.sin(p)
        print(c.n, f"{p[1, 1]:.4f}")
    return p
## a print of an array that is then written to
def f(p):
    x = p[0] * 1
    for t in range(12):
        print(x)
        x *= 0.5
    return x.sum()
## a print of containers that change after the loop
def f(p):
    A = np.zeros(2)
    items = [1]
    for t in range(12):
        print(A, items)
        p = np.sin(p)
    A[0] = 4
    items.append(2)
    return p
## draws in nested loops
def f(p):
    s = p[0, 1] * np.random.rand()
    for t in range(12):
        s = s * 0.9 + np.random.randn()
        for j in range(10):
            s = s * 0.9 + np.random.rand() * np.random.randint(5)
    return s + np.random.rand()
## draws with arrays as parameters
def f(p):
    s = p[0]
    for t in range(12):
        s = s * 0.9 + np.random.normal(np.arange(3.0), [1, 2, 3])
    for t in range(12):
        s = s * 0.9 + np.random.uniform(0, 1, 3)
    for t in range(12):
        s = s * 0.9 + np.random.normal(size=(1,))
    return s.sum()
## float32 draws from a generator
rng = np.random.default_rng(0)
def f(p):
    s = p[0]
    for t in range(13):
        s = s * 0.9 + rng.standard_normal(3, np.float32)
    for t in range(13):
        s = s * 0.9 + rng.random(dtype=np.float32)
    return s.sum() + rng.random()
## a generator that is made inside
def f(p):
    rng = np.random.default_rng(3)
    s = p[0]
    for t in range(13):
        s = s * 0.9 + rng.normal(size=3)
    return s.sum() + rng.random()
## parameters that change between calls
T = [1.0]
mu = np.zeros(3)
def f(p):
    s = p[0]
    for t in range(13):
        s = s * 0.9 + np.random.normal(mu, T[0])
    return s.sum()
def call(i):
    T[0] += 1
    mu[0] += 1
    return step(sample(i))
## random batches
D = np.sin(np.arange(300.0)).reshape(100, 3)
def f(p):
    s = p[0]
    for t in range(13):
        k = np.random.choice(100, 8, replace=False)
        s = s * 0.9 + (D[k] * p).mean(0) + D[np.random.permutation(100)[:4]].sum() + D[random.randrange(100)]
    return s.sum()
## one line that draws two shapes
def noise(n):
    return np.random.randn(n)
def f(p):
    s = p[0, 1]
    for t in range(13):
        s = s * 0.9 + noise(2).sum() - 2 * noise(3).sum()
    return s
## an iterator that refills one array
def gen():
    b = np.zeros(3)
    while True:
        b += 1
        yield b
it = gen()
def f(p):
    s = p[0]
    for t in range(23):
        s = s * 0.9 + next(it)
    return s.sum()
## tapegrad's draws under an if
def f(p):
    s = p[0, 1]
    for t in range(23):
        if s > 0:
            s = s - tg.rand(())
        s = s + tg.randn(()) * 0.3
    return s + tg.rand(())
## a draw and a running mean in a result with a history
w = nn.Parameter(np.ones(3))
rng = np.random.default_rng(0)
S = {"m": 0.1}
def f(x):
    a = (x[0] * w).sum()
    for i in range(17):
        S["m"] = 0.8 * S["m"] + a.item()
        a = np.sin(0.8 * a + rng.uniform(-1, 1))
    return a
def call(i):
    return step(sample(i)).detach()
""")

OTHERS = table("""
## a print of a dict that the loop changes
d = {"n": 0}
def f(p):
    for t in range(12):
        d["n"] += 1
        p = np.sin(p)
        print(d)
    return p
## text that grows
def f(p):
    s = ""
    for t in range(12):
        p = np.sin(p)
        s += f"{p[1, 1]:.2f} "
    print(s)
    return p.sum()
## a seed in each pass
def f(p):
    s = p[0]
    for t in range(13):
        np.random.seed(4)
        s = s * 0.9 + np.random.rand()
    return s.sum()
## a shuffle
D = np.sin(np.arange(30.0)).reshape(10, 3)
def f(p):
    s = p[0]
    k = np.arange(10)
    for t in range(13):
        np.random.shuffle(k)
        s = s * 0.9 + D[k[0]]
    return s.sum()
## a draw in some passes
def f(p):
    s = p[0]
    for t in range(23):
        if t % 3 == 0:
            s = s + np.random.randn()
    return s.sum()
## a draw under a traced if
def f(p):
    s = p[0, 1]
    if s > 0:
        s = s + np.random.randn()
    return s
## finally after a return
S = {"n": 0}
def f(p):
    for t in range(12):
        try:
            if p[t % 8, 1] > 0.9:
                return t
        finally:
            S["n"] += 1
    return -1
def call(i):
    return step(sample(i)), dict(S)
## any stops at the first find
def f(p):
    n = [0]
    def t(v):
        n[0] += 1
        return v > 0.9
    return any(t(v) for v in p.ravel()) * p.sum() + n[0] + all([t(v) for v in p[0]]) + n[0]
## break and continue in a with block
import contextlib
@contextlib.contextmanager
def c(items):
    items[0] += 1
    yield
    items[1] += 1
def f(p):
    items = [0, 0]
    for t in range(12):
        with c(items):
            if p[t % 8, 1] > 0.9:
                break
            if p[t % 8, 1] < 0:
                continue
            items[0] += 10
    return p.sum() * items[0] + items[1]
## an exception that leaves the loop
def f(p):
    s = 0.0
    try:
        for t in range(8 * 3):
            s = s + p[t % 8, 1]
            if t > 3 and s > 0.5:
                raise StopIteration
    except StopIteration:
        s = s * 2
    return s
## an iterator that the first pass uses up
def f(p):
    z = zip(p.ravel(), range(24))
    s = p[0, 1]
    for t in range(12):
        for a, b in z:
            s = s * 0.9 + a
    return s
## an iterator that one side uses up
def f(p):
    z = zip(p.ravel(), range(24))
    s = p[0, 1]
    if s > 0:
        for a, b in z:
            s = s * 0.9 + a
    for a, b in z:
        s = s * 0.8 + a
    return s
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case)


@pytest.mark.parametrize("case", OTHERS.values(), ids=OTHERS)
def test_other_effects_are_right(case):
    agreeing(case)


def test_an_exception_is_caught_only_in_the_passes_that_raise_it():
    agreeing("""
    def f(p):
        total = 0.0
        for t in range(9):
            try:
                if p[t % 8, 1] > 0.95:
                    raise ValueError
                total = total + p[2, 2]
            except ValueError:
                total = 0.5 * total
        return total + p[0, 0]
    """)


def test_a_loop_that_checkpoint_traces_twice_draws_once():
    agreeing("""
    def noisy(y):
        for _ in range(20):
            y = np.sin(y) + np.random.randn()
        return y.sum()
    def f(p):
        return tg.value_and_grad(lambda y: tg.checkpoint(noisy, y))(p)[0]
    def call(i):
        np.random.seed(i)
        value = step(sample(i))
        np.random.seed(0)  # eager code draws again for its backward pass
        return value
    """)

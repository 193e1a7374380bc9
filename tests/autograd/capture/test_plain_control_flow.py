"""Python's own `for`, `while` and `if` compile to loops and branches, with eager code's values and gradients."""

import importlib.util
import traceback

import numpy as np
import pytest
from cells import notebook, run_cell, table

import tapegrad as tg
from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP

SHORT, LONG = 40, 100
POINTS = np.array([[0.7, -0.4, 0.2], [-0.9, 0.3, 1.1], [1.6, 1.2, -0.8], [0.05, 0.02, 0.3]])

# Each case defines `f(p)`, for a `p` of three numbers. `N` is the length of its loop.
FIRST_CELL = """
import dataclasses, math
data = np.sin(1.0 + np.arange(3 * N)).reshape(N, 3)
times = np.linspace(0.0, 1.0, N)
y0 = np.array([0.3, -0.2, 0.5])

def move(y, p):
    return 0.9 * y + 0.2 * np.sin(y + p)
"""

KEPT = table("""
## a fit of an ODE
def slope(y, p):
    return np.stack([y[1] - p[0], -p[1] * y[0], p[2] - y[2]])
def rk4(y, p, h=0.05):
    a = slope(y, p)
    b = slope(y + h / 2 * a, p)
    c = slope(y + h / 2 * b, p)
    return y + h / 6 * (a + 2 * b + 2 * c + slope(y + h * c, p))
def f(p):
    y, path = y0, []
    for t in range(len(data)):
        y = rk4(y, p)
        if y[0] < 0:
            y = -y
        path.append(y)
    return np.mean((np.stack(path) - data) ** 2)
## range
def f(p):
    y = p
    for _ in range(N):
        y = move(y, p)
    return y.sum()
## range with a start and a step
def f(p):
    y = p
    for t in range(3, 2 * N, 2):
        y = move(y, p) + 0.01 * t
    return y.sum()
## range downwards
def f(p):
    y = p
    for t in range(N - 1, -1, -1):
        y = move(y, p * data[t])
    return y.sum()
## reversed range
def f(p):
    y = p
    for t in reversed(range(N)):
        y = move(y, p * data[t])
    return y.sum()
## the loop variable in arithmetic
def f(p):
    y = p
    for t in range(N):
        y = move(y, p) + np.cos(t * 0.1) / (t + 1) + 0.01 * (t % 3) - 0.001 * (t // 4)
    return y.sum()
## a closed-over array indexed by the loop variable
def f(p):
    y = p
    for t in range(1, N - 1):
        y = move(y, p) * data[t, 0] + (times[t] - times[t - 1]) * data[t + 1] + data[-t][1]
    return y.sum()
## a window that moves with the loop variable
def f(p):
    y = p
    for t in range(N - 3):
        y = move(y, p * times[t : t + 3])
    return y.sum()
## over a closed-over array
def f(p):
    y = p
    for row in data:
        y = move(y, p * row)
    return y.sum()
## over a traced array
def f(p):
    y = y0
    for row in data * p:
        y = move(y, row)
    return y.sum()
## over a tensor from outside
rows = Tensor(data)
def f(p):
    y = p
    for row in rows:
        y = move(y, p * row)
    return y.sum()
## rows that are unpacked
def f(p):
    y = p
    for a, b, c in data * p:
        y = move(y, a) + b * c
    return y.sum()
## zip
def f(p):
    y = p
    for time, row in zip(times, data * p):
        y = move(y, time * row)
    return y.sum()
## zip of unequal lengths
def f(p):
    y = p
    for start, stop in zip(times, times[1:]):
        y = move(y, p) + (stop - start) * start
    return y.sum()
## enumerate of zip, with a start
def f(p):
    y = p
    for i, (time, row) in enumerate(zip(times, data), 1):
        y = move(y, p * row) + time / i
    return y.sum()
## a carry that starts as a Python float
def f(p):
    total = 0.0
    for row in data:
        total += np.sin(row @ p)
    return total
## a carry that starts as a Python int and becomes an array
def f(p):
    total = 0
    for row in data:
        total = total + np.sin(row * p)
    return total.sum()
## a Python float that is carried beside
def f(p):
    y, time, count = p, 0.0, 0
    for _ in range(N):
        y = move(y, p * time)
        time += 0.05
        count += 2
    return y.sum() * time / count
## carries that swap
def f(p):
    a, b = p, y0
    for _ in range(N):
        a, b = b, move(a, b)
    return (a - 2 * b).sum()
## a carry in a tuple and a dict
def f(p):
    pair, state = (p, y0), {"y": p, "total": 0.0}
    for row in data:
        pair = (move(pair[1], row), pair[0])
        state["y"] = move(state["y"], pair[0])
        state["total"] += state["y"][0]
    return state["total"] + pair[1].sum()
## a carry in an object that is made inside
@dataclasses.dataclass
class Body:
    place: object
    speed: object
def f(p):
    body = Body(p, y0)
    for _ in range(N):
        body.speed = body.speed - 0.1 * np.sin(body.place)
        body.place = body.place + 0.1 * body.speed
    return body.place.sum()
## a carry that is a new dataclass on each pass
@dataclasses.dataclass(frozen=True, slots=True)
class State:
    y: object
    time: float = 0.0
    rule: object = move
def f(p):
    state, states = State(y0), []
    for _ in range(N):
        state = dataclasses.replace(state, y=state.rule(state.y, p * state.time), time=state.time + 0.01)
        state = State(-state.y, state.time) if state.y[0] < 0 else state
        states.append(state)
    return state.y.sum() + states[3].y[0]
## an object that is changed, beside the carry in one tuple
@dataclasses.dataclass
class Tally:
    total: object
def f(p):
    pair = p, Tally(0.0)
    for _ in range(N):
        pair[1].total = pair[1].total + pair[0][0]
        pair = move(pair[0], p), pair[1]
    return pair[1].total
## a carry that is nonlocal
def f(p):
    y = p
    def advance(row):
        nonlocal y
        y = move(y, p * row)
    for row in data:
        advance(row)
    return y.sum()
## the loop variable and a temporary afterwards
def f(p):
    y = p
    for t in range(N):
        change = move(y, data[t]) - y
        y = y + change
    return y.sum() + t * change.sum() + data[t, 0]
## the last row afterwards
def f(p):
    y = p
    for row in data * p:
        y = move(y, row)
    return y @ row
## appends to two lists, one of which has a first item
def f(p):
    y, path, sizes = p, [p], []
    for row in data:
        y = move(y, row)
        path.append(y)
        sizes.append(y @ y)
    return np.stack(path).var() + np.stack(sizes).mean() + path[-1][0] + path[3][1] + len(path)
## the sum of an appended list
def f(p):
    y, terms = p, []
    for row in data:
        y = move(y, row)
        terms.append(y @ p)
    return sum(terms)
## a list whose last item is read
def f(p):
    path = [p]
    for row in data:
        path.append(move(path[-1], row))
    return np.stack(path).mean()
## rows written by index
def f(p):
    u = np.zeros((N + 1, 1)) * p
    u[0] = p
    for t in range(N):
        u[t + 1] = move(u[t], p * data[t])
    return (u**2).mean()
## a tensor made inside and written by index
def f(p):
    u = tg.zeros((N, 3), dtype="float64")
    for t in range(1, N):
        u[t] = move(u[t - 1], p)
        u[t, 0] += p[1]
    return (u**2).mean()
## a stencil in place
def f(p):
    u = np.sin(np.arange(8.0) * p[0])
    for _ in range(N):
        u[1:-1] += 0.1 * p[1] ** 2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u @ u
## swapped buffers
def f(p):
    old, new = np.sin(np.arange(8.0) * p[0]), np.zeros(8) * p[0]
    for _ in range(N):
        new[1:-1] = 0.5 * old[1:-1] + 0.2 * (old[2:] + old[:-2]) + p[2]
        old, new = new, old
    return old @ old + new.sum()
## an alias sees writes in place
def f(p):
    y = p * 1.0
    same = y
    for row in data:
        y += 0.1 * np.sin(same * row)
    return same.sum()
## an alias does not see rebinding
def f(p):
    y = p * 1.0
    start = y
    for row in data:
        y = y + 0.1 * np.sin(start * row)
    return start @ y
## a view sees writes in place
def f(p):
    y = p * 1.0
    head = y[:2]
    for row in data:
        head *= 0.95
        y += 0.1 * row * head.sum()
    return head.sum() + y[2]
## a helper writes to its argument
def kick(y, row):
    y[0] += 0.1 * np.sin(y @ row)
def f(p):
    y = p * 1.0
    for row in data:
        kick(y, row)
    return y @ y
## copies of a buffer are appended
def f(p):
    y, path = p * 1.0, []
    for row in data:
        y += 0.1 * np.sin(y * row)
        path.append(y.copy())
    return np.stack(path).var()
## nested loops
def f(p):
    y = p
    for i in range(N):
        for j in range(30):
            y = move(y, p * data[i] * times[j])
    return y.sum()
## a short loop inside a long one
def f(p):
    y = p
    for row in data:
        for weight in (0.5, 0.25):
            y = move(y, weight * row * p)
    return y.sum()
## a long loop inside a short one
def f(p):
    y = p
    for function in (np.sin, np.tanh):
        for row in data:
            y = move(function(y), row * p)
    return y.sum()
## an inner loop whose length is the outer variable
def f(p):
    y = p
    for i in range(N):
        for j in range(i % 4):
            y = move(y, p * data[j])
    return y.sum()
## if, elif and else in a loop
def f(p):
    y = p
    for row in data:
        if y @ row > 0.3:
            y = move(y, p)
        elif y @ row < -0.3:
            y = 0.5 * y + row
        else:
            y = np.cos(y)
    return y.sum()
## an if on the loop variable
def f(p):
    y = p
    for t in range(N):
        y = move(y, p)
        if t % 5 == 0 or t == N - 2:
            y = y * data[t]
    return y.sum()
## a count of the passes that took a side
def f(p):
    count = 0
    for row in data:
        if row @ p > 0.2:
            count += 1
    return p.sum() * count
## the best so far
def f(p):
    best, place = -math.inf, 0
    for i, row in enumerate(data):
        score = row @ p
        if score > best:
            best, place = score, i
    return best + place
## while on a traced value
def f(p):
    y = p * p + 1
    while y.sum() > 0.5:
        y = 0.8 * y
    return y @ p
## while that may make no pass
def f(p):
    y = p
    while y[0] > 0.1:
        y = 0.7 * y
    return y @ p
## while with a counter and and
def f(p):
    target, root, steps = p @ p + 1, 1.0, 0
    while abs(root * root - target) > 1e-6 and steps < N:
        root = (root + target / root) / 2
        steps += 1
    return root + steps
## while on a Python counter
def f(p):
    y, t = p, 0
    while t < N:
        y = move(y, p * data[t])
        t += 1
    return y.sum()
## while True with break
def f(p):
    y = p
    while True:
        new = 0.5 * np.cos(y) + 0.1 * p
        if np.abs(new - y).max() < 1e-4:
            break
        y = new
    return new.sum()
## while with an assignment expression
def f(p):
    y = 3 * p
    while (size := y @ y) > 0.2:
        y = y * 0.9 / (1 + 0.1 * size)
    return size
## while inside for
def f(p):
    y = p
    for row in data:
        y = y + row * p
        while y @ y > 1:
            y = 0.7 * y
    return y.sum()
## break
def f(p):
    total = 0.0
    for t in range(N):
        total = total + 0.1 * (data[t] @ p) ** 2
        if total > 0.5:
            break
    return total + t
## continue
def f(p):
    y = p
    for row in data:
        if row @ y < 0:
            continue
        y = move(y, row)
    return y.sum()
## break leaves only the inner loop
def f(p):
    y = p
    for row in data:
        for j in range(30):
            y = 0.8 * y
            if y @ y < 0.5:
                break
        y = y + row * p + 0.01 * j
    return y.sum()
## else on for
def f(p):
    total = 0.0
    for row in data:
        total = total + 0.1 * (row @ p) ** 2
        if total > 0.5:
            break
    else:
        total = -total
    return total
## else on while
def f(p):
    y = p * p + 0.1
    while y.sum() < 20:
        y = 1.5 * y
        if y[0] > 12:
            break
    else:
        y = -y
    return y.sum()
## return from a loop
def f(p):
    total = 0.0
    for row in data:
        total = total + 0.1 * (row @ p) ** 2
        if total > 0.5:
            return total * p[0]
    return -total
## return from nested loops in a helper
def search(p):
    total = 0.0
    for row in data:
        for time in times:
            total = total + 0.001 * time * (row @ p) ** 2
            if total > 0.05:
                return total, row * p
    return total, p
def f(p):
    total, y = search(p)
    return total + y.sum()
## min, max and a conditional expression in a loop
def f(p):
    level, peak = 0.0, 0.0
    for row in data:
        level = min(max(level + row @ p, -1.0), 1.0)
        peak = max(peak, 0.5 * level) if level > 0 else 0.9 * peak
    return level + peak + p[0]
## a list comprehension
def f(p):
    return np.stack([np.sin(row @ p) * time for row, time in zip(data, times)]).sum()
## the sum of a generator expression
def f(p):
    return sum(np.sin(data[t] @ p) for t in range(N))
## a method
class Simulation:
    def __init__(self):
        self.steps, self.rows = N, data
    def advance(self, y, p):
        return -y if y[0] > 1 else move(y, p)
    def run(self, p):
        y = y0
        for t in range(self.steps):
            y = self.advance(y, p * self.rows[t])
        return y.sum()
f = Simulation().run
## forward
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(3, 3)
    def forward(self, rows):
        h, states = tg.zeros(3, dtype="float64"), []
        for row in rows:
            h = tg.tanh(self.cell(h) + row)
            states.append(h)
        return tg.stack(states)
model = nn.Sequential(Recurrent(), nn.Linear(3, 1)).to("float64").requires_grad_(False)
def f(p):
    return model(tg.asarray(data * p)).mean()
## a gradient in each pass
energy_slope = tg.grad(lambda y, p: np.sum(np.cos(y * p)))
def f(p):
    y = y0 + 0 * p
    for _ in range(N):
        y = y - 0.1 * energy_slope(y, p)
    return y.sum()
## inside tg.cond
def f(p):
    def long_way():
        y = p
        for row in data:
            y = move(y, row)
        return y
    return tg.cond(p[0] > 0, long_way, lambda: 2 * p).sum()
## on one side of an if
def f(p):
    y = p
    if p[0] > 0:
        for row in data:
            y = move(y, row)
    return y.sum()
""")

# Eager code cannot write a tensor that needs a gradient into a NumPy array, so these have only values.
KEPT_WITH_PLAIN_ARRAYS = table("""
## np.zeros written by rows
def f(p):
    u = np.zeros((N + 1, 3))
    u[0] = y0
    for t in range(N):
        u[t + 1] = move(u[t], p)
    return u
## np.empty written by elements
def f(p):
    u = np.empty(N)
    u[0], u[1] = 1.0, p[0]
    for t in range(2, N):
        u[t] = 0.5 * u[t - 1] - 0.3 * u[t - 2] + p[1]
    return u
## a table filled by nested loops
def f(p):
    cost = np.zeros((N, N))
    for i in range(1, N):
        for j in range(1, N):
            cost[i, j] = abs(data[i] @ p - times[j]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost
## a copy of a closed-over array changed in place
def f(p):
    y = y0.copy()
    for row in data:
        y += 0.1 * np.sin(y + row * p)
    return y
## swapped plain buffers
def f(p):
    old, new = np.ones(8), np.zeros(8)
    for _ in range(N):
        new[1:-1] = 0.5 * old[1:-1] + 0.2 * (old[2:] + old[:-2]) + p[2]
        old, new = new, old
    return old - 2 * new
## an alias of a plain array
def f(p):
    u = np.zeros(N)
    same, tail = u, u[1:]
    for t in range(N - 1):
        u[t + 1] = 0.5 * same[t] + p[0]
    return same[1:] + tail
## a write on one side
def f(p):
    marks = np.zeros(N)
    for t in range(N):
        if data[t] @ p > 0:
            marks[t] = 1
    return marks
## rows changed through the loop variable
def f(p):
    u = data.copy()
    for row in u:
        row *= p
    return u
## np.array of an appended list
def f(p):
    y, path = y0, []
    for _ in range(N):
        y = move(y, p)
        path.append(y)
    return np.array(path)
""")

BRANCHES = table("""
## if and else
def f(p):
    if p[0] > 0.5:
        y = np.sin(p)
    else:
        y = p * p
    return y.sum()
## if with no else
def f(p):
    y = p
    if p.sum() > 0.45:
        y = y / p.sum()
    return y @ y
## early returns
def f(p):
    if p[0] < 0:
        return p[1] * p[2]
    if p[0] > 1:
        return np.exp(p).sum()
    return p @ p
## a side that would give NaN
def f(p):
    if p[0] > 0:
        return np.sqrt(p[0]) + np.log(p[0])
    return p[0]
## a side that would index out of range
def f(p):
    place = (p[0] * 3).astype("int64")
    if 0 <= place < 3:
        return p[place]
    return p.sum()
## a variable of one side only
def f(p):
    y = p
    if p[0] > 0.5:
        scale = p @ p
        y = y / scale
    return y.sum()
## a Python number on each side
def f(p):
    if p[0] > 0.5:
        sign = 1
    else:
        sign = -0.5
    return sign * p.sum()
## a write in place on one side
def f(p):
    y = p * 1.0
    same = y
    if p[0] > 0.5:
        y[1] = p[0] * p[2]
    return same @ same
## and, or and not
def f(p):
    if (p[0] > 0 and p[1] > 0) or not p[2] < 1:
        return p @ p
    return p.sum()
## and and or give an operand
def f(p):
    return (np.maximum(p[0], 0) or p[1]) + (np.maximum(p[1], 0) and p[2])
## and with a plain value
flag = True
def f(p):
    return p[0] * p[1] if flag and p[0] > 0.5 else p[2]
## a chain of comparisons
def f(p):
    return p @ p if 0.1 < p[0] < 1 else p.sum()
## min and max
def f(p):
    return max(p[0], p[1]) * min(p[0], p[1], p[2]) + max(0.0, p[2]) + min([p[1], 0.1])
## min and max of an array and of a generator
def f(p):
    return max(p) * min(x * x for x in p)
## any and all
def f(p):
    if any(x > 1 for x in p) and not all(p > 0) and (p < 2).all():
        return p @ p
    return p.sum()
## in a lambda
ramp = lambda x: x * x if x > 0 else -x
def f(p):
    return ramp(p[0]) + ramp(p[1])
## in a property
class Point:
    def __init__(self, p):
        self.p = p
    @property
    def size(self):
        return self.p[0] if self.p[0] > 0 else -2 * self.p[0]
def f(p):
    return Point(p).size
## in with and try
def f(p):
    y = p
    with np.errstate(all="ignore"):
        try:
            if p[0] > 0.5:
                y = p * p
        finally:
            y = y + 1
    return y.sum()
""")

# These may be unrolled.
PASSES_DIFFER = table("""
## dataclasses that point at themselves
@dataclasses.dataclass
class Ring:
    y: object
    following: object = None
def f(p):
    ring = Ring(p)
    for _ in range(N):
        ring = Ring(move(ring.y, p))
        ring.following = ring
    return ring.following.y.sum()
## the shape grows
def f(p):
    y = p
    for _ in range(N):
        y = np.concatenate([y, np.sin(y[-1:])])
    return y.sum()
## a slice grows
def f(p):
    total = 0.0
    for t in range(1, N):
        total = total + np.sin(data[:t] @ p).mean()
    return total
## a list of functions
functions = [np.sin, np.tanh, np.cos, lambda y: 0.5 * y] * (N // 4)
def f(p):
    y = p
    for t in range(N):
        y = functions[t](y + p)
    return y.sum()
## the first pass starts from None
def f(p):
    y = None
    for row in data:
        y = row * p if y is None else move(y, row)
    return y.sum()
## a dict keyed by the loop variable
def f(p):
    seen = {"y0": p}
    for t in range(N):
        seen[f"y{t + 1}"] = move(seen[f"y{t}"], p)
    return seen["y7"] @ seen[f"y{N}"]
## a list that is written by index
def f(p):
    ys = [p, 2 * p, y0]
    for t in range(N):
        ys[t % 3] = move(ys[(t + 1) % 3], p)
    return sum(ys).sum()
## a list as a queue
def f(p):
    queue = [p, y0, 2 * p]
    for _ in range(N):
        queue.append(move(queue.pop(0), queue[0]))
    return queue[0] @ queue[2]
## one buffer is appended again and again
def f(p):
    y, path = p * 1.0, []
    for row in data:
        y += 0.1 * row * p
        path.append(y)
    return np.stack(path).mean()
## closures see the last value of the loop variable
def f(p):
    late, early = [], []
    for t in range(N):
        late.append(lambda: t * p[0])
        early.append(lambda t=t: t * p[1])
    return late[3]() + early[3]()
## a Python int outgrows 64 bits
def f(p):
    big, y = 1, p
    for _ in range(N):
        big *= 7
        y = move(y, p)
    return y.sum() + big % 11
## Python's own functions of the loop variable
def f(p):
    y = p
    for t in range(N):
        y = move(y, p) + len(str(t)) / math.factorial(t % 5) + isinstance(t, int)
    return y.sum()
## the dtype changes after a pass
def f(p):
    y = np.arange(3)
    for _ in range(N):
        y = y / 2 + p
    return y.sum()
## the loop variable is rebound
def f(p):
    y = p
    for t in range(N):
        t = (3 * t) % N
        y = move(y, data[t])
    return y.sum() + t
## no passes
def f(p):
    t = 5
    for t in range(0):
        p = 2 * p
    else:
        p = p + t
    return p @ p
## a generator function
def states(y):
    for row in data:
        y = move(y, row)
        yield y
def f(p):
    return sum(y @ p for y in states(p))
## an iterator that is used again after break
def f(p):
    rows = iter(data)
    for i, row in enumerate(rows):
        p = move(p, row)
        if i == 30:
            break
    return p @ next(rows)
## an exception in some passes
def f(p):
    y = p
    for t in range(N):
        try:
            y = move(y, p) + 1 / (t % 7)
        except ZeroDivisionError:
            y = -y
    return y.sum()
## comprehensions with a filter, and of a dict
def f(p):
    terms = {t: data[t] @ p for t in range(N) if t % 3}
    return sum([np.sin(term) * t for t, term in terms.items()])
## recursion
def power(y, n):
    return y if n == 0 else np.sin(power(y, n - 1))
def f(p):
    return power(p, 20).sum()
""")

TRANSFORMS = {
    "value": lambda f: f,
    "gradient": tg.value_and_grad,
}


def function(case, length=SHORT):
    return notebook(FIRST_CELL, case, N=length)["f"]


def primitives(graph):
    """The primitive of each equation, with those of the regions."""
    for equation in graph.equations:
        yield equation.primitive
        for region in equation.regions:
            yield from primitives(region)


def agreeing(f, points=POINTS, reference=None):
    """Compiles `f`, and gives the primitives of the one program, which has eager code's results at all the points."""
    compiled = tg.jit(f)
    for p in points:
        got, want = (x if isinstance(x, tuple) else (x,) for x in (compiled(p.copy()), (reference or f)(p.copy())))
        for a, b in zip(got, want, strict=True):
            np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-7, atol=1e-10)
    assert len(compiled.programs) == 1
    return list(primitives(compiled.programs[0].graph))


def assert_kept(case, transform):
    short, long = agreeing(transform(function(case))), agreeing(transform(function(case, LONG)), POINTS[:1])
    assert LOOP in short
    assert len(long) - len(short) < LONG - SHORT


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_a_loop_is_kept(case):
    assert LOOP in agreeing(function(case))


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
@pytest.mark.quick(case=[*KEPT.values()][::2])
def test_the_gradient_of_a_loop_does_not_grow_with_its_length(case):
    assert_kept(case, tg.value_and_grad)


@pytest.mark.parametrize("case", KEPT_WITH_PLAIN_ARRAYS.values(), ids=KEPT_WITH_PLAIN_ARRAYS)
def test_a_loop_that_fills_a_numpy_array_is_kept(case):
    assert_kept(case, TRANSFORMS["value"])


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("case", BRANCHES.values(), ids=BRANCHES)
def test_one_program_serves_both_sides(case, transform):
    assert agreeing(transform(function(case)))


def test_a_costly_side_is_a_branch():
    assert BRANCH in agreeing(function(KEPT["on one side of an if"]))


@pytest.mark.parametrize("case", PASSES_DIFFER.values(), ids=PASSES_DIFFER)
def test_passes_that_differ_are_right(case):
    assert agreeing(tg.value_and_grad(function(case)))


SOME = ["zip", "rows written by index", "if, elif and else in a loop", "while on a traced value", "return from a loop"]


@pytest.mark.parametrize("name", SOME)
def test_under_vmap_each_example_goes_its_own_way(name):
    f = tg.value_and_grad(function(KEPT[name]))

    def one_by_one(points):
        return tuple(np.stack(column) for column in zip(*map(f, points)))

    assert LOOP in agreeing(tg.vmap(f), [POINTS, POINTS[::-1]], one_by_one)


@pytest.mark.parametrize("name", SOME)
def test_under_checkpoint(name):
    f = function(KEPT[name])
    assert LOOP in agreeing(tg.value_and_grad(lambda p: tg.checkpoint(f, p)), reference=tg.value_and_grad(f))


@pytest.mark.parametrize("name", SOME)
def test_a_gradient_taken_outside(name):
    f = function(KEPT[name])
    compiled = tg.jit(f)
    for p in POINTS:
        np.testing.assert_allclose(tg.grad(lambda p: 2 * compiled(p))(p), 2 * tg.grad(f)(p), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("name", ["zip", "if, elif and else in a loop", "break"])
def test_second_derivatives(name):
    assert LOOP in agreeing(tg.hessian(function(KEPT[name])), POINTS[:2])


def test_a_million_passes():
    f = notebook("def f(y):\n for t in range(10**6):\n  y = y + t\n return y")["f"]
    assert tg.jit(f)(np.zeros(1)) == sum(range(10**6))


def test_a_float32_carry_that_starts_as_a_python_float_stays_float32():
    f = notebook("def f(rows):\n total = 0.0\n for row in rows:\n  total += row * 0.5\n return total")["f"]
    assert tg.jit(f)(np.ones((SHORT, 2), np.float32)).dtype == np.float32


def test_a_kept_loop_reads_the_closed_over_array_as_it_now_is():
    names = notebook(FIRST_CELL, KEPT["a closed-over array indexed by the loop variable"], N=SHORT)
    compiled = tg.jit(names["f"])
    before = compiled(POINTS[0])
    names["data"][-2:] += 1
    assert before != compiled(POINTS[0]) == pytest.approx(names["f"](POINTS[0]))


def test_an_index_beyond_the_array_raises():
    f = function("def f(p):\n for t in range(N):\n  p = p + data[t + 1]\n return p")
    with pytest.raises(IndexError):
        tg.jit(f)(POINTS[0])


@pytest.mark.parametrize("folder", ["scripts", "lib/site-packages"])
def test_a_loop_in_a_file(folder, tmp_path):
    path = tmp_path / folder / "simulation.py"
    path.parent.mkdir(parents=True)
    path.write_text(f"import numpy as np\nN = {SHORT}\n{FIRST_CELL}\n{KEPT['a method']}")
    spec = importlib.util.spec_from_file_location("simulation", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert LOOP in agreeing(tg.value_and_grad(module.f))


def test_a_loop_with_no_source_is_still_right():
    assert agreeing(tg.value_and_grad(notebook(FIRST_CELL, KEPT["zip"], N=SHORT, source=False)["f"]))


def test_explain_says_which_loops_were_kept():
    names = notebook()
    text = """def f(y):
        for _ in range(50):
            y = np.sin(y)
        for _ in range(50):
            y = np.concatenate([y, y[-1:]])
        while y.sum() > 1:
            y = y / 2
        return y"""
    file = run_cell(text, names)
    compiled = tg.jit(names["f"])
    compiled(np.ones(2))
    first, second, third = (x.replace(file, "") for x in str(compiled.explain()).splitlines() if file in x)
    assert "2" in first and "kept" in first and "unrolled" not in first
    assert "4" in second and "unrolled" in second and "shape" in second
    assert "6" in third and "kept" in third and "unrolled" not in third


# The lines that a traceback must show are marked, in the order of the frames.
FAULTS = table("""
## shapes in a loop
def f(p):
    for row in data:
        p = p + np.ones(4)  # 1
    return p
## in a helper in a branch in a loop
def helper(y):
    return y.no_such_method()  # 2
def f(p):
    for row in data:
        if row @ p > 0:
            p = helper(p)  # 1
    return p
## a missing name in a while
def f(p):
    while p[0] > 0:
        p = p - no_such_name  # 1
    return p
## a raise in a method
class Model:
    def check(self, p):
        raise KeyError("no such setting")  # 2
def f(p):
    return Model().check(p)  # 1
## in forward
class Model(nn.Module):
    def forward(self, x):
        return x.reshape(2, 2)  # 2
def f(p):
    return Model()(tg.asarray(p))  # 1
## a raise on a traced value
def f(p):
    if p[0] > 0:
        raise ValueError("too large")  # 1
    return p
""")


@pytest.mark.parametrize("case", FAULTS.values(), ids=FAULTS)
def test_a_traceback_shows_the_users_lines(case):
    f = function(case)
    with pytest.raises((AttributeError, KeyError, NameError, ValueError)) as eager:
        f(POINTS[0])
    with pytest.raises(eager.type) as compiled:
        tg.jit(f)(POINTS[0])

    def users_frames(caught):
        frames = traceback.extract_tb(caught.tb)
        return [(x.filename, x.lineno, x.name, x.line) for x in frames if x.filename.startswith("<cell")]

    assert users_frames(compiled) == users_frames(eager)
    assert [line[-1] for *_, line in users_frames(compiled)] in (["1"], ["1", "2"])

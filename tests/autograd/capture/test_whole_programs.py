"""Programs as people write them, each of which mixes several kinds of control flow, state and effects."""

import pytest
from cells import table
from twins import agreeing, assert_kept

KEPT = table("""
## a stochastic differential equation
@tg.value_and_grad
def f(p):
    s = 1.0
    path = []
    for t in range(200):
        s = s + p[0, 0] * s * 1e-4 + 0.01 * p[0, 1] * s * np.random.randn()
        path.append(s)
    return np.mean(np.stack(path[100:]))
## Metropolis sampling
rng = np.random.default_rng(0)
def f(d):
    x = np.zeros(3)
    acc = 0
    chain = []
    lp = lambda x: -((d - x) ** 2).sum() / 2
    cur = lp(x)
    for i in range(100):
        prop = x + 0.3 * rng.normal(size=3)
        new = lp(prop)
        if np.log(rng.random()) < new - cur:
            x, cur = prop, new
            acc += 1
        chain.append(x)
    return np.array(chain).mean(0), acc / 100
## adaptive steps
@tg.value_and_grad
def f(p):
    t, y, ts, ys = 0.0, p[0], [], []
    while t < 3:
        h = 0.01 + 0.05 / (1 + (y**2).sum())
        y = y + h * np.sin(y * p[1])
        t = t + h
        ts.append(t)
        ys.append(y)
    return np.mean(np.stack(ys) ** 2) + ts[-1]
## epochs of batches
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.Adam(model.parameters(), 0.01)
def train(x):
    optimizer.zero_grad()
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss
D = Tensor(np.sin(np.arange(3000.0)).reshape(1000, 3))
losses = []
def f(x):
    for epoch in range(11):
        for i in range(0, 1000, 50):
            loss = train(D[i : i + 50])
        losses.append(loss.item())
        if epoch % 10 == 0:
            print(f"epoch {epoch} {loss.item():.5f}")
    return losses[-1]
## early stopping
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def train(x):
    optimizer.zero_grad()
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss
def f(x):
    best, wait = math.inf, 0
    for t in range(100):
        loss = train(x).item()
        if loss < best - 1e-4:
            best, wait = loss, 0
        else:
            wait += 1
            if wait > 5:
                print("stop at", t)
                break
    return best
## dynamic time warping
def f(p):
    a, b = p.ravel(), p.ravel()[::-1]
    n = len(a)
    D = np.full((n + 1, n + 1), np.inf)
    D[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            D[i, j] = abs(a[i - 1] - b[j - 1]) + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])
    return D[n, n]
## a Cholesky factorisation
def f(p):
    A = p @ p.T + np.eye(8)
    A = np.kron(A, np.eye(2))
    n = len(A)
    L = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            s = sum(L[i, k] * L[j, k] for k in range(j))
            L[i, j] = math.sqrt(A[i, i] - s) if i == j else (A[i, j] - s) / L[j, j]
    return L
## the Mandelbrot set
def f(p):
    out = np.zeros((20, 20), int)
    for i in range(20):
        for j in range(20):
            x = y = 0.0
            n = 0
            while x * x + y * y < 4 and n < 50:
                x, y = x * x - y * y + p[0, 1] * (i / 10 - 1), 2 * x * y + j / 10 - 1
                n += 1
            out[i, j] = n
    return out
## Collatz's sequence
def f(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps
def call(i):
    return step(27 + i)
## bodies that are objects
class B:
    def __init__(s, x):
        s.x = x
        s.v = np.zeros(3)
def f(p):
    bs = [B(p[i].copy()) for i in range(2)]
    for t in range(20):
        for a in bs:
            for b in bs:
                if a is not b:
                    d = b.x - a.x
                    a.v += 1e-3 * d / (d @ d + 1) ** 1.5
        for a in bs:
            a.x += 1e-2 * a.v
    return [a.x for a in bs]
## truncated backpropagation through time
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def f(p):
    h = tg.zeros(1, dtype="float64")
    for t in range(20):
        optimizer.zero_grad()
        h = h.detach()
        for j in range(10):
            h = model(p[j % 8] + h)
        (h**2).sum().backward()
        optimizer.step()
    return h.detach()
## an optimizer that is made inside starts afresh
def f(p):
    w = nn.Parameter(p[0])
    optimizer = optim.Adam([w], 0.1)
    for t in range(20):
        optimizer.zero_grad()
        ((w - p[1]) ** 2).sum().backward()
        optimizer.step()
    return w.detach()
## a new optimizer for a model from outside
model = nn.MLP([3, 4, 1]).to("float64")
def f(p):
    optimizer = optim.Adam(model.parameters(), 0.1)
    for t in range(20):
        optimizer.zero_grad()
        loss = (model(p) ** 2).mean()
        loss.backward()
        optimizer.step()
    return loss.detach()
## a learning rate that is set after each step
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def train(x):
    optimizer.zero_grad()
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss
def f(p):
    for t in range(12):
        train(p)
        optimizer.param_groups[0]["lr"] = 0.1 / (2 + t)
    return model(p).detach()
def call(i):
    optimizer.param_groups[0]["lr"] = 0.1
    return step(sample(i))
## a schedule
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def train(x):
    optimizer.zero_grad()
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss
s = optim.lr_scheduler.LambdaLR(optimizer, lambda e: 1 / (1 + e))
def f(p):
    for t in range(12):
        train(p)
        s.step()
    return model(p).detach()
## clipped gradients
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def f(p):
    for t in range(12):
        optimizer.zero_grad()
        loss = (model(p) ** 2).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return loss.detach()
## two optimizers, one of which steps less often
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
oa = optim.Adam([a], 0.1)
ob = optim.Adam([b], 0.1)
def f(p):
    for t in range(20):
        oa.zero_grad()
        ((a * b * p[1]).sum() ** 2).backward()
        oa.step()
        if t % 5 == 0:
            ob.zero_grad()
            (a * b).sum().backward()
            ob.step()
    return a.detach() * 1, b.detach() * 1
""")

# A parameter with no gradient is not decayed, and its moments stand still.
UNUSED_PARAMETERS = table("""
## on one side of an if
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
optimizer = optim.AdamW([a, b], 0.1)
def f(p):
    optimizer.zero_grad()
    loss = (a * p[1]).sum() if p[0, 1] > 0 else (b * p[1]).sum()
    loss.backward()
    optimizer.step()
    return a.detach() * 1, b.detach() * 1
## in a while that makes no pass
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
optimizer = optim.AdamW([a, b], 0.1)
def f(p):
    optimizer.zero_grad()
    y = b * p[0]
    while y[1] > 0.1:
        y = y * a * 0.5
    y.sum().backward()
    optimizer.step()
    return a.detach() * 1, b.detach() * 1
## under an if in a loop
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
optimizer = optim.AdamW([a, b], 0.1)
def f(p):
    optimizer.zero_grad()
    loss = 0.0
    for t in range(12):
        loss = loss + (a * p[1]).sum()
        if p[t % 8, 1] > 0.95:
            loss = loss + (b * p[1]).sum()
    loss.backward()
    optimizer.step()
    return a.detach() * 1, b.detach() * 1
## in every other training step
a = Tensor(np.ones(3), requires_grad=True)
b = Tensor(np.ones(3), requires_grad=True)
optimizer = optim.AdamW([a, b], 0.1)
def f(p):
    for t in range(10):
        optimizer.zero_grad()
        loss = (a * p[1]).sum() if t % 2 else (b * p[1]).sum()
        loss.backward()
        optimizer.step()
    return a.detach() * 1, b.detach() * 1
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case)


@pytest.mark.parametrize("case", UNUSED_PARAMETERS.values(), ids=UNUSED_PARAMETERS)
def test_an_optimizer_skips_a_parameter_that_was_not_used(case):
    agreeing(case)

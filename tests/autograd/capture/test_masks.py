"""`x[mask]` on a traced mask gives what eager code does, in one program where the rows do not mix."""

import pytest
from cells import table
from twins import TRANSFORMS, agreeing, assert_one_program

import tapegrad as tg

ONE_PROGRAM = table("""
## reductions
def f(p):
    return np.log(p[p > 0]).mean() + p[p[:, 0] > 0].std() + p[p < 0].max()
## variances
def f(p):
    return (
        p[p > 0].var(ddof=1)
        + np.std(p[p > 0], ddof=1)
        + p[p[:, 0] > 0].var(axis=0).sum()
        + p[p[:, 0] > 0].std(axis=1).sum()
    )
## writes
def f(p):
    q = p * 1
    m = p > 0
    q[m] = np.sqrt(p[m])
    q[q < -0.5] = 0
    q[~m] *= 2
    return (q**3).sum()
## a write through a view
def f(p):
    q = p * 1
    r = q[0]
    c = q[:, 1]
    c[c > 0] = c[c > 0] * 7
    return r.sum() + q.sum()
## a mask that is written to between its uses
def f(p):
    m = p[:, 0] > 0
    a = p[m].sum()
    m[0] = True
    m[1] = False
    return a + p[m].sum()
## a selection is a copy
def f(p):
    q = p * 1
    s = q[q > 0]
    q *= 3
    return s.sum()
## a selection with two names
def f(p):
    s = p[p[:, 0] > 0]
    t = s
    s *= 2
    return t.sum()
## two masks that are equal
def f(p):
    return (p[p > 0] * (2 * p)[p > 0]).sum()
## the indexes from np.where
def f(p):
    i, j = np.where(p > 0)
    return (p[i, j] ** 2 * j).sum()
## in a loop, where it may select nothing
def f(p):
    t = 0.0
    for i in range(12):
        s = p[p > i / 10]
        if len(s):
            t = t + np.log(s).mean()
    return t
## a sum of nothing in a loop
def f(p):
    t = 0.0
    for i in range(12):
        t = t + np.sqrt(p[p > i / 10]).sum()
    return t
## a mask that a loop changes
def f(p):
    m = p > 0
    t = p[m].sum()
    for k in range(12):
        t = t + p[m].sum()
        m &= p > k / 12
    return t + p[m].sum()
## on one side of an if
def f(p):
    m = p > 0.99
    return (p[m] ** 2).mean() if m.any() else (p**3).sum()
## losses
def f(p):
    p = p if isinstance(p, Tensor) else Tensor(p)
    m = p[:, 0] > 0
    y = Tensor(np.arange(8) % 3)
    z = tg.sigmoid(p * 2).detach()
    return (
        F.mse_loss(p[m], z[m])
        + F.l1_loss(p[m], z[m], reduction="sum")
        + F.cross_entropy(p[m], y[m], label_smoothing=0.1)
        + F.cross_entropy(p[m], y[m], weight=Tensor(np.array([1.0, 2, 3])).astype(p.dtype))
        + F.binary_cross_entropy_with_logits(p[m], z[m])
        + F.nll_loss(p[m], y[m])
        + F.huber_loss(p[m], z[m])
    )
## PyTorch's reductions
def f(p):
    s = (p if isinstance(p, Tensor) else Tensor(p))[p[:, 0] > -0.7]
    values, indices = s.max(dim=1)
    return (
        (values * indices + s.sum(dim=1) * s.topk(2).values[:, 1]).mean()
        + s.mean(dim=0, keepdim=True)[0, 1]
        + s.var(dim=0).sum()
        + s.std(unbiased=False)
        + s.gather(1, s.argmin(dim=1, keepdim=True)).sum() * s.dim() / s.numel()
    )
## of an array from outside
Y = np.arange(8.0)
def f(p):
    return ((p[p[:, 0] > 0][:, 1] - Y[p[:, 0] > 0]) ** 2).mean()
""")

OTHERS = table("""
## nothing is selected
def f(p):
    return np.log(p[p > 5]).sum() + np.sqrt(p[p > 0.99]).sum() + p.sum()
## an order among the rows
def f(p):
    return np.median(p[p > 0]) + np.sort(p[p > 0])[-1] + np.cumsum(p[p > 0]).sum()
## pairs of rows
def f(p):
    s = p[p > 0]
    return (s[:, None] - s[None, :]).std()
## rows that are reversed
def f(p):
    s = p[p[:, 0] > 0]
    return (np.flip(s) * s**2).sum()
## one row that broadcasts
def f(p):
    s = p[p > 0]
    m = p[p == p.max()]
    return (s - m).sum()
## a write through a view of a selection
def f(p):
    s = p[p[:, 0] > 0]
    v = s[:, 0]
    v += 5
    return s.sum()
## one row that is squeezed away
def f(p):
    s = p[p[:, 0] == p[:, 0].max()]
    return s.squeeze().sum(0)
## a selection from a selection
def f(p):
    s = p[p > 0]
    return s[s < 0.8].mean()
## PyTorch's calls that go across the rows
def f(p):
    s = (p if isinstance(p, Tensor) else Tensor(p))[p[:, 0] > -0.5]
    return s.gather(0, s.argsort(dim=0))[0].sum() + (s.max(dim=0).values * s.min(dim=0).indices).sum() / s.size(0)
## sizes far apart
def f(p):
    q = np.sin(np.arange(3000.0) * p[0, 1] + p[1, 1])
    s = q[q > p[2, 2]]
    return s.mean() + s.std() + q[q > 0.999].sum()
""")

WITH_EFFECTS = table("""
## returned
def f(p):
    return p[p > 0], {"a": p[p[:, 0] > 0] * 2}, p[p > 5]
## printed
def f(p):
    print(p[p > 0.5])
    print(p[p > 0.5].shape, f"{len(p[p > 0])}")
    return p.sum()
## of ints
def f(p):
    k = (p * 9).astype("int32")
    s = k[p > 0]
    return s.sum(), s.mean(), s.max(), s.min(), s.prod(), s.var(), (s // s.max()).sum()
## dropout draws for the selected rows only
def f(p):
    s = Tensor(p)[p > 0]
    return F.dropout(s, 0.5).sum() + tg.rand(())
## NaN in the other rows reaches no gradient
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def f(x):
    x = Tensor(x)
    ok = ~tg.isnan(x).any(1)
    optimizer.zero_grad()
    loss = (model(x[ok]) ** 2).sum()
    loss.backward()
    return loss.detach(), [q.grad for q in model.parameters()]
def call(i):
    x = sample(i)
    x[: i * 3] = np.nan
    return step(x)
## a classifier that skips unlabelled rows
m2 = nn.MLP([3, 5, 4]).to("float64")
o2 = optim.Adam(m2.parameters())
def f(x, y):
    k = y >= 0
    o2.zero_grad()
    out = m2(x[k])
    loss = F.cross_entropy(out, y[k])
    loss.backward()
    o2.step()
    return loss, (out.argmax(1) == y[k]).mean(), out.detach(), len(out), x[np.where(k)].std(), x[k][:, 0].max()
def call(i):
    r = np.random.default_rng(i)
    return step(Tensor(r.normal(size=(500, 3))), Tensor(r.integers(-2, 4, 500)))
## k-means
def f(p):
    c = p[:2].copy()
    for it in range(50):
        lab = np.argmin(((p[:, None] - c) ** 2).sum(-1), 1)
        new = np.array([p[lab == k].mean(axis=0) for k in range(2)])
        if np.allclose(new, c):
            break
        c = new
    return c
""")


@pytest.mark.parametrize("case", ONE_PROGRAM.values(), ids=ONE_PROGRAM)
def test_one_program_serves_any_number_of_rows(case):
    assert_one_program(case, "gradient")


@pytest.mark.parametrize("case", OTHERS.values(), ids=OTHERS)
def test_other_uses_are_right(case):
    agreeing(case, "gradient")


@pytest.mark.parametrize("case", WITH_EFFECTS.values(), ids=WITH_EFFECTS)
def test_results_and_effects(case):
    agreeing(case)


@pytest.mark.parametrize("way", TRANSFORMS)
@pytest.mark.parametrize("name", ["writes"])
def test_under_a_transform(name, way):
    agreeing(ONE_PROGRAM[name], way)


def test_a_call_that_differs_from_pytorchs_is_refused_for_a_selection_too(monkeypatch):
    monkeypatch.setitem(globals(), "torch", tg)
    with pytest.raises(TypeError, match="one thing in PyTorch"):
        tg.jit(lambda x: x[x > 0].std())(tg.randn(9))

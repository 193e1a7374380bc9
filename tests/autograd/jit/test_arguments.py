"""Arguments of every kind give eager code's values and types."""

import collections
import copy
import dataclasses
import enum
import inspect
import math
import types

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import tapegrad as tg
from tapegrad import Tensor, nn

Pair = collections.namedtuple("Pair", "a b")
Kind = enum.Enum("Kind", "small large")


@dataclasses.dataclass(frozen=True)
class Batch:
    x: object
    weight: object

    def total(self):
        return (self.x * self.weight).sum()


def assert_same(got, expected):
    assert type(got) is type(expected) or (isinstance(got, Tensor) and isinstance(expected, Tensor))
    if isinstance(expected, (Batch, types.SimpleNamespace)):
        assert_same(vars(got), vars(expected))
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, (list, tuple)):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, Tensor):
        assert got.requires_grad == expected.requires_grad
        assert_same(got.numpy(), expected.numpy())
    elif isinstance(expected, (np.ndarray, np.number, float)):
        np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)
    else:
        assert got == expected


def grid(k):
    return np.arange(6.0).reshape(2, 3) + k


def frame(k):
    return pd.DataFrame({"a": [k, 2.0], "b": [3, 4]})


def accumulate(a):
    first = total = a.sum()
    total += 1
    return first, total


def write_to_a_conversion(a):
    doubled = a * 2
    t = tg.asarray(doubled)
    t += 1
    u = tg.asarray(a).requires_grad_()
    return t, doubled, a + 1, u.detach()


def fill(a):
    out = np.zeros_like(a)
    out[0] = a[1]
    out[1, 1:] += 2
    out += tg.ones(3)
    return out


def double(x):
    return tg.asarray(x) * 2


# A function, and its arguments as made from a float that differs between calls.
CASES = {
    "tensor": (double, lambda k: [Tensor(grid(k))]),
    "scalar tensor": (double, lambda k: [Tensor(k)]),
    "slice of a tensor": (double, lambda k: [Tensor(grid(k))[:, ::2]]),
    "transposed tensor": (double, lambda k: [Tensor(grid(k)).T]),
    "array": (double, lambda k: [grid(k)]),
    "strided": (double, lambda k: [grid(k)[::-1, ::2]]),
    "read-only": (double, lambda k: [np.broadcast_to(k, (2, 3))]),
    "big-endian": (double, lambda k: [grid(k).astype(">f4")]),
    "0-d": (lambda a: (a, a + 1, double(a)), lambda k: [np.array(k)]),
    "empty": (lambda a: (double(a), double(a).sum()), lambda k: [np.zeros((0, 3))]),
    "booleans": (lambda a: tg.where(a, 1.0, 2.0), lambda k: [grid(k) > 3]),
    "short list": (double, lambda k: [[k, 2.0]]),
    "long list": (lambda a: (double(a), a[3], len(a), sum(a), a, np.sum(a)), lambda k: [[k] * 20]),
    "long list of integers": (double, lambda k: [[int(k)] * 20]),
    "long nested list": (lambda a: a * tg.ones(5), lambda k: [[[k] * 5] * 5]),
    "frame": (lambda d: (double(d), d.shape, d.values), lambda k: [frame(k)]),
    "series": (lambda s: (tg.ones(2) * s, s * tg.ones(2), s.to_numpy()), lambda k: [frame(k)["a"]]),
    "columns beside text": (lambda d: double(d[["a", "b"]]) + d["a"], lambda k: [frame(k).assign(name=["p", "q"])]),
    "nested": (lambda d: {"z": [d["p"].a * d["p"].b], "p": d["p"]}, lambda k: [{"p": Pair(Tensor(k), k)}]),
    "dataclass": (lambda b: Batch(b.total(), b.weight), lambda k: [Batch(Tensor(grid(k)), k)]),
    "namespace": (lambda b: types.SimpleNamespace(y=b.x * 2), lambda k: [types.SimpleNamespace(x=grid(k))]),
    "constants": (lambda x, *rest: (x * 2, *rest, Kind.large), lambda k: [k, "s", None, 3, True, Kind.small, slice(1)]),
    "float keeps float32": (lambda x, k: x * k + (1 - k) ** 2, lambda k: [tg.ones(2, dtype="float32"), k]),
    "NumPy float promotes": (lambda x, k: x * k, lambda k: [tg.ones(2, dtype="float32"), np.float64(k)]),
    "NumPy float32": (lambda x, k: (k * x, k + 1), lambda k: [tg.ones(2), np.float32(k)]),
    "float functions": (lambda k: (np.exp(k), tg.exp(k), -abs(k), max(k, 0), copy.copy(k)), lambda k: [k]),
    "float and array": (lambda k, a: (k * a, np.ones(2) * k, a**k, tg.full((2,), k)), lambda k: [k, grid(k)]),
    "float in a branch": (lambda x, k: x * k if k > 0 and isinstance(k, float) else -x, lambda k: [tg.ones(1), k]),
    "plain arithmetic": (lambda a: (np.sin(a) @ a.T, a.mean(), a[0, 0], a > 2, list(a)), lambda k: [grid(k)]),
    "plain scalars are immutable": (accumulate, lambda k: [grid(k)]),
    "conversions copy": (write_to_a_conversion, lambda k: [grid(k)]),
    "filling a plain result": (fill, lambda k: [grid(k)]),
    "value_and_grad": (tg.value_and_grad(lambda a: (a**2).sum()), lambda k: [grid(k)]),
    "grad of a float": (tg.grad(tg.grad(lambda k: k**3)), lambda k: [k]),
    "grad of a dict": (tg.grad(lambda p: (p["w"] * p["b"]).sum()), lambda k: [{"w": grid(k), "b": k}]),
    "grad of a tensor": (tg.grad(lambda x: (x**2).sum()), lambda k: [Tensor(grid(k))]),
    "recorded": (lambda x: (x * 2, x.detach()), lambda k: [Tensor(grid(k), requires_grad=True)]),
}


@pytest.mark.parametrize(("function", "make"), CASES.values(), ids=CASES)
def test_equals_eager_with_one_trace(function, make):
    jitted = tg.jit(function)
    results = [jitted(*make(k)) for k in (1.5, 2.25, 3.0)]
    assert_same(results, [function(*make(k)) for k in (1.5, 2.25, 3.0)])
    assert len(jitted.programs) == 1


def test_another_kind_of_argument_traces_again():
    f = tg.jit(double)
    single = np.ones(2, "f4")
    for x in [np.ones(2), single, single.astype(">f4"), np.ones(3), Tensor(single), tg.ones(2), 1, True, 1.0] * 2:
        assert_same(f(x), double(x))


def test_keywords_and_the_signature():
    def f(x, scale=1.0, *, power=1, **rest):
        """Text."""
        return x**power * scale + len(rest)

    jitted, x = tg.jit(f), Tensor(2.0)
    for options in ({}, {"scale": 2.0}, {"power": 2}, {"power": 3, "scale": 0.5}, {"other": 1}, {"scale": 3.0}):
        assert jitted(x, **options).item() == f(x, **options).item()
    assert (inspect.signature(jitted), jitted.__doc__) == (inspect.signature(f), "Text.")


def test_a_branch_on_a_float_has_one_program_a_side():
    f = tg.jit(lambda x, alpha: x * alpha if alpha > 0 else -x)
    assert [f(Tensor(1.0), alpha).item() for alpha in (2.0, -1.0, 3.0, 0.0, math.nan)] == [2, -1, 3, -1, -1]
    assert len(f.programs) == 2


def test_a_float_that_python_uses_is_pinned():
    f = tg.jit(lambda x, t: x * math.floor(t) + round(t) + math.sqrt(t))
    assert [f(Tensor(1.0), t).item() for t in (1.0, 4.0, 1.0)] == [3, 10, 3]


def test_float_arithmetic_raises_as_python_does():
    f = tg.jit(lambda x, t: x * (1 / t))
    f(Tensor(1.0), 2.0)
    with pytest.raises(ZeroDivisionError):
        f(Tensor(1.0), 0.0)


def test_aliased_arguments(mode):
    w = Tensor([1.0])

    @mode
    def f(a, b):
        a += 1
        return b + w

    p, q = Tensor([1.0]), Tensor([1.0])
    assert [f(*pair).item() for pair in [(p, q), (p, p), (w, q), (q, w), (p, q)]] == [2, 4, 3, 4, 4]


def test_an_argument_is_recognised(mode):
    p, q, other = Tensor(1.0), Tensor(1.0), Tensor(1.0)
    scales = {p: 2, q: 3}
    by_key, by_identity = mode(lambda x: x * scales.get(x, 1)), mode(lambda x: x * (x is p))
    assert [by_key(x).item() for x in (other, p, q, other)] == [1, 2, 3, 1]
    assert [by_identity(x).item() for x in (other, p, q)] == [0, 1, 0]


@pytest.mark.parametrize("select", [lambda x: x, lambda x: x[1], lambda x: x.T, lambda x: x.data])
def test_a_write_to_an_argument_reaches_the_caller(select):
    def f(x):
        x *= 2
        x[0] = -1
        return x

    jitted, got, expected = tg.jit(f), Tensor(grid(1)), Tensor(grid(1))
    for _ in range(2):
        assert jitted(argument := select(got)) is argument
        f(select(expected))
        assert_same(got, expected)


def test_a_tensor_that_shares_a_users_array_leaves_it_alone():
    array = np.ones(64)
    x = Tensor(array, copy=False)
    tg.jit(lambda x: x.__iadd__(1))(x)
    assert (array.sum(), x.sum().item()) == (64, 128)


def test_a_write_with_an_overlapping_view_is_refused():
    f, x = tg.jit(lambda a, b: a.__iadd__(1).sum() + b.sum()), tg.ones(4)
    assert f(tg.ones(4), tg.ones(4)[:2]).item() == 10
    with pytest.raises(tg.TraceError, match="another view"):
        f(x, x[:2])


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda a: a.__imul__(2), np.ones(2)),
        (lambda a: a[1:].__setitem__(0, 5), np.ones(2)),
        (lambda a: a.append(1), [1.0]),
        (lambda a: a.append(1), [1.0] * 20),
        (lambda a: a.__setitem__(0, 1), [1.0] * 20),
        (lambda d: d.update(t=d["t"] + 1), {"t": 1.0}),
        (lambda b: setattr(b, "t", b.t + 1), types.SimpleNamespace(t=1.0)),
    ],
)
def test_a_write_to_an_array_or_a_container_reaches_the_caller(function, argument):
    jitted, expected = tg.jit(function), copy.deepcopy(argument)
    for _ in range(4):
        jitted(argument), function(expected)
        assert repr(argument) == repr(expected)
    assert len(jitted.programs) <= 2


def test_an_array_that_is_written_may_not_overlap_another():
    f, x = tg.jit(lambda a, b: a.__iadd__(1).sum() + b.sum()), np.ones(4)
    assert f(np.ones(4), np.ones(2)) == 10
    with pytest.raises(tg.TraceError, match="share its memory"):
        f(x, x[:2])
    assert x.sum() == 4


def test_a_container_that_is_an_argument_and_a_global():
    state = {"a": 1.0}

    @tg.jit
    def f(given):
        state["a"] += 1
        return given["a"]

    assert [f({"a": 5.0}), f({"a": 6.0}), f(state), f(state), f({"a": 7.0})] == [5, 6, 4, 5, 7]


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (np.mean, pd.Series([1.0, np.nan])),
        (lambda d: d["a"] * 2, frame(1.0)),
        (lambda d: d.mean(), frame(1.0)),
        (lambda a: a * 2, np.ma.array([1.0], mask=[True])),
    ],
)
def test_arithmetic_that_is_not_numpys_is_refused(function, argument):
    before = repr(argument)
    with pytest.raises(tg.TraceError, match="argument"):
        tg.jit(function)(argument)
    assert repr(argument) == before


def test_returned_containers_keep_their_identity():
    captured, passed = [1], [Tensor(1.0)]
    first, second, fresh = (f := tg.jit(lambda x: (captured, x, [])))(passed)
    assert first is captured and second is passed and fresh is not f(passed)[2]


def test_returned_arrays_are_the_callers_to_change():
    f = tg.jit(lambda a: (a * 2, a * 2, np.zeros(2)))
    first, second, constant = f(np.ones(2))
    first[:] = constant[:] = 7
    assert (second.tolist(), f(np.ones(2))[2].tolist()) == ([2, 2], [0, 0])


def test_scipy_minimises_a_jitted_objective():
    objective = tg.jit(tg.value_and_grad(lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()))
    np.testing.assert_allclose(scipy.optimize.minimize(objective, np.zeros(4), jac=True).x, 1, atol=1e-4)
    assert len(objective.programs) == 1


@pytest.mark.parametrize("is_reused", [False, True])
def test_a_physics_informed_step(is_reused):
    def run(wrap):
        tg.manual_seed(0)
        model = nn.MLP([1, 4, 1], nn.Tanh).to("float64")
        optimizer, x = tg.optim.Adam(model.parameters(), 0.01), tg.rand(5, 1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            u = model(x.requires_grad_())
            (slope,) = tg.autograd.grad(u, x, tg.ones_like(u), create_graph=True)
            (curvature,) = tg.autograd.grad(slope.sum(), x, create_graph=True)
            (loss := ((curvature + u) ** 2).mean()).backward()
            optimizer.step()
            return loss

        losses = [step(x := x if is_reused else tg.rand(5, 1)) for _ in range(4)]
        return losses, x, x.grad, model.state_dict()

    assert_same(run(tg.jit), run(lambda f: f))

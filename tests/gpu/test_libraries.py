"""Sorts, running sums, transforms and solvers are CuPy's, so their arrays stay on the GPU."""

import numpy as np
import pytest
from gpu import standin

import tapegrad as tg
from tapegrad import nn, optim
from tapegrad.backends.compiler.cuda import launches
from tapegrad.nn.optim import update_kernels
from tapegrad.scipy import linalg, special

_random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _few_threads(gpu, monkeypatch):
    monkeypatch.setattr(launches, "THREADS", 4)


def many_routines(a, signal):
    z, factors = a + 1j * a.T, linalg.lu_factor(a)
    return (
        tg.sort(a[::-1].T).cumsum(0).cumprod(1).sum()
        + abs(tg.fft.rfft(signal)[:9]).sum()
        + tg.linalg.solve(a, a[0] + 1).sum()
        + tg.linalg.det(a)
        + tg.linalg.svdvals(z).sum()
        + abs(tg.linalg.eigvals(a)).sum()
        + linalg.lu_solve(factors, a[1] ** 2, trans=1).sum()
        + special.i0(a).sum()
    )


def test_no_array_visits_the_cpu(device, mode, monkeypatch):
    def guarded(method):
        def small_only(target, source, nbytes, kind, stream):
            assert kind == standin.cuda.HOST_TO_DEVICE or nbytes < 8 * 6 * 6
            method(target, source, nbytes, kind, stream)

        return small_only

    def get_few(array):
        assert array.size <= 2
        return get(array)

    arrays, function = (_random.normal(size=(6, 6)), _random.normal(size=1031)), tg.value_and_grad(many_routines)
    expected, get, runtime = function(*arrays), standin.arrays.ndarray.get, standin.modules()["cupy.cuda.runtime"]
    with monkeypatch.context() as patch:
        patch.setattr(standin.arrays.ndarray, "get", get_few)
        patch.setattr(runtime, "memcpyAsync", guarded(runtime.memcpyAsync))
        actual = mode(function)(*[tg.tensor(x, device="cuda") for x in arrays])
    for ours, theirs in zip(actual, expected):
        np.testing.assert_allclose(ours.numpy(), theirs, 1e-9)


@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (5, 9), (9, 5), (3, 4, 4), (2, 65, 65)])
def test_lu_is_the_cpus(shape):
    a = _random.normal(size=shape)
    a[..., 0] = 0
    for ours, theirs in zip(linalg.lu(tg.tensor(a, device="cuda")), linalg.lu(a)):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-12)


def test_an_eager_update_is_the_cpus_and_leaves_snapshots_alone():
    def run(device):
        weights = [tg.tensor(np.arange(6.0).reshape(2, 3), requires_grad=True, device=device) for _ in range(2)]
        optimizer, kept = optim.AdamW(weights), []
        for number, rate in enumerate([0.1, 0.2, 0.3, 0.4]):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            (weights[0].T ** 2 * weights[1].T).sum().backward()
            optimizer.step()
            if number % 2 == 0:
                kept += [weights[0].detach(), weights[1].detach()[1], *optimizer.state_dict()["state"][1].values()]
        return np.concatenate([x.numpy().ravel() for x in (*weights, *kept)])

    np.testing.assert_allclose(run("cuda"), run("cpu"), 1e-12)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_parameters_of_all_sorts_share_an_eager_update(kind, monkeypatch):
    def run(device):
        sorts = [
            ((3,), "float32"),
            ((), "float64"),
            ((2, 2), "complex128"),
            ((0,), "float32"),
            *[((3,), "float64")] * 3,
        ]
        weights = [tg.tensor(np.ones(shape, dtype), requires_grad=True) for shape, dtype in sorts]
        model = nn.ParameterList(map(nn.Parameter, weights))
        optimizer, model[4].requires_grad = kind(model.parameters(), lr=0.1), False
        for number in range(4):
            model.to(device if number else "cpu")
            optimizer.zero_grad()
            sum((abs(x) ** 2).sum() * (1 + i) for i, x in enumerate(model) if (i, number) != (5, 2)).backward()
            model[0].grad *= 2
            optimizer.step()
        return np.concatenate([x.detach().numpy().ravel() for x in model])

    monkeypatch.setattr(update_kernels, "_MOST_BUNDLED", 3)
    np.testing.assert_allclose(run("cuda"), run("cpu"), 1e-6)

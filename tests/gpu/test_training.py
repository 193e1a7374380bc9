"""Whole training steps on the GPU, eager and as a replayed graph."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, backends, nn, optim
from tapegrad.backends.compiler.cuda import adapt

_random = np.random.default_rng(0)
X, Y = _random.normal(size=(24, 5)), _random.integers(0, 3, 24)


@pytest.fixture(params=["own kernels", "cuBLAS"])
def products(request, monkeypatch):
    if request.param == "cuBLAS":
        monkeypatch.setattr(adapt, "SMALL_PRODUCT", 0)


def make_step(wrap, device=None, prepare=lambda x: x):
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 8), nn.ResidualBlock(8), nn.Dropout(0.25), nn.Linear(8, 3)).to(device)
    optimizer = optim.AdamW(model.parameters(), lr=0.05)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(prepare(x)), prepare(y))
        loss.backward()
        optimizer.step()
        return loss

    return wrap(step), model, optimizer


def train(wrap, device=None, data=lambda x: x, prepare=lambda x: x):
    """The losses and last weights of a run with dropout, a falling rate and a short last batch."""
    step, model, optimizer = make_step(wrap, device, prepare)
    losses = []
    for i in range(9):
        optimizer.param_groups[0]["lr"] = 0.05 / (1 + i)
        rows = slice(i % 3 * 10, i % 3 * 10 + 10)
        losses.append(step(data(X[rows]), data(Y[rows])))
    return np.concatenate([x.numpy().ravel() for x in (*losses, *model.parameters())]), losses[-1].device


@pytest.mark.parametrize("way", ["use", "use, with tensors", "to", "to, inside the step"])
def test_a_run_on_the_gpu_is_the_run_on_the_cpu(gpu, mode, products, way):
    expected, _ = train(lambda step: step)
    if way.startswith("use"):
        backends.use("cupy")
        actual, device = train(mode, data=Tensor if "tensors" in way else np.asarray)
    elif way == "to":
        actual, device = train(mode, "cuda")
    else:
        actual, device = train(mode, "cuda", Tensor, lambda x: x.to("cuda"))
    assert device == "cuda"
    np.testing.assert_allclose(actual, expected, 2e-3, 2e-5)


def test_the_random_stream_is_the_cpus_across_both_modes_and_devices(gpu):
    def draw(device):
        return (
            tg.rand(5, device=device),
            tg.randn(5, dtype="float32", device=device),
            tg.randint(9, (5,), device=device),
        )

    expected, compiled = [draw("cpu") for _ in range(6)], tg.jit(draw)
    tg.manual_seed(0)
    actual = [compiled("cuda"), compiled("cuda"), draw("cuda"), compiled("cuda"), compiled("cpu"), compiled("cuda")]
    for ours, theirs in zip(actual, expected):
        assert (ours[0].tolist(), ours[2].tolist()) == (theirs[0].tolist(), theirs[2].tolist())
        np.testing.assert_allclose(ours[1].numpy(), theirs[1].numpy(), atol=1e-5)


def everything(model, optimizer):
    state = [x for each in optimizer.state.values() for x in each.values()]
    return [*model.parameters(), *state]


@pytest.mark.parametrize("label", [3, -1, 2**40])
def test_a_bad_label_raises_and_changes_nothing(gpu, mode, products, label):
    step, model, optimizer = make_step(mode, "cuda")
    step(X, Y), step(X, Y)
    before = [x.tolist() for x in everything(model, optimizer)]
    with pytest.raises(IndexError, match=str(label)):
        step(X, np.where(np.arange(24) == 17, label, Y))
    assert [x.tolist() for x in everything(model, optimizer)] == before
    step(X, Y)
    assert optimizer.state[model[0].weight]["step"].item() == 3


def test_snapshots_are_never_overwritten(gpu, mode, products):
    step, model, optimizer = make_step(mode, "cuda")
    kept = []
    for _ in range(7):
        loss, weight = step(X, Y), model[0].weight
        moment = optimizer.state_dict()["state"][0]["exp_avg"]
        kept += [(x, x.tolist()) for x in (loss, weight.grad, weight.T.detach(), moment, *model.state_dict().values())]
    assert all(x.tolist() == values for x, values in kept)


def test_a_step_is_one_replay_whatever_the_rate_and_the_data(device, products):
    backends.use("cupy")
    step, _, optimizer = make_step(tg.jit)
    batches = [(Tensor(X * i), Tensor(Y)) for i in range(7)]
    step(*batches.pop()), step(*batches.pop())
    device.counts.clear()
    for i, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = 0.1 / (1 + i)
        step(*batch)
    # The table of addresses and numbers goes up. The labels were seen on their way to the GPU.
    counts = {name: device.counts[name] for name in ("graph", "upload", "wait", "capture", "eager")}
    assert counts == {"graph": 5, "upload": 5, "wait": 0, "capture": 0, "eager": 0}
    assert len(step.programs) == 1


def test_a_step_with_nothing_to_check_never_waits(device):
    weight, x = Tensor([1.0, 2.0], device="cuda"), Tensor([3.0, 4.0], device="cuda")
    step = tg.jit(lambda x, rate: weight.__isub__(rate * x).sum())
    step(x, 0.5)
    device.counts.clear()
    result = step(x, 0.25)
    assert (device.counts["wait"], result.item()) == (0, -2.25)


def test_a_host_call_splits_the_graph(gpu):
    function = tg.jit(lambda x: tg.linalg.inv(x * 2) + 1)
    for values, expected in (([[1.0]], [[1.5]]), ([[2.0]], [[1.25]])):
        assert function(Tensor(values, device="cuda")).tolist() == expected


def test_float32_means_float32_unless_tf32_is_allowed(device, monkeypatch):
    monkeypatch.setattr(adapt, "SMALL_PRODUCT", 0)
    x, product = Tensor(np.eye(4, dtype="float32") * (1 + 2**-15), device="cuda"), tg.jit(lambda a, b: a @ b)
    identity, results = Tensor(np.eye(4, dtype="float32"), device="cuda"), []
    for allowed in (False, True, False):
        backends.allow_tf32(allowed)
        results.append(product(x, identity)[0, 0].item())
    assert results == [1 + 2**-15, 1, 1 + 2**-15]


@pytest.mark.parametrize("jit", [False, True])
def test_fit_takes_plain_data_to_the_models_device(gpu, jit):
    def weights(device):
        tg.manual_seed(0)
        model = nn.Sequential(nn.Linear(5, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3)).to(device)
        options = {"epochs": 2, "batch_size": 10, "validation": (X, Y), "clip_grad_norm": 1.0, "jit": jit}
        nn.fit(model, (X, Y), loss=nn.functional.cross_entropy, progress=False, **options)
        assert {x.device for x in model.state_dict().values()} == {device}
        return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()])

    np.testing.assert_allclose(weights("cuda"), weights("cpu"), 1e-3, 1e-5)

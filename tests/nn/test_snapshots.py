"""Snapshots of a module's state refuse writes, and stay whole while another thread trains."""

import copy
import threading

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn, optim

SNAPSHOTS = {
    "state_dict": lambda model: model.state_dict()["weight"],
    "buffer in state_dict": lambda model: model.state_dict()["running_mean"],
    "scalar in state_dict": lambda model: model.state_dict()["num_batches_tracked"],
    "parameter": lambda model: model.weight.detach(),
    "buffer": lambda model: model.running_var.detach(),
    "buffer of a copy": lambda model: copy.deepcopy(model).running_var.detach(),
    "twice": lambda model: model.weight.detach().detach(),
    "its data": lambda model: model.weight.detach().data,
    "its slice": lambda model: model.weight.detach()[1:],
    "of a slice": lambda model: model.weight[1:].detach(),
    "of data": lambda model: model.weight.data.detach(),
    "optimizer's": lambda model: optim.SGD([tg.ones(2, requires_grad=True)]).param_groups[0]["params"][0].detach(),
    "from jit": lambda model: tg.jit(lambda: model.weight.detach())(),
}


def add(x):
    x += 1


WRITES = [add, lambda x: x.copy_(2), lambda x: x.__setitem__(..., 2), lambda x: np.add(x, 1, out=x)]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("name", SNAPSHOTS)
def test_a_write_to_a_snapshot_raises_and_one_to_its_copy_does_not(mode, name, write):
    snapshot, write = SNAPSHOTS[name](nn.BatchNorm1d(3)), mode(write)
    before, own = snapshot.tolist(), snapshot.copy()
    write(own)
    with tg.no_grad(), pytest.raises(RuntimeError, match=r"\.data.*load_state_dict.*\.copy\(\)"):
        write(snapshot)
    assert snapshot.tolist() == before != own.tolist()


def test_a_compiled_write_is_refused_when_a_snapshot_comes_later():
    write, model = tg.jit(add), nn.Linear(2, 2)
    write(model.weight.detach().copy())
    with pytest.raises(RuntimeError, match="snapshot"):
        write(model.weight.detach())


def test_an_average_can_be_kept_in_a_deep_copy_and_loaded(mode):
    model = nn.Linear(2, 2)
    average = copy.deepcopy(model.state_dict())

    @mode
    def update():
        for mean, latest in zip(average.values(), model.state_dict().values()):
            mean += latest

    update()
    expected = 2 * model.weight.numpy()
    model.load_state_dict(average)
    model.weight.data[0] += 1
    assert np.array_equal(model.weight.numpy(), expected + np.float32([[1], [0]]))


def test_transforms_take_a_state_dict():
    model, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), tg.randn(4, 2) + 3
    state = model.state_dict()
    nn.functional_call(model, state, x)
    assert state["1.running_mean"].any()
    assert not model[1].running_mean.any()
    slopes = tg.grad(lambda state: state["0.bias"].fill_(2).sum())(state)
    assert not slopes["0.weight"].zero_().any()


READERS = {
    "state_dict": lambda model: list(model.state_dict().values()),
    "deepcopy": lambda model: list(copy.deepcopy(model).parameters()),
    "detach": lambda model: [model.first.detach()],
    "copy": lambda model: [model.first.copy()],
    "Parameter": lambda model: [nn.Parameter(model.first)],
    "numpy": lambda model: [model.first.numpy()],
}


@pytest.mark.parametrize("name", READERS)
def test_another_thread_gets_whole_snapshots_during_compiled_steps(name):
    model, is_done = nn.Module(), threading.Event()
    model.first, model.second = nn.Parameter(tg.zeros(200_000)), nn.Parameter(tg.zeros(200_000))

    @tg.jit
    def step():
        for parameter in model.parameters():
            parameter.data += 1

    def train():
        while not is_done.is_set():
            step()

    step()
    (trainer := threading.Thread(target=train)).start()
    try:
        for _ in range(30):
            is_done.wait(0.001)
            parts = READERS[name](model)
            first = parts[0][0].item()
            is_done.wait(0.001)
            assert all((part == first).all() for part in parts)
    finally:
        is_done.set()
        trainer.join()
    assert model.first[0] > 1

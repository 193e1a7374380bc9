"""What a step asks of CUDA once it has run a few times, counted on the real CuPy over the mock driver."""

import numpy as np
import pytest
from gpu import mock_driver
from gpu.mock_driver import steady_counts
from gpu.support import TRAINING, benchmark_module

import tapegrad as tg
from tapegrad import backends, nn, optim


def benchmark_counts(name):
    return steady_counts(benchmark_module("gpu_host").training(TRAINING[name], "step")[0])


@pytest.mark.parametrize("name", ["sine", "digits", "convnet"])
def test_a_step_of_the_benchmark_is_one_graph(mock, name):
    counts = mock(benchmark_counts, name)
    assert counts["graphs"] == counts["uploads"] == 1
    assert not counts.keys() & {"instantiations", "mallocs", "kernels"}


def losses(device):
    tg.manual_seed(0)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(6, 3)).astype("float32"), random.integers(0, 2, 6)
    with backends.using("cpu"):
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = optim.Adam(model.to(device).parameters())

    @tg.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    found = []
    for number in range(6):
        optimizer.param_groups[0]["lr"] = 0.1 / (1 + number)
        with backends.using(device):
            found.append(step(x * number, y))
    return [loss.item() for loss in found]


def computed_losses():
    with mock_driver.computing():
        return losses("cuda")


def test_the_real_cupy_hands_generated_kernels_what_they_expect(mock):
    np.testing.assert_allclose(mock(computed_losses), losses("cpu"), 1e-5)

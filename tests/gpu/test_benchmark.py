"""The benchmark's models on the GPU: their losses, and how few launches and bytes a step takes."""

import numpy as np
import pytest
from gpu.support import TRAINING, benchmark_module, cuda_program, planned

import tapegrad as tg
from tapegrad import nn
from tapegrad.backends.compiler.cuda.outline import Report

MOST_LAUNCHES = {"sine": 1, "surface": 2, "digits": 5, "fashion": 8, "wide": 15, "residual": 3, "poisson": 3}
MOST_LAUNCHES |= {"convnet": 19, "transformer": 44, "huge": 16}


@pytest.mark.parametrize("name", MOST_LAUNCHES)
def test_a_step_takes_few_launches(name):
    launches = [step for step in cuda_program(name).steps if not isinstance(step, Report)]
    assert len(launches) <= MOST_LAUNCHES[name]


def test_checkpoints_save_memory_within_a_launch():
    groups, x = [nn.Sequential(*(nn.ResidualBlock(16) for _ in range(4))) for _ in range(8)], tg.randn(2048, 16)

    def arena_bytes(call):
        def step():
            h = x
            for group in groups:
                h = call(group, h)
            h.sum().backward()

        return planned(tg.jit(step)).size

    assert arena_bytes(tg.checkpoint) < arena_bytes(lambda group, h: group(h)) / 3


@pytest.mark.quick(name=["sine", "digits", "convnet"])
@pytest.mark.parametrize("name", [name for name in TRAINING if name not in ("wide", "huge")])
def test_the_losses_are_the_cpus_and_a_step_is_one_graph(gpu, name):
    def losses(jit, device):
        step, batches = benchmark_module("engines.with_tapegrad").training_step(TRAINING[name], jit, device)
        return [step(*batch).item() for batch in batches[:2]]

    expected = losses(False, "cpu")
    np.testing.assert_allclose(losses(False, "cuda"), expected, 1e-4)
    before = gpu and gpu.counts["graph"]
    np.testing.assert_allclose(losses(True, "cuda"), expected, 1e-4)
    assert gpu is None or gpu.counts["graph"] - before == 2

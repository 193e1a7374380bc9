"""The programs in examples/pytorch/ give the same results on PyTorch, eagerly, and with their step under `jit`."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.backends.arrays.default_dtype import DEFAULT

pytest.importorskip("torch")
FOLDER = Path(__file__).parents[2] / "examples" / "pytorch"
compare = runpy.run_path(str(FOLDER / "compare.py"))

SIZES = {
    "vae": {"epochs": 2, "examples": 16, "batch_size": 8, "hidden_dim": 8, "latent_dim": 3},
    "dcgan": {"epochs": 2, "examples": 9, "batch_size": 4, "width": 4, "depth": 1},
    "diffusion": {"epochs": 2, "examples": 8, "batch_size": 4, "size": 8, "width": 8, "timesteps": 5},
    "translator": {"epochs": 4, "examples": 8, "batch_size": 8, "max_digits": 7, "embed_dim": 6, "hidden_dim": 16},
    "actor_critic": {"episodes": 6, "hidden_dim": 8},
    "dqn": {"episodes": 3, "batch_size": 16, "hidden_dim": 8},
    "graph_network": {"epochs": 4, "nodes": 40, "features": 6, "hidden_dim": 5},
    "gpt": {"steps": 5, "batch_size": 3, "context": 6, "width": 8, "layers": 2, "new_tokens": 9},
}


@pytest.fixture(autouse=True)
def _restore_default_dtype():
    before = DEFAULT.choice
    yield
    DEFAULT.choose(before)


@functools.cache
def on_pytorch(name):
    program = compare["load"](name, "PyTorch")
    assert program.torch is not tg and program.nn.__name__ == "torch.nn"
    return compare["run"](program, **SIZES[name])


@pytest.mark.parametrize("engine", ["eager", "jit"])
@pytest.mark.parametrize("name", compare["PROGRAMS"])
def test_losses_and_results_are_pytorchs(name, engine):
    program = compare["load"](name, engine)
    losses, _, result = compare["run"](program, **SIZES[name])
    their_losses, _, their_result = on_pytorch(name)
    assert len(losses) >= 4
    np.testing.assert_allclose(losses, their_losses, rtol=2e-5, atol=2e-6)
    np.testing.assert_allclose(result, their_result, atol=1e-4)
    if engine == "jit":
        assert program.train_step.programs

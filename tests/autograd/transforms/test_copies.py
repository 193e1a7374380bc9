"""Copies and pickles of transformed functions, and of the objects that hold them."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn, optim

copiers = pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])


class Trainer:
    def __init__(self):
        self.model = nn.Linear(2, 1)
        self.optimizer = optim.Adam(self.model.parameters(), lr=0.1)
        self.step = tg.jit(self._step)

    def _step(self, x):
        self.optimizer.zero_grad()
        self.model(x).sum().backward()
        self.optimizer.step()

    @tg.jit
    def predict(self, x):
        return self.model(x).detach()


@copiers
def test_a_copied_trainer_trains_its_own_model(duplicate):
    original, x = Trainer(), np.ones((3, 2))
    original.step(x)
    before, twin = original.predict(x).tolist(), duplicate(original)
    twin.step(x)
    assert original.predict(x).tolist() == before != twin.predict(x).tolist()
    original.step(x)
    assert original.predict(x).tolist() == twin.predict(x).tolist()


class Spring:
    def __init__(self, transform):
        self.stiffness, self.transformed = 1.0, transform(self.energy)

    def energy(self, x):
        return self.stiffness * np.sum(x**2)


@copiers
@pytest.mark.parametrize("transform", [tg.grad, tg.jacobian, tg.hessian, tg.vmap, lambda f: tg.jit(tg.grad(f))])
def test_every_transform_follows_the_copy(duplicate, transform):
    original = Spring(transform)
    twin = duplicate(original)
    twin.stiffness = 3.0
    assert np.array_equal(twin.transformed(np.ones(2)), 3 * original.transformed(np.ones(2)))


@tg.jit
@tg.grad
def cube(x):
    return x**3


@copiers
def test_a_decorated_function_keeps_its_programs(duplicate):
    assert duplicate(cube) is cube


SCRIPT = """
import joblib, multiprocessing, numpy as np, tapegrad as tg

@tg.jit
@tg.grad
def cube(x):
    return x**3

if __name__ == "__main__":
    functions = [cube, tg.jit(lambda x: x + 1)]
    cube(1.0)
    print(*joblib.Parallel(2)(joblib.delayed(f)(2.0) for f in functions))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(cube, [1.0, 3.0]))
"""


def test_a_scripts_functions_go_to_other_processes(tmp_path):
    (tmp_path / "sweep.py").write_text(SCRIPT)
    assert subprocess.check_output([sys.executable, tmp_path / "sweep.py"], text=True) == "12.0 3.0\n3.0 27.0\n"


class Wrapping(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.factor, self.scale = nn.Parameter(2.0), wrap(self._scale)

    def _scale(self, x):
        return self.factor * x

    def forward(self, x):
        return self.scale(x).sum()


@pytest.mark.parametrize("wrap", [tg.jit, tg.vmap, lambda method: method])
def test_functional_call_reaches_a_method_that_is_kept_as_an_attribute(wrap):
    model = Wrapping(wrap)
    value, slopes = tg.value_and_grad(lambda state: nn.functional_call(model, state, tg.ones(3)))({"factor": 5.0})
    assert (value, slopes) == (15, {"factor": 3})

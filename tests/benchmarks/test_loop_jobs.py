"""The benchmarks of loops and branches, at small sizes and with no peer."""

import importlib
from pathlib import Path

import numpy as np
import pytest

SIZES = {
    "lotka-volterra": 50,
    "misfit": 50,
    "kalman": 9,
    "hidden-markov": 9,
    "wave": 99,
    "newton": 6,
    "adaptive": 1,
    "branching": 60,
}


@pytest.fixture
def loops(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("loops")


@pytest.mark.parametrize("job", SIZES)
def test_the_loop_is_kept_and_its_loss_is_that_of_plain_python(loops, job):
    case = loops.CASES[job]._replace(size=SIZES[job])
    value_and_grad, point = loops.with_tapegrad(case)
    assert float(value_and_grad(point)[0]) == pytest.approx(float(case.job(case.size).loss(point)), rel=1e-9)
    assert [x.primitive for x in value_and_grad.programs[0].graph.equations].count("loop") == 2


@pytest.mark.parametrize("job", SIZES)
def test_the_gradient_is_the_slope_of_the_loss(loops, job):
    value_and_grad, point = loops.with_tapegrad(loops.CASES[job]._replace(size=SIZES[job]))
    step = np.random.default_rng(0).normal(scale=1e-6, size=point.shape)
    change = float(value_and_grad(point + step)[0] - value_and_grad(point - step)[0]) / 2
    # The adaptive solver's gradient leaves out how its steps move.
    assert np.vdot(np.asarray(value_and_grad(point)[1]), step) == pytest.approx(change, rel=1e-4, abs=0)

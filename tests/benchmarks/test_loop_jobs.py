"""The benchmarks of loops and branches, at small sizes and with no peer."""

import importlib
from pathlib import Path

import numpy as np
import pytest

SIZES = {"lotka-volterra": 50, "kalman": 9, "hidden-markov": 9, "wave": 99, "newton": 6, "adaptive": 1, "branching": 60}


@pytest.mark.parametrize("job", SIZES)
def test_the_gradient_is_the_slope_of_the_loss(monkeypatch, job):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    loops = importlib.import_module("loops")
    value_and_grad, point = loops.with_tapegrad(loops.CASES[job]._replace(size=SIZES[job]))
    step = np.random.default_rng(0).normal(scale=1e-6, size=point.shape)
    change = float(value_and_grad(point + step)[0] - value_and_grad(point - step)[0]) / 2
    # The adaptive solver's gradient leaves out how its steps move.
    assert np.vdot(np.asarray(value_and_grad(point)[1]), step) == pytest.approx(change, rel=1e-4, abs=0)

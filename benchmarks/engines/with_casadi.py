"""CasADi, compiled by the system's C compiler, on the two Lotka-Volterra jobs."""

from __future__ import annotations

import contextlib
import functools
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import casadi
import numpy as np
from loop_jobs import POPULATIONS, RATES, LotkaVolterra, runge_kutta


def _compile(steps: int, is_misfit: bool) -> Any:
    """One step is scalar code, and `mapaccum` is the loop over it."""
    job = LotkaVolterra(steps)
    y, rates = casadi.SX.sym("y", 2), casadi.SX.sym("rates", 4)
    after = runge_kutta(SimpleNamespace(stack=casadi.vcat), y, rates, job.dt)
    if is_misfit:
        after = casadi.if_else(after[0] < 0, -after, after)
    simulate = casadi.Function("advance", [y, rates], [after]).mapaccum(steps)
    rates, data = casadi.MX.sym("rates", 4), casadi.MX.sym("counts", 2, steps)
    loss = casadi.sumsqr(simulate(POPULATIONS, rates) - data) / (job.seen.size if is_misfit else 1)
    options = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O3", "-march=native"], "cleanup": False}}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = [loss, casadi.gradient(loss, rates)]
        return casadi.Function("gradient", [rates, data], outputs, {**options, "jit_cleanup": False}), job.seen


def value_and_grad(name: str, steps: int) -> tuple[Callable[[np.ndarray], Any], np.ndarray]:
    """It calls through buffers, which skips CasADi's conversion of the arguments."""
    point, results = RATES.copy(), (np.zeros(1), np.zeros(4))

    @functools.cache
    def prepare() -> Any:
        function, counts = _compile(steps, name == "Misfit")
        buffer, run = function.buffer()
        for i, (argument, result) in enumerate(zip((point, counts), results)):
            buffer.set_arg(i, memoryview(argument))
            buffer.set_res(i, memoryview(result))
        return run, buffer, counts, function  # `run` keeps none of the others alive

    def call(rates: np.ndarray) -> Any:
        point[:] = rates
        prepare()[0]()
        return results[0][0], results[1]

    return call, RATES

"""CasADi, compiled by the system's C compiler."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import casadi
import numpy as np
from loop_jobs import POPULATIONS, RATES, LotkaVolterra, runge_kutta


def _buffered(inputs: list[Any], outputs: list[Any], is_native: bool) -> tuple[Any, ...]:
    """A compiled function, and the arrays through which it is called. That skips CasADi's conversion of arguments."""
    options = {
        "jit": is_native,
        "compiler": "shell",
        "jit_options": {"flags": ["-O3", "-march=native"], "cleanup": False},
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        function = casadi.Function("job", inputs, outputs, {**options, "jit_cleanup": False})
    buffer, run = function.buffer()
    arrays = []
    for symbols, attach in ((inputs, buffer.set_arg), (outputs, buffer.set_res)):
        for i, x in enumerate(symbols):
            attach(i, memoryview(flat := np.zeros(x.nnz())))
            arrays.append(flat.reshape(x.shape, order="F").squeeze() if x.is_dense() else flat)
    return run, arrays[: len(inputs)], tuple(arrays[len(inputs) :]), buffer, function  # `run` keeps neither alive


def compiled(
    describe: Callable[[], tuple[list[Any], list[Any]]], *data: np.ndarray, is_native: bool = True
) -> Callable[[np.ndarray], Any]:
    """A function of one array, which is built on its first call. `describe` gives its symbolic inputs and outputs.

    `data` has the values of all inputs but the first. A sparse output comes as its nonzeros, column after column.
    Unless it `is_native`, CasADi's interpreter runs it.
    """
    kept: list[Any] = []
    run = point = results = None

    def call(x: np.ndarray) -> Any:
        nonlocal run, point, results
        if run is None:
            run, (point, *others), results, *kept[:] = _buffered(*describe(), is_native)
            for array, values in zip(others, data, strict=True):
                array[...] = values
            kept.append(others)
        point[...] = x
        run()
        return results

    return call


def value_and_grad(name: str, steps: int) -> tuple[Callable[[np.ndarray], Any], np.ndarray]:
    """The two Lotka-Volterra jobs. One step is scalar code, and `mapaccum` is the loop over it."""
    job, is_misfit = LotkaVolterra(steps), name == "Misfit"

    def describe() -> tuple[list[Any], list[Any]]:
        y, rates = casadi.SX.sym("y", 2), casadi.SX.sym("rates", 4)
        after = runge_kutta(SimpleNamespace(stack=casadi.vcat), y, rates, job.dt)
        if is_misfit:
            after = casadi.if_else(after[0] < 0, -after, after)
        simulate = casadi.Function("advance", [y, rates], [after]).mapaccum(steps)
        rates, data = casadi.MX.sym("rates", 4), casadi.MX.sym("counts", 2, steps)
        loss = casadi.sumsqr(simulate(POPULATIONS, rates) - data) / (job.seen.size if is_misfit else 1)
        return [rates, data], [loss, casadi.gradient(loss, rates)]

    return compiled(describe, job.seen.T), RATES

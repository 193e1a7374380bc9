"""Runs a short program in two notebooks, one with `jit` and one without, and compares them after each call.

A case defines `f(p)`, where `p` has eight rows of three numbers. It may define its own `call(i)`, which uses `step`.
"""

import warnings

from cells import assert_same, story

from tapegrad.backends.compiler.ir.graph import LOOP

CALLS = 4

_FIRST_CELL = """
import math, random
def sample(i):
    return np.sin(np.arange(24.0).reshape(8, 3) * (i + 1.3) + i)
def call(i):
    return step(sample(i))
"""

_LAST_CELLS = {
    "value": "step = jit(f)",
    "gradient": "step = jit(tg.value_and_grad(f))",
    "float32": "inner = jit(tg.value_and_grad(f))\nstep = lambda p: inner(p.astype('float32'))",
    "hessian": "step = jit(lambda p: tg.hessian(lambda scale: f(p * scale))(1 + 0.1 * p[0]))",
    "jvp": "step = jit(lambda p: tg.jvp(f, (p,), (p * p,)))",
    "checkpoint": "step = jit(tg.value_and_grad(lambda p: tg.checkpoint(f, p)))",
    "nested": "inner = jit(f)\nstep = jit(tg.value_and_grad(lambda p: inner(p) + inner(0.9 * p)))",
    "backward outside": "inner = jit(f)\nstep = tg.value_and_grad(lambda p: 2 * inner(p))",
}
TRANSFORMS = [way for way in _LAST_CELLS if way not in ("value", "gradient")]


def agreeing(case, way="value"):
    """Checks results, printed text, variables and random streams. Gives the notebook with `jit`."""
    cells = [_FIRST_CELL, case, _LAST_CELLS[way]]
    _, want = story(cells, CALLS, compiled=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "jit: .* has been compiled")
        names, got = story(cells, CALLS, compiled=True)
    assert_same(got, want, tolerance=1e-3 if way == "float32" else 1e-7)
    return names


def assert_one_program(case, way="value"):
    assert len(agreeing(case, way)["step"].programs) == 1


def assert_kept(case, way="value"):
    assert any(_has_loop(program.graph) for program in agreeing(case, way)["step"].programs)


def _has_loop(graph):
    return any(x.primitive is LOOP or any(map(_has_loop, x.regions)) for x in graph.equations)

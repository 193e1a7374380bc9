"""Random programs with nested loops and branches, and each op of the table inside them."""

import numpy as np
import pytest
import python_control
from op_table import ROWS
from op_table.core_rows import tensors
from tensor_programs import TRANSFORMS, Case, as_call

import tapegrad as tg

ROUND = len(TRANSFORMS)


@pytest.mark.parametrize("seed", range(3 * ROUND))
def test_eager_code_agrees_with_pythons_own_loops_and_branches(seed):
    case = Case(seed)
    while not case.has_an_oracle:
        case = Case(case.seed + 100 * ROUND)
    case.compare(case.run(tg, helpers=python_control), case.run(python_control))


@pytest.mark.parametrize("seed", range(100 * ROUND, 101 * ROUND))
@pytest.mark.quick(seed=range(100 * ROUND, 101 * ROUND, 2))
def test_compiled_code_agrees_with_eager_code(seed):
    case = Case(seed)
    case.compare(case.run(tg, outer=tg.jit), case.run(tg, helpers=python_control))


@pytest.mark.parametrize("seed", range(200 * ROUND, 201 * ROUND, 3))
@pytest.mark.quick(seed=range(200 * ROUND, 201 * ROUND, 6))
def test_a_transform_of_a_jitted_function_agrees_with_eager_code(seed):
    case = Case(seed)
    case.compare(case.run(tg, inner=as_call), case.run(tg, helpers=python_control))


def in_a_loop_and_a_branch(function, sample, flag):
    """Two passes on other floats, and their gradients. Only the second takes the branch."""
    arguments = tensors(sample, requires_grad=True)
    recorded = [x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad]
    blank = tg.zeros_like(function(*arguments))

    def step(scale, is_taken):
        scaled = [x * scale.astype(x.dtype) if any(x is y for y in recorded) else x for x in arguments]
        return scale * 0.99, (function(*scaled), tg.cond(is_taken, lambda: function(*scaled), lambda: blank))

    ys = tg.stack(tg.scan(step, tg.ones(()), tg.stack([~flag, flag]))[1])
    if not ys.requires_grad:
        return [ys]
    weights = np.linspace(0.5, 1.5, ys.size).reshape(ys.shape)
    slopes = tg.autograd.grad(ys, recorded, weights, allow_unused=True)
    return [ys.detach(), *(tg.zeros_like(x) if slope is None else slope for x, slope in zip(recorded, slopes))]


@pytest.mark.parametrize("row", ROWS[::16], ids=lambda row: row.name)
def test_an_op_and_its_gradient_work_inside_a_loop_and_a_branch(row):
    def run(flag):
        return in_a_loop_and_a_branch(row.function, row.samples[0], flag)

    for ours, eager in zip(tg.jit(run)(tg.Tensor(True)), run(tg.Tensor(True)), strict=True):
        tolerance = 1e-4 if eager.dtype == "float32" else 1e-10
        np.testing.assert_allclose(ours.numpy(), eager.numpy(), tolerance, tolerance, strict=True)

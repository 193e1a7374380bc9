"""Forward mode, crossed with every row of the op table. Reverse mode is checked against finite differences."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.core_rows import tensors

import tapegrad as tg


def along_a_plane(row, sample):
    """The row's function of two numbers, which move all its operands on curved paths. None if it has no slope."""
    arguments = tensors(sample, requires_grad=True)
    places = [i for i, x in enumerate(arguments) if isinstance(x, tg.Tensor) and x.requires_grad]
    if not row.function(*arguments).requires_grad:
        return None
    steps = {i: np.cos(np.arange(2 * sample[i].size) + i).reshape(2, *sample[i].shape) for i in places}

    def function(t):
        moved = list(tensors(sample))
        for i, (first, second) in steps.items():
            moved[i] = moved[i] + (t[0] * first + (t[1] + t[1] ** 2) * second).astype(moved[i].dtype)
        return row.function(*moved)

    return function


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_tangents_and_laplacians_match_reverse_mode(row):
    for sample in [row.samples[0], *row.samples[1:][-1:]]:
        if (function := along_a_plane(row, sample)) is None:
            continue
        value, jacobian, laplacian = tg.laplacian(function, full_output=True)(np.zeros(2))
        weights = np.linspace(0.5, 1.5, value.size).reshape(value.shape) * (1 + 2j if value.dtype.kind == "c" else 1)

        def total(y, weights=weights):
            return np.real(np.sum(y * weights))

        def slopes(t, function=function):
            gradient = tg.grad(lambda t: total(function(t)))(t)
            return gradient, gradient

        hessian, gradient = tg.jacrev(slopes, has_aux=True)(np.zeros(2))
        tolerance = (
            1e-8 if all(getattr(x, "dtype", "") not in ("float32", "complex64") for x in (value, *sample)) else 1e-3
        )
        actual = [total(jacobian[..., 0]), total(jacobian[..., 1]), total(laplacian)]
        np.testing.assert_allclose(
            actual, [*gradient, np.trace(hessian)], tolerance, tolerance, err_msg=f"for {sample}"
        )

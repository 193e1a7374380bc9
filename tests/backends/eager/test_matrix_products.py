"""Which kernels are recognised as one matrix product."""

import numpy as np
import pytest

from tapegrad.backends.eager.matrix_products import match_product

X, WEIGHT, BIAS = np.zeros((2, 3, 4)), np.zeros((5, 4)), np.zeros(5)


def linear(xp, x, weight, bias):
    return xp.reshape(xp.matmul(xp.reshape(x, (6, 4)), xp.transpose(weight, (1, 0))), (2, 3, 5)) + bias


def test_reshapes_transposes_and_a_bias_are_folded_in():
    a, b, addend, stack, shape = match_product(linear, (X, WEIGHT, BIAS))
    assert [x[:3] for x in (a, b, addend)] == [(0, (6, 4), (4, 1)), (1, (4, 5), (1, 4)), (2, (5,), (1,))]
    assert (stack, shape) == ((6, 5), (2, 3, 5))


def test_a_sum_of_rows_is_a_product_with_ones():
    product = match_product(lambda xp, unused, x: xp.sum(x, (0,), False), (None, WEIGHT))
    assert (product.a.place, product.a.shape, product.b.place, product.shape) == (None, (1, 5), 1, (4,))


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        (linear, (np.asfortranarray(X), WEIGHT, BIAS)),
        (linear, (X, WEIGHT, BIAS.astype("float32"))),
        (linear, (X, WEIGHT, np.zeros(10)[::2])),
        (linear, (X, WEIGHT.T, BIAS)),
        (lambda xp, *args: linear(xp, *args) + args[2], (X, WEIGHT, BIAS)),
        (lambda xp, *args: xp.tanh(linear(xp, *args)), (X, WEIGHT, BIAS)),
        (lambda xp, a, b: (a * 2) @ b, (X, WEIGHT.T)),
        (lambda xp, a, b: a @ b, (BIAS, WEIGHT)),
        (lambda xp, a, b: (a @ b, a), (X, WEIGHT.T)),
    ],
)
def test_anything_else_is_not_matched(kernel, args):
    assert match_product(kernel, args) is None

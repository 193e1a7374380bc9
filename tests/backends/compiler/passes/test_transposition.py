"""The order in which a product is computed."""

import numpy as np
from programs import MATRIX, kernels, nodes_of

from tapegrad.backends.compiler.passes.transposition import transpose_products


def test_a_product_that_is_only_read_transposed_is_computed_that_way():
    def function(xp, a, b):
        return xp.transpose(xp.matmul(a, b), (1, 0))

    assert kernels(function, MATRIX, np.zeros((8, 3), "float32")) == ["matmul[3, 6, 8]"]


def test_a_product_that_is_also_read_as_it_is_stays():
    def function(xp, a, b):
        product = xp.matmul(a, b)
        return product, xp.transpose(product, (1, 0))

    graph = nodes_of(function, MATRIX, MATRIX.T)
    assert transpose_products(graph) is graph

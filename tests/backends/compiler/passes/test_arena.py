"""The room that temporaries take."""

import numpy as np
from programs import MATRIX, nodes_of

from tapegrad.backends.compiler.passes.arena import place_temporaries
from tapegrad.backends.compiler.plan import plan


def test_the_arena_does_not_grow_with_depth():
    def function(xp, x, w):
        for _ in range(30):
            x = xp.tanh(xp.matmul(x, w))
        return x

    planned = plan(nodes_of(function, MATRIX, np.zeros((8, 8), "float32")))
    _, size = place_temporaries([([kernel], {}) for kernel in planned.kernels])
    assert size == 2 * MATRIX.nbytes

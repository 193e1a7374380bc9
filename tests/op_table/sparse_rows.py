"""Rows for `tapegrad.scipy.sparse`. Each builds its sparse arrays from the sample, and gives a dense result."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import tapegrad.scipy.sparse
from op_table.core_rows import ROWS, Row, positive, real

PLACES = [0, 1, 2, 0, 2, 1, 0], [0, 1, 2, 2, 0, 1, 0]


def sparse_row(name, samples, call):
    """`call(module, *sample)` is run with our module and with SciPy's."""

    def run(module):
        def dense(*sample):
            result = call(module, *sample)
            return result.toarray() if tapegrad.scipy.sparse.issparse(result) else result

        return dense

    ROWS.append(Row(f"scipy.sparse.{name}", run(tapegrad.scipy.sparse), run(scipy.sparse), samples))


def square(module, values):
    return module.csr_array((values, PLACES), shape=(3, 3))


def pair(module, values):
    return module.coo_array((values, ([0, 0], [1, 0])), shape=(1, 2))


def definite(module, values):
    """It is not symmetric, but near enough for conjugate gradients."""
    return square(module, values * np.array([4, 4, 8, 0.1, 0.1, 4, 4], values.dtype))


def by_cg(module, values, b):
    if module is scipy.sparse:
        return module.linalg.spsolve(definite(module, values), b)
    return module.linalg.cg(definite(module, values), b, rtol=1e-14, maxiter=200)[0]


sparse_row("matmul", [(real(7), real(3)), (real(7), real(3, 2))], lambda m, values, x: square(m, values) @ x)
sparse_row("diags", [(real(2), real(1))], lambda m, a, b: m.diags([a, b], [0, -1]))
sparse_row("diags_array", [(real(2),)], lambda m, a: m.diags_array(a, offsets=1))
sparse_row("eye", [(real(3),)], lambda m, x: m.eye(2, 3, 1) @ x)
sparse_row("eye_array", [(real(2),)], lambda m, x: m.eye_array(2, dtype="float32") @ x)
sparse_row("identity", [(real(2),)], lambda m, x: x @ m.identity(2))
sparse_row("kron", [(real(2), real(2))], lambda m, a, b: m.kron(pair(m, a), pair(m, b).T))
for name in ("tril", "triu"):
    sparse_row(name, [(real(2),)], lambda m, a, name=name: getattr(m, name)(pair(m, a), name == "triu"))
for name in ("hstack", "vstack", "block_diag"):
    sparse_row(name, [(real(2), real(2))], lambda m, a, b, name=name: getattr(m, name)([pair(m, a), pair(m, b)]))
for name in ("bmat", "block_array"):
    sparse_row(name, [(real(2),)], lambda m, a, name=name: getattr(m, name)([[None, pair(m, a)], [pair(m, a).T, None]]))
sparse_row("linalg.spsolve", [(positive(7), real(3, 2))], lambda m, values, b: m.linalg.spsolve(definite(m, values), b))
sparse_row("linalg.cg", [(positive(7), real(3))], by_cg)

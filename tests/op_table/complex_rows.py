"""The op table's rows for the parts of complex numbers, Fourier transforms and `eig`.

`test_complex_numbers.py` runs the rows of all other functions on complex numbers too.
"""

import numpy as np

import tapegrad as tg
from op_table.core_rows import ROWS, Row, row

_random = np.random.default_rng(16)


def real(*shape):
    return np.asarray(_random.uniform(0.3, 1.2, shape) * _random.choice([-1, 1], shape))


def mixed(*shape):
    return np.asarray(real(*shape) + 1j * real(*shape))


for name in ("real", "imag", "conjugate", "angle", "iscomplex", "isreal"):
    row(name, [(mixed(3),), (mixed(),)])


row("nan_to_num", [(mixed(2),)])
row("unwrap", [(5 * real(2, 5),), (5 * real(4, 2), 7.0, 0)])


def transform(name, samples):
    ROWS.append(Row(f"fft.{name}", getattr(tg.fft, name), getattr(np.fft, name), samples))


transform("fft", [(mixed(2, 3),), (real(3, 2), 4, 0, "ortho"), (real(0, 2),)])
transform("ifft", [(mixed(4), 3, -1, "forward")])
transform("rfft", [(real(4),), (real(3, 2), None, 0, "ortho")])
transform("irfft", [(mixed(3),), (mixed(2, 2), 5, 0)])
transform("hfft", [(mixed(3), 3)])
transform("ihfft", [(real(4),)])
transform("fft2", [(mixed(2, 3),)])
transform("ifft2", [(mixed(2, 1, 2), (3, 2), (0, 2))])
transform("rfft2", [(real(2, 3),)])
transform("irfft2", [(mixed(3, 2),)])
transform("fftn", [(real(2, 1, 2),)])
transform("ifftn", [(mixed(2, 2), None, (0,))])
transform("rfftn", [(real(4, 2), (2, 4), (1, 0))])
transform("irfftn", [(mixed(2, 2), (2, 3), (1, 0), "ortho")])
transform("fftshift", [(real(2, 3),), (mixed(3, 2), 0)])
transform("ifftshift", [(real(2, 3),)])
transform("fftfreq", [(5, 0.5)])
transform("rfftfreq", [(4,)])


def _in_order(library, a, has_vectors):
    """The order of the values and the sign of each vector are arbitrary, and NumPy's dtype depends on the values."""
    values, vectors = library.linalg.eig(a) if has_vectors else (library.linalg.eigvals(a), None)
    order = library.argsort(values.real + values.imag)
    results = [values[order], *([(vectors * vectors)[:, order].ravel()] if has_vectors else [])]
    return library.concatenate(results).astype(np.result_type(a.dtype, np.complex64))


_GENERAL = [(np.array([[0.3, -1.0], [1.4, 0.6]]),), (np.diag([1.0, 2, 4]) + real(3, 3) / 4,), (mixed(2, 2),)]
for name in ("eig", "eigvals"):
    ours, theirs = (lambda a, library=x, name=name: _in_order(library, a, name == "eig") for x in (tg, np))
    ROWS.append(Row(f"linalg.{name}", ours, theirs, _GENERAL))

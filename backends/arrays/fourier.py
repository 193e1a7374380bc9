"""Fast Fourier transforms of whole axes: SciPy's on the CPU, and CuPy's on the GPU."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import Array, DType, Shape, complex_dtype, real_dtype
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.threads import get_num_threads

_LEAST_SHARED = 1 << 15  # elements, from which a second thread pays
_OPPOSITES = {"fftn": "ifftn", "ifftn": "fftn", "rfftn": "irfftn", "irfftn": "rfftn"}
OPPOSITE_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


class Transform(NamedTuple):
    """One of `numpy.fft`'s four functions of several axes. These count from the end, and the signal has `lengths`."""

    name: str
    lengths: Shape
    axes: Shape
    norm: str

    @property
    def reversed(self) -> Transform:
        """The transform that goes the other way, and is scaled as this one is."""
        return self._replace(name=_OPPOSITES[self.name], norm=OPPOSITE_NORMS[self.norm])


def result_types(x: Array, transform: Transform) -> list[tuple[Shape, DType]]:
    shape, (name, lengths, axes, _) = list(x.shape), transform
    shape[axes[-1]] = lengths[-1] // 2 + 1 if name == "rfftn" else lengths[-1]
    return [(tuple(shape), real_dtype(x.dtype) if name == "irfftn" else complex_dtype(x.dtype))]


def multiplicities(xp: Namespace, length: int, axis: int, dtype: DType) -> Array:
    """Half a spectrum stands for the whole, in which most of its frequencies come twice. `axis` counts from the end."""
    places = xp.reshape(xp.arange(length // 2 + 1), (length // 2 + 1, *[1] * (-1 - axis)))
    return xp.where((places == 0) | (2 * places == length), 1, xp.full((), 2, real_dtype(dtype)))


def on_cpu(x: np.ndarray, transform: Transform) -> tuple[np.ndarray]:
    import scipy.fft

    name, lengths, axes, norm = transform
    workers = get_num_threads() if x.size >= _LEAST_SHARED else 1
    return (getattr(scipy.fft, name)(x, lengths, axes, norm, workers=workers),)


def on_gpu(x: Array, transform: Transform) -> tuple[Array]:
    import cupy

    name, lengths, axes, norm = transform
    if name != "irfftn":
        return (getattr(cupy.fft, name)(x, lengths, axes, norm),)
    # cuFFT promises nothing if a frequency that is its own mirror image has an imaginary part. NumPy ignores that.
    x = cupy.fft.ifftn(x, lengths[:-1], axes[:-1], norm) if axes[1:] else x.copy()
    for place in (0, -1)[: 2 - lengths[-1] % 2]:
        x.imag[(..., place, *[slice(None)] * (-1 - axes[-1]))] = 0
    return (cupy.fft.irfftn(x, lengths[-1:], axes[-1:], norm),)

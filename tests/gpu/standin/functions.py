"""CuPy's functions on arrays, other than ufuncs."""

import numpy as np
import scipy.special
from gpu.standin.arrays import Capsule, around, computed, memory_of


def full(shape, fill_value, dtype=None):
    return computed(np.full(shape, memory_of(fill_value, True), dtype))


def zeros(shape, dtype=float):
    return computed(np.zeros(shape, dtype))


def arange(start, *, dtype=None):
    return computed(np.arange(start, dtype=dtype))


def where(condition, x, y):
    return computed(np.where(memory_of(condition), memory_of(x, True), memory_of(y, True)))


def broadcast_to(array, shape):
    memory = np.broadcast_to(memory_of(array), shape)
    return array._view(memory)


def concatenate(tup, axis=0):
    return computed(np.concatenate([memory_of(x) for x in tup], axis))


def as_strided(x, shape=None, strides=None):
    """As in CuPy, the result shares the memory of `x` but neither has a base nor refers to `x`."""
    return around(np.lib.stride_tricks.as_strided(memory_of(x), shape, strides))


def from_dlpack(array):
    capsule = array.__dlpack__(stream=1, max_version=(1, 0))
    if not isinstance(capsule, Capsule):
        raise BufferError("CPU arrays cannot be directly imported to CuPy")
    view = around(capsule.memory)
    view._capsule = capsule  # the lender gets its memory back when the view dies
    return view


def polygamma(n, x):
    return computed(scipy.special.polygamma(memory_of(n), memory_of(x)))


def transform(name):
    """cuFFT's inverse of a half spectrum is undefined if the frequency 0 is not real. Here it is NaN."""

    def run(a, s=None, axes=None, norm=None):
        memory = memory_of(a)
        if name == "irfftn" and np.take(memory, 0, axes[-1]).imag.any():
            memory = memory * np.nan
        return computed(getattr(np.fft, name)(memory, s, axes, norm))

    return run

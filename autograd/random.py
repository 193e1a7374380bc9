"""Random numbers from a counter, so that one seed gives the same stream eager and compiled.

The generator is SplitMix64: the n-th number of a stream is a hash of `key + n · γ`. Each draw takes
the next number of the seed's stream as the key of a stream of its own, which fills the tensor.
"""

from __future__ import annotations

import math
import operator
import os
from typing import Any

import numpy as np

from tapegrad.autograd.creation import create, like, new_shape
from tapegrad.autograd.modes import OPEN_LEVELS
from tapegrad.autograd.operands import as_tensor, namespace
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.backends.batched import Batched
from tapegrad.backends.dtypes import INT64, UINT64, Array, DType, Shape
from tapegrad.backends.namespace import NUMPY
from tapegrad.backends.threads import state_lock

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))

_counter = wrap(np.uint64(int.from_bytes(os.urandom(8))))
_counter._roams = True  # a program that runs on the GPU takes it along


def _hash(xp: Any, x: Array) -> Array:
    for shift, factor in _ROUNDS:
        x = xp.multiply(x ^ (x >> shift), factor)  # NumPy's `*` warns when scalars wrap around
    return x ^ (x >> 31)


def manual_seed(seed: int) -> None:
    """Restarts the random stream of the whole process.

    >>> tg.manual_seed(0); first = tg.rand(3)
    >>> tg.manual_seed(0); bool((tg.rand(3) == first).all())
    True
    """
    set_rng_state(_hash(NUMPY, np.uint64(operator.index(seed) % 2**64)))


def get_rng_state() -> Tensor:
    """Where the random stream stands, as one uint64.

    >>> state = tg.get_rng_state(); first = tg.rand(3)
    >>> tg.set_rng_state(state); bool((tg.rand(3) == first).all())
    True
    """
    with state_lock:
        _counter._data = NUMPY.asarray(_counter._data)
        return _counter.detach()


def set_rng_state(new_state: Any) -> None:
    """Takes the random stream back to where `get_rng_state` found it."""
    state = as_tensor(new_state)
    if (state.shape, state.dtype) != ((), UINT64):
        raise ValueError(
            f"set_rng_state: expected one uint64, but got {state.dtype} of shape {state.shape}; "
            "pass what tg.get_rng_state() returned, or use tg.manual_seed for a seed"
        )
    with state_lock:
        _counter._data = NUMPY.asarray(_counter._data)
        _counter._live()._data = namespace("cpu").asarray(state._live()._data)


def _bits(xp: Any, shape: Shape) -> Array:
    with state_lock:
        _counter._data = NUMPY.asarray(_counter._data)
        counter, host = _counter._live(), namespace("cpu")
        counter._data = host.add(counter._data, _GAMMA)
        key = _hash(host, counter._data)
    levels = tuple(sorted(OPEN_LEVELS.get()))  # under `vmap`, each example gets its own numbers
    lengths = (*(level.size for level in levels), *shape)
    positions = xp.astype(xp.reshape(xp.arange(math.prod(lengths)), lengths), UINT64)
    positions = Batched(positions, levels) if levels else positions
    return _hash(xp, xp.add(xp.multiply(positions, _GAMMA), key))


def _uniform(xp: Any, shape: Shape, dtype: DType) -> Array:
    if dtype.kind != "f":
        raise TypeError(f"random: expected float32 or float64, but got {dtype}; for integers use tg.randint")
    digits = np.finfo(dtype).nmant + 1
    whole = xp.astype(_bits(xp, shape) >> (64 - digits), np.dtype(f"i{dtype.itemsize}"))
    return xp.astype(whole, dtype) * 2.0**-digits


def _normal(xp: Any, shape: Shape, dtype: DType) -> Array:
    """The Box-Muller transform."""
    radius = xp.sqrt(-2 * xp.log(1 - _uniform(xp, shape, dtype)))
    return radius * xp.cos(2 * math.pi * _uniform(xp, shape, dtype))


def rand(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    """Uniform numbers in [0, 1).

    >>> tg.rand(4, 1).shape == tg.rand((4, 1)).shape == (4, 1)
    True
    """
    lengths, dtype = new_shape("rand", shape, dtype, options)
    return create(lambda xp, dtype: _uniform(xp, lengths, dtype), dtype, **options)


def randn(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    """Normal numbers with mean 0 and variance 1."""
    lengths, dtype = new_shape("randn", shape, dtype, options)
    return create(lambda xp, dtype: _normal(xp, lengths, dtype), dtype, **options)


def rand_like(x: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`rand`, with the shape and dtype of `x`."""
    shape, options = like(x, dtype, options)
    return rand(shape, **options)


def randn_like(x: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`randn`, with the shape and dtype of `x`."""
    shape, options = like(x, dtype, options)
    return randn(shape, **options)


def randint(low: Any, high: Any = None, size: Any = (), *, dtype: Any = INT64, **options: Any) -> Tensor:
    """Integers from `low` up to but not including `high`. `randint(high, size)` starts from 0.

    >>> tg.randint(0, 10, (2, 3)).shape
    (2, 3)
    """
    if high is None or isinstance(high, (tuple, list)):
        low, high, size = 0, low, size if high is None else high
    low, high = operator.index(low), operator.index(high)
    shape, _ = new_shape("randint", (size,), dtype)
    if high <= low:
        raise ValueError(f"randint: there is no integer in [{low}, {high}); make high larger than low")

    def draw(xp: Any, dtype: DType) -> Array:
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= low < high <= np.iinfo(dtype).max + 1:
            raise ValueError(f"randint: {dtype} cannot hold all of [{low}, {high}); use a wider dtype")
        return xp.astype(xp.add(xp.astype(_bits(xp, shape) % (high - low), INT64), low), dtype)

    return create(draw, dtype, **options)


def randperm(n: int, *, dtype: Any = INT64, **options: Any) -> Tensor:
    """The integers below `n` in a random order."""
    (count,), _ = new_shape("randperm", (n,), dtype)
    return create(lambda xp, dtype: xp.astype(xp.argsort(_bits(xp, (count,)), 0), dtype), dtype, **options)

"""Random numbers from a counter, so that one seed gives the same stream eager and compiled.

The generator is SplitMix64: the n-th number of a stream is a hash of `key + n · γ`. Each draw takes
the next number of the seed's stream as the key of a stream of its own, which fills the tensor.
"""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeVar, Unpack

import numpy as np

from tapegrad.autograd.core.context import current_context, current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike, LikeOptions, Options, ShapeLike, ShapeOptions
from tapegrad.autograd.ops.complex_parts import from_parts
from tapegrad.autograd.ops.creation import create, like, new_shape, shape_and_options
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import (
    FLOAT32,
    FLOAT64,
    INEXACT,
    INT64,
    UINT64,
    Array,
    DType,
    Shape,
    real_dtype,
)
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.eager.dispatch import fused

T = TypeVar("T", bound=Tensor)

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))
_DIGITS = {FLOAT32: (24, np.dtype("int32")), FLOAT64: (53, INT64)}  # binary digits, and integers that hold them

_PIECE = {"cpu": 1 << 17, "cuda": 1 << 22}  # the most elements that eager code draws at once
_LEAST_FUSED = 1 << 14


def _hash(xp: Namespace, x: Array) -> Array:
    for shift, factor in _ROUNDS:
        x = xp.multiply(x ^ (x >> shift), factor)  # NumPy's `*` warns when scalars wrap around
    return x ^ (x >> 31)


class Generator:
    """A random stream of its own, for the functions that take `generator=`. It serves any device.

    >>> a, b = (tg.Generator().manual_seed(1) for _ in range(2))
    >>> bool(tg.rand((), generator=a) == tg.rand((), generator=b))
    True
    """

    def __init__(self, device: str = "cpu") -> None:
        self._seed, self._counter = 0, wrap(np.uint64(0))
        self._counter._roams = True  # a program that runs on the GPU takes it along

    def manual_seed(self, seed: SupportsIndex) -> Generator:
        """Restarts the stream, and returns the generator."""
        self._seed = operator.index(seed) % 2**64
        return self.set_state(_hash(NUMPY, np.uint64(self._seed)))

    def initial_seed(self) -> int:
        """The seed that it was last given."""
        return self._seed

    def get_state(self) -> Tensor:
        """Where the stream stands, as one uint64."""
        with state_lock:
            return self._on_host().detach()

    def set_state(self, new_state: ArrayLike) -> Generator:
        """Takes the stream back to where `get_state` found it."""
        state = as_tensor(new_state)
        if (state.shape, state.dtype) != ((), UINT64):
            raise ValueError(
                f"set_rng_state: expected one uint64, but got {state.dtype} of shape {state.shape}; "
                "pass what tg.get_rng_state() returned, or use tg.manual_seed for a seed"
            )
        with state_lock:
            self._on_host()._live()._data = namespace("cpu").asarray(state._live()._data)
        return self

    def _on_host(self) -> Tensor:
        self._counter._data = NUMPY.asarray(self._counter._data)
        return self._counter


_GLOBAL = Generator()
_counter = _GLOBAL._counter
_GLOBAL._seed = int.from_bytes(os.urandom(8))
_counter._data = _hash(NUMPY, np.uint64(_GLOBAL._seed))


def manual_seed(seed: SupportsIndex) -> None:
    """Restarts the random stream of the whole process.

    >>> tg.manual_seed(0); first = tg.rand(3)
    >>> tg.manual_seed(0); bool((tg.rand(3) == first).all())
    True
    """
    _GLOBAL.manual_seed(seed)


def initial_seed() -> int:
    """The seed that `manual_seed` was last given. In a loader's worker, it is the worker's."""
    return _GLOBAL.initial_seed()


def get_rng_state() -> Tensor:
    """Where the random stream stands, as one uint64.

    >>> state = tg.get_rng_state(); first = tg.rand(3)
    >>> tg.set_rng_state(state); bool((tg.rand(3) == first).all())
    True
    """
    return _GLOBAL.get_state()


def set_rng_state(new_state: ArrayLike) -> None:
    """Takes the random stream back to where `get_rng_state` found it."""
    _GLOBAL.set_state(new_state)


def _next_key(generator: Generator | None) -> Array:
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"random: generator= takes a tg.Generator, but got a {type(generator).__name__}")
    with state_lock:
        counter, host = (generator or _GLOBAL)._on_host()._live(), namespace("cpu")
        counter._data = host.add(counter._data, _GAMMA)
        return _hash(host, counter._data)


# Kernels, from positions in a tensor to the random numbers there.


def _bits(xp: Namespace, positions: Array, key: Array) -> Array:
    return _hash(xp, xp.add(xp.multiply(xp.astype(positions, UINT64), _GAMMA), key))


def _uniform(xp: Namespace, positions: Array, key: Array, dtype: DType) -> Array:
    digits, integers = _DIGITS[dtype]
    return xp.astype(xp.astype(_bits(xp, positions, key) >> (64 - digits), integers), dtype) * 2.0**-digits


def _normal(xp: Namespace, positions: Array, first_key: Array, second_key: Array, dtype: DType) -> Array:
    """The Box-Muller transform."""
    radius = xp.sqrt(-2 * xp.log(1 - _uniform(xp, positions, first_key, dtype)))
    return radius * xp.cos(2 * math.pi * _uniform(xp, positions, second_key, dtype))


def _half_normal(xp: Namespace, *arguments: Any) -> Array:
    """With the variance of one part of a complex number."""
    return _normal(xp, *arguments) * math.sqrt(0.5)


def _integers(xp: Namespace, positions: Array, key: Array, low: Array, count: Array) -> Array:
    return xp.add(xp.astype(_bits(xp, positions, key) % count, INT64), low)


class Draw(NamedTuple):
    """A kernel with its keys and settings: numbers that are decided, but not yet computed.

    Eager code computes a large tensor piece by piece, so that it needs little memory beside the result.
    `finish` is an elementwise function of each piece.
    """

    kernel: Callable[..., Array]
    arguments: tuple[Any, ...]
    finish: Callable[[Tensor], Tensor] = lambda piece: piece
    parts: int = 1  # a complex number takes two numbers in a row, and `finish` sees each by itself

    def then(self, finish: Callable[[Tensor], Tensor]) -> Draw:
        return self._replace(finish=finish)

    def array(self, xp: Namespace, shape: Shape) -> Array:
        """The numbers as a new array. Under `vmap`, each example gets its own."""
        levels = tuple(sorted(current_context().levels))
        xp, shape = xp.inner if levels else xp, (*(level.size for level in levels), *shape)
        result = None
        for index, piece in self._pieces(xp, shape):
            if result is None and piece.shape == shape:
                result = piece._data
            else:
                result = xp.empty(shape, piece.dtype) if result is None else result
                result = xp.setitem(result, piece._data, index, True)
        return Batched(result, levels) if levels else result

    def fill(self, tensor: T) -> T:
        """Writes the numbers over a tensor's, off the tape, and returns the tensor."""
        xp = namespace(tensor.device)
        context = current_context()
        if context.levels or context.witnesses or tensor._base is not None:  # each write would copy it all
            tensor.data.copy_(wrap(self.array(xp, tensor.shape)))
            return tensor
        with no_grad():
            for index, piece in self._pieces(xp, tensor.shape):
                tensor[index] = piece
        return tensor

    def _pieces(self, xp: Namespace, shape: Shape) -> Iterator[tuple[tuple[Any, ...], Tensor]]:
        start = 0
        for index, lengths in _blocks(shape, math.inf if current_trace() else _PIECE[xp.device]):
            lengths = lengths if self.parts == 1 else (*lengths, self.parts)
            count = math.prod(lengths)
            arguments = (xp.arange(count) + start if start else xp.arange(count), *self.arguments)
            is_fused = xp is NUMPY and count >= _LEAST_FUSED
            numbers = fused(self.kernel, arguments, 0) if is_fused else self.kernel(xp, *arguments)
            numbers = xp.reshape(numbers, lengths)
            piece = self.finish(wrap(numbers if lengths or xp is not NUMPY else numbers[()]))
            yield index, piece if self.parts == 1 else from_parts(piece[..., 0], piece[..., 1])
            start += count


def _blocks(shape: Shape, most: float) -> Iterator[tuple[tuple[Any, ...], Shape]]:
    """The index and shape of consecutive parts of an array, of at most so many elements."""
    if most == math.inf or math.prod(shape) <= most:
        yield (...,), shape
    elif rows := int(most) // math.prod(shape[1:]):
        for start in range(0, shape[0], rows):
            yield (slice(start, start + rows),), (min(rows, shape[0] - start), *shape[1:])
    else:
        for row in range(shape[0]):
            yield from (((row, *index), lengths) for index, lengths in _blocks(shape[1:], most))


def _part_dtype(dtype: DType) -> DType:
    if dtype.kind not in INEXACT:
        raise TypeError(
            f"random: expected float32, float64 or a complex dtype, but got {dtype}; for integers use tg.randint"
        )
    return real_dtype(dtype)


def uniform(dtype: DType, generator: Generator | None = None) -> Draw:
    """The next draw of the stream, in [0, 1)."""
    real = _part_dtype(dtype)
    return Draw(_uniform, (_next_key(generator), real), parts=2 if dtype.kind == "c" else 1)


def normal(dtype: DType, generator: Generator | None = None) -> Draw:
    """The next draw of the stream, with mean 0 and variance 1."""
    real = _part_dtype(dtype)
    keys = _next_key(generator), _next_key(generator)
    return Draw(_half_normal, (*keys, real), parts=2) if dtype.kind == "c" else Draw(_normal, (*keys, real))


def rand(
    *lengths: ShapeLike | DTypeLike,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
    **options: Unpack[ShapeOptions],
) -> Tensor:
    """Uniform numbers in [0, 1).

    >>> tg.rand(4, 1).shape == tg.rand((4, 1)).shape == (4, 1)
    True
    """
    shape, rest = shape_and_options("rand", lengths, dtype, options)
    return create(lambda xp, dtype: uniform(dtype, generator).array(xp, shape), **rest)


def randn(
    *lengths: ShapeLike | DTypeLike,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
    **options: Unpack[ShapeOptions],
) -> Tensor:
    """Normal numbers with mean 0 and variance 1."""
    shape, rest = shape_and_options("randn", lengths, dtype, options)
    return create(lambda xp, dtype: normal(dtype, generator).array(xp, shape), **rest)


def rand_like(
    x: ArrayLike, dtype: DTypeLike | None = None, *, generator: Generator | None = None, **options: Unpack[LikeOptions]
) -> Tensor:
    """`rand`, with the shape and dtype of `x`."""
    shape, rest = like(x, dtype, options)
    return rand(shape, generator=generator, **rest)


def randn_like(
    x: ArrayLike, dtype: DTypeLike | None = None, *, generator: Generator | None = None, **options: Unpack[LikeOptions]
) -> Tensor:
    """`randn`, with the shape and dtype of `x`."""
    shape, rest = like(x, dtype, options)
    return randn(shape, generator=generator, **rest)


def randint(
    low: SupportsIndex = 0,
    high: ShapeLike | None = None,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike = INT64,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers from `low` up to but not including `high`. `randint(high, size)` starts from 0.

    >>> tg.randint(0, 10, (2, 3)).shape
    (2, 3)
    """
    if high is None or isinstance(high, Sequence):
        low, high, size = 0, low, size if high is None else high
    low, high = operator.index(low), operator.index(high)
    shape = new_shape("randint", (size,))
    if high <= low:
        raise ValueError(f"randint: there is no integer in [{low}, {high}); make high larger than low")

    def draw(xp: Namespace, dtype: DType) -> Array:
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= low < high <= np.iinfo(dtype).max + 1:
            raise ValueError(f"randint: {dtype} cannot hold all of [{low}, {high}); use a wider dtype")
        numbers = Draw(_integers, (_next_key(generator), np.int64(low), np.uint64(high - low)))
        return xp.known_within(numbers.then(lambda piece: as_tensor(piece, dtype)).array(xp, shape), low, high - 1)

    return create(draw, dtype, **options)


def randperm(
    n: SupportsIndex, *, dtype: DTypeLike = INT64, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """The integers below `n` in a random order."""
    (count,) = new_shape("randperm", (n,))

    def draw(xp: Namespace, dtype: DType) -> Array:
        return xp.astype(xp.argsort(Draw(_bits, (_next_key(generator),)).array(xp, (count,)), 0), dtype)

    return create(draw, dtype, **options)

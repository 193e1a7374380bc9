"""Runs eager kernels on large NumPy arrays as compiled code: in one pass over memory, and on several threads.

Which way a call goes depends on its shapes, strides and dtypes alone, so runs repeat.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.lowering.powers import is_multiplied
from tapegrad.backends.eager.cache import calls, remember
from tapegrad.backends.eager.describing import FIXED_NUMBERS, Call, Dense, Setting, describe
from tapegrad.backends.eager.thresholds import CHANNELS, NAMED, POWER, PRODUCT, WHOLE

if TYPE_CHECKING:
    from tapegrad.backends.compiler.cpu.launch import Launch
    from tapegrad.backends.compiler.cpu.open_kernels import Load

_LEAST_WITH_INT = 2048


def _signature(args: Sequence[Any]) -> Any:
    """Loads the compiler, and puts its own native form in its place."""
    global _signature
    from tapegrad.backends.compiler.cpu.calling import signature_function

    with state_lock:
        _signature = signature_function(FIXED_NUMBERS)  # type: ignore[assignment]
    return _signature(args)


def fused(kernel: Callable[..., Any], args: Sequence[Any], row_axes: int) -> Any:
    """`kernel(NUMPY, *args)`, for a kernel that treats each row of `row_axes` trailing axes by itself."""
    key = (kernel, row_axes, _signature(args))
    return (calls.get(key) or remember(key, _prepare, kernel, args, row_axes))(args)


def _prepare(kernel: Callable[..., Any], args: Sequence[Any], row_axes: int) -> Call:
    if row_axes == POWER:
        return _prepare_power(kernel, args)
    return _cases().prepared(_choose, kernel, args, row_axes)


@functools.cache
def _cases() -> Any:
    from tapegrad.backends.eager import cases  # The compiler loads with the first kernel.

    return cases


def _choose(kernel: Callable[..., Any], args: Sequence[Any], row_axes: int, load: Load) -> Launch | Call:
    """Chooses the way to run a kernel. Its arrays are stand-ins, whose lengths and strides are unknown."""
    from tapegrad.backends.eager.matrix_products import prepare_product
    from tapegrad.backends.eager.tiling import prepare_tiles
    from tapegrad.backends.eager.whole import prepare_whole

    shapes = [getattr(x, "shape", ()) for x in args]
    if any(0 in shape for shape in shapes):
        return _on_numpy(kernel)
    if row_axes == PRODUCT:
        return prepare_product(kernel, args) or _on_numpy(kernel)
    if row_axes in (NAMED, CHANNELS):
        axes, ndim = next(x for x in args if type(x) is tuple), max(map(len, shapes))
        wanted = range(ndim - len(axes), ndim) if row_axes == NAMED else (0, *range(2, max(ndim, 4)))
        if axes != tuple(wanted):
            return _on_numpy(kernel)
        row_axes = len(axes) if row_axes == NAMED else WHOLE
    given = list(map(describe, args))
    settings = [x for x in given if isinstance(x, Setting)]
    # Each value of an int that is still known is a compilation, which a small array does not repay.
    has_int = not row_axes and any(x.kind is int and x.value not in FIXED_NUMBERS for x in settings)
    if has_int and all(math.prod(shape) < _LEAST_WITH_INT for shape in shapes):
        return _on_numpy(kernel)
    is_unfit = [x is None or (row_axes > 0 and not getattr(x, "is_in_order", True)) for x in given]
    if any(is_unfit):
        # Copying an operand is a pass of its own, which only a kernel of many passes can afford.
        return _on_copies(kernel, is_unfit, row_axes) if row_axes else _on_numpy(kernel)
    launch = prepare_whole(kernel, given, load) if row_axes == WHOLE else prepare_tiles(kernel, given, row_axes, load)
    if not launch and not row_axes and _are_images_in_two_orders(given):
        launch = prepare_whole(kernel, given, load)
    return launch or _on_numpy(kernel)


def _are_images_in_two_orders(given: Sequence[Any]) -> bool:
    """A convolution stores its channels last, and most else first. NumPy is slow to combine the two."""
    return len({x.order for x in given if isinstance(x, Dense) and len(x.shape) > 3}) > 1


def _prepare_power(kernel: Callable[..., Any], args: Sequence[Any]) -> Call:
    """A number is an input of compiled code, unless it is an exponent that the compiler can multiply out."""
    if not isinstance(args[-1], (float, np.number)):
        return _prepare(kernel, [*args[:-1], describe(args[-1])] if type(args[-1]) is int else args, 0)
    layout = _signature(args)

    def prepare(args: Sequence[Any], is_fixed: bool) -> Call:
        return _prepare(kernel, [*args[:-1], Setting(args[-1], type(args[-1]))] if is_fixed else args, 0)

    def call(args: Sequence[Any]) -> Any:
        is_fixed = is_multiplied(args[-1])
        key = (kernel, layout, float(args[-1]) if is_fixed else None)
        return (calls.get(key) or remember(key, prepare, args, is_fixed))(args)

    return call


def _on_copies(kernel: Callable[..., Any], is_unfit: Sequence[bool], row_axes: int) -> Call:
    order = "K" if row_axes == WHOLE else "C"
    return lambda args: fused(kernel, [x.copy(order) if copy else x for x, copy in zip(args, is_unfit)], row_axes)


def _on_numpy(kernel: Callable[..., Any]) -> Call:
    return lambda args: kernel(NUMPY, *args)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`."""
    return fused(_multiply, (a, b), PRODUCT)


def _multiply(xp: Namespace, a: Any, b: Any) -> Any:
    return a @ b

"""The kernels and rules of convolution, as a matrix product: each window of the input is a row, each filter a column.

There are three kernels: the convolution, its transpose, and the gradient of its filters. The rules of each are the
other two, so derivatives of any order run as fast as the first.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tapegrad.autograd.core.op import Op, Rule, define
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.products import swap_last
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.layers.sliding import Slide, Slides, as_windows, channels_first, channels_last, padded, unwindowed

_LEAST_OUTPUTS, _MOST_PHASES = 8, 9


def _unfold(xp: Namespace, x: Array, slides: Slides, groups: int) -> tuple[Array, Shape]:
    """Lays the windows out as a matrix for each group, and also returns the shape (batch, *positions).

    A matrix has a row for each example and position, and a column for each place in the window and channel.
    """
    group, channels = x.ndim - 1, x.shape[-1] // groups
    windows = xp.windows(xp.reshape(x, (*x.shape[:-1], groups, channels)), as_windows(slides))
    rows, window = windows.shape[:group], windows.shape[group + 2 :]
    ordered = xp.transpose(windows, (group, *range(group), *range(group + 2, windows.ndim), group + 1))
    return xp.reshape(ordered, (groups, math.prod(rows), math.prod(window) * channels)), rows


def _correlate(xp: Namespace, x: Array, filters: Array, slides: Slides) -> Array:
    """Slides filters of shape (groups, *window, inputs, outputs) over `x`. It and the result are channels-last."""
    groups, outputs = filters.shape[0], filters.shape[-1]
    matrix, rows = _unfold(xp, x, slides, groups)
    product = xp.matmul(matrix, xp.reshape(filters, (groups, matrix.shape[-1], outputs)))
    return xp.reshape(xp.transpose(product, (1, 0, 2)), (*rows, groups * outputs))


def _filters(xp: Namespace, weight: Array, groups: int) -> Array:
    grouped = xp.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
    return xp.transpose(grouped, (0, *range(3, grouped.ndim), 2, 1))


def _pixels(xp: Namespace, x: Array, groups: int) -> Array:
    """A matrix for each group, with a row for each example and position, and a column for each channel."""
    rows = xp.reshape(channels_last(xp, x), (x.shape[0] * math.prod(x.shape[2:]), groups, x.shape[1] // groups))
    return xp.transpose(rows, (1, 0, 2))


def _convolve(xp: Namespace, x: Array, weight: Array, slides: Slides, groups: int) -> Array:
    return channels_first(xp, _correlate(xp, padded(xp, x, slides), _filters(xp, weight, groups), slides))


def _filter_gradient(xp: Namespace, x: Array, g: Array, slides: Slides, groups: int) -> Array:
    matrix, _ = _unfold(xp, padded(xp, x, slides), slides, groups)
    outputs, inputs, window = g.shape[1], x.shape[1] // groups, [slide.length for slide in slides]
    product = xp.matmul(swap_last(xp, matrix), _pixels(xp, g, groups))
    filters = xp.reshape(product, (groups, *window, inputs, outputs // groups))
    last = filters.ndim - 1
    return xp.reshape(xp.transpose(filters, (0, last, last - 1, *range(1, last - 1))), (outputs, inputs, *window))


# The transpose. Each pixel adds a copy of the filters to the result, and the copies lie a stride apart.


def _by_copies(xp: Namespace, x: Array, weight: Array, slides: Slides, groups: int, shape: Shape) -> Array:
    """Computes all the copies with one product, and then adds them up where they overlap."""
    filters, axes = _filters(xp, weight, groups), len(slides)
    columns = xp.reshape(filters, (groups, math.prod(filters.shape[1:-1]), filters.shape[-1]))
    product = xp.matmul(_pixels(xp, x, groups), swap_last(xp, columns))
    copies = xp.reshape(product, (groups, x.shape[0], *x.shape[2:], *filters.shape[1:-1]))
    positions, window = range(1, axes + 2), range(axes + 2, 2 * axes + 2)
    copies = xp.transpose(copies, (*positions, *window, 0, copies.ndim - 1))
    copies = xp.reshape(copies, (*copies.shape[:-2], shape[1]))
    copies = xp.transpose(copies, (*range(axes + 1), copies.ndim - 1, *range(axes + 1, 2 * axes + 1)))
    return unwindowed(xp, copies, shape, slides)


class _Phase(NamedTuple):
    """Along one axis, every stride-th pixel of the result. The same few `taps` of the filter reach all of those."""

    pixels: slice
    taps: slice
    slide: Slide  # of those taps over the input
    first: int  # the input's pixel at which the first window starts, which may lie outside it
    stop: int


def _phases(slide: Slide, length: int) -> list[_Phase]:
    """The phases that any tap reaches, in a result of this length."""
    common, phases = math.gcd(slide.stride, slide.dilation), []
    step = slide.stride // common
    for tap in range(max(slide.length - step, 0), slide.length):  # the last of its phase
        skipped, pixel = divmod(tap * slide.dilation - slide.before, slide.stride)
        if pixel < length:
            inner = Slide(tap // step + 1, 1, slide.dilation // common)
            stop = (length - 1 - pixel) // slide.stride + inner.span - skipped
            phases.append(_Phase(slice(pixel, None, slide.stride), slice(tap, None, -step), inner, -skipped, stop))
    return phases


def _by_phases(xp: Namespace, x: Array, weight: Array, slides: Slides, groups: int, shape: Shape) -> Array:
    """Computes each phase as a convolution with a stride of 1, and interleaves them."""
    filters, phases = swap_last(xp, _filters(xp, weight, groups)), list(map(_phases, slides, shape[2:]))
    total = xp.full((shape[0], *shape[2:], shape[1]), 0, x.dtype)
    if not all(phases):
        return channels_first(xp, total)
    margins = [
        Slide(1, before=-min(phase.first for phase in each), after=max(phase.stop for phase in each) - length)
        for each, length in zip(phases, x.shape[2:])
    ]
    x, whole = padded(xp, x, tuple(margins)), slice(None)
    for phase in itertools.product(*phases):
        reach = [slice(each.first + margin.before, each.stop + margin.before) for each, margin in zip(phase, margins)]
        taps = xp.getitem(filters, (whole, *(each.taps for each in phase)))
        part = _correlate(xp, xp.getitem(x, (whole, *reach)), taps, tuple([each.slide for each in phase]))
        total = xp.setitem(total, part, (whole, *(each.pixels for each in phase)), True)
    return channels_first(xp, total)


def _spread(xp: Namespace, x: Array, weight: Array, slides: Slides, groups: int, lengths: Shape) -> Array:
    """The transpose, with a result of these `lengths`. Neither way multiplies the zeros between strides."""
    inputs, outputs = weight.shape[0] // groups, weight.shape[1]
    is_narrow = outputs < _LEAST_OUTPUTS and inputs >= 4 * outputs  # a phase's product would leave its vectors empty
    is_scattered = math.prod([min(slide.length, slide.stride) for slide in slides]) > _MOST_PHASES
    is_mostly_margin = any(n * slide.stride < slide.span for n, slide in zip(x.shape[2:], slides))
    way = _by_copies if is_narrow or is_scattered or is_mostly_margin else _by_phases
    return way(xp, x, weight, slides, groups, (x.shape[0], outputs * groups, *lengths))


def transposed_lengths(lengths: Shape, slides: Slides) -> Shape:
    """The least lengths from which a convolution gives these."""
    return tuple([(n - 1) * each.stride + each.span - each.before - each.after for n, each in zip(lengths, slides)])


def _transpose(xp: Namespace, x: Array, weight: Array, slides: Slides, groups: int) -> Array:
    return _spread(xp, x, weight, slides, groups, transposed_lengths(x.shape[2:], slides))


# The rules


def _run(xp: Namespace, op: Op, kernel: Callable[..., Array], *args: Any) -> Array:
    return xp.run(op, *args) if xp.records else kernel(xp, *args)


def _input_rule(xp: Namespace, g: Array, out: Array, x: Array, weight: Array, slides: Slides, groups: int) -> Array:
    if not xp.records:
        return _spread(xp, g, weight, slides, groups, x.shape[2:])
    # The last window may stop short of the end.
    lengths = zip(slides, x.shape[2:], transposed_lengths(g.shape[2:], slides))
    fitted = tuple([slide._replace(after=slide.after + least - n) for slide, n, least in lengths])
    return xp.run(TRANSPOSED_CONVOLUTION_WITHOUT_BIAS, g, weight, fitted, groups)


def _weight_rule(xp: Namespace, g: Array, out: Array, x: Array, weight: Array, slides: Slides, groups: int) -> Array:
    return _run(xp, FILTER_GRADIENT, _filter_gradient, x, g, slides, groups)


def _transposed_input_rule(
    xp: Namespace, g: Array, out: Array, x: Array, weight: Array, slides: Slides, groups: int
) -> Array:
    return _run(xp, CONVOLUTION_WITHOUT_BIAS, _convolve, g, weight, slides, groups)


def _define(name: str, kernel: Callable[..., Array], input_rule: Rule, weight_rule: Rule) -> tuple[Op, Op]:
    """The op with a bias, and the one without."""

    def forward(xp: Namespace, x: Array, weight: Array, bias: Array, slides: Slides, groups: int) -> Array:
        return channels_first(xp, channels_last(xp, kernel(xp, x, weight, slides, groups)) + bias)

    rules = [
        lambda xp, g, out, x, weight, bias, *settings: input_rule(xp, g, out, x, weight, *settings),
        lambda xp, g, out, x, weight, bias, *settings: weight_rule(xp, g, out, x, weight, *settings),
        lambda xp, g, out, x, weight, bias, *settings: xp.sum(g, (0, *range(2, g.ndim)), False),
    ]
    return (
        define(name, forward, rules, ("weight", "x"), fusion=Fusion.WINDOWS),
        define(f"{name}_without_bias", kernel, [input_rule, weight_rule], ("weight", "x"), fusion=Fusion.WINDOWS),
    )


CONVOLUTION, CONVOLUTION_WITHOUT_BIAS = _define("convolution", _convolve, _input_rule, _weight_rule)
TRANSPOSED_CONVOLUTION, TRANSPOSED_CONVOLUTION_WITHOUT_BIAS = _define(
    "transposed_convolution",
    _transpose,
    _transposed_input_rule,
    lambda xp, g, out, x, weight, slides, groups: _weight_rule(xp, x, out, g, weight, slides, groups),
)
FILTER_GRADIENT = define(
    "filter_gradient",
    _filter_gradient,
    [
        lambda xp, weight, out, x, g, slides, groups: _input_rule(xp, g, out, x, weight, slides, groups),
        lambda xp, weight, out, x, g, slides, groups: _transposed_input_rule(xp, x, out, g, weight, slides, groups),
    ],
    saves=("g", "x"),
    fusion=Fusion.WINDOWS,
)
holomorphic(CONVOLUTION, CONVOLUTION_WITHOUT_BIAS, FILTER_GRADIENT)
holomorphic(TRANSPOSED_CONVOLUTION, TRANSPOSED_CONVOLUTION_WITHOUT_BIAS)

"""The ops of layers, as the operators that runtimes have fast kernels for.

A rule takes the type of the result and the op's arguments. It returns None where the operator does not fit, and then
the op's own kernel is exported. ONNX Runtime has many of these operators only for float32.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.interop.onnx.onnx_nodes import Unsupported, Value
from tapegrad.autograd.interop.onnx.rules.matching import Found, Pattern, match_equation
from tapegrad.autograd.interop.onnx.rules.scalar_maths import is_number
from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, INT64, Shape
from tapegrad.backends.compiler.ir.graph import Equation, Type
from tapegrad.backends.compiler.ir.lengths import has_unknown, surely_equal

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

Rule = Callable[..., Value | None]
Slides = Sequence[Sequence[int]]
"""For each spatial axis: the window's length, stride and dilation, and the padding before and after."""


def _in_float32(rule: Rule) -> Rule:
    return lambda xp, out, *arguments: rule(xp, out, *arguments) if out.dtype == FLOAT32 else None


def _linear(xp: Translator, out: Type, x: Value, weight: Value, bias: Value | None = None) -> Value | None:
    if any(type(n) is int and not n for n in weight.shape):
        return None
    if len(x.shape) == len(out.shape) == 2 and (
        bias is None or surely_equal(bias.shape, out.shape[-len(bias.shape) :])
    ):
        return xp("Gemm", x, weight, *([] if bias is None else [bias]), transB=1)
    product = xp("MatMul", x, xp.transpose(weight, (1, 0)))
    return product if bias is None else product + bias


# Windows


def _window(slides: Slides) -> dict[str, Any] | None:
    if any(has_unknown(*slide) for slide in slides):
        return None
    lengths, strides, dilations, before, after = map(list, zip(*slides))
    if min(before + after) < 0:
        return None
    return {"kernel_shape": lengths, "strides": strides, "dilations": dilations, "pads": before + after}


def _convolution(xp: Translator, out: Type, *arguments: Any) -> Value | None:
    *operands, slides, groups = arguments
    return xp("Conv", *operands, group=groups, **window) if (window := _window(slides)) else None


def _transposed_convolution(xp: Translator, out: Type, *arguments: Any) -> Value | None:
    """Padding of less than nothing at the end is what ONNX calls output padding."""
    *operands, slides, groups = arguments
    if any(has_unknown(*slide) or -slide[4] >= slide[1] for slide in slides):
        return None
    extra = [max(-slide[4], 0) for slide in slides]
    window = _window([(*slide[:4], slide[4] + n) for slide, n in zip(slides, extra)])
    return xp("ConvTranspose", *operands, group=groups, output_padding=extra, **window) if window else None


def _padded_for_pooling(xp: Translator, x: Value, window: dict[str, list[int]], fill: float) -> Value:
    """A pooling operator takes only less padding than its window is long."""
    pads, axes = window["pads"], len(window["strides"])
    if all(amount < length for amount, length in zip(pads, window["kernel_shape"] * 2)):
        return x
    window["pads"] = [0] * len(pads)
    return xp("Pad", x, xp.integers([0, 0, *pads[:axes], 0, 0, *pads[axes:]]), xp.constant(fill, x.dtype))


def _max_pool(xp: Translator, out: Type, x: Value, slides: Slides) -> Value | None:
    window = _window(slides)
    return xp("MaxPool", _padded_for_pooling(xp, x, window, -math.inf), **window) if window else None


def _avg_pool(xp: Translator, out: Type, x: Value, slides: Slides, divisor: int) -> Value | None:
    window = _window(slides)
    if not window or max(window.pop("dilations")) > 1 or has_unknown(divisor):
        return None
    means = xp("AveragePool", _padded_for_pooling(xp, x, window, 0), count_include_pad=1, **window)
    size = math.prod(window["kernel_shape"])
    return means if size == divisor else means * (size / divisor)


def _mean(xp: Translator, out: Type, x: Value, axes: Shape, keepdims: bool) -> Value | None:
    if not axes or any(type(n) is int and not n for n in x.shape):
        return None
    if x.dtype == FLOAT32 and keepdims and len(x.shape) > 2 and axes == tuple(range(2, len(x.shape))):
        return xp("GlobalAveragePool", x)
    return xp.along("ReduceMean", x, axes, keepdims=int(keepdims))


# Resizing


def _resize(xp: Translator, x: Value, scales: Sequence[float] = (), shape: Shape = (), **options: Any) -> Value:
    nothing = xp.constant([], FLOAT32) if xp.opset < 13 else None
    amounts = [xp.constant([1, 1, *scales], FLOAT32)] if scales else [nothing, xp.integers(shape)]
    return xp("Resize", x, nothing, *amounts, **options)


def _extend(xp: Translator, out: Type, x: Value, amounts: Sequence[tuple[int, int]], mode: str) -> Value | None:
    if out.dtype.kind != "f" or (mode == "circular" and xp.opset < 19):
        return None
    name = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
    return xp("Pad", x, xp.integers([pair[side] for side in (0, 1) for pair in amounts]), mode=name)


def _enlarge(xp: Translator, out: Type, x: Value, factors: Shape) -> Value:
    return _resize(xp, x, factors, mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric")


def _resample(xp: Translator, out: Type, x: Value, ways: Sequence[Any], is_transposed: bool) -> Value | None:
    """A way is None, or a mode, the old and new lengths, and the place and distance of the new pixels."""
    moving = [way for way in ways if way]
    if is_transposed or (modes := {way[0] for way in moving}) not in ({"linear"}, {"cubic"}):
        return None
    if all(step == old / new and start == (step - 1) / 2 for _, old, new, start, step in moving):
        corners = "half_pixel"
    elif all(new > 1 and step == (old - 1) / (new - 1) and not start for _, old, new, start, step in moving):
        corners = "align_corners"
    else:
        return None
    return _resize(xp, x, shape=out.shape, mode=modes.pop(), coordinate_transformation_mode=corners)


def resize_freely(xp: Translator, out: Type, x: Value, counts: Shape, mode: str, align_corners: bool) -> Value:
    """Resize would round the place of the nearest pixel in another way, so that is a Gather."""
    if mode.startswith("nearest"):
        for axis, (old, new) in enumerate(zip(x.shape[2:], counts), 2):
            step = xp.astype(xp.astype(xp.number(old), FLOAT64) / new, FLOAT32)
            places = (xp.astype(xp.arange(new), FLOAT32) + 0.5 * (mode != "nearest")) * step
            x = xp("Gather", x, xp.minimum(xp.astype(places, INT64), old - 1), axis=axis)
        return x
    if x.dtype != FLOAT32:
        raise Unsupported("runtimes resize images of any size only in float32; use that, or fix their size")
    corners, kind = "align_corners" if align_corners else "half_pixel", "cubic" if mode == "bicubic" else "linear"
    return _resize(xp, x, shape=out.shape, mode=kind, coordinate_transformation_mode=corners)


# Norms


def _group_norm(xp: Translator, out: Type, x: Value, *arguments: Any) -> Value | None:
    """Each group is taken for one channel of an instance norm. Runtimes know this form."""
    *affine, groups, eps = arguments
    if has_unknown(groups) or not eps:
        return None
    if len(x.shape) > 2 and surely_equal(groups, x.shape[1]) and affine:
        return xp("InstanceNormalization", x, *[xp.reshape(y, (groups,)) for y in affine], epsilon=eps)
    grouped = xp.reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    scale, shift = (xp.constant([number] * groups, x.dtype) for number in (1, 0))
    plain = xp.reshape(xp("InstanceNormalization", grouped, scale, shift, epsilon=eps), out.shape)
    return plain * affine[0] + affine[1] if affine else plain


def _layer_norm(xp: Translator, out: Type, x: Value, *arguments: Any) -> Value | None:
    *affine, axes, eps = arguments
    first = len(x.shape) - len(axes)
    if xp.opset < 17 or not axes or axes != tuple(range(first, len(x.shape))) or not eps:
        return None
    if not all(surely_equal(y.shape, x.shape[first:]) for y in affine):
        plain = _layer_norm(xp, out, x, axes, eps)
        return None if plain is None else plain * affine[0] + affine[1]
    affine = affine or [xp.full(x.shape[first:], 1, x.dtype)]
    return xp("LayerNormalization", x, *affine, axis=-len(axes), epsilon=eps)


def _rms_norm(xp: Translator, out: Type, x: Value, axes: Shape, eps: float) -> Value | None:
    """In the steps that runtimes recognise."""
    if not eps or not axes:
        return None
    squares = xp("Pow", x, xp.constant(2, x.dtype))
    return x / xp.sqrt(xp.along("ReduceMean", squares, [axis - len(x.shape) for axis in axes], keepdims=1) + eps)


def _running_norm(scales: bool, shifts: bool, xp: Translator, equation: Equation) -> Value | None:
    """Batch norm in eval mode, which a runtime folds into the convolution before it."""
    shape, dtype = equation.results[0].type
    if dtype != FLOAT32 or len(shape) < 2:
        return None

    def channels(name: str) -> Pattern:
        def is_spread(equation: Equation) -> bool:
            spread = (shape[1], *[1] * (len(shape) - 2))
            return equation.name == "reshape" and surely_equal(equation.results[0].type.shape, spread)

        return name if len(shape) == 2 else (is_spread, name)

    power = ("add", channels("variance"), "eps")
    pattern: Pattern = ("multiply", ("subtract", "x", channels("mean")), ("divide", ("sqrt", power), power))
    pattern = ("multiply", pattern, channels("weight")) if scales else pattern
    pattern = ("add", pattern, channels("bias")) if shifts else pattern
    found: Found = {}
    if not match_equation(xp.sources, equation, pattern, found):
        return None
    x, eps = xp.read([found.pop("x"), found.pop("eps")])
    if eps.array is None or not (is_number(eps) and surely_equal(x.shape, shape)):
        return None
    if not all(surely_equal(y.type.shape, shape[1:2]) for y in found.values()):
        return None
    given = {"weight": xp.full(shape[1:2], 1, dtype), "bias": xp.full(shape[1:2], 0, dtype)}
    given |= dict(zip(found, xp.read(found.values())))
    operands = [given[name] for name in ("weight", "bias", "mean", "variance")]
    return xp("BatchNormalization", x, *operands, epsilon=float(eps.array))


# Activations

_UNMASKED = {"Gemm", "MatMul", "Conv", "LayerNormalization", "BatchNormalization", "Relu", "Tanh", "Sigmoid"}


def _may_be_masked(x: Value | None, depth: int = 0) -> bool:
    """Whether a whole row may have been set to minus infinity, as it is for a query that has no keys."""
    assert x is not None
    if x.array is not None:
        return bool(x.array.min(initial=0) == -math.inf)
    if x.node is None or depth > 8:
        return True
    if x.node.op in _UNMASKED or x.node.label == "causal":
        return False
    inputs = x.node.inputs[
        : {"Add": 2, "Mul": 2, "Div": 1, "Reshape": 1, "Transpose": 1, "Gather": 1}.get(x.node.op, 0)
    ]
    return not inputs or any(_may_be_masked(y, depth + 1) for y in inputs)


def _softmax(op: str, of_nothing: float, xp: Translator, out: Type, x: Value, axes: Shape) -> Value | None:
    """For a row of nothing but minus infinity, ONNX gives NaN where tapegrad gives `of_nothing`."""
    if len(axes) != 1 or (xp.opset < 13 and axes[0] != len(x.shape) - 1):
        return None
    result = xp(op, x, axis=axes[0] - len(x.shape))
    if not _may_be_masked(x):
        return result
    return xp.where(xp.along("ReduceMax", x, axes, keepdims=1) == -math.inf, of_nothing, result)


def _attention_scores(
    xp: Translator, out: Type, query: Value, key: Value, scale: float, is_causal: bool
) -> Value | None:
    last = len(key.shape) - 1
    if out.dtype != FLOAT32:  # ONNX Runtime would move the scale into the product, and round it to float32
        return None
    scores = xp("MatMul", query, xp.transpose(key, (*range(last - 1), last, last - 1))) * scale
    if not is_causal:
        return scores
    queries, keys = out.shape[-2:]
    mask = xp.where(
        xp.arange(keys) > xp.reshape(xp.arange(queries), (queries, 1)), xp.constant(-math.inf, out.dtype), 0
    )
    return xp.several("Add", [scores, mask], [out.dtype], "causal")[0]


def _gelu(xp: Translator, out: Type, x: Value) -> Value:
    return xp("Gelu", x) if xp.opset > 19 else x * (xp("Erf", x / math.sqrt(2)) + 1) * 0.5


def _leaky_relu(xp: Translator, out: Type, x: Value, slope: Any) -> Value | None:
    if isinstance(slope, Value):
        return xp("PRelu", x, slope) if surely_equal(x.shape, out.shape) else None
    return xp("LeakyRelu", x, alpha=float(slope)) if isinstance(slope, (int, float)) else None


COMPOSITES: dict[str, Rule] = {
    **dict.fromkeys(["linear", "linear_without_bias"], _linear),
    **dict.fromkeys(["convolution", "convolution_without_bias"], _in_float32(_convolution)),
    **dict.fromkeys(
        ["transposed_convolution", "transposed_convolution_without_bias"], _in_float32(_transposed_convolution)
    ),
    "extend": _extend,
    "enlarge": _in_float32(_enlarge),
    "resample": _in_float32(_resample),
    **dict.fromkeys(["group_norm", "plain_group_norm"], _in_float32(_group_norm)),
    "max_pool": _max_pool,
    "avg_pool": _in_float32(_avg_pool),
    "mean": _mean,
    **dict.fromkeys(["layer_norm", "plain_layer_norm"], _in_float32(_layer_norm)),
    "rms_norm": _in_float32(_rms_norm),
    "softmax": functools.partial(_softmax, "Softmax", 0),
    "log_softmax": functools.partial(_softmax, "LogSoftmax", -math.inf),
    "attention_scores": _attention_scores,
    "sigmoid": _in_float32(lambda xp, out, x: xp("Sigmoid", x)),
    "silu": _in_float32(lambda xp, out, x: x * xp("Sigmoid", x)),
    "softplus": _in_float32(lambda xp, out, x: xp("Softplus", x)),
    "elu": _in_float32(lambda xp, out, x, alpha: xp("Elu", x, alpha=alpha)),
    "leaky_relu": _in_float32(_leaky_relu),
    "hardtanh": _in_float32(lambda xp, out, x, *ends: xp("Clip", x, *[xp.constant(end, x.dtype) for end in ends])),
    "hardsigmoid": _in_float32(lambda xp, out, x: xp("HardSigmoid", x, alpha=1 / 6)),
    "hardswish": _in_float32(lambda xp, out, x: x * xp("HardSigmoid", x, alpha=1 / 6)),
    "gelu": _in_float32(_gelu),
    "tanh_gelu": _in_float32(lambda xp, out, x: xp("Gelu", x, approximate="tanh") if xp.opset > 19 else None),
}

PATTERNS: dict[str, list[Rule]] = {
    "add": [functools.partial(_running_norm, scales, True) for scales in (True, False)],
    "multiply": [functools.partial(_running_norm, scales, False) for scales in (True, False)],
}
"""For the name of an equation, the rules for the patterns that end in it."""

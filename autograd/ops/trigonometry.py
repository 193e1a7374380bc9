"""Trigonometric and hyperbolic functions, and their inverses. Angles are in radians."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.ops.complex_forms import complex_rules, conjugating, holomorphic
from tapegrad.autograd.ops.elementwise import as_floats, elementwise, unary
from tapegrad.autograd.ops.reductions import as_float
from tapegrad.autograd.ops.squares import root_share
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.thresholds import Fusion


def _arctan_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    if xp is NUMPY and np.vdot(x, x) < 1e18:  # one quick test shows that none is far
        return g / (1 + x * x)
    is_far = xp.absolute(x) > 1e9  # from here on the 1 is lost to rounding, and the square may overflow
    return g / xp.where(is_far, x, 1) / xp.where(is_far, x, 1 + x * x)


sin = elementwise(
    "sin",
    "The sine of each element, which is an angle in radians.",
    lambda xp, x: xp.sin(x),
    lambda xp, g, out, x: g * xp.cos(x),
    saves=["x"],
)
cos = elementwise(
    "cos",
    "The cosine of each element, which is an angle in radians.",
    lambda xp, x: xp.cos(x),
    lambda xp, g, out, x: -g * xp.sin(x),
    saves=["x"],
)
tan = unary(
    "tan",
    "The tangent of each element, which is an angle in radians.",
    lambda xp, g, out, x: g * (1 + out * out),
    "out",
)
sinh = unary("sinh", "The hyperbolic sine.", lambda xp, g, out, x: g * xp.cosh(x))
cosh = unary("cosh", "The hyperbolic cosine.", lambda xp, g, out, x: g * xp.sinh(x))

# Networks that solve differential equations differentiate tanh three times over, so its rules are ops too.
_BY_CURVATURE: Op = Op(
    "tanh_double_backward",
    lambda xp, a, b, out: -2 * a * b * out,
    [
        lambda xp, g, _, a, b, out: xp.run(_BY_CURVATURE, g, b, out),
        lambda xp, g, _, a, b, out: xp.run(_BY_CURVATURE, a, g, out),
        lambda xp, g, _, a, b, out: xp.run(_BY_CURVATURE, a, b, g),
    ],
    ("b out", "a out", "a b"),
    Kind.ELEMENTWISE,
    fusion=Fusion.ELEMENTS,
)
_BY_SLOPE: Op = Op(
    "tanh_backward",
    lambda xp, a, out: a * (1 - out * out),
    [lambda xp, g, _, a, out: xp.run(_BY_SLOPE, g, out), lambda xp, g, _, a, out: xp.run(_BY_CURVATURE, g, a, out)],
    ("out", "a out"),
    Kind.ELEMENTWISE,
    fusion=Fusion.ELEMENTS,
)
tanh = elementwise(
    "tanh",
    "The hyperbolic tangent.",
    lambda xp, x: xp.tanh(x),
    lambda xp, g, out, x: xp.run(_BY_SLOPE, g, out),
    saves=["out"],
)

# 1 - x * x would cancel near 1, and x * x + 1 overflow under a root.
arcsin = unary("arcsin", "The inverse sine.", lambda xp, g, out, x: g / xp.sqrt((1 - x) * (1 + x)))
arccos = unary("arccos", "The inverse cosine.", lambda xp, g, out, x: -g / xp.sqrt((1 - x) * (1 + x)))
arctan = unary("arctan", "The inverse tangent.", _arctan_rule)
arcsinh = unary("arcsinh", "The inverse of sinh.", lambda xp, g, out, x: g / xp.hypot(x, 1.0))
arccosh = unary("arccosh", "The inverse of cosh.", lambda xp, g, out, x: g / (xp.sqrt(x - 1) * xp.sqrt(x + 1)))
arctanh = unary("arctanh", "The inverse of tanh.", lambda xp, g, out, x: g / ((1 - x) * (1 + x)))


def _over_squared_radius(xp: Namespace, g: Array, a: Array, b: Array) -> Array:
    radius = xp.hypot(a, b)
    radius = xp.where(radius == 0, math.inf, radius)  # so that the gradient at the origin is 0
    return g * (a / radius) / radius


hypot = elementwise(
    "hypot",
    "sqrt(a * a + b * b), without overflow. Its gradient at the origin is 0.",
    lambda xp, a, b: xp.hypot(a, b),
    lambda xp, g, out, a, b: root_share(xp, g, out, a, "hypot", (a, b)),
    lambda xp, g, out, a, b: root_share(xp, g, out, b, "hypot", (a, b)),
    saves=("out a b", "out a b"),
)
arctan2 = elementwise(
    "arctan2",
    "The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0.",
    lambda xp, a, b: xp.arctan2(a, b),
    lambda xp, g, out, a, b: _over_squared_radius(xp, g, *as_floats(xp, b, a)),
    lambda xp, g, out, a, b: _over_squared_radius(xp, -g, *as_floats(xp, a, b)),
    saves=("a b", "a b"),
)


def _sinc(xp: Namespace, x: Array) -> Array:
    angle = xp.where(x == 0, 1e-20, math.pi * as_float(xp, x))
    return xp.sin(angle) / angle


def _sinc_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    """The closed form cancels near 0, where Taylor's series takes over."""
    angle = math.pi * x
    is_small = xp.absolute(angle) < 0.5
    small, large = xp.where(is_small, angle, 0), xp.where(is_small, 1, angle)
    square, series = small * small, 0.0
    for k in range(8, 0, -1):
        series = series * square + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    return g * (math.pi * xp.where(is_small, series * small, (xp.cos(large) - out) / large))


sinc = elementwise("sinc", "sin(pi * x) / (pi * x), and 1 at 0.", _sinc, _sinc_rule, saves=["out x"])

holomorphic(sin, cos, tan, sinh, cosh, tanh, _BY_SLOPE, _BY_CURVATURE, arctan, arctanh, sinc)
# These read the result, since on a branch cut a root might take the other side.
complex_rules(arcsin, conjugating(lambda xp, g, out, x: g / xp.cos(out)), saves=["out"])
complex_rules(arccos, conjugating(lambda xp, g, out, x: -g / xp.sin(out)), saves=["out"])
complex_rules(arcsinh, conjugating(lambda xp, g, out, x: g / xp.cosh(out)), saves=["out"])
complex_rules(arccosh, conjugating(lambda xp, g, out, x: g / xp.sinh(out)), saves=["out"])

_DEGREE = math.pi / 180
deg2rad = elementwise("deg2rad", "Degrees as radians.", lambda xp, x: x * _DEGREE, lambda xp, g, out, x: g * _DEGREE)
rad2deg = elementwise(
    "rad2deg", "Radians as degrees.", lambda xp, x: x * (1 / _DEGREE), lambda xp, g, out, x: g / _DEGREE
)

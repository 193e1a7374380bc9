# This file is written by tools/write_stubs.py.
"""tapegrad: automatic differentiation for scalars and tensors, with a compiler for whole training steps."""

from numpy import bool_, e, float32, float64, inf, int8, int16, int32, int64, nan, newaxis, pi, uint8

from tapegrad import autograd, backends, nn, optim
from tapegrad.autograd.core.context import enable_grad, is_grad_enabled, no_grad
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.display import draw, tape
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.interop.dlpack import from_dlpack
from tapegrad.autograd.jit.function import jit
from tapegrad.autograd.ops import linalg
from tapegrad.autograd.ops.activations import leaky_relu, log_softmax, softmax
from tapegrad.autograd.ops.arithmetic import astype, copy, positive
from tapegrad.autograd.ops.arranging import (
    array_split,
    dsplit,
    flip,
    fliplr,
    flipud,
    hsplit,
    meshgrid,
    pad,
    repeat,
    roll,
    rot90,
    split,
    tile,
    unstack,
    vsplit,
)
from tapegrad.autograd.ops.creation import (
    arange,
    array,
    asanyarray,
    asarray,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    linspace,
    logspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from tapegrad.autograd.ops.diagonals import diag, diagflat, diagonal, trace, tril, triu
from tapegrad.autograd.ops.elementary import clip, fabs, float_power, fmax, fmin, nan_to_num, signbit
from tapegrad.autograd.ops.factors import prod
from tapegrad.autograd.ops.joining import append, block, column_stack, concatenate, dstack, hstack, stack, vstack
from tapegrad.autograd.ops.linalg.tensor_products import cross, dot, einsum, inner, kron, outer, tensordot, vdot, vecdot
from tapegrad.autograd.ops.logic import isclose, where
from tapegrad.autograd.ops.products import matmul
from tapegrad.autograd.ops.random import (
    get_rng_state,
    manual_seed,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    set_rng_state,
)
from tapegrad.autograd.ops.reductions import all, any, argmax, argmin, logsumexp, max, mean, min, std, sum, var
from tapegrad.autograd.ops.rounding import divmod, modf, round
from tapegrad.autograd.ops.sampled import convolve, correlate, diff, gradient, interp, polyval, trapezoid
from tapegrad.autograd.ops.scans import cumprod, cumsum
from tapegrad.autograd.ops.selecting import (
    choose,
    compress,
    copyto,
    delete,
    fill_diagonal,
    insert,
    put,
    put_along_axis,
    select,
    take,
    take_along_axis,
)
from tapegrad.autograd.ops.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    matrix_transpose,
    moveaxis,
    ravel,
    reshape,
    rollaxis,
    squeeze,
    swapaxes,
    transpose,
)
from tapegrad.autograd.ops.sorting import argpartition, argsort, partition, searchsorted, sort
from tapegrad.autograd.ops.special import log_expit, polygamma
from tapegrad.autograd.ops.statistics import (
    average,
    corrcoef,
    count_nonzero,
    cov,
    median,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    percentile,
    ptp,
    quantile,
)
from tapegrad.autograd.ops.synonyms import (
    amax,
    amin,
    angle,
    around,
    concat,
    conj,
    conjugate,
    imag,
    permute_dims,
    real,
    real_if_close,
)
from tapegrad.autograd.recording.anomalies import AnomalyError, detect_anomaly
from tapegrad.autograd.transforms.checkpoint import checkpoint
from tapegrad.autograd.transforms.grad import grad, value_and_grad
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.jacobians import hessian, jacobian, jvp, vjp
from tapegrad.autograd.transforms.primitive import primitive
from tapegrad.autograd.transforms.vmap import vmap
from tapegrad.backends.arrays.switch import BackendError
from tapegrad.backends.compiler.ir.tracer import TraceError
from tapegrad.nn.files import load, save

__all__ = [
    "AnomalyError",
    "BackendError",
    "Tensor",
    "TraceError",
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "amax",
    "amin",
    "angle",
    "any",
    "append",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argpartition",
    "argsort",
    "around",
    "array",
    "array_split",
    "asanyarray",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "autograd",
    "average",
    "backends",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "block",
    "bool_",
    "broadcast_arrays",
    "broadcast_to",
    "cbrt",
    "ceil",
    "checkpoint",
    "choose",
    "clip",
    "column_stack",
    "compress",
    "concat",
    "concatenate",
    "conj",
    "conjugate",
    "convolve",
    "copy",
    "copysign",
    "copyto",
    "corrcoef",
    "correlate",
    "cos",
    "cosh",
    "count_nonzero",
    "cov",
    "cross",
    "cumprod",
    "cumsum",
    "deg2rad",
    "degrees",
    "delete",
    "detect_anomaly",
    "diag",
    "diagflat",
    "diagonal",
    "diff",
    "digamma",
    "divide",
    "divmod",
    "dot",
    "draw",
    "dsplit",
    "dstack",
    "e",
    "einsum",
    "empty",
    "empty_like",
    "enable_grad",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expand_dims",
    "expit",
    "expm1",
    "eye",
    "fabs",
    "fill_diagonal",
    "fix",
    "flip",
    "fliplr",
    "flipud",
    "float32",
    "float64",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "from_dlpack",
    "full",
    "full_like",
    "gamma",
    "gammaln",
    "gelu",
    "get_rng_state",
    "grad",
    "gradcheck",
    "gradient",
    "greater",
    "greater_equal",
    "heaviside",
    "hessian",
    "hsplit",
    "hstack",
    "hypot",
    "identity",
    "imag",
    "inf",
    "inner",
    "insert",
    "int8",
    "int16",
    "int32",
    "int64",
    "interp",
    "invert",
    "is_grad_enabled",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "jacobian",
    "jit",
    "jvp",
    "kron",
    "leaky_relu",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logspace",
    "logsumexp",
    "manual_seed",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "mod",
    "modf",
    "moveaxis",
    "multiply",
    "nan",
    "nan_to_num",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "ndtr",
    "ndtri",
    "negative",
    "newaxis",
    "nn",
    "no_grad",
    "not_equal",
    "ones",
    "ones_like",
    "optim",
    "outer",
    "pad",
    "partition",
    "percentile",
    "permute_dims",
    "pi",
    "polygamma",
    "polyval",
    "positive",
    "pow",
    "power",
    "primitive",
    "prod",
    "psi",
    "ptp",
    "put",
    "put_along_axis",
    "quantile",
    "rad2deg",
    "radians",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "ravel",
    "real",
    "real_if_close",
    "reciprocal",
    "relu",
    "remainder",
    "repeat",
    "reshape",
    "rint",
    "roll",
    "rollaxis",
    "rot90",
    "round",
    "save",
    "searchsorted",
    "select",
    "set_rng_state",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinc",
    "sinh",
    "softmax",
    "softplus",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tape",
    "tensor",
    "tensordot",
    "tile",
    "trace",
    "transpose",
    "trapezoid",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "uint8",
    "unstack",
    "value_and_grad",
    "var",
    "vdot",
    "vecdot",
    "vjp",
    "vmap",
    "vsplit",
    "vstack",
    "where",
    "xlog1py",
    "xlogy",
    "zeros",
    "zeros_like",
]
__version__: str

def abs(x: ArrayLike, /) -> Tensor:
    """|x|, whose slope at 0 is 0."""

def absolute(x: ArrayLike, /) -> Tensor:
    """|x|, whose slope at 0 is 0."""

def acos(x: ArrayLike, /) -> Tensor:
    """The inverse cosine."""

def acosh(x: ArrayLike, /) -> Tensor:
    """The inverse of cosh."""

def add(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum a + b, element by element."""

def arccos(x: ArrayLike, /) -> Tensor:
    """The inverse cosine."""

def arccosh(x: ArrayLike, /) -> Tensor:
    """The inverse of cosh."""

def arcsin(x: ArrayLike, /) -> Tensor:
    """The inverse sine."""

def arcsinh(x: ArrayLike, /) -> Tensor:
    """The inverse of sinh."""

def arctan(x: ArrayLike, /) -> Tensor:
    """The inverse tangent."""

def arctan2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""

def arctanh(x: ArrayLike, /) -> Tensor:
    """The inverse of tanh."""

def asin(x: ArrayLike, /) -> Tensor:
    """The inverse sine."""

def asinh(x: ArrayLike, /) -> Tensor:
    """The inverse of sinh."""

def atan(x: ArrayLike, /) -> Tensor:
    """The inverse tangent."""

def atan2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""

def atanh(x: ArrayLike, /) -> Tensor:
    """The inverse of tanh."""

def bitwise_and(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a & b."""

def bitwise_or(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a | b."""

def bitwise_xor(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ^ b."""

def cbrt(x: ArrayLike, /) -> Tensor:
    """The cube root."""

def ceil(x: ArrayLike, /) -> Tensor:
    """The smallest whole number that is not below x."""

def copysign(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """|a| with the sign of b."""

def cos(x: ArrayLike, /) -> Tensor:
    """The cosine of each element, which is an angle in radians."""

def cosh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic cosine."""

def deg2rad(x: ArrayLike, /) -> Tensor:
    """Degrees as radians."""

def degrees(x: ArrayLike, /) -> Tensor:
    """Radians as degrees."""

def digamma(x: ArrayLike, /) -> Tensor:
    """The slope of gammaln."""

def divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The quotient a / b, element by element."""

def equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a == b."""

def erf(x: ArrayLike, /) -> Tensor:
    """The error function."""

def erfc(x: ArrayLike, /) -> Tensor:
    """1 - erf(x), accurate for large x."""

def erfinv(x: ArrayLike, /) -> Tensor:
    """The inverse of erf."""

def exp(x: ArrayLike, /) -> Tensor:
    """e ** x."""

def exp2(x: ArrayLike, /) -> Tensor:
    """2 ** x."""

def expit(x: ArrayLike, /) -> Tensor:
    """1 / (1 + exp(-x))."""

def expm1(x: ArrayLike, /) -> Tensor:
    """exp(x) - 1, accurate near 0."""

def fix(x: ArrayLike, /) -> Tensor:
    """x without its fraction."""

def floor(x: ArrayLike, /) -> Tensor:
    """The largest whole number that is not above x."""

def floor_divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a // b: the quotient, rounded down."""

def fmod(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The remainder of a / b that has the sign of a."""

def gamma(x: ArrayLike, /) -> Tensor:
    """The gamma function."""

def gammaln(x: ArrayLike, /) -> Tensor:
    """log(abs(gamma(x)))."""

def gelu(x: ArrayLike, /) -> Tensor:
    """x times the standard normal distribution function of x."""

def greater(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a > b."""

def greater_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a >= b."""

def heaviside(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """0 where a is negative, 1 where it is positive, and b where it is 0."""

def hypot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """sqrt(a * a + b * b), without overflow. Its gradient at the origin is 0."""

def invert(x: ArrayLike, /) -> Tensor:
    """~x."""

def isfinite(x: ArrayLike, /) -> Tensor:
    """Whether x is neither NaN nor infinite."""

def isinf(x: ArrayLike, /) -> Tensor:
    """Whether x is infinite."""

def isnan(x: ArrayLike, /) -> Tensor:
    """Whether x is NaN."""

def less(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a < b."""

def less_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a <= b."""

def log(x: ArrayLike, /) -> Tensor:
    """The natural logarithm."""

def log10(x: ArrayLike, /) -> Tensor:
    """The logarithm to base 10."""

def log1p(x: ArrayLike, /) -> Tensor:
    """log(1 + x), accurate near 0."""

def log2(x: ArrayLike, /) -> Tensor:
    """The logarithm to base 2."""

def log_ndtr(x: ArrayLike, /) -> Tensor:
    """log(ndtr(x)), accurate in both tails."""

def logaddexp(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """log(exp(a) + exp(b)), without overflow. An operand of -inf gets a gradient of 0."""

def logaddexp2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """log2(2 ** a + 2 ** b), without overflow. An operand of -inf gets a gradient of 0."""

def logical_and(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether both are not 0."""

def logical_not(x: ArrayLike, /) -> Tensor:
    """Whether x is 0."""

def logical_or(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether either is not 0."""

def logical_xor(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether just one is 0."""

def logit(x: ArrayLike, /) -> Tensor:
    """log(x / (1 - x)), the inverse of expit."""

def maximum(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The larger of a and b, or NaN if either is. A tie shares the gradient equally."""

def minimum(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The smaller of a and b, or NaN if either is. A tie shares the gradient equally."""

def mod(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a % b, which has the sign of b."""

def multiply(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The product a * b, element by element."""

def ndtr(x: ArrayLike, /) -> Tensor:
    """The standard normal distribution function."""

def ndtri(x: ArrayLike, /) -> Tensor:
    """The inverse of ndtr."""

def negative(x: ArrayLike, /) -> Tensor:
    """-x: each element with the opposite sign."""

def not_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a != b."""

def pow(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ** b: each element of a to the power b."""

def power(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ** b: each element of a to the power b."""

def psi(x: ArrayLike, /) -> Tensor:
    """The slope of gammaln."""

def rad2deg(x: ArrayLike, /) -> Tensor:
    """Radians as degrees."""

def radians(x: ArrayLike, /) -> Tensor:
    """Degrees as radians."""

def reciprocal(x: ArrayLike, /) -> Tensor:
    """1 / x in the dtype of x, so that integers are truncated."""

def relu(x: ArrayLike, /) -> Tensor:
    """max(x, 0), whose slope at 0 is 0."""

def remainder(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a % b, which has the sign of b."""

def rint(x: ArrayLike, /) -> Tensor:
    """The nearest whole number, and the even one at a tie."""

def sigmoid(x: ArrayLike, /) -> Tensor:
    """1 / (1 + exp(-x))."""

def sign(x: ArrayLike, /) -> Tensor:
    """-1, 0 or 1, or NaN for NaN."""

def sin(x: ArrayLike, /) -> Tensor:
    """The sine of each element, which is an angle in radians."""

def sinc(x: ArrayLike, /) -> Tensor:
    """sin(pi * x) / (pi * x), and 1 at 0."""

def sinh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic sine."""

def softplus(x: ArrayLike, /) -> Tensor:
    """log(1 + exp(x))."""

def sqrt(x: ArrayLike, /) -> Tensor:
    """The square root."""

def square(x: ArrayLike, /) -> Tensor:
    """x * x."""

def subtract(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The difference a - b, element by element."""

def tan(x: ArrayLike, /) -> Tensor:
    """The tangent of each element, which is an angle in radians."""

def tanh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic tangent."""

def true_divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The quotient a / b, element by element."""

def trunc(x: ArrayLike, /) -> Tensor:
    """x without its fraction."""

def xlog1py(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a * log1p(b), and 0 where a is 0."""

def xlogy(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a * log(b), and 0 where a is 0."""

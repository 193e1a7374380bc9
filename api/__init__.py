"""tapegrad: automatic differentiation for scalars and tensors, with a compiler for whole training steps."""

# ruff: noqa: F401
from numpy import (
    bool_,
    complex64,
    complex128,
    e,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
)

from tapegrad import _old_pickles, autograd, backends, cuda, nn, onnx, optim, scipy, utils
from tapegrad.autograd.control.conditional import cond, while_loop
from tapegrad.autograd.control.counted import fori_loop, scan
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.display import draw, explore, tape
from tapegrad.autograd.interop.dlpack import from_dlpack
from tapegrad.autograd.interop.pytorch import torch_spellings as _torch_spellings
from tapegrad.autograd.jit.function import jit
from tapegrad.autograd.ops import fft, linalg
from tapegrad.autograd.ops.activations import gelu, leaky_relu, log_softmax, relu, sigmoid, softmax, softplus
from tapegrad.autograd.ops.arithmetic import (
    add,
    divide,
    floor_divide,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    remainder,
    subtract,
)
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
from tapegrad.autograd.ops.casting import astype, copy, positive
from tapegrad.autograd.ops.complex_parts import angle, conjugate, imag, iscomplex, isreal, real, real_if_close
from tapegrad.autograd.ops.counting import bincount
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
from tapegrad.autograd.ops.cumulative import cumulative_prod, cumulative_sum
from tapegrad.autograd.ops.diagonals import diag, diagflat, diagonal, trace, tril, triu
from tapegrad.autograd.ops.dispersion import std, var
from tapegrad.autograd.ops.elementary import (
    abs,
    absolute,
    cbrt,
    clip,
    copysign,
    exp,
    exp2,
    expm1,
    fabs,
    float_power,
    fmax,
    fmin,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    nan_to_num,
    reciprocal,
    sign,
    signbit,
    sqrt,
    square,
)
from tapegrad.autograd.ops.factors import prod
from tapegrad.autograd.ops.joining import append, block, column_stack, concatenate, dstack, hstack, stack, vstack
from tapegrad.autograd.ops.linalg.tensor_products import cross, dot, einsum, inner, kron, outer, tensordot, vdot, vecdot
from tapegrad.autograd.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
    isclose,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
    where,
)
from tapegrad.autograd.ops.neighbours import nextafter
from tapegrad.autograd.ops.polynomials import polyfit, polyval, vander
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
from tapegrad.autograd.ops.reductions import all, any, argmax, argmin, logsumexp, max, mean, min, sum
from tapegrad.autograd.ops.rounding import ceil, divmod, floor, fmod, heaviside, modf, rint, round, trunc
from tapegrad.autograd.ops.sampled import convolve, correlate, diff, gradient, interp, trapezoid, unwrap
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
from tapegrad.autograd.ops.shifting import left_shift, right_shift
from tapegrad.autograd.ops.sorting import argpartition, argsort, partition, searchsorted, sort
from tapegrad.autograd.ops.special import (
    digamma,
    erf,
    erfc,
    erfinv,
    gamma,
    gammaln,
    log_expit,
    log_ndtr,
    logit,
    ndtr,
    ndtri,
    polygamma,
    xlog1py,
    xlogy,
)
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
    acos,
    acosh,
    amax,
    amin,
    around,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    concat,
    conj,
    degrees,
    expit,
    fix,
    mod,
    permute_dims,
    pow,
    psi,
    radians,
    true_divide,
)
from tapegrad.autograd.ops.trigonometry import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cos,
    cosh,
    deg2rad,
    hypot,
    rad2deg,
    sin,
    sinc,
    sinh,
    tan,
    tanh,
)
from tapegrad.autograd.ops.window_views import sliding_window_view
from tapegrad.autograd.recording.anomalies import AnomalyError, detect_anomaly
from tapegrad.autograd.recording.grad_modes import enable_grad, is_grad_enabled, no_grad
from tapegrad.autograd.recording.single_precision import get_default_dtype, set_default_dtype
from tapegrad.autograd.transforms.checkpoint import checkpoint
from tapegrad.autograd.transforms.differentiation import grad, stop_gradient, value_and_grad
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.jacobians import hessian, jacfwd, jacobian, jacrev, jvp, vjp
from tapegrad.autograd.transforms.laplacians import laplacian
from tapegrad.autograd.transforms.primitive import primitive
from tapegrad.autograd.transforms.raveling import ravel_pytree
from tapegrad.autograd.transforms.vmap import vmap
from tapegrad.backends.arrays.switch import BackendError
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn.files import load, save

__version__ = "0.1.0"

_old_pickles.add_stand_ins()

# Editors and type checkers read `__init__.pyi` in place of this file. `python tools/write_stubs.py` updates it.
__all__ = [name for name in dir() if not name.startswith("_")]

# PyTorch's spellings stay out of `__all__`, since `from tapegrad import *` would hide Python's `float` and `int`.
globals().update(_torch_spellings.FUNCTIONS)


def __getattr__(name: str) -> object:
    if name == "distributions":  # it loads on first use
        import importlib

        return importlib.import_module(f"{__name__}.{name}")
    if name in _torch_spellings.LACKING:
        raise AttributeError(f"tapegrad has no {name}: {_torch_spellings.LACKING[name]}")
    raise AttributeError(f"module 'tapegrad' has no attribute {name!r}")

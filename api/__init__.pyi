# This file is written by tools/write_stubs.py.
"""tapegrad: automatic differentiation for scalars and tensors, with a compiler for whole training steps."""

import builtins as _builtins

import numpy as _numpy
from numpy import bool_ as bool_
from numpy import complex64 as complex64
from numpy import complex128 as complex128
from numpy import e as e
from numpy import float32 as float32
from numpy import float64 as float64
from numpy import inf as inf
from numpy import int8 as int8
from numpy import int16 as int16
from numpy import int32 as int32
from numpy import int64 as int64
from numpy import nan as nan
from numpy import newaxis as newaxis
from numpy import pi as pi
from numpy import uint8 as uint8

import tapegrad.autograd.core.signatures as _signatures
import tapegrad.autograd.core.tensor as _tensor
import tapegrad.autograd.interop.pytorch.torch_arithmetic as _torch_arithmetic
import tapegrad.autograd.interop.pytorch.torch_indexing as _torch_indexing
import tapegrad.autograd.interop.pytorch.torch_sampling as _torch_sampling
import tapegrad.autograd.interop.pytorch.torch_shapes as _torch_shapes
import tapegrad.autograd.interop.pytorch.torch_statistics as _torch_statistics
import tapegrad.autograd.interop.pytorch.torch_tensors as _torch_tensors
import tapegrad.autograd.ops.casting as _casting
import tapegrad.autograd.ops.complex_parts as _complex_parts
import tapegrad.autograd.ops.linalg.determinants as _determinants
import tapegrad.autograd.ops.linalg.solving as _solving
import tapegrad.autograd.ops.random as _random
import tapegrad.autograd.ops.shapes as _shapes
import tapegrad.autograd.recording.grad_modes as _grad_modes
import tapegrad.backends.arrays.switch as _switch
import tapegrad.backends.arrays.threads as _threads
from tapegrad import autograd as autograd
from tapegrad import backends as backends
from tapegrad import cuda as cuda
from tapegrad import nn as nn
from tapegrad import onnx as onnx
from tapegrad import optim as optim
from tapegrad import scipy as scipy
from tapegrad import utils as utils
from tapegrad.autograd.control.conditional import cond as cond
from tapegrad.autograd.control.conditional import while_loop as while_loop
from tapegrad.autograd.control.counted import fori_loop as fori_loop
from tapegrad.autograd.control.counted import scan as scan
from tapegrad.autograd.core.signatures import abs as abs
from tapegrad.autograd.core.signatures import absolute as absolute
from tapegrad.autograd.core.signatures import acos as acos
from tapegrad.autograd.core.signatures import acosh as acosh
from tapegrad.autograd.core.signatures import add as add
from tapegrad.autograd.core.signatures import all as all
from tapegrad.autograd.core.signatures import amax as amax
from tapegrad.autograd.core.signatures import amin as amin
from tapegrad.autograd.core.signatures import any as any
from tapegrad.autograd.core.signatures import append as append
from tapegrad.autograd.core.signatures import arange as arange
from tapegrad.autograd.core.signatures import arccos as arccos
from tapegrad.autograd.core.signatures import arccosh as arccosh
from tapegrad.autograd.core.signatures import arcsin as arcsin
from tapegrad.autograd.core.signatures import arcsinh as arcsinh
from tapegrad.autograd.core.signatures import arctan as arctan
from tapegrad.autograd.core.signatures import arctan2 as arctan2
from tapegrad.autograd.core.signatures import arctanh as arctanh
from tapegrad.autograd.core.signatures import argmax as argmax
from tapegrad.autograd.core.signatures import argmin as argmin
from tapegrad.autograd.core.signatures import argpartition as argpartition
from tapegrad.autograd.core.signatures import argsort as argsort
from tapegrad.autograd.core.signatures import array_split as array_split
from tapegrad.autograd.core.signatures import asin as asin
from tapegrad.autograd.core.signatures import asinh as asinh
from tapegrad.autograd.core.signatures import atan as atan
from tapegrad.autograd.core.signatures import atan2 as atan2
from tapegrad.autograd.core.signatures import atanh as atanh
from tapegrad.autograd.core.signatures import average as average
from tapegrad.autograd.core.signatures import bitwise_and as bitwise_and
from tapegrad.autograd.core.signatures import bitwise_or as bitwise_or
from tapegrad.autograd.core.signatures import bitwise_xor as bitwise_xor
from tapegrad.autograd.core.signatures import cbrt as cbrt
from tapegrad.autograd.core.signatures import ceil as ceil
from tapegrad.autograd.core.signatures import compress as compress
from tapegrad.autograd.core.signatures import concat as concat
from tapegrad.autograd.core.signatures import concatenate as concatenate
from tapegrad.autograd.core.signatures import copysign as copysign
from tapegrad.autograd.core.signatures import cos as cos
from tapegrad.autograd.core.signatures import cosh as cosh
from tapegrad.autograd.core.signatures import count_nonzero as count_nonzero
from tapegrad.autograd.core.signatures import cross as cross
from tapegrad.autograd.core.signatures import cumprod as cumprod
from tapegrad.autograd.core.signatures import cumsum as cumsum
from tapegrad.autograd.core.signatures import cumulative_prod as cumulative_prod
from tapegrad.autograd.core.signatures import cumulative_sum as cumulative_sum
from tapegrad.autograd.core.signatures import deg2rad as deg2rad
from tapegrad.autograd.core.signatures import degrees as degrees
from tapegrad.autograd.core.signatures import delete as delete
from tapegrad.autograd.core.signatures import diag as diag
from tapegrad.autograd.core.signatures import diagflat as diagflat
from tapegrad.autograd.core.signatures import diagonal as diagonal
from tapegrad.autograd.core.signatures import diff as diff
from tapegrad.autograd.core.signatures import digamma as digamma
from tapegrad.autograd.core.signatures import divide as divide
from tapegrad.autograd.core.signatures import equal as equal
from tapegrad.autograd.core.signatures import erf as erf
from tapegrad.autograd.core.signatures import erfc as erfc
from tapegrad.autograd.core.signatures import erfinv as erfinv
from tapegrad.autograd.core.signatures import exp as exp
from tapegrad.autograd.core.signatures import exp2 as exp2
from tapegrad.autograd.core.signatures import expand_dims as expand_dims
from tapegrad.autograd.core.signatures import expit as expit
from tapegrad.autograd.core.signatures import expm1 as expm1
from tapegrad.autograd.core.signatures import eye as eye
from tapegrad.autograd.core.signatures import fix as fix
from tapegrad.autograd.core.signatures import flip as flip
from tapegrad.autograd.core.signatures import floor as floor
from tapegrad.autograd.core.signatures import floor_divide as floor_divide
from tapegrad.autograd.core.signatures import fmod as fmod
from tapegrad.autograd.core.signatures import full as full
from tapegrad.autograd.core.signatures import gamma as gamma
from tapegrad.autograd.core.signatures import gammaln as gammaln
from tapegrad.autograd.core.signatures import gelu as gelu
from tapegrad.autograd.core.signatures import gradient as gradient
from tapegrad.autograd.core.signatures import greater as greater
from tapegrad.autograd.core.signatures import greater_equal as greater_equal
from tapegrad.autograd.core.signatures import heaviside as heaviside
from tapegrad.autograd.core.signatures import hypot as hypot
from tapegrad.autograd.core.signatures import insert as insert
from tapegrad.autograd.core.signatures import invert as invert
from tapegrad.autograd.core.signatures import isfinite as isfinite
from tapegrad.autograd.core.signatures import isinf as isinf
from tapegrad.autograd.core.signatures import isnan as isnan
from tapegrad.autograd.core.signatures import less as less
from tapegrad.autograd.core.signatures import less_equal as less_equal
from tapegrad.autograd.core.signatures import linspace as linspace
from tapegrad.autograd.core.signatures import log as log
from tapegrad.autograd.core.signatures import log1p as log1p
from tapegrad.autograd.core.signatures import log2 as log2
from tapegrad.autograd.core.signatures import log10 as log10
from tapegrad.autograd.core.signatures import log_ndtr as log_ndtr
from tapegrad.autograd.core.signatures import log_softmax as log_softmax
from tapegrad.autograd.core.signatures import logaddexp as logaddexp
from tapegrad.autograd.core.signatures import logaddexp2 as logaddexp2
from tapegrad.autograd.core.signatures import logical_and as logical_and
from tapegrad.autograd.core.signatures import logical_not as logical_not
from tapegrad.autograd.core.signatures import logical_or as logical_or
from tapegrad.autograd.core.signatures import logical_xor as logical_xor
from tapegrad.autograd.core.signatures import logit as logit
from tapegrad.autograd.core.signatures import logspace as logspace
from tapegrad.autograd.core.signatures import logsumexp as logsumexp
from tapegrad.autograd.core.signatures import max as max
from tapegrad.autograd.core.signatures import maximum as maximum
from tapegrad.autograd.core.signatures import mean as mean
from tapegrad.autograd.core.signatures import median as median
from tapegrad.autograd.core.signatures import meshgrid as meshgrid
from tapegrad.autograd.core.signatures import min as min
from tapegrad.autograd.core.signatures import minimum as minimum
from tapegrad.autograd.core.signatures import mod as mod
from tapegrad.autograd.core.signatures import multiply as multiply
from tapegrad.autograd.core.signatures import nanmax as nanmax
from tapegrad.autograd.core.signatures import nanmean as nanmean
from tapegrad.autograd.core.signatures import nanmin as nanmin
from tapegrad.autograd.core.signatures import nanprod as nanprod
from tapegrad.autograd.core.signatures import nanstd as nanstd
from tapegrad.autograd.core.signatures import nansum as nansum
from tapegrad.autograd.core.signatures import nanvar as nanvar
from tapegrad.autograd.core.signatures import ndtr as ndtr
from tapegrad.autograd.core.signatures import ndtri as ndtri
from tapegrad.autograd.core.signatures import negative as negative
from tapegrad.autograd.core.signatures import not_equal as not_equal
from tapegrad.autograd.core.signatures import partition as partition
from tapegrad.autograd.core.signatures import percentile as percentile
from tapegrad.autograd.core.signatures import permute_dims as permute_dims
from tapegrad.autograd.core.signatures import pow as pow
from tapegrad.autograd.core.signatures import power as power
from tapegrad.autograd.core.signatures import prod as prod
from tapegrad.autograd.core.signatures import psi as psi
from tapegrad.autograd.core.signatures import ptp as ptp
from tapegrad.autograd.core.signatures import put_along_axis as put_along_axis
from tapegrad.autograd.core.signatures import quantile as quantile
from tapegrad.autograd.core.signatures import rad2deg as rad2deg
from tapegrad.autograd.core.signatures import radians as radians
from tapegrad.autograd.core.signatures import reciprocal as reciprocal
from tapegrad.autograd.core.signatures import relu as relu
from tapegrad.autograd.core.signatures import remainder as remainder
from tapegrad.autograd.core.signatures import repeat as repeat
from tapegrad.autograd.core.signatures import rint as rint
from tapegrad.autograd.core.signatures import roll as roll
from tapegrad.autograd.core.signatures import rollaxis as rollaxis
from tapegrad.autograd.core.signatures import rot90 as rot90
from tapegrad.autograd.core.signatures import sigmoid as sigmoid
from tapegrad.autograd.core.signatures import sign as sign
from tapegrad.autograd.core.signatures import sin as sin
from tapegrad.autograd.core.signatures import sinc as sinc
from tapegrad.autograd.core.signatures import sinh as sinh
from tapegrad.autograd.core.signatures import sliding_window_view as sliding_window_view
from tapegrad.autograd.core.signatures import softmax as softmax
from tapegrad.autograd.core.signatures import softplus as softplus
from tapegrad.autograd.core.signatures import sort as sort
from tapegrad.autograd.core.signatures import split as split
from tapegrad.autograd.core.signatures import sqrt as sqrt
from tapegrad.autograd.core.signatures import square as square
from tapegrad.autograd.core.signatures import squeeze as squeeze
from tapegrad.autograd.core.signatures import stack as stack
from tapegrad.autograd.core.signatures import std as std
from tapegrad.autograd.core.signatures import subtract as subtract
from tapegrad.autograd.core.signatures import sum as sum
from tapegrad.autograd.core.signatures import swapaxes as swapaxes
from tapegrad.autograd.core.signatures import take as take
from tapegrad.autograd.core.signatures import take_along_axis as take_along_axis
from tapegrad.autograd.core.signatures import tan as tan
from tapegrad.autograd.core.signatures import tanh as tanh
from tapegrad.autograd.core.signatures import tensordot as tensordot
from tapegrad.autograd.core.signatures import trace as trace
from tapegrad.autograd.core.signatures import transpose as transpose
from tapegrad.autograd.core.signatures import trapezoid as trapezoid
from tapegrad.autograd.core.signatures import tril as tril
from tapegrad.autograd.core.signatures import triu as triu
from tapegrad.autograd.core.signatures import true_divide as true_divide
from tapegrad.autograd.core.signatures import trunc as trunc
from tapegrad.autograd.core.signatures import unstack as unstack
from tapegrad.autograd.core.signatures import unwrap as unwrap
from tapegrad.autograd.core.signatures import var as var
from tapegrad.autograd.core.signatures import vecdot as vecdot
from tapegrad.autograd.core.signatures import xlog1py as xlog1py
from tapegrad.autograd.core.signatures import xlogy as xlogy
from tapegrad.autograd.core.tensor import Tensor as Tensor
from tapegrad.autograd.display import draw as draw
from tapegrad.autograd.display import explore as explore
from tapegrad.autograd.display import tape as tape
from tapegrad.autograd.interop.dlpack import from_dlpack as from_dlpack
from tapegrad.autograd.jit.function import jit as jit
from tapegrad.autograd.ops import fft as fft
from tapegrad.autograd.ops import linalg as linalg
from tapegrad.autograd.ops.activations import leaky_relu as leaky_relu
from tapegrad.autograd.ops.arranging import dsplit as dsplit
from tapegrad.autograd.ops.arranging import fliplr as fliplr
from tapegrad.autograd.ops.arranging import flipud as flipud
from tapegrad.autograd.ops.arranging import hsplit as hsplit
from tapegrad.autograd.ops.arranging import pad as pad
from tapegrad.autograd.ops.arranging import tile as tile
from tapegrad.autograd.ops.arranging import vsplit as vsplit
from tapegrad.autograd.ops.casting import astype as astype
from tapegrad.autograd.ops.casting import copy as copy
from tapegrad.autograd.ops.casting import positive as positive
from tapegrad.autograd.ops.complex_parts import angle as angle
from tapegrad.autograd.ops.complex_parts import conjugate as conjugate
from tapegrad.autograd.ops.complex_parts import imag as imag
from tapegrad.autograd.ops.complex_parts import iscomplex as iscomplex
from tapegrad.autograd.ops.complex_parts import isreal as isreal
from tapegrad.autograd.ops.complex_parts import real as real
from tapegrad.autograd.ops.complex_parts import real_if_close as real_if_close
from tapegrad.autograd.ops.counting import bincount as bincount
from tapegrad.autograd.ops.creation import array as array
from tapegrad.autograd.ops.creation import asanyarray as asanyarray
from tapegrad.autograd.ops.creation import asarray as asarray
from tapegrad.autograd.ops.creation import empty as empty
from tapegrad.autograd.ops.creation import empty_like as empty_like
from tapegrad.autograd.ops.creation import full_like as full_like
from tapegrad.autograd.ops.creation import identity as identity
from tapegrad.autograd.ops.creation import ones as ones
from tapegrad.autograd.ops.creation import ones_like as ones_like
from tapegrad.autograd.ops.creation import tensor as tensor
from tapegrad.autograd.ops.creation import zeros as zeros
from tapegrad.autograd.ops.creation import zeros_like as zeros_like
from tapegrad.autograd.ops.elementary import clip as clip
from tapegrad.autograd.ops.elementary import fabs as fabs
from tapegrad.autograd.ops.elementary import float_power as float_power
from tapegrad.autograd.ops.elementary import fmax as fmax
from tapegrad.autograd.ops.elementary import fmin as fmin
from tapegrad.autograd.ops.elementary import nan_to_num as nan_to_num
from tapegrad.autograd.ops.elementary import signbit as signbit
from tapegrad.autograd.ops.joining import block as block
from tapegrad.autograd.ops.joining import column_stack as column_stack
from tapegrad.autograd.ops.joining import dstack as dstack
from tapegrad.autograd.ops.joining import hstack as hstack
from tapegrad.autograd.ops.joining import vstack as vstack
from tapegrad.autograd.ops.linalg.tensor_products import dot as dot
from tapegrad.autograd.ops.linalg.tensor_products import einsum as einsum
from tapegrad.autograd.ops.linalg.tensor_products import inner as inner
from tapegrad.autograd.ops.linalg.tensor_products import kron as kron
from tapegrad.autograd.ops.linalg.tensor_products import outer as outer
from tapegrad.autograd.ops.linalg.tensor_products import vdot as vdot
from tapegrad.autograd.ops.logic import isclose as isclose
from tapegrad.autograd.ops.logic import where as where
from tapegrad.autograd.ops.neighbours import nextafter as nextafter
from tapegrad.autograd.ops.polynomials import polyfit as polyfit
from tapegrad.autograd.ops.polynomials import polyval as polyval
from tapegrad.autograd.ops.polynomials import vander as vander
from tapegrad.autograd.ops.products import matmul as matmul
from tapegrad.autograd.ops.random import get_rng_state as get_rng_state
from tapegrad.autograd.ops.random import manual_seed as manual_seed
from tapegrad.autograd.ops.random import rand as rand
from tapegrad.autograd.ops.random import rand_like as rand_like
from tapegrad.autograd.ops.random import randint as randint
from tapegrad.autograd.ops.random import randn as randn
from tapegrad.autograd.ops.random import randn_like as randn_like
from tapegrad.autograd.ops.random import randperm as randperm
from tapegrad.autograd.ops.random import set_rng_state as set_rng_state
from tapegrad.autograd.ops.rounding import divmod as divmod
from tapegrad.autograd.ops.rounding import modf as modf
from tapegrad.autograd.ops.rounding import round as round
from tapegrad.autograd.ops.sampled import convolve as convolve
from tapegrad.autograd.ops.sampled import correlate as correlate
from tapegrad.autograd.ops.sampled import interp as interp
from tapegrad.autograd.ops.selecting import choose as choose
from tapegrad.autograd.ops.selecting import copyto as copyto
from tapegrad.autograd.ops.selecting import fill_diagonal as fill_diagonal
from tapegrad.autograd.ops.selecting import put as put
from tapegrad.autograd.ops.selecting import select as select
from tapegrad.autograd.ops.shapes import atleast_1d as atleast_1d
from tapegrad.autograd.ops.shapes import atleast_2d as atleast_2d
from tapegrad.autograd.ops.shapes import atleast_3d as atleast_3d
from tapegrad.autograd.ops.shapes import broadcast_arrays as broadcast_arrays
from tapegrad.autograd.ops.shapes import broadcast_to as broadcast_to
from tapegrad.autograd.ops.shapes import matrix_transpose as matrix_transpose
from tapegrad.autograd.ops.shapes import moveaxis as moveaxis
from tapegrad.autograd.ops.shapes import ravel as ravel
from tapegrad.autograd.ops.shapes import reshape as reshape
from tapegrad.autograd.ops.shifting import left_shift as left_shift
from tapegrad.autograd.ops.shifting import right_shift as right_shift
from tapegrad.autograd.ops.sorting import searchsorted as searchsorted
from tapegrad.autograd.ops.special import log_expit as log_expit
from tapegrad.autograd.ops.special import polygamma as polygamma
from tapegrad.autograd.ops.statistics import corrcoef as corrcoef
from tapegrad.autograd.ops.statistics import cov as cov
from tapegrad.autograd.ops.synonyms import around as around
from tapegrad.autograd.ops.synonyms import conj as conj
from tapegrad.autograd.recording.anomalies import AnomalyError as AnomalyError
from tapegrad.autograd.recording.anomalies import detect_anomaly as detect_anomaly
from tapegrad.autograd.recording.grad_modes import enable_grad as enable_grad
from tapegrad.autograd.recording.grad_modes import is_grad_enabled as is_grad_enabled
from tapegrad.autograd.recording.grad_modes import no_grad as no_grad
from tapegrad.autograd.recording.single_precision import get_default_dtype as get_default_dtype
from tapegrad.autograd.recording.single_precision import set_default_dtype as set_default_dtype
from tapegrad.autograd.transforms.checkpoint import checkpoint as checkpoint
from tapegrad.autograd.transforms.differentiation import grad as grad
from tapegrad.autograd.transforms.differentiation import stop_gradient as stop_gradient
from tapegrad.autograd.transforms.differentiation import value_and_grad as value_and_grad
from tapegrad.autograd.transforms.gradcheck import gradcheck as gradcheck
from tapegrad.autograd.transforms.jacobians import hessian as hessian
from tapegrad.autograd.transforms.jacobians import jacfwd as jacfwd
from tapegrad.autograd.transforms.jacobians import jacobian as jacobian
from tapegrad.autograd.transforms.jacobians import jacrev as jacrev
from tapegrad.autograd.transforms.jacobians import jvp as jvp
from tapegrad.autograd.transforms.jacobians import vjp as vjp
from tapegrad.autograd.transforms.laplacians import laplacian as laplacian
from tapegrad.autograd.transforms.primitive import primitive as primitive
from tapegrad.autograd.transforms.raveling import ravel_pytree as ravel_pytree
from tapegrad.autograd.transforms.vmap import vmap as vmap
from tapegrad.backends.arrays.switch import BackendError as BackendError
from tapegrad.backends.compiler.ir.symbols import TraceError as TraceError
from tapegrad.nn.files import load as load
from tapegrad.nn.files import save as save

BoolTensor: _torch_tensors.Maker
ByteTensor: _torch_tensors.Maker
DoubleTensor: _torch_tensors.Maker
FloatTensor: _torch_tensors.Maker
Generator = _random.Generator
IntTensor: _torch_tensors.Maker
LongTensor: _torch_tensors.Maker
Size = _builtins.tuple
addcdiv = _torch_arithmetic.addcdiv
addcmul = _torch_arithmetic.addcmul
addmm = _torch_arithmetic.addmm
allclose = _torch_statistics.allclose
argwhere = _torch_indexing.argwhere
as_tensor = _torch_tensors.as_tensor
baddbmm = _torch_arithmetic.baddbmm
bernoulli = _torch_sampling.bernoulli
bmm = _torch_arithmetic.bmm
bool = _numpy.bool
broadcast_tensors = _shapes.broadcast_arrays
bucketize = _torch_statistics.bucketize
cat = _torch_shapes.cat
cdist = _torch_statistics.cdist
cdouble = _numpy.complex128
cfloat = _numpy.complex64
chunk = _torch_shapes.chunk
clamp = _torch_arithmetic.clamp
clamp_max = _torch_arithmetic.clamp_max
clamp_min = _torch_arithmetic.clamp_min
clone = _casting.copy
complex = _complex_parts.from_parts
det = _determinants.det
detach = _tensor.Tensor.detach
device = _switch.Device
diag_embed = _torch_shapes.diag_embed
dist = _torch_statistics.dist
div = _torch_arithmetic.div
double = _numpy.float64
dtype = _numpy.dtype
eq = _signatures.equal
finfo = _numpy.finfo
flatten = _torch_shapes.flatten
float = _numpy.float32
from_numpy = _torch_tensors.from_numpy
gather = _torch_indexing.gather
ge = _signatures.greater_equal
get_num_threads = _threads.get_num_threads
gt = _signatures.greater
iinfo = _numpy.iinfo
index_add = _torch_indexing.index_add
index_copy = _torch_indexing.index_copy
index_fill = _torch_indexing.index_copy
index_select = _torch_indexing.index_select
inference_mode = _grad_modes.inference_mode
initial_seed = _random.initial_seed
int = _numpy.int32
inverse = _solving.inv
is_complex = _torch_tensors.is_complex
is_floating_point = _torch_tensors.is_floating_point
is_tensor = _torch_tensors.is_tensor
isin = _torch_statistics.isin
kthvalue = _torch_statistics.kthvalue
le = _signatures.less_equal
lerp = _torch_arithmetic.lerp
lgamma = _signatures.gammaln
long = _numpy.int64
lt = _signatures.less
masked_fill = _torch_indexing.masked_fill
masked_select = _torch_indexing.masked_select
mm = _torch_arithmetic.mm
movedim = _shapes.moveaxis
mul = _signatures.multiply
multinomial = _torch_sampling.multinomial
mv = _torch_arithmetic.mv
narrow = _torch_shapes.narrow
ne = _signatures.not_equal
neg = _signatures.negative
nonzero = _signatures.nonzero
norm = _torch_statistics.norm
normal = _torch_sampling.normal
numel = _torch_shapes.numel
permute = _torch_shapes.permute
polar = _torch_tensors.polar
randint_like = _torch_sampling.randint_like
repeat_interleave = _torch_shapes.repeat_interleave
rsqrt = _torch_arithmetic.rsqrt
scatter = _torch_indexing.scatter
scatter_add = _torch_indexing.scatter_add
scatter_reduce = _torch_indexing.scatter_reduce
set_default_device = _switch.use
set_float32_matmul_precision = _torch_tensors.set_float32_matmul_precision
set_grad_enabled = _grad_modes.set_grad_enabled
set_num_threads = _threads.set_num_threads
short = _numpy.int16
slogdet = _determinants.slogdet
std_mean = _torch_statistics.std_mean
sub = _torch_arithmetic.sub
t = _torch_shapes.t
take_along_dim = _torch_indexing.take_along_dim
tensor_split = _torch_shapes.tensor_split
topk = _torch_statistics.topk
unbind = _torch_shapes.unbind
unflatten = _torch_shapes.unflatten
unique = _torch_statistics.unique
unsqueeze = _torch_shapes.unsqueeze
use_deterministic_algorithms = _torch_tensors.use_deterministic_algorithms
var_mean = _torch_statistics.var_mean
view_as_complex = _torch_tensors.view_as_complex
view_as_real = _torch_tensors.view_as_real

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
    "bincount",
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
    "complex64",
    "complex128",
    "compress",
    "concat",
    "concatenate",
    "cond",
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
    "cuda",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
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
    "explore",
    "expm1",
    "eye",
    "fabs",
    "fft",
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
    "fori_loop",
    "from_dlpack",
    "full",
    "full_like",
    "gamma",
    "gammaln",
    "gelu",
    "get_default_dtype",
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
    "iscomplex",
    "isfinite",
    "isinf",
    "isnan",
    "isreal",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "kron",
    "laplacian",
    "leaky_relu",
    "left_shift",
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
    "nextafter",
    "nn",
    "no_grad",
    "not_equal",
    "ones",
    "ones_like",
    "onnx",
    "optim",
    "outer",
    "pad",
    "partition",
    "percentile",
    "permute_dims",
    "pi",
    "polyfit",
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
    "ravel_pytree",
    "real",
    "real_if_close",
    "reciprocal",
    "relu",
    "remainder",
    "repeat",
    "reshape",
    "right_shift",
    "rint",
    "roll",
    "rollaxis",
    "rot90",
    "round",
    "save",
    "scan",
    "scipy",
    "searchsorted",
    "select",
    "set_default_dtype",
    "set_rng_state",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinc",
    "sinh",
    "sliding_window_view",
    "softmax",
    "softplus",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stop_gradient",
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
    "unwrap",
    "utils",
    "value_and_grad",
    "vander",
    "var",
    "vdot",
    "vecdot",
    "vjp",
    "vmap",
    "vsplit",
    "vstack",
    "where",
    "while_loop",
    "xlog1py",
    "xlogy",
    "zeros",
    "zeros_like",
]
__version__: str

"""tapegrad: automatic differentiation for scalars and tensors, with a compiler for whole training steps."""

# ruff: noqa: F401, F403
from typing import TYPE_CHECKING

from numpy import bool_, e, float32, float64, inf, int8, int16, int32, int64, nan, newaxis, pi, uint8

from tapegrad import autograd, backends, nn, optim
from tapegrad.autograd import linalg
from tapegrad.autograd.creation import (
    arange,
    array,
    asarray,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from tapegrad.autograd.devices import from_dlpack
from tapegrad.autograd.display import *
from tapegrad.autograd.extras import *
from tapegrad.autograd.gradcheck import gradcheck
from tapegrad.autograd.jit.function import jit
from tapegrad.autograd.linalg.products import *
from tapegrad.autograd.modes import enable_grad, is_grad_enabled, no_grad
from tapegrad.autograd.ops.activations import gelu, leaky_relu, log_softmax, relu, sigmoid, softmax, softplus
from tapegrad.autograd.ops.arithmetic import (
    add,
    astype,
    copy,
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
from tapegrad.autograd.ops.joining import column_stack, concatenate, dstack, hstack, stack, vstack
from tapegrad.autograd.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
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
from tapegrad.autograd.ops.maths import (
    abs,
    absolute,
    clip,
    cos,
    erf,
    exp,
    expm1,
    floor,
    log,
    log1p,
    sign,
    sin,
    sqrt,
    square,
    tanh,
)
from tapegrad.autograd.ops.products import matmul
from tapegrad.autograd.ops.reductions import all, any, argmax, argmin, logsumexp, max, mean, min, prod, std, sum, var
from tapegrad.autograd.ops.shapes import (
    broadcast_to,
    expand_dims,
    moveaxis,
    ravel,
    reshape,
    squeeze,
    swapaxes,
    transpose,
)
from tapegrad.autograd.random import manual_seed, rand, rand_like, randint, randn, randn_like, randperm
from tapegrad.autograd.tensor import Tensor
from tapegrad.autograd.transforms import grad, value_and_grad
from tapegrad.backends.compiler.symbolic import TraceError
from tapegrad.nn.files import *

__version__ = "0.1.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        if name in autograd.interop.TORCH_SPELLINGS:
            autograd.interop.refuse_torch_spelling(name)
        raise AttributeError(f"module 'tapegrad' has no attribute {name!r}")

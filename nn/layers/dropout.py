"""Dropout, of elements or of whole channels."""

from __future__ import annotations

from collections.abc import Callable

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.random import uniform
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.backends.arrays.dtypes import FLOAT32, Shape
from tapegrad.nn.checks import as_features, check_fraction
from tapegrad.nn.layers.gates import SELU_ALPHA, SELU_SCALE
from tapegrad.nn.layers.nonlinearities import written_back
from tapegrad.nn.layers.sliding import batch_shape
from tapegrad.nn.module import Module

DROPOUT = define(
    "dropout",
    lambda xp, x, is_kept, scale: x * is_kept * scale,
    [lambda xp, g, out, x, is_kept, scale: g * scale * is_kept, None, None],
    saves=["is_kept scale"],
    kind=Kind.ELEMENTWISE,
)
takes_complex(DROPOUT)


def _kept(x: Tensor, shape: Shape, p: float) -> Tensor:
    return wrap(uniform(FLOAT32).then(lambda u: u >= p).array(namespace(x.device), shape))


def _dropout(input: ArrayLike, leading: int | None, p: float, training: bool, inplace: bool) -> Tensor:
    """Draws once for each place on the `leading` axes."""
    check_fraction("dropout", "the probability p", p)
    x = as_tensor(input)
    if not training or p == 0:
        return x
    drawn = x.shape[:leading]
    is_kept = _kept(x, drawn + (1,) * (x.ndim - len(drawn)), p)
    return written_back(input, apply(DROPOUT, x, is_kept, 1 / (1 - p) if p < 1 else 0.0), inplace)


def dropout(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others so that the mean is kept."""
    return _dropout(input, None, p, training, inplace)


def dropout1d(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (batch, channels, length), or of one example of that."""
    return _dropout(input, _to_channels("dropout1d", input, 1), p, training, inplace)


def dropout2d(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (batch, channels, height, width). As in PyTorch, axis 0 is always the batch."""
    return _dropout(input, 2, p, training, inplace)


def dropout3d(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (batch, channels, depth, height, width), or of one example of that."""
    return _dropout(input, _to_channels("dropout3d", input, 3), p, training, inplace)


def _to_channels(caller: str, input: ArrayLike, axes: int) -> int:
    shape = as_tensor(input).shape
    batch_shape(caller, shape, axes)
    return len(shape) - axes


def alpha_dropout(input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for `selu`: it drops to that function's least value, and keeps a mean of 0 and a variance of 1."""
    check_fraction("alpha_dropout", "the probability p", p)
    x = as_features(input)
    if not training or p == 0:
        return x
    least = -SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * least**2)) ** -0.5 if p < 1 else 0.0
    return written_back(input, (where(_kept(x, x.shape, p), x, least) - p * least) * scale, inplace)


class _Dropout(Module):
    _drop: Callable[..., Tensor]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_fraction("dropout", "the probability p", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return self._drop(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_Dropout):
    """`dropout` in training mode, and nothing after `eval()`.

    >>> nn.Dropout(0.9).eval()([1.0, 2.0])
    Tensor([1., 2.])
    """

    _drop = staticmethod(dropout)


class Dropout1d(_Dropout):
    """`dropout1d` in training mode, and nothing after `eval()`."""

    _drop = staticmethod(dropout1d)


class Dropout2d(_Dropout):
    """`dropout2d` in training mode, and nothing after `eval()`."""

    _drop = staticmethod(dropout2d)


class Dropout3d(_Dropout):
    """`dropout3d` in training mode, and nothing after `eval()`."""

    _drop = staticmethod(dropout3d)


class AlphaDropout(_Dropout):
    """`alpha_dropout` in training mode, and nothing after `eval()`."""

    _drop = staticmethod(alpha_dropout)

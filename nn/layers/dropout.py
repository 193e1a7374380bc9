"""Dropout."""

from __future__ import annotations

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.random import uniform
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.backends.arrays.dtypes import FLOAT32
from tapegrad.nn.checks import check_fraction
from tapegrad.nn.layers.nonlinearities import written_back
from tapegrad.nn.module import Module

DROPOUT = define(
    "dropout",
    lambda xp, x, is_kept, scale: x * is_kept * scale,
    [lambda xp, g, out, x, is_kept, scale: g * scale * is_kept, None, None],
    saves=["is_kept scale"],
    kind=Kind.ELEMENTWISE,
)
takes_complex(DROPOUT)


def dropout(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others so that the mean is kept."""
    check_fraction("dropout", "the probability p", p)
    x = as_tensor(input)
    if not training or p == 0:
        return x
    is_kept = wrap(uniform(FLOAT32).then(lambda u: u >= p).array(namespace(x.device), x.shape))
    return written_back(input, apply(DROPOUT, x, is_kept, 1 / (1 - p) if p < 1 else 0.0), inplace)


class Dropout(Module):
    """`dropout` in training mode, and nothing after `eval()`.

    >>> nn.Dropout(0.9).eval()([1.0, 2.0])
    Tensor([1., 2.])
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_fraction("dropout", "the probability p", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}"

"""Tensors, the tape, the ops and the transforms."""

from tapegrad.autograd import tensor  # isort: skip  # first, since the rest is built on it
from tapegrad.autograd import interop, ops, spellings
from tapegrad.autograd.gradcheck import gradcheck
from tapegrad.autograd.gradients import grad

__all__ = ["grad", "gradcheck", "interop", "ops", "spellings", "tensor"]

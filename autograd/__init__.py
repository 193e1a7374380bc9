"""Tensors, the tape, the ops and the transforms."""

from tapegrad.autograd import interop, ops
from tapegrad.autograd.gradcheck import gradcheck
from tapegrad.autograd.gradients import grad

__all__ = ["grad", "gradcheck", "interop", "ops"]

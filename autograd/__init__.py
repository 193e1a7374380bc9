"""Tensors, the tape, the ops and the transforms."""

from tapegrad.autograd.core import tensor  # isort: skip  # first, since the rest is built on it
from tapegrad.autograd import ops
from tapegrad.autograd.interop import numpy_protocols, torch_spellings
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.gradients import grad

__all__ = ["grad", "gradcheck", "numpy_protocols", "ops", "tensor", "torch_spellings"]

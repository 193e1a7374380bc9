"""Tensors, the tape, the ops and the transforms."""

from tapegrad.autograd.core import tensor  # noqa: F401  # isort: skip  # first, since the rest is built on it
from tapegrad.autograd import methods  # noqa: F401, since it gives Tensor its methods
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.gradients import grad

__all__ = ["grad", "gradcheck"]

"""Tensors, the tape, the ops and the transforms."""

from tapegrad.autograd import methods  # noqa: F401, since it gives Tensor its methods
from tapegrad.autograd.interop import scipy_sparse  # noqa: F401, since it lets ops take sparse operands
from tapegrad.autograd.interop.pytorch.custom_function import Function, Variable
from tapegrad.autograd.transforms.gradcheck import gradcheck
from tapegrad.autograd.transforms.gradients import grad

__all__ = ["Function", "Variable", "grad", "gradcheck"]

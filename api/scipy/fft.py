"""`scipy.fft` for tensors: the transforms that it shares with NumPy."""

from tapegrad.autograd.ops.fft import *  # noqa: F403
from tapegrad.autograd.ops.fft import __all__ as __all__

"""Lets `from tapegrad.fft import ...` find the module that `tg.fft` is."""

import sys

from tapegrad.autograd.ops import fft as _module
from tapegrad.autograd.ops.fft import *  # noqa: F403

sys.modules[__name__] = _module

"""Lets `from tapegrad.linalg import ...` find the module that `tg.linalg` is."""

import sys

from tapegrad.autograd.ops import linalg as _module
from tapegrad.autograd.ops.linalg import *  # noqa: F403

sys.modules[__name__] = _module

"""The namespace of the Array API standard: the same module that `x.__array_namespace__()` returns."""

import sys

from tapegrad.autograd.interop import array_api

sys.modules[__name__] = array_api

"""The namespace of the Array API standard, which `x.__array_namespace__()` returns.

Most of its names are our own functions. The files beside this one have those whose arguments or results differ.
"""

from numpy import e, inf, nan, newaxis, pi

from tapegrad.autograd.interop.array_api import adapted, inspection, sets
from tapegrad.autograd.interop.array_api.special_extension import Special
from tapegrad.autograd.ops import fft, linalg
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.arrays.dtypes import SUPPORTED

__array_api_version__ = inspection.VERSIONS[-1]
__array_namespace_info__ = inspection.Info

_OUR_OWN = """
    empty empty_like eye full full_like linspace meshgrid ones ones_like tril triu zeros zeros_like
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_or bitwise_xor ceil conj copysign cos cosh
    divide equal exp expm1 floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal
    log log1p log2 log10 logaddexp logical_and logical_not logical_or logical_xor maximum minimum multiply negative
    nextafter not_equal positive pow real reciprocal remainder round sign signbit sin sinh square sqrt subtract tan
    tanh trunc
    matmul matrix_transpose tensordot vecdot
    broadcast_arrays broadcast_to concat expand_dims flip moveaxis repeat roll squeeze stack tile unstack
    take take_along_axis argmax argmin count_nonzero searchsorted where
    all any cumulative_prod cumulative_sum diff max mean min prod std sum var
"""
_RENAMED = {"bitwise_invert": "invert", "bitwise_left_shift": "left_shift", "bitwise_right_shift": "right_shift"}

_TABLE = {
    **{name: FUNCTIONS[name] for name in _OUR_OWN.split()},
    **{name: FUNCTIONS[ours] for name, ours in _RENAMED.items()},
    **{name: getattr(file, name) for file in (adapted, inspection, sets) for name in file.__all__},
    **{dtype.name: dtype for dtype in SUPPORTED},
}
globals().update(_TABLE)
special = Special()

__all__ = [*_TABLE, "e", "inf", "nan", "newaxis", "pi", "fft", "linalg"]

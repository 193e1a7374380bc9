"""Functions as inline vector code, since LLVM would call libm once for every lane.

Each takes any number of lanes. Those in `widened` take float32, and the others float32 or float64. Most reduce the
argument to a short interval, evaluate a polynomial from `coefficients` there, and undo the reduction.
"""

from __future__ import annotations

from collections.abc import Callable

from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths import algebraic, circular, erf_and_gamma, exponential, widened

_BOUNDS: dict[Callable[..., Value], float] = {
    exponential.exp: 1.5,
    exponential.exp2: 1.5,
    exponential.expm1: 2.5,
    exponential.log: 1.5,
    exponential.log2: 2,
    exponential.log1p: 2,
    exponential.sinh: 2,
    exponential.cosh: 2,
    exponential.tanh: 3.5,
    exponential.arcsinh: 3,
    exponential.arccosh: 3.5,
    exponential.arctanh: 3,
    circular.sin: 3,
    circular.cos: 3,
    circular.tan: 4.5,
    circular.arcsin: 3,
    circular.arccos: 3,
    circular.arctan: 3,
    circular.arctan2: 3,
    erf_and_gamma.erf: 2.5,
    erf_and_gamma.erfc: 5,
    erf_and_gamma.erfcx: 4,
    erf_and_gamma.erfinv: 4,
    erf_and_gamma.ndtri: 6,
    erf_and_gamma.gammaln: 10,
    algebraic.hypot: 1.5,
    algebraic.fmod: 0,
    **dict.fromkeys([widened.log10, widened.cbrt, widened.power], 0.51),
}

FUNCTIONS = {function.__name__: function for function in _BOUNDS}
ULP_BOUNDS = {function.__name__: bound for function, bound in _BOUNDS.items()}
"""The largest error in units in the last place, for each dtype, with or without fused multiply-add."""

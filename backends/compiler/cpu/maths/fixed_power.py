"""A float64 to a constant power, in under half the time that a loop would wait for the C library's answer.

With x = 2ⁿ m (1 + r), where m has the first bits of the mantissa and r is small, the power is a product of three. Those
of 2ⁿ and of m are looked up in tables that are made for the exponent, and that of 1 + r is a binomial series.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, UINT64
from tapegrad.backends.compiler.cpu.llvm_text import Value

LARGEST_FIXED_EXPONENT = 3  # beyond it, the series would need more terms
_TERMS, _BITS, _MANTISSA, _BIAS = 8, 7, 52, 1023
_LEAST_N, _ROWS = -64, 1 << _BITS


@functools.lru_cache(maxsize=16)
def _table(exponent: float) -> list[int]:
    """The bits of five columns: the power of each 2ⁿ and its correction, the same for each m, and 1 / m.

    A power is rounded to 26 bits, so that the product of two is exact. Its correction is the share that this lost.
    """
    import decimal  # which is slow to load

    with decimal.localcontext(decimal.Context(prec=24)):
        mantissas, power = 1 + np.arange(_ROWS) / _ROWS, decimal.Decimal(exponent)
        of_two = 2**power
        columns = []
        for exact in (
            [of_two ** (_LEAST_N + i) for i in range(_ROWS)],
            [(power * decimal.Decimal(m).ln()).exp() for m in mantissas],
        ):
            rounded = (np.array(exact, FLOAT64).view(INT64) & -(1 << 27)).view(FLOAT64)
            columns += [rounded, np.array([x / decimal.Decimal(y) - 1 for x, y in zip(exact, rounded)], FLOAT64)]
    return np.concatenate([*columns, 1 / mantissas]).view(INT64).tolist()


def fixed_power(x: Value, exponent: float, in_general: Callable[[], Value]) -> Value:
    """x ** exponent for one number. `in_general` writes the code for an x that is huge, tiny or not positive."""
    function, bits = x.function, x.view(INT64)
    n = (bits >> _MANTISSA) - (_BIAS + _LEAST_N)

    def from_tables() -> list[Value]:
        table, m = function.table(_table(exponent)).address().pointer(FLOAT64), (bits >> _MANTISSA - _BITS) & _ROWS - 1
        a, a_error, b, b_error, reciprocal = ((table + i * _ROWS)[row] for i, row in enumerate([n, n, m, m, m]))
        r = (((bits & (1 << _MANTISSA - _BITS) - 1) | _BIAS << _MANTISSA).view(FLOAT64) - 1) * reciprocal
        # The terms are added in pairs, and those in pairs again, which makes the chain of steps short.
        binomials = itertools.accumulate(((exponent - k) / (k + 1) for k in range(_TERMS)), operator.mul)
        terms, step = [function.constant(term, FLOAT64) for term in binomials], r
        while len(terms) > 1:
            terms, step = [step.fma(odd, even) for even, odd in zip(terms[::2], terms[1::2])], step * step
        rough, error = a * b, a_error.fma(b_error, a_error) + b_error
        return [rough + (rough.fma(error, rough) * r).fma(terms[0], rough * error)]

    return function.either(n.view(UINT64) >= _ROWS, lambda: [in_general()], from_tables, is_rare=True)[0]

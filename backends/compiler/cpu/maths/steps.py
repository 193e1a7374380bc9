"""The steps that the mathematical functions share: polynomials, reducing an argument, and the bits of a float."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu.llvm_text import Value


def polynomial(x: Value, table: dict[str, list[float]]) -> Value:
    """The polynomial at x. The table has its coefficients for each dtype, with the constant term first."""
    terms = [x.function.constant(number, x.dtype) for number in table[x.dtype.name]]
    if len(terms) >= 8:
        # A long chain of dependent steps stalls the processor. Pairing the terms halves it (Estrin's scheme).
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [x.fma(odd, even) for even, odd in zip(terms[::2], terms[1::2])] + unpaired
        x = x * x
    result = terms.pop()
    for term in reversed(terms):
        result = result.fma(x, term)
    return result


def nearest_whole(x: Value, factor: float, offset: int) -> tuple[Value, Value]:
    """The whole number n nearest to x * factor, and an integer whose low bits hold n + offset.

    Adding a large number rounds the fraction away, and leaves the whole part in the last bits of the sum.
    """
    shifter = shifter_of(x.dtype) + offset
    shifted = x.fma(factor, shifter)
    return shifted - shifter, as_bits(shifted)


def reduced(x: Value, n: Value, period: dict[str, list[float]]) -> Value:
    """x minus n periods. The period is split into parts, to have more digits than a float (Cody and Waite's method)."""
    for part in period[x.dtype.name]:
        x = n.fma(-part, x)
    return x


def power_of_two(exponent: Value) -> Value:
    """The float whose biased exponent is in the low bits of `exponent`."""
    return as_float(exponent << np.finfo(f"f{exponent.dtype.itemsize}").nmant)


def times_sign(x: Value, source: Value) -> Value:
    """x, negated where the sign bit of `source` is set."""
    return as_float(as_bits(x) ^ (as_bits(source) & bits_of(-0.0, x.dtype)))


def exact_fma(a: Value, b: Value, c: Value) -> Value:
    """a * b + c, rounded once on every processor. One without the instruction calls the C library."""
    return a.intrinsic("fma", b, c)


def replace_rare(result: Value, is_rare: Value, rare: Callable[[], Value]) -> Value:
    """`result` with some lanes from `rare()`, which runs only if there are any. No lane depends on its neighbours."""
    return result.function.branch(is_rare.any(), lambda: [is_rare.select(rare(), result)], [result])[0]


# These keep NaN, unlike llvm.minnum, and are one instruction on x86, unlike llvm.minimum.
def at_most(x: Value, limit: float) -> Value:
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def shifter_of(dtype: DType) -> float:
    """A float so large that its last bit is worth 1, and still is when a small number is added or taken away."""
    return 1.5 * 2.0 ** np.finfo(dtype).nmant


def bias_of(dtype: DType) -> int:
    """What a float's bits add to its exponent: 127 for float32."""
    return np.finfo(dtype).maxexp - 1


def as_bits(x: Value) -> Value:
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def as_float(bits: Value) -> Value:
    return bits.view(np.dtype(f"f{bits.dtype.itemsize}"))


def bits_of(number: float, dtype: DType) -> int:
    return int(dtype.type(number).view(f"u{dtype.itemsize}"))

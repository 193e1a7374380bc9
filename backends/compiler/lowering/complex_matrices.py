"""Does linear algebra on small complex matrices as on real ones of twice the side, which need no call of Python.

Sums and products of matrices [[re, -im], [im, re]] are those of re + i im. So are their inverses and exponentials.
"""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.backends.compiler.ir.graph import Equation
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.complex_pairs import Pair

_LARGEST_SIDE = 24  # Beyond it, the doubled arithmetic takes longer than the call.


def _as_columns(xp: Tracer, z: Pair) -> Symbol:
    return xp.concatenate(z, z.re.ndim - 2)


def _as_matrix(xp: Tracer, z: Pair) -> Symbol:
    return xp.concatenate([_as_columns(xp, z), _as_columns(xp, Pair(-z.im, z.re))], z.re.ndim - 1)


def through_real_matrices(xp: Tracer, equation: Equation, operands: Sequence[Pair]) -> Pair | None:
    """The result of a `linalg` or a `routine`, or None if it is not one of these."""
    name, a = str(equation.settings[0]), operands[0]
    if name not in ("solve", "transposed_solve", "inv", "expm") or not all(isinstance(x, Pair) for x in operands):
        return None
    if (n := a.re.shape[-1]) > _LARGEST_SIDE:
        return None
    if name == "expm":
        (x,) = xp.routine(equation.settings[0], [_as_matrix(xp, z) for z in operands])
    else:  # To transpose the real matrix conjugates the complex one too.
        matrix = _as_matrix(xp, Pair(a.re, -a.im) if name == "transposed_solve" else a)
        (x,) = xp.linalg(name, matrix, *[_as_columns(xp, b) for b in operands[1:]])
    columns = slice(equation.results[0].type.shape[-1])
    return Pair(*[xp.getitem(x, (..., rows, columns)) for rows in (slice(n), slice(n, None))])

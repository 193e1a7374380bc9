"""The primitives that the CPU computes by externs, where the GPU calls NumPy. Their code loads on first use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.cpython import has_loop
from tapegrad.backends.arrays.dtypes import BOOL, INT64
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Equation, Type
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.nodes import Strided, uniform_value
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES
from tapegrad.backends.compiler.lowering.walker import Rule, Walker

Operands = Sequence[Strided]

_LONGEST_SORT = 2**31 - 1


def _as_elsewhere(walker: Walker, equation: Equation, operands: Operands) -> Strided | Operands:
    return LOWERING_RULES[equation.primitive](walker, equation, operands, *equation.settings)


def _linalg(walker: Walker, equation: Equation, operands: Operands, name: str) -> Strided | Operands:
    from tapegrad.backends.compiler.lowering.linear_algebra import lower_linalg

    return lower_linalg(walker, name, operands, [x.type for x in equation.results]) or _as_elsewhere(
        walker, equation, operands
    )


def _routine(
    walker: Walker, equation: Equation, operands: Operands, routine: Routine, *settings: Any
) -> Strided | Operands:
    lowered = routine.native and routine.native(walker, equation, operands, *settings)
    return lowered or _as_elsewhere(walker, equation, operands)


def _argsort(walker: Walker, equation: Equation, operands: Operands, axis: int) -> Strided | Operands:
    from tapegrad.backends.compiler.cpu.externs.ordering import emit_argsort

    (x,) = operands
    axis, length = axis % len(x.shape), x.shape[axis]
    if length < 2 or not x.size:
        return walker.builder.full(x.shape, 0, INT64)
    if has_unknown(length) or length > _LONGEST_SORT:
        return _as_elsewhere(walker, equation, operands)
    axes = [*(i for i in range(len(x.shape)) if i != axis), axis]
    lines = x.pick(axes)
    extern = Extern(emit_argsort, lines.shape[:-1], (Type((length,), INT64),), 2 * length * math.log2(length))
    return walker.builder.extern(extern, [lines])[0].placed(axes, x.shape)


def _running_total(walker: Walker, equation: Equation, operands: Operands, axis: int) -> Strided:
    from tapegrad.backends.compiler.cpu.running_totals import as_extern

    builder, (shape, dtype) = walker.builder, equation.results[0].type
    operands = [builder.map("cast", [x], dtype) for x in operands]
    if 0 in shape or shape[axis] == 1:
        return operands[0]
    extern = as_extern(equation.primitive, shape, axis % len(shape), dtype)
    lines = [builder.reshape(x, extern.stack + extern.results[0].shape) for x in operands]
    return builder.reshape(builder.extern(extern, lines)[0], shape)


def _by_ufunc(walker: Walker, equation: Equation, ufunc: np.ufunc, operands: Operands) -> Strided:
    from tapegrad.backends.compiler.cpu.externs.numpy_loops import emit_ufunc

    builder, result = walker.builder, equation.results[0].type
    if not result.size:
        return builder.full(result.shape, 0, result.dtype)
    flat = Type((result.size,), result.dtype)
    extern = Extern(emit_ufunc, (), (flat,), 50 * result.size, (ufunc,), runs_alone=True)
    (values,) = builder.extern(extern, [builder.reshape(x.broadcast(result.shape), flat.shape) for x in operands])
    return builder.reshape(values, result.shape)


def _special(walker: Walker, equation: Equation, operands: Operands, name: str, *order: int) -> Strided | Operands:
    if name == "gamma":
        from scipy.special import gamma

        if has_loop(gamma, [operands[0].dtype] * 2):
            return _by_ufunc(walker, equation, gamma, operands)
    return _as_elsewhere(walker, equation, operands)


def _power(walker: Walker, equation: Equation, operands: Operands) -> Strided | Operands:
    """NumPy's loop would raise at a negative power of an integer, so a check does that, and the loop sees none."""
    builder, (base, exponent), (shape, dtype) = walker.builder, operands, equation.results[0].type
    if dtype.kind == "f" or uniform_value(exponent) is not None or not has_loop(np.power, [dtype] * 3):
        return _as_elsewhere(walker, equation, operands)
    zero = builder.full((), 0, dtype)
    if 0 not in shape:
        is_negative = builder.map("less", [exponent, zero], BOOL)
        builder.check(
            builder.reduce("max", is_negative, tuple(range(len(exponent.shape)))).pick(()), operands, np.power
        )
    return _by_ufunc(walker, equation, np.power, [base, builder.map("maximum", [exponent, zero], dtype)])


CPU_RULES: dict[str, Rule] = {
    **dict.fromkeys(["cumsum", "cumprod", "horner"], _running_total),
    "argsort": _argsort,
    "linalg": _linalg,
    "routine": _routine,
    "special": _special,
    "power": _power,
}

"""Recognises a computation that spans several equations, for which ONNX has one operator.

A *pattern* is a name, which matches any operand, and the same one wherever it comes again. Or it is a tuple of an
op's name and a pattern for each of its inputs. In place of the op's name there may be a test of the equation.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tapegrad.backends.compiler.ir.graph import Equation, Operand

Pattern = str | tuple[Any, ...]
Found = dict[str, Operand]


def match(sources: Mapping[Operand, Equation], x: Operand, pattern: Pattern, found: Found) -> bool:
    """Whether `x` is computed as the pattern says. If so, `found` gets the operand for each name."""
    equation = sources.get(x)
    if equation and equation.primitive == "asarray":
        return match(sources, equation.inputs[0], pattern, found)
    if isinstance(pattern, str):
        return found.setdefault(pattern, x) is x
    return equation is not None and match_equation(sources, equation, pattern, found)


def match_equation(sources: Mapping[Operand, Equation], equation: Equation, pattern: Any, found: Found) -> bool:
    (op, *inputs), trial = pattern, dict(found)
    if not (op(equation) if callable(op) else equation.name == op) or len(inputs) != len(equation.inputs):
        return False
    if not all(match(sources, x, part, trial) for x, part in zip(equation.inputs, inputs)):
        return False
    found.update(trial)
    return True

"""Says which ops take complex operands, and with what rules. Any other op refuses them.

The gradient of a real loss by z = x + iy is dloss/dx + i dloss/dy. So where an op has a complex derivative, its share
is the gradient times the conjugate of that.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.core.op import OPS, Op, Rule
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated

OpOrFunction = Op | Callable[..., Any]
"""An op, or the function that `elementwise` made of one."""


def _as_op(x: OpOrFunction) -> Op:
    return x if isinstance(x, Op) else OPS[x.__name__]


def takes_complex(*ops: OpOrFunction) -> None:
    """These ops' rules are right as they stand: they have only real factors, or they take conjugates themselves."""
    for op in map(_as_op, ops):
        op.for_complex = True


def holomorphic(*ops: OpOrFunction) -> None:
    """These ops have a complex derivative, which their rules multiply by."""
    for op in map(_as_op, ops):
        twin = op.for_complex = copy.copy(op)
        twin.rules = twin.whole_rules = tuple([rule and conjugating(rule) for rule in op.rules])
        twin.for_complex = True


def conjugating(rule: Rule) -> Rule:
    """From a rule that multiplies by a derivative, one that multiplies by its conjugate."""

    @functools.wraps(rule)
    def conjugate_rule(xp: Namespace, g: Array, *rest: Any) -> Array:
        g = tuple([x if x is None else conjugated(xp, x) for x in g]) if type(g) is tuple else conjugated(xp, g)
        return conjugated(xp, rule(xp, g, *rest))

    return conjugate_rule


def complex_rules(target: OpOrFunction, *rules: Rule, saves: Sequence[str]) -> None:
    """Gives an op other rules for complex operands."""
    op = _as_op(target)
    op.for_complex = Op(op.name, op.forward, rules, saves, op.kind, op.diagnose, results=op.results)
    takes_complex(op.for_complex)

"""Hands a rule to the compiler in one piece: to run it on large arrays, or to give it a name in a traced graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.dispatch import fused

Rule = Callable[..., Array]


class _Kernel(NamedTuple):
    """As much of an op as `xp.run` needs."""

    name: str
    forward: Rule


def whole_rules(name: str, rules: Sequence[Rule | None], row_axes: int) -> tuple[Rule | None, ...]:
    def whole(place: int, rule: Rule) -> Rule:
        kernel = _Kernel(f"{name}_gradient_{place}" if len(rules) > 1 else f"{name}_gradient", rule)

        def run(xp: Namespace, *args: Any) -> Array:
            return fused(rule, args, row_axes) if xp is NUMPY else xp.run(kernel, *args)

        return run

    return tuple([rule and whole(place, rule) for place, rule in enumerate(rules)])

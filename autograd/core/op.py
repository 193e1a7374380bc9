"""An op: a forward kernel and its gradient rules, written once against an array namespace `xp`."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.recording.compiled_rules import whole_rules
from tapegrad.backends.arrays.default_dtype import NUMBER_TYPES, UNUSUAL_DTYPES
from tapegrad.backends.arrays.dtypes import COMPLEX, Array
from tapegrad.backends.eager.thresholds import BY_NAME, Fusion

Rule = Callable[..., Array]

OPS: dict[str, Op] = {}
"""The ops of the library, by name."""

OUT = -1
"""Stands for the result, where operands are named by their places 0, 1, ..."""


class Kind(enum.Enum):
    """How an op's result depends on its operands, element by element."""

    ELEMENTWISE = "each element comes from the operands' elements at the same place"
    VIEW = "the same elements, rearranged"
    SELECTION = "some of the elements, chosen by the user"
    OTHER = "anything else"


class Op:
    """`forward(xp, *operands, *settings)` computes the result. There is one rule for each operand.

    `rule(xp, g, out, *operands, *settings)` is a vector-Jacobian product: given the gradient `g` of the result `out`,
    it returns the operand's share. The tape undoes broadcasting and casts, so the share may have the result's shape
    and dtype. A rule of None means that the operand gets no gradient.

    `saves` has a string for each rule, with the names of the arrays that it reads. The tape keeps only those. Of an
    operand that it did not keep, the operand's own rule can still read the shape and dtype.

    An op with several results returns a tuple, and `results` names the first of them, which have gradients. Then `out`
    and `g` are tuples too, and `g` has None for each result that was not used.

    `diagnose(*operands, *settings)` may explain why `forward` raised. `fusion` says from what size eager code compiles
    the kernels.

    `for_complex` says whether it takes complex operands, or is another op to apply to them; see `ops/complex_forms.py`.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        rules: Sequence[Rule | None],
        saves: Sequence[str] = (),
        kind: Kind = Kind.OTHER,
        diagnose: Callable[..., str | None] | None = None,
        fusion: Fusion = Fusion.NEVER,
        results: Sequence[str] = (),
    ) -> None:
        self.name, self.forward, self.rules, self.results = name, forward, tuple(rules), tuple(results)
        self.kind, self.diagnose = kind, diagnose

        # The rest follows from those. It is worked out once, here, so that each use of the op is quick.
        self.arity = len(rules)
        self.places = tuple(range(self.arity))
        self.has_rule = tuple([rule is not None for rule in rules])
        self.reads = tuple(map(_places, rules, saves)) + ((),) * (self.arity - len(saves))
        """For each rule, the places of the arrays that it reads."""
        self.selects = kind is Kind.SELECTION
        self.number_types = NUMBER_TYPES if kind is Kind.ELEMENTWISE or self.selects else []
        """The numbers that the kernels take as they are. Any other operand is made a tensor first."""
        only_moves = self.arity == 1 and kind in (Kind.VIEW, Kind.SELECTION)
        self.unusual_dtypes = COMPLEX if only_moves or name == "astype" or not any(rules) else UNUSUAL_DTYPES
        """The dtypes that `apply` hands to its seam. Integers need that only if the op could make floats of them."""
        self.for_complex: Op | bool = kind in (Kind.VIEW, Kind.SELECTION) or not any(rules)
        self.least_fused, self.row_axes = fusion.value
        """The size from which eager code compiles the kernels, and what they count as one row of an operand."""
        self.whole_rules = self.rules if fusion is Fusion.NEVER else whole_rules(name, self.rules, self.row_axes)
        """The same rules, each handed to the compiler in one piece."""

    def __repr__(self) -> str:
        return f"Op({self.name})"


def _places(rule: Rule | None, names: str) -> tuple[int, ...]:
    """Turns an item of `saves` into places. For a rule of `(xp, g, out, a, b)`, "out b" gives `(OUT, 1)`."""
    if rule is None or not names:
        return ()
    _xp, _g, out, *operands = inspect.getargs(inspect.unwrap(rule).__code__).args
    return tuple([OUT if name == out else operands.index(name) for name in names.split()])


def define(
    name: str,
    forward: Callable[..., Any],
    rules: Sequence[Rule | None],
    saves: Sequence[str] = (),
    kind: Kind = Kind.OTHER,
    **options: Any,
) -> Op:
    """Makes an `Op`, and lists it so that other ops' rules can call it as `xp.<name>`."""
    if kind is Kind.ELEMENTWISE:
        options.setdefault("fusion", BY_NAME.get(name, Fusion.ELEMENTS))
    op = OPS[name] = Op(name, forward, rules, saves, kind, **options)
    return op

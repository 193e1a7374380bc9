"""The gradient rules of the common ops, as a textbook writes them.

The operands are {a} and {b}, the result is {out}, and its gradient is {g}. The numbers always come from the ops' own
rules, and a test checks these words against them.
"""

from __future__ import annotations

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.recording.errors import UsersOp
from tapegrad.autograd.recording.joint import JointOp

SLOPES = {
    "add": ("1", "1"),
    "subtract": ("1", "−1"),
    "multiply": ("{b}", "{a}"),
    "divide": ("1 / {b}", "−{a} / {b}^2"),
    "power": ("{b} × {a}^({b} − 1)", "{out} × log({a})"),
    "maximum": ("1 if {a} > {b} else 0 if {a} < {b} else 0.5", "1 if {b} > {a} else 0 if {b} < {a} else 0.5"),
    "minimum": ("1 if {a} < {b} else 0 if {a} > {b} else 0.5", "1 if {b} < {a} else 0 if {b} > {a} else 0.5"),
    "negative": ("−1",),
    "absolute": ("sign({a})",),
    "square": ("2 × {a}",),
    "sqrt": ("1 / (2 × {out})",),
    "reciprocal": ("−1 / {a}^2",),
    "exp": ("{out}",),
    "expm1": ("exp({a})",),
    "log": ("1 / {a}",),
    "log1p": ("1 / (1 + {a})",),
    "sin": ("cos({a})",),
    "cos": ("−sin({a})",),
    "tan": ("1 + {out}^2",),
    "arctan": ("1 / (1 + {a}^2)",),
    "sinh": ("cosh({a})",),
    "cosh": ("sinh({a})",),
    "tanh": ("1 − {out}^2",),
    "sigmoid": ("{out} × (1 − {out})",),
    "softplus": ("sigmoid({a})",),
    "relu": ("1 if {a} > 0 else 0",),
}
"""For an elementwise op, its slope in each operand."""

_DENSE = ("{g} @ {b}", "{g}ᵀ @ {a}, over all examples", "{g}, summed over the examples")
SHARES = {
    "matmul": ("{g} @ {b}ᵀ", "{a}ᵀ @ {g}"),
    "linear": _DENSE,
    "linear_without_bias": _DENSE,
    "softmax": ("{out} × ({g} − sum({g} × {out}))",),
    "log_softmax": ("{g} − exp({out}) × sum({g})",),
    "attention_scores": ("{g} @ {b} × scale", "{g}ᵀ @ {a} × scale"),
    "cross_entropy": ("{g} × (softmax({a}) − one_hot({b}))",),
    "mean_cross_entropy": ("{g} × (softmax({a}) − one_hot({b})) / count",),
    "mean_squared_error": ("{g} × 2 × ({a} − {b}) / count", "{g} × 2 × ({b} − {a}) / count"),
    "sum": ("{g}, copied to each element that was added",),
    "mean": ("{g} / count, copied to each element",),
    "max": ("{g}, for the largest element alone",),
    "min": ("{g}, for the smallest element alone",),
    "reshape": ("{g}, in the shape of {a}",),
    "transpose": ("{g}, with its axes put back",),
    "broadcast_to": ("{g}, summed over the copies",),
    "getitem": ("{g}, added at the places that were read",),
    "dropout": ("{g} × scale where an element was kept, else 0",),
    "astype": ("{g}",),
}
"""For another op, the share of each operand."""


def words_for(table: dict[str, tuple[str, ...]], entry: Entry, i: int) -> str:
    """A user's op may have any name, and the rules for complex numbers have conjugates."""
    op, dtypes = entry.op, [x.dtype.kind for x in (entry, *entry.parents) if x]
    if op is None or isinstance(op, (UsersOp, JointOp)) or "c" in dtypes:
        return ""
    return "".join(table.get(op.name, ())[i : i + 1])

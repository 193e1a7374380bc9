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
    "leaky_relu": ("1 if {a} > 0 else {b}", "0 if {a} > 0 else {a}"),
    "gelu": ("normal_cdf({a}) + {a} × normal_pdf({a})",),
    "silu": ("sigmoid({a}) + {out} × (1 − sigmoid({a}))",),
    "log2": ("1 / ({a} × log(2))",),
    "log10": ("1 / ({a} × log(10))",),
    "hypot": ("{a} / {out}", "{b} / {out}"),
    "logaddexp": ("exp({a} − {out})", "exp({b} − {out})"),
    "arctan2": ("{b} / ({a}^2 + {b}^2)", "−{a} / ({a}^2 + {b}^2)"),
    "arcsinh": ("1 / sqrt({a}^2 + 1)",),
}
"""For an elementwise op, its slope in each operand."""

_DENSE = ("{g} @ {b}", "{g}ᵀ @ {a}, over all examples", "{g}, summed over the examples")
_STANDARDIZED = (
    "(h − mean(h) − z × mean(h × z)) / std({a}), where h = {g} × {b} and z is {a} standardized",
    "{g} × z, summed over the examples, where z is {a} standardized",
    "{g}, summed over the examples",
)
_SLIDING = (
    "{g} × {b}, added into the window that each result came from",
    "{g} × each window of {a}, summed over all windows",
    "{g}, summed over the examples and places",
)
SHARES = {
    **dict.fromkeys(["layer_norm", "batch_norm", "group_norm"], _STANDARDIZED),
    **dict.fromkeys(["convolution", "convolution_without_bias"], _SLIDING),
    "max_pool": ("{g}, for the largest element of each window alone",),
    "avg_pool": ("{g}, divided evenly over each window",),
    "tanh_gelu": ("{g} × the slope of gelu at {a}",),
    "logsumexp": ("{g} × softmax({a})",),
    "cumsum": ("{g}, summed from each place to the end",),
    "where": ("", "{g} where the condition holds, else 0", "{g} where the condition fails, else 0"),
    "setitem": ("{g}, with 0 at the places that were written", "{g}, at the places that were written"),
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


def is_built_in(entry: Entry) -> bool:
    """A user's op may have any name, and the rules for complex numbers have conjugates."""
    is_complex = any(x.dtype.kind == "c" for x in (entry, *entry.parents[:3]) if x)
    return not (is_complex or isinstance(entry.op, (UsersOp, JointOp)))


def is_prose(rule: str) -> bool:
    """Then numbers cannot stand in for its names."""
    return any(words in rule for words in (", ", " of "))


def words_for(table: dict[str, tuple[str, ...]], entry: Entry, i: int) -> str:
    if entry.op is None or not is_built_in(entry):
        return ""
    if table is SHARES and entry.op.name in ("stack", "concatenate"):
        return "its own part of {g}"
    return "".join(table.get(entry.op.name, ())[i : i + 1])

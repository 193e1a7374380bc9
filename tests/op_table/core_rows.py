"""One row for each op: how to call it, a NumPy reference, and sample arguments.

`tests/autograd/ops/test_ops.py` crosses the rows with generic tests. A sample is a tuple of arguments,
of which the NumPy arrays become tensors (in `tensors`, and nowhere else) and the rest stay as they are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

import tapegrad as tg
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.nn import functional

_random = np.random.default_rng(0)


class Row(NamedTuple):
    name: str
    function: Callable
    reference: Callable
    samples: list


ROWS = []


def tensors(sample, requires_grad=False, device=None):
    """The arguments of a sample, with its arrays as tensors."""
    return tuple(
        tg.Tensor(x, requires_grad=requires_grad and x.dtype.kind in "fc", device=device)
        if isinstance(x, np.ndarray)
        else x
        for x in sample
    )


def in_float32(sample):
    return tuple(x.astype(single(x.dtype)) if isinstance(x, np.ndarray) else x for x in sample)


def single(dtype):
    return {"f": np.dtype("float32"), "c": np.dtype("complex64")}.get(dtype.kind, dtype)


def weights_for(out):
    """Uneven weights for the elements of a result, in both parts if it is complex."""
    weights = np.linspace(0.5, 1.5, out.size).reshape(out.shape)
    return weights + 1j * (1.7 - weights) if out.dtype.kind == "c" else weights


def row(name, samples, call=None, reference=None):
    """By default, `tg.<name>` against `np.<name>`. `call(f, *sample)` says how to pass a sample to either."""
    ours, theirs = getattr(tg, name), reference or getattr(np, name)
    if call:
        ROWS.append(Row(name, lambda *args: call(ours, *args), lambda *args: call(theirs, *args), samples))
    else:
        ROWS.append(Row(name, ours, theirs, samples))


def positive(*shape):
    return np.asarray(_random.uniform(0.3, 1.8, shape))


def real(*shape):
    """Floats of either sign, away from the kinks at 0."""
    return np.asarray(positive(*shape) * _random.choice([-1, 1], shape))


def whole(*shape, dtype="int64"):
    return np.asarray(_random.integers(1, 5, shape), dtype)


def truth(*shape):
    return np.asarray(_random.permutation(int(np.prod(shape))).reshape(shape) % 2 == 0)


def one(make):
    return [(make(2, 3),), (make(),), (make(0, 2),), (whole(3),), (whole(3, dtype="int32"),), (0.7,)]


def two(make):
    return [
        (make(2, 1), make(3)),
        (make(), make()),
        (make(3), make(3).astype("float32")),
        (make(), make(2)),
        (make(0, 2), make(2)),
        (make(3), 2),
        (1.25, make(3)),
        (make(), 0.75),
        (3, make()),
        (make(3), whole(3)),
        (whole(3), whole(2, 1, dtype="int32")),
        (whole(3, dtype="uint8"), 2),
        (whole(3), 1.5),
    ]


# Elementwise

for name in "positive negative exp expm1 square sin cos tanh absolute abs sign floor copy".split():  # noqa: SIM905
    row(name, one(real))
for name in ("log", "log1p", "sqrt"):
    row(name, one(positive))
row("erf", one(real), reference=scipy.special.erf)
row("relu", one(real), reference=lambda x: np.maximum(x, 0))
row("sigmoid", one(real), reference=scipy.special.expit)
row("gelu", one(real), reference=lambda x: x * scipy.special.ndtr(x))
row("softplus", one(real), reference=lambda x: np.log1p(np.exp(x)))
row(
    "leaky_relu",
    [*one(real), (real(2, 3), 0.2), (real(2, 3), positive(3))],
    reference=lambda x, slope=0.01: np.where(x > 0, x, x * slope),
)
for name in ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum"):
    row(name, two(real))
row("power", [*two(positive), (real(3), 3), (real(3), -2), (real(3), 0), (real(3), 1), (real(3), whole(3))])
row("astype", [(real(3), "float64"), (real(3), "float32"), (real(3), "int32"), (real(), "bool"), (whole(2), "float32")])
row(
    "clip",
    [(real(2, 3), -1, 1), (real(4), None, 0.1), (real(), 0.1, None), (real(2, 3), -positive(3), positive(2, 1))],
)
row("clip", [(whole(2), np.nan, 3), (whole(2), 0, np.nan), (whole(4), 2, 3)])

SPECIAL = np.array([0.0, -1.5, np.inf, -np.inf, np.nan])
for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    row(name, [*two(real), (SPECIAL, SPECIAL[:, None])])
for name in ("logical_and", "logical_or", "logical_xor"):
    row(name, [(truth(4), truth(2, 1)), (SPECIAL, truth(2, 1)), (whole(3) - 1, 1.5), (truth(), False)])
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    row(name, [(truth(4), truth(2, 1)), (whole(3), 6), (whole(3, dtype="uint8"), truth(3)), (True, truth())])
row("invert", [(truth(4),), (whole(3),), (truth(),)])
for name in ("isnan", "isinf", "isfinite", "logical_not"):
    row(name, [(SPECIAL,), (whole(2),), (real(),), (truth(2),)])
row(
    "where",
    [
        (truth(2, 3), real(3), real(2, 1)),
        (truth(), real(), real()),
        (truth(3), real(2, 3), 0),
        (truth(3), 1.5, real()),
        (truth(3), 1, 0.5),
        (whole(3) - 1, whole(3), real(3)),
        (truth(0), real(0), real()),
    ],
)

# Reductions


def reduction(f, x, axis=None, keepdims=False):
    return f(x, axis=axis, keepdims=keepdims)


ONE_AXIS = [(real(2, 3),), (real(3, 2), 0), (real(2, 3), -1, True), (real(2, 2), None, True), (real(0, 2), 1)]
AXES = [*ONE_AXIS, (real(2, 2, 2), (2, 0)), (real(),), (whole(2, 3), 1), (whole(3, dtype="int32"),)]
for name in ("sum", "prod"):
    row(name, [*AXES, (real(0, 2), 0), (real(2), ()), (truth(5),), (whole(5, dtype="uint8"),)], reduction)
for name in ("mean", "max", "min"):
    row(name, [*AXES, (truth(5),)], reduction)
for name in ("var", "std"):
    row(name, AXES, reduction)
    row(name, [(real(2, 3),)], lambda f, x: f(x, axis=1, ddof=1))
for name in ("any", "all"):
    row(name, [(truth(2, 3), 0), (SPECIAL,), (truth(0, 2), 0, True), (real(),)], reduction)
for name in ("argmax", "argmin"):
    row(name, [*ONE_AXIS, (real(),), (whole(2, 6), 1), (SPECIAL,)], reduction)
row("logsumexp", AXES, reduction, scipy.special.logsumexp)
for name in ("softmax", "log_softmax"):
    row(name, [(real(2, 3), -1), (real(3, 2), 0), (real(1), 0), (whole(3), 0)], reference=getattr(scipy.special, name))

# Products

MATMUL_SHAPES = [
    *[((2, 3), (3, 2)), ((2, 3), (3,)), ((2,), (2, 3)), ((3,), (3,)), ((2, 0), (0, 3)), ((0, 2), (2,))],
    *[((2, 1, 3), (3, 2)), ((1, 2), (2, 2, 3)), ((2, 1, 1, 2), (2, 2, 1)), ((2, 2, 3), (3,)), ((3,), (2, 3, 2))],
]
row("matmul", [*[(real(*a), real(*b)) for a, b in MATMUL_SHAPES], (whole(2, 3), whole(3)), (whole(2, 3), real(3))])

# Shapes

row("reshape", [(real(2, 3), (3, -1)), (real(), (1, 1)), (real(1), ()), (real(0, 2), (2, 0)), (whole(4), (2, 2))])
row("ravel", [(real(2, 3),), (real(),), (real(0, 2),)])
row("transpose", [(real(2, 3),), (real(2, 1, 3), (1, 2, 0)), (real(),), (real(0, 2),), (truth(2, 3), (-1, 0))])
row("swapaxes", [(real(2, 1, 3), 0, -1), (real(2), 0, 0)])
row("moveaxis", [(real(2, 1, 3), 0, -1), (real(2, 1, 3), (0, 1), (2, 0))])
row("expand_dims", [(real(2), 0), (real(), -1), (real(2, 3), (0, -1))])
row("squeeze", [(real(1, 2, 1),), (real(1, 2, 1), -1), (real(1, 1), (0, 1))])
row("broadcast_to", [(real(2, 1), (2, 2, 3)), (real(), (2,)), (real(1), (0,)), (whole(2), (2,))])


def _join(f, *parts):
    return f(parts)


row(
    "concatenate",
    [(0, real(2), real(0), real(1)), (-1, real(2, 1), whole(2, 2)), (None, real(2, 2), real()), (0, whole(2))],
    lambda f, axis, *parts: f(parts, axis=axis),
)
row(
    "stack",
    [(0, real(), real()), (-1, real(2, 2), real(2, 2)), (1, real(0), real(0)), (0, real(2), whole(2))],
    lambda f, axis, *parts: f(parts, axis=axis),
)
for name in ("hstack", "vstack", "dstack", "column_stack"):
    row(name, [(real(), real()), (real(2), real(2)), (real(2, 2), real(2, 2)), (real(1, 2, 1), real(1, 2, 1))], _join)

# Indexing

INDICES = [
    *[1, (-1, 2), (slice(None), 0), (..., slice(None, None, -2)), (None, slice(1, None), None), slice(1, 1), ()],
    *[[1, 0, 1], ([0, 0, 1], [2, 2, -1]), (slice(None), [[0], [2]]), ([1, 1], None, 0), [], [True, False]],
    truth(2, 3).tolist(),
]


def _getitem(x, index):
    return x[index]


def _setitem(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def _add_at(x, value):
    x = x.copy()
    np.add.at(x, [0, 2, 0], value)
    return x


_READS = [*[(real(2, 3), index) for index in INDICES], (real(5, 2), whole(2, 2)), (real(5), whole()), (real(), ...)]
_WRITES = [(real(2, 3), index, real(*np.empty((2, 3))[index].shape)) for index in INDICES]
_WRITES += [(real(2, 3), slice(None), real(3)), (real(3), 1, 2), (real(5), whole(3), real()), (real(), ..., real())]
ROWS += [
    Row("getitem", _getitem, _getitem, _READS),
    Row("setitem", _setitem, _setitem, _WRITES),
    Row(
        "add_at",
        lambda x, value: apply(OPS["add_at"], x, value, (np.array([0, 2, 0]),), False),
        _add_at,
        [(real(3), real(3)), (real(3, 2), real(3, 2))],
    ),
]

# Creation from tensors

for name in ("asarray", "array"):
    row(name, [(real(), real()), (real(2), whole(2))], lambda f, a, b: f([[a, b], [b, a]]))
for name in ("zeros_like", "ones_like"):
    row(name, one(real))
row("empty_like", one(real), reference=np.zeros_like)
row("full_like", [(real(2), 1.5), (whole(2), 3), (real(2, 2), real())])
row("linspace", [(0, 1, 5), (real(), real(), 3), (real(2), 2.0, 4, False), (real(), 1.0, 1)])

# Networks


def _layer_norm(x, shape, weight=1, bias=0):
    axes = tuple(range(-len(shape), 0))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5) * weight + bias


def _cross_entropy(logits, labels):
    kept = labels != -100
    picked = np.take_along_axis(scipy.special.log_softmax(logits, 1), (labels * kept)[:, None], 1)[:, 0]
    return -picked[kept].mean()


def _lstm_step(gates, cell):
    write, keep, _, show = np.split(scipy.special.expit(gates), 4, 1)
    return show * np.tanh(keep * cell + write * np.tanh(np.split(gates, 4, 1)[2]))


def _gru_step(x, h, hidden):
    reset, update, _ = np.split(scipy.special.expit(x + h), 3, 1)
    return (1 - update) * np.tanh(np.split(x, 3, 1)[2] + reset * np.split(h, 3, 1)[2]) + update * hidden


ROWS += [
    Row(
        "linear",
        functional.linear,
        lambda x, weight, bias=0: x @ weight.T + bias,
        [(real(2, 3), real(2, 3), real(2)), (real(3), real(2, 3)), (real(2, 1, 2), real(3, 2), real(3))],
    ),
    Row(
        "layer_norm",
        functional.layer_norm,
        _layer_norm,
        [(real(2, 3), (3,), real(3), real(3)), (real(2, 2, 2), (2, 2)), (real(0, 3), (3,))],
    ),
    Row("mse_loss", functional.mse_loss, lambda a, b: ((a - b) ** 2).mean(), [(real(2, 3), real(2, 3))]),
    Row(
        "binary_cross_entropy_with_logits",
        functional.binary_cross_entropy_with_logits,
        lambda z, y: (np.logaddexp(0, z) - z * y).mean(),
        [(real(2, 3), positive(2, 3) / 2), (real(), np.asarray(0.25))],
    ),
    Row(
        "cross_entropy",
        functional.cross_entropy,
        _cross_entropy,
        [(real(3, 3), np.array([2, -100, 0])), (real(2, 2, 2), np.array([[0, 1], [1, 1]]))],
    ),
    Row(
        "nll_loss",
        lambda x, labels: functional.nll_loss(x, labels, ignore_index=1, reduction="none"),
        lambda x, labels: -x[range(len(x)), labels] * (labels != 1),
        [(real(3, 3), np.array([2, 1, 0]))],
    ),
    Row(
        "batch_norm with weights",
        lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, training=True),
        lambda x, weight, bias: _layer_norm(x.T, (len(x),)).T * weight + bias,
        [(real(4, 2), real(2), real(2))],
    ),
    Row(
        "nn.functional.softplus",
        lambda x: functional.softplus(x, 2, 1),
        lambda x: np.where(2 * x > 1, x, np.logaddexp(0, 2 * x) / 2),
        [(real(2, 3),), (real(),)],
    ),
    Row(
        "gelu by tanh",
        lambda x: functional.gelu(x, "tanh"),
        lambda x: x * scipy.special.expit((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
        [(real(2, 3),), (real(),)],
    ),
    Row(
        "lstm step",
        lambda gates, cell: apply(OPS["lstm_output"], gates, apply(OPS["lstm_cell"], gates, cell, (1,)), (1,)),
        _lstm_step,
        [(real(2, 8), real(2, 2))],
    ),
    Row(
        "gru step", lambda *args: apply(OPS["gru_step"], *args, (1,)), _gru_step, [(real(2, 6), real(2, 6), real(2, 2))]
    ),
]


_WINDOWS = ((0, 2, 2, 1), (1, 2, 1, 2))
ROWS += [
    Row(
        "windows",
        lambda x: apply(OPS["windows"], x, _WINDOWS),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 3))[::2, :, :, ::2],
        [(real(5, 4),)],
    ),
    Row(
        "add_windows",
        lambda x: apply(OPS["add_windows"], x, (4,), ((0, 2, 1, 1),)),
        lambda x: np.pad(x[:, 0], (0, 1)) + np.pad(x[:, 1], (1, 0)),
        [(real(3, 2),)],
    ),
]

"""The steps of recurrent layers, and the ops on rows that they use. Several gates lie side by side in an operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import OPS, Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.layers.linear import LINEAR, linear

State = tuple[Tensor, ...]
"""The hidden vectors, of shape (batch, hidden_size), and for an LSTM the cells."""


def on_rows(op: Op, *operands: Tensor) -> Tensor:
    """A trace records the kernel's primitives instead. They fuse anyway, and their gradients need no padding."""
    trace = current_trace()
    return apply(op, *operands, (1,)) if trace is None else op.forward(TensorNamespace(trace.xp), *operands, (1,))


def _split(xp: Namespace, gates: Array, count: int) -> list[Array]:
    width = gates.shape[1] // count
    return [xp.getitem(gates, (slice(None), slice(i * width, (i + 1) * width))) for i in range(count)]


def _sigmoid(xp: Namespace, x: Array) -> Array:
    return xp.run(OPS["sigmoid"], x)


# An LSTM has four gates: how much to write to its cells, how much to keep, the new values, and how much to show.


def _lstm_gates(xp: Namespace, gates: Array) -> tuple[Array, Array, Array, Array]:
    write, keep, new, show = _split(xp, gates, 4)
    return _sigmoid(xp, write), _sigmoid(xp, keep), xp.tanh(new), _sigmoid(xp, show)


def _next_cell(xp: Namespace, gates: Array, cell: Array, axes: Shape) -> Array:
    write, keep, new, _ = _lstm_gates(xp, gates)
    return keep * cell + write * new


def _cell_to_gates(xp: Namespace, g: Array, out: Array, gates: Array, cell: Array, axes: Shape) -> Array:
    write, keep, new, _ = _lstm_gates(xp, gates)
    shares = [g * new * (write * (1 - write)), g * cell * (keep * (1 - keep)), g * write * (1 - new * new)]
    return xp.concatenate([*shares, xp.full(g.shape, 0, g.dtype)], 1)


def _shown_to_gates(xp: Namespace, g: Array, out: Array, gates: Array, cell: Array, axes: Shape) -> Array:
    show = _lstm_gates(xp, gates)[3]
    return xp.concatenate([*[xp.full(g.shape, 0, g.dtype)] * 3, g * xp.tanh(cell) * (show * (1 - show))], 1)


def _shown_to_cell(xp: Namespace, g: Array, out: Array, gates: Array, cell: Array, axes: Shape) -> Array:
    value = xp.tanh(cell)
    return g * _lstm_gates(xp, gates)[3] * (1 - value * value)


LSTM_CELL = define(
    "lstm_cell",
    _next_cell,
    [_cell_to_gates, lambda xp, g, out, gates, cell, axes: g * _lstm_gates(xp, gates)[1]],
    saves=("gates cell", "gates"),
    fusion=Fusion.FEATURES,
)
LSTM_OUTPUT = define(
    "lstm_output",
    lambda xp, gates, cell, axes: _lstm_gates(xp, gates)[3] * xp.tanh(cell),
    [_shown_to_gates, _shown_to_cell],
    saves=("gates cell", "gates cell"),
    fusion=Fusion.FEATURES,
)


# A GRU has three, each with a part from the input and a part from the state: reset, update, and the new values.


def _gru_gates(xp: Namespace, from_input: Array, from_state: Array) -> tuple[Array, Array, Array, Array]:
    """Then the part that `reset` scales."""
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = _split(xp, from_input, 3), _split(xp, from_state, 3)
    reset = _sigmoid(xp, x_reset + h_reset)
    return reset, _sigmoid(xp, x_update + h_update), xp.tanh(x_new + reset * h_new), h_new


def _next_hidden(xp: Namespace, from_input: Array, from_state: Array, hidden: Array, axes: Shape) -> Array:
    _, update, new, _ = _gru_gates(xp, from_input, from_state)
    return new + update * (hidden - new)


def _to_gru_gates(
    xp: Namespace, g: Array, from_input: Array, from_state: Array, hidden: Array, of_state: bool
) -> Array:
    reset, update, new, h_new = _gru_gates(xp, from_input, from_state)
    by_new = g * (1 - update) * (1 - new * new)
    by_reset, by_update = by_new * h_new * (reset * (1 - reset)), g * (hidden - new) * (update * (1 - update))
    return xp.concatenate([by_reset, by_update, by_new * reset if of_state else by_new], 1)


GRU_STEP = define(
    "gru_step",
    _next_hidden,
    [
        lambda xp, g, out, x, h, hidden, axes: _to_gru_gates(xp, g, x, h, hidden, False),
        lambda xp, g, out, x, h, hidden, axes: _to_gru_gates(xp, g, x, h, hidden, True),
        lambda xp, g, out, x, h, hidden, axes: g * _gru_gates(xp, x, h)[1],
    ],
    saves=("x h hidden", "x h hidden", "x h"),
    fusion=Fusion.FEATURES,
)


# Whole steps. Each takes the input's part in the gates, and the state with its own weight. It gives the next state.


def rnn_step(projected: Tensor, state: State, weight: Tensor, nonlinearity: str) -> State:
    total = apply(LINEAR, state[0], weight, projected)
    return (total.tanh() if nonlinearity == "tanh" else total.relu(),)


def gru_step(projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
    return (on_rows(GRU_STEP, projected, linear(state[0], weight, bias), state[0]),)


def lstm_step(projected: Tensor, state: State, weight: Tensor) -> State:
    gates = apply(LINEAR, state[0], weight, projected)
    cell = on_rows(LSTM_CELL, gates, state[1])
    return on_rows(LSTM_OUTPUT, gates, cell), cell


def check_nonlinearity(caller: str, nonlinearity: str) -> None:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"{caller}: unknown nonlinearity {nonlinearity!r}; use 'tanh' or 'relu'")


def state_parts(caller: str, hx: Any, shapes: Sequence[Shape], dtype: DType, advice: str) -> State:
    """The state that a user has passed, as one tensor for each of the `shapes`."""
    if len(shapes) > 1 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
        raise TypeError(f"{caller}: the state must be a pair (h_0, c_0), but got a {type(hx).__name__}")
    parts = tuple([as_tensor(part, dtype) for part in (hx if len(shapes) > 1 else [hx])])
    for label, part, shape in zip(("h_0", "c_0"), parts, shapes):
        if part.shape != shape:
            raise ValueError(f"{caller}: {label} has shape {part.shape} but must be {shape}; {advice}")
    return parts

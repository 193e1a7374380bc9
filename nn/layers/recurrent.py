"""Recurrent layers. The input's part in every step is one product; only the state's part is left for the loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, SupportsIndex, TypeVar

from tapegrad.autograd.control.counted import scan
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn import init
from tapegrad.nn.checks import as_count, check_fraction, refuse
from tapegrad.nn.layers.cells import GRU_STEP, LSTM_CELL, LSTM_OUTPUT, on_rows
from tapegrad.nn.layers.dropout import dropout
from tapegrad.nn.layers.linear import LINEAR, linear
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter

State = tuple[Tensor, ...]
"""The hidden vectors, of shape (batch, hidden_size), and for an LSTM the cells."""

Last = TypeVar("Last")
"""What a layer returns as its last state."""


def _plain_scan(
    step: Callable[[State, Tensor], tuple[State, Tensor]], state: State, rows: Tensor, reverse: bool
) -> tuple[State, Tensor]:
    """Eager code has no need of the checks and copies that `scan` makes at every step."""
    outputs, order = [], -1 if reverse else 1
    for time in range(len(rows))[::order]:
        state, output = step(state, apply(GETITEM, rows, (time,)))
        outputs.append(output)
    return state, stack(outputs[::order])


class _Recurrent(Module, Generic[Last]):
    weight_ih_l0: Parameter  # the further layers have `weight_ih_l1` and so on
    weight_hh_l0: Parameter
    bias_ih_l0: Parameter
    bias_hh_l0: Parameter
    gates: int
    states: tuple[str, ...] = ("h_0",)
    adds_biases = True  # whether the two biases only ever appear as a sum

    def __init__(
        self,
        input_size: SupportsIndex,
        hidden_size: SupportsIndex,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        refuse(name, proj_size=proj_size)
        check_fraction(name, "dropout", dropout)
        self.input_size = as_count(name, "input_size", input_size)
        self.hidden_size = as_count(name, "hidden_size", hidden_size)
        self.num_layers = as_count(name, "num_layers", num_layers)
        self.bias, self.batch_first, self.dropout, self.bidirectional = bias, batch_first, dropout, bidirectional
        rows = self.gates * self.hidden_size
        for layer in range(num_layers):
            inputs = self.hidden_size * len(self._directions()) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, hidden_size)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for direction in self._directions():
                for kind, shape in shapes.items():
                    setattr(self, f"{kind}_l{layer}{direction}", new_parameter(name, shape, dtype, device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters())

    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        """The next state, from the input's projection and the state's own weight and bias."""
        raise NotImplementedError

    def _run(self, x: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        """One layer in one direction, over (length, batch, features)."""
        weight_ih, weight_hh, bias_ih, bias_hh = (
            getattr(self, f"{kind}{suffix}", None) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        assert weight_ih is not None and weight_hh is not None
        if bias_ih is not None and self.adds_biases:
            bias_ih = bias_ih + bias_hh
        projected, is_reversed = linear(x, weight_ih, bias_ih), suffix.endswith("reverse")

        def step(state: State, row: Tensor) -> tuple[State, Tensor]:
            state = self._step(row, state, weight_hh, bias_hh)
            return state, state[0]

        state, outputs = (scan if current_trace() else _plain_scan)(step, state, projected, reverse=is_reversed)
        return outputs, state

    def _initial(self, hx: Any, x: Tensor, is_batched: bool) -> list[Tensor]:
        """Each part of the state, in shape (layers · directions, batch, hidden_size)."""
        name, shape = type(self).__name__, (self.num_layers * len(self._directions()), x.shape[1], self.hidden_size)
        if hx is None:
            return [zeros(shape, dtype=x.dtype, device=x.device)] * len(self.states)
        if len(self.states) > 1 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise TypeError(f"{name}: the state must be a pair (h_0, c_0), but got a {type(hx).__name__}")
        parts = [as_tensor(part, x.dtype) for part in (hx if len(self.states) > 1 else [hx])]
        for label, part in zip(self.states, parts):
            if part.shape != (expected := shape if is_batched else shape[::2]):
                raise ValueError(
                    f"{name}: {label} has shape {part.shape} but must be {expected}; the layers and directions "
                    "go before the batch, even with batch_first"
                )
        return [part if is_batched else part[:, None] for part in parts]

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> tuple[Tensor, Last]:
        """The last layer's hidden vectors at every step, and every layer's final state. `hx` defaults to zeros."""
        given = as_tensor(input, self.weight_ih_l0.dtype)
        is_batched = given.ndim == 3
        is_swapped = is_batched and self.batch_first
        if given.ndim not in (2, 3) or given.shape[-1] != self.input_size or not given.shape[int(is_swapped)]:
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ValueError(
                f"{type(self).__name__}: the input has shape {given.shape}; make it ({axes}, {self.input_size}) "
                f"or (length, {self.input_size}), with a length of at least 1"
            )
        x = given.swapaxes(0, 1) if is_swapped else given if is_batched else given[:, None]
        initial = self._initial(hx, x, is_batched)
        finals: list[State] = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for direction in self._directions():
                output, state = self._run(x, tuple([part[len(finals)] for part in initial]), f"_l{layer}{direction}")
                outputs.append(output)
                finals.append(state)
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        final: Any = tuple([stack(parts) if is_batched else concatenate(parts) for parts in zip(*finals)])
        return x.swapaxes(0, 1) if is_swapped else x if is_batched else x[:, 0], final if len(final) > 1 else final[0]

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0, "bidirectional": False}
        others = "".join(f", {key}={getattr(self, key)}" for key in usual if getattr(self, key) != usual[key])
        return f"{self.input_size}, {self.hidden_size}{others}"


class RNN(_Recurrent[Tensor]):
    """h = tanh(x W_ihᵀ + b_ih + h W_hhᵀ + b_hh) at each step, or ReLU in place of tanh. Shapes are as for `GRU`."""

    gates = 1

    def __init__(
        self,
        input_size: SupportsIndex,
        hidden_size: SupportsIndex,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN: unknown nonlinearity {nonlinearity!r}; use 'tanh' or 'relu'")
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        )
        self.nonlinearity = nonlinearity

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        total = apply(LINEAR, state[0], weight, projected)
        return (total.tanh() if self.nonlinearity == "tanh" else total.relu(),)


class GRU(_Recurrent[Tensor]):
    """Gated recurrent units. `output, h_n = gru(x, h_0)`, where `h_0` is optional.

    `x` is (length, batch, input_size), or (batch, length, input_size) with `batch_first`, or (length, input_size).
    `output` is the same but for its last axis, directions · hidden_size. States are (layers · directions, batch,
    hidden_size). `dropout` acts between layers.

    >>> output, h_n = nn.GRU(3, 8, bidirectional=True, batch_first=True)(tg.ones((5, 7, 3)))
    >>> output.shape, h_n.shape
    ((5, 7, 16), (2, 5, 8))
    """

    gates, adds_biases = 3, False

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        return (on_rows(GRU_STEP, projected, linear(state[0], weight, bias), state[0]),)


class LSTM(_Recurrent[tuple[Tensor, Tensor]]):
    """Long short-term memory. `output, (h_n, c_n) = lstm(x, (h_0, c_0))`, with the shapes of `GRU`.

    >>> output, (h_n, c_n) = nn.LSTM(3, 8, num_layers=2)(tg.ones((7, 5, 3)))
    >>> output.shape, c_n.shape
    ((7, 5, 8), (2, 5, 8))
    """

    gates, states = 4, ("h_0", "c_0")

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        gates = apply(LINEAR, state[0], weight, projected)
        cell = on_rows(LSTM_CELL, gates, state[1])
        return on_rows(LSTM_OUTPUT, gates, cell), cell

"""One step of a recurrent network as a layer, for loops that you write yourself."""

from __future__ import annotations

from typing import Any, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn import init
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.cells import State, check_nonlinearity, gru_step, lstm_step, rnn_step, state_parts
from tapegrad.nn.layers.linear import linear
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


class _Cell(Module):
    bias_ih: Parameter | MaybeNone
    bias_hh: Parameter | MaybeNone
    gates: int
    states = 1

    def __init__(
        self,
        input_size: SupportsIndex,
        hidden_size: SupportsIndex,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.input_size = as_count(name, "input_size", input_size)
        self.hidden_size, self.bias = as_count(name, "hidden_size", hidden_size), bias
        rows = self.gates * self.hidden_size
        self.weight_ih = new_parameter(name, (rows, input_size), dtype, device)
        self.weight_hh = new_parameter(name, (rows, hidden_size), dtype, device)
        self.bias_ih, self.bias_hh = (new_parameter(name, (rows,), dtype, device) if bias else None for _ in range(2))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters())

    def _step(self, x: Tensor, state: State) -> State:
        """The next state, for a batch."""
        raise NotImplementedError

    def _projected(self, x: Tensor) -> Tensor:
        """The input's part in the gates, with both biases."""
        return linear(x, self.weight_ih, self.bias_ih + self.bias_hh if self.bias else None)

    def _advance(self, input: ArrayLike, hx: Any) -> State:
        name, x = type(self).__name__, as_tensor(input, self.weight_ih.dtype)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{name}: the input has shape {x.shape}; make it (batch, {self.input_size}) or ({self.input_size},), "
                f"or use nn.{name.removesuffix('Cell')} for a whole sequence"
            )
        shape = (*x.shape[:-1], self.hidden_size)
        if hx is None:
            state = (zeros(shape, dtype=x.dtype, device=x.device),) * self.states
        else:
            state = state_parts(name, hx, [shape] * self.states, x.dtype, "a cell's state has no axis for layers")
        if x.ndim == 2:
            return self._step(x, state)
        return tuple([part[0] for part in self._step(x[None], tuple([part[None] for part in state]))])

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")


class RNNCell(_Cell):
    """One step of an `RNN`: `h = cell(x, h)`, with the shapes of `GRUCell`."""

    gates = 1

    def __init__(
        self,
        input_size: SupportsIndex,
        hidden_size: SupportsIndex,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_nonlinearity("RNNCell", nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    def _step(self, x: Tensor, state: State) -> State:
        return rnn_step(self._projected(x), state, self.weight_hh, self.nonlinearity)

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class GRUCell(_Cell):
    """One step of a `GRU`: `h = cell(x, h)`, where `h` defaults to zeros.

    `x` is (batch, input_size) and `h` is (batch, hidden_size), or both lack the batch axis.

    >>> nn.GRUCell(3, 8)(tg.ones((5, 3))).shape
    (5, 8)
    """

    gates = 3

    def _step(self, x: Tensor, state: State) -> State:
        return gru_step(linear(x, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh)

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class LSTMCell(_Cell):
    """One step of an `LSTM`: `h, c = cell(x, (h, c))`, with the shapes of `GRUCell`."""

    gates, states = 4, 2

    def _step(self, x: Tensor, state: State) -> State:
        return lstm_step(self._projected(x), state, self.weight_hh)

    def forward(self, input: ArrayLike, hx: tuple[ArrayLike, ArrayLike] | None = None) -> tuple[Tensor, Tensor]:
        hidden, cell = self._advance(input, hx)
        return hidden, cell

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
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn import init
from tapegrad.nn.checks import as_count, check_fraction
from tapegrad.nn.layers.cells import State, check_nonlinearity, gru_step, lstm_step, rnn_step, state_parts
from tapegrad.nn.layers.dropout import dropout
from tapegrad.nn.layers.linear import linear
from tapegrad.nn.layers.packed import PackedSequence, step_mask
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter

Last = TypeVar("Last")
"""What a layer returns as its last state."""

_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


def _plain_scan(
    step: Callable[[State, list[Tensor]], tuple[State, Tensor]], state: State, scanned: list[Tensor], reverse: bool
) -> tuple[State, Tensor]:
    """Eager code has no need of the checks and copies that `scan` makes at every step."""
    outputs, order = [], -1 if reverse else 1
    for time in range(len(scanned[0]))[::order]:
        state, output = step(state, [apply(GETITEM, rows, (time,)) for rows in scanned])
        outputs.append(output)
    return state, stack(outputs[::order])


class _Recurrent(Module, Generic[Last]):
    weight_ih_l0: Parameter  # the further layers have `weight_ih_l1` and so on
    weight_hh_l0: Parameter
    bias_ih_l0: Parameter
    bias_hh_l0: Parameter
    gates: int
    states = 1
    proj_size = 0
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
        check_fraction(name, "dropout", dropout)
        self.input_size = as_count(name, "input_size", input_size)
        self.hidden_size = as_count(name, "hidden_size", hidden_size)
        self.num_layers = as_count(name, "num_layers", num_layers)
        self.bias, self.batch_first, self.dropout, self.bidirectional = bias, batch_first, dropout, bidirectional
        self.proj_size = as_count(name, "proj_size", proj_size, least=0)
        if proj_size and (self.states == 1 or proj_size >= self.hidden_size):
            raise ValueError(f"{name}: proj_size is for an LSTM, and must be below hidden_size, but got {proj_size}")
        rows, width = self.gates * self.hidden_size, self.proj_size or self.hidden_size
        for layer in range(num_layers):
            inputs = width * len(self._directions()) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, width)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (width, hidden_size)} if proj_size else {}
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

    def flatten_parameters(self) -> None:
        """Does nothing. In PyTorch it arranges the weights in memory for cuDNN, which is not used here."""

    def _run(self, x: Tensor, is_step: Tensor | None, state: State, suffix: str) -> tuple[Tensor, State]:
        """One layer in one direction, over (length, batch, features). Padding leaves the state as it is."""
        weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = (getattr(self, kind + suffix, None) for kind in _KINDS)
        assert weight_ih is not None and weight_hh is not None
        if bias_ih is not None and self.adds_biases:
            bias_ih = bias_ih + bias_hh
        projected, is_reversed = linear(x, weight_ih, bias_ih), suffix.endswith("reverse")

        def step(state: State, rows: list[Tensor]) -> tuple[State, Tensor]:
            new = self._step(rows[0], state, weight_hh, bias_hh)
            if weight_hr is not None:
                new = (linear(new[0], weight_hr), new[1])
            if is_step is not None:
                new = tuple([where(rows[1], after, before) for after, before in zip(new, state)])
            return new, new[0]

        scanned = [projected] if is_step is None else [projected, is_step]
        state, outputs = (scan if current_trace() else _plain_scan)(step, state, scanned, reverse=is_reversed)
        return outputs, state

    def _initial(self, hx: Any, x: Tensor, is_batched: bool) -> State:
        """Each part of the state, in shape (layers · directions, batch, width)."""
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: self.states]
        shapes = [(self.num_layers * len(self._directions()), x.shape[1], width) for width in widths]
        if hx is None:
            return tuple([zeros(shape, dtype=x.dtype, device=x.device) for shape in shapes])
        advice = "the layers and directions go before the batch, even with batch_first"
        parts = state_parts(type(self).__name__, hx, [s if is_batched else s[::2] for s in shapes], x.dtype, advice)
        return parts if is_batched else tuple([part[:, None] for part in parts])

    def _run_layers(self, x: Tensor, is_step: Tensor | None, hx: Any, is_batched: bool) -> tuple[Tensor, Last]:
        initial = self._initial(hx, x, is_batched)
        finals: list[State] = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for direction in self._directions():
                start = tuple([part[len(finals)] for part in initial])
                output, state = self._run(x, is_step, start, f"_l{layer}{direction}")
                outputs.append(output)
                finals.append(state)
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        final: Any = tuple([stack(parts) if is_batched else concatenate(parts) for parts in zip(*finals)])
        return x, final if len(final) > 1 else final[0]

    def _forward_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, Last]:
        x = as_tensor(packed._steps, self.weight_ih_l0.dtype)
        if x.shape[2:] != (self.input_size,):
            raise ValueError(
                f"{type(self).__name__}: each step of the packed sequences has shape {x.shape[2:]} "
                f"but must be ({self.input_size},); embed ids before you pack them"
            )
        output, final = self._run_layers(x, step_mask(packed._lengths, x), hx, is_batched=True)
        return packed._with_steps(output), final

    def forward(self, input: ArrayLike | PackedSequence, hx: ArrayLike | None = None) -> tuple[Tensor | Any, Last]:
        """The last layer's hidden vectors at every step, and every layer's final state. `hx` defaults to zeros.

        For a `PackedSequence` the vectors are packed too, and the state is that at the end of each sequence.
        """
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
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
        x, final = self._run_layers(x, None, hx, is_batched)
        return x.swapaxes(0, 1) if is_swapped else x if is_batched else x[:, 0], final

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0, "bidirectional": False}
        usual = {"proj_size": 0} | usual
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
        check_nonlinearity("RNN", nonlinearity)
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        )
        self.nonlinearity = nonlinearity

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        return rnn_step(projected, state, weight, self.nonlinearity)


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
        return gru_step(projected, state, weight, bias)


class LSTM(_Recurrent[tuple[Tensor, Tensor]]):
    """Long short-term memory. `output, (h_n, c_n) = lstm(x, (h_0, c_0))`, with the shapes of `GRU`.

    With `proj_size`, a further matrix takes each hidden vector down to that width. The cells keep `hidden_size`.

    >>> output, (h_n, c_n) = nn.LSTM(3, 8, num_layers=2)(tg.ones((7, 5, 3)))
    >>> output.shape, c_n.shape
    ((7, 5, 8), (2, 5, 8))
    """

    gates, states = 4, 2

    def _step(self, projected: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
        return lstm_step(projected, state, weight)

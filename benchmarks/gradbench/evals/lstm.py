"""The loss of a stack of LSTM layers with diagonal weights, which predicts the bits of the next character."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats


def loss(main: Any, extra: Any, state: Any, sequence: Any) -> Any:
    width = sequence.shape[1]
    into, out_of, offset = extra

    def read(states: list[Any], x: Any) -> Any:
        after = []
        for (weight, bias), (hidden, cell) in zip(main.reshape(-1, 2, 4, width), states):
            forget, write, show, change = (weight[i] * y + bias[i] for i, y in enumerate([x, hidden, x, hidden]))
            cell = cell * tg.sigmoid(forget) + tg.sigmoid(write) * np.tanh(change)
            x = tg.sigmoid(show) * np.tanh(cell)
            after.append((x, cell))
        return after, x

    _, outputs = tg.scan(read, list(zip(state[::2], state[1::2])), sequence[:-1] * into)
    scores = outputs * out_of + offset
    return -np.mean(sequence[1:] * (scores - np.log(np.sum(np.exp(scores), axis=1, keepdims=True) + 2)))


def gradient(*arguments: Any) -> Any:
    return np.concatenate(tg.grad(loss, (0, 1))(*arguments), axis=None)


INPUTS = "main_params", "extra_params", "state", "sequence"
FUNCTIONS = {
    "objective": lambda given: Call(loss, floats(given, *INPUTS)),
    "jacobian": lambda given: Call(gradient, floats(given, *INPUTS)),
}

"""Recurrent layers under `jit`, where their steps are a loop of the compiled program."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn


def loss_and_gradients(layer, x, state):
    layer.zero_grad()
    output, last = layer(x, state)
    loss = (output**2).sum() + (last[1] if isinstance(last, tuple) else last).sum()
    inputs = [x, *(state if isinstance(state, tuple) else [state]), *layer.parameters()]
    return [loss.detach(), *tg.autograd.grad(loss, inputs)]


@pytest.mark.parametrize(
    ("kind", "length", "batch", "options"),
    [
        (nn.LSTM, 7, 3, {"num_layers": 2, "bidirectional": True}),
        (nn.LSTM, 1, 2, {}),
        (nn.GRU, 6, 12, {"bidirectional": True}),
        (nn.GRU, 5, 1, {"bias": False}),
        (nn.RNN, 9, 2, {"nonlinearity": "relu", "num_layers": 2}),
    ],
)
def test_compiled_steps_give_the_eager_gradients(kind, length, batch, options):
    tg.manual_seed(0)
    layer = kind(4, 32, dtype="float64", **options)
    shape = (layer.num_layers * (1 + layer.bidirectional), batch, 32)
    x, h, c = (tg.randn(each, dtype="float64").requires_grad_() for each in [(length, batch, 4), shape, shape])
    arguments = layer, x, (h, c) if kind is nn.LSTM else h
    for ours, theirs in zip(tg.jit(loss_and_gradients)(*arguments), loss_and_gradients(*arguments), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-9, 1e-12)


def test_a_penalty_on_the_gradient_is_compiled_too():
    layer = nn.GRU(2, 24, dtype="float64")
    penalty = tg.grad(lambda x: (tg.grad(lambda x: layer(x)[0].sum())(x) ** 2).sum())
    x = tg.randn((5, 2, 2), dtype="float64")
    np.testing.assert_allclose(tg.jit(penalty)(x).numpy(), penalty(x).numpy(), 1e-9, 1e-12)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_the_program_does_not_grow_with_the_length(kind):
    layer = kind(2, 3)
    run = tg.jit(lambda x: layer(x)[0].detach())
    for length in (10, 1000):
        run(tg.ones((length, 2, 2)))
    short, long = (str(program.graph).count("\n") for program in run.programs)
    assert short == long

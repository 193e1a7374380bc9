import gc
import tracemalloc

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn


def gradients(model, run, mode=lambda f: f):
    tg.manual_seed(1)
    model.zero_grad()
    mode(lambda: run().square().sum().backward())()
    return [parameter.grad.numpy() for parameter in model.parameters()]


def test_gradients_and_dropout_masks_are_the_same(mode):
    model, x = nn.Sequential(*(nn.ResidualBlock(6, dropout=0.5) for _ in range(4))), tg.randn(5, 6)
    plain = gradients(model, lambda: model(x))
    nested = gradients(model, lambda: model[3](tg.checkpoint(lambda: model[2](tg.checkpoint(model[:2], x)))), mode)
    for found, wanted in zip(nested, plain):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_side_effects_happen_once(mode):
    count, w = tg.zeros(()), Tensor([1.0, 2.0], requires_grad=True)

    def body():
        count[...] += 1
        return tg.exp(w * w)

    mode(lambda: tg.checkpoint(body).sum().backward())()
    assert count.item() == 1
    np.testing.assert_allclose(w.grad.numpy(), [2 * np.e, 4 * np.e**4])


def test_it_recomputes_from_the_values_that_the_forward_pass_saw():
    w, data = Tensor([1.0, 2.0], requires_grad=True), np.array([1.0, 1.0])
    y = tg.checkpoint(lambda: (w + data) ** 2)
    w.data += 10
    data[:] = 100
    y.sum().backward()
    assert w.grad.tolist() == [4, 6]


def test_writes_several_results_and_second_derivatives():
    def body(x):
        y = x * 2
        y[0] = tg.sin(y[1])
        h = tg.tanh(y)
        return tg.exp(h), tg.concatenate([h, x]) ** 3, tg.sin(h.sum())

    assert tg.gradcheck(lambda x: tg.checkpoint(body, x), tg.randn(3), order=2)


def test_under_vmap():
    x = np.linspace(0, 1, 6).reshape(3, 2)
    found = tg.grad(lambda x: tg.vmap(lambda row: tg.checkpoint(lambda: tg.exp(2 * row).sum()))(x).sum())(x)
    np.testing.assert_allclose(found, 2 * np.exp(2 * x))


def test_a_second_backward_raises():
    x = Tensor([1.0], requires_grad=True)
    y = tg.checkpoint(lambda: tg.exp(x * x)).sum()
    y.backward()
    with pytest.raises(RuntimeError, match="released"):
        y.backward()


def steps():
    """A training step of a deep network, as it is and with checkpoints."""
    groups, x = [nn.Sequential(*(nn.ResidualBlock(16) for _ in range(4))) for _ in range(8)], tg.randn(2048, 16)

    def step(call):
        h = x
        for group in groups:
            group.zero_grad()
            h = call(group, h)
        h.sum().backward()

    return [lambda: step(lambda group, h: group(h)), lambda: step(tg.checkpoint)]


def test_it_saves_memory_eagerly():
    peaks = []
    for step in steps():
        step()
        gc.collect()
        tracemalloc.start()
        step()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] / 3


def test_it_saves_memory_compiled():
    sizes = []
    for step in map(tg.jit, steps()):
        step()
        sizes.append(step.programs[0].executable.arena_bytes)
    assert sizes[1] < sizes[0] / 3


def test_a_compiled_block_keeps_only_its_input():
    x = tg.ones((512, 8), dtype="float32")

    def arena_bytes(depth):
        blocks = [nn.ResidualBlock(8) for _ in range(depth)]

        @tg.jit
        def step(h):
            for block in blocks:
                h = tg.checkpoint(block, h)
            h.sum().backward()

        step(x)
        return step.programs[0].executable.arena_bytes

    assert arena_bytes(12) - arena_bytes(4) < 8 * 1.5 * x.numpy().nbytes

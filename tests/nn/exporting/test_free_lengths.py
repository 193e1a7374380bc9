"""At a size that it was not exported for, a file is right or it stops."""

import math

import numpy as np
import pytest
from onnx_trips import STOPS, Exported, floats, integers, trip

import tapegrad as tg
from tapegrad import nn


def rows(n):
    return floats(n, 4)


def written(x):
    y = tg.zeros((len(x) + 1, 4), dtype=x.dtype)
    y[1:] = x
    y[0, ::2] += x[-1, 1:3]
    return y


FOR_ANY_BATCH = {
    "mean": lambda x: x - x.mean(0) + x.std(),
    "flat": lambda x: x.reshape(-1, 2).T.reshape(len(x), -1),
    "pairs": lambda x: (x[:, None] - x[None]).reshape(len(x), 4 * len(x)),
    "backwards": lambda x: x[::-2] + x[-1],
    "first few": lambda x: x[:5],
    "differences": lambda x: x[1:] - x[:-1],
    "written": written,
    "rolled": lambda x: tg.roll(x, 1, 0),
    "sorted": lambda x: tg.sort(x, 0).cumprod(0),
    "as a number": lambda x: x / len(x) + x * len(x) ** 0.5 / math.sqrt(len(x) + 1),
    "numpy's range": lambda x: x + np.sin(np.arange(len(x)) / 3)[:, None] + np.zeros((len(x), 4)),
    "a mask": lambda x: np.tril(np.ones((len(x), len(x)))) @ x + tg.eye(len(x)) @ x,
    "the length itself": lambda x: (x, len(x) // 2),
    "a branch on it": lambda x: x + 1 if len(x) > 5 else x * 2 if len(x) > 1 else -x,
    "even or odd": lambda x: x + 1 if len(x) % 2 else x - 1,
    "a loop over it": lambda x: tg.scan(lambda total, row: (total + row,) * 2, x[0], x, reverse=True),
    "a gradient": tg.grad(lambda x: (x[:, 1:] * x.mean(0)[:3]).tanh().sum()),
    "mapped": tg.vmap(tg.grad(lambda row: row.prod())),
    "a selection": lambda x: (x[x[:, 0] > 0] * 2, x[x > 9]),
    "a mean of one": lambda x: x[abs(x) > 0.1].mean(),
    "a spectrum": lambda x: abs(tg.fft.rfft(x)),
    "a solver": lambda x: tg.linalg.solve(x[:, :, None] * x[:, None] + np.eye(4, dtype="float32"), x[..., None]),
}


@pytest.mark.parametrize("name", FOR_ANY_BATCH)
def test_any_batch(name):
    trip(FOR_ANY_BATCH[name], rows, (4, 1, 2, 5, 6, 33))


def test_a_squeezed_batch_of_one_keeps_its_axis():
    layer, x = nn.Linear(4, 1), rows(1)
    exported = trip(lambda x: layer(x).squeeze().sigmoid(), rows, (3, 2))
    assert "If" not in exported.ops
    np.testing.assert_allclose(exported(x)[0], layer(x).sigmoid().numpy()[0], 1e-5, strict=True)


def test_a_squeeze_that_changes_the_meaning_is_followed():
    trip(lambda x: x[:, None].squeeze().softmax(0).reshape(-1, 4), rows)


def test_sizes_that_the_model_refuses_stop_the_file():
    table = tg.randn(6, 4, dtype="float32")
    exported = trip(lambda x: x + table[: len(x)], rows, (3, 1, 6))
    with pytest.raises(STOPS):
        exported(rows(7))
    exported = trip(nn.BatchNorm1d(4, track_running_stats=False), rows, (3, 2), training=True)
    with pytest.raises(STOPS, match="not exported for this batch"):
        exported(rows(1))


def test_a_branch_for_an_empty_batch_is_not_missed():
    exported = trip(lambda x: x.sum(0) if len(x) else tg.ones(4, dtype=x.dtype), rows)
    with pytest.raises(STOPS, match="not exported for this batch"):
        exported(rows(0))
    trip(nn.Linear(4, 2), rows, (3, 0))


def listing(x):
    return x * sum([1.0] * len(x))


def test_a_batch_that_python_needs_as_an_int_is_fixed():
    with pytest.warns(UserWarning, match=r"only a length of 3 on axis 0 of 'x'.*test_free_lengths.py, line"):
        exported = trip(listing, rows, (3,))
    assert exported.shapes["x"] == [3, 4]
    with pytest.raises(STOPS):
        exported(rows(2))
    with pytest.raises(tg.TraceError, match=r"'n' cannot be free.*test_free_lengths.py, line"):
        Exported(listing, rows(3), dynamic_axes={"x": {0: "n"}})


@pytest.mark.parametrize("function", [lambda x: x * math.factorial(len(x)), lambda x: x * 2 if len(x) / 2 > 1 else x])
def test_what_python_computes_from_a_length_is_never_frozen_silently(function):
    with pytest.warns(UserWarning, match="only a length of 3"):
        trip(function, rows, (3,))


def test_more_cases_than_a_file_holds():
    def function(x):
        return x * [1, 2, 3, 4, 5, 6, 7][len(x) % 7]

    with pytest.warns(UserWarning, match="will stop with an error at batch="):
        exported, stopped = Exported(function, rows(3)), 0
    for n in range(1, 16):
        try:
            exported.check(rows(n))
        except STOPS:
            stopped += 1
    assert 0 < stopped < 15


def test_which_inputs_have_the_batch_is_found_from_the_model():
    exported = trip(lambda x, w, y: x @ w + y, lambda n: (rows(n), floats(4, 4), rows(n)), (4, 1, 6))
    assert exported.shapes == {"x": ["batch", 4], "w": [4, 4], "y": ["batch", 4], "output": ["batch", 4]}
    with pytest.raises(STOPS, match="axis 0 of y must be as long"):
        exported(rows(3), floats(4, 4), rows(1))


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(11, 8), nn.Embedding(16, 8)
        self.attention, self.memory = nn.MultiheadAttention(8, 2, batch_first=True), nn.LSTM(8, 8, batch_first=True)
        self.register_buffer("mask", np.triu(np.ones((16, 16), bool), 1))

    def forward(self, ids):
        batch, length = ids.shape
        assert length <= 16
        x = self.tokens(ids) + self.places(tg.arange(length))
        x = x + self.attention(x, x, x, attn_mask=self.mask[:length, :length])[0]
        x = x + nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        return self.memory(x)[0].reshape(batch * length, 8) @ self.tokens.weight.T


def test_a_free_batch_and_length():
    sizes = [(1, 1), (2, 2), (1, 16), (3, 1), (8, 8), (5, 11)]
    exported = trip(Language(), lambda size: integers(11, *size), sizes, dynamic_axes={"ids": {0: "b", 1: "t"}})
    assert "If" not in exported.ops and exported.shapes["ids"] == ["b", "t"]
    for wrong in (integers(11, 2, 17), np.full((2, 3), -1), np.full((2, 3), 11)):
        with pytest.raises(STOPS):
            exported(wrong)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_images_of_any_size(dtype):
    layers = [nn.Conv2d(2, 3, 3, 2, 1), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Conv2d(3, 3, 1)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2)).eval().to(dtype)
    sizes = [(1, 2, 8, 8), (2, 2, 9, 14), (1, 2, 3, 4), (3, 2, 21, 5)]
    exported = trip(model, lambda size: floats(*size, dtype=dtype), sizes, dynamic_axes={"input": [0, 2, 3]})
    assert dtype == "float64" or "If" not in exported.ops


def test_a_generator_of_any_size():
    layers = [nn.ConvTranspose2d(2, 16, 4, 2, 1), nn.GroupNorm(2, 16), nn.Upsample(scale_factor=2), nn.AvgPool2d(2)]
    sizes = [(2, 2, 4, 4), (1, 2, 1, 1), (3, 2, 2, 7)]
    exported = trip(nn.Sequential(*layers), lambda size: floats(*size), sizes, dynamic_axes={"input": [0, 2, 3]})
    assert "If" not in exported.ops


@pytest.mark.parametrize(
    "options",
    [{"mode": "nearest"}, {"mode": "nearest-exact"}, {"mode": "bicubic"}, {"mode": "bilinear", "align_corners": True}],
)
def test_a_u_net_of_any_size(options):
    down, functional = nn.Conv2d(2, 2, 3, 2, 1, padding_mode="reflect"), nn.functional

    def function(x):
        small = down(x)
        twice = functional.interpolate(small, scale_factor=2, **options)
        rows, columns = x.shape[2] - twice.shape[2], x.shape[3] - twice.shape[3]
        fitted = functional.pad(twice, [columns // 2, columns - columns // 2, 0, rows], value=1)
        total = x + fitted + functional.interpolate(small, x.shape[2:], **options)
        return functional.pad(total, [2, 1], "circular"), functional.pad(twice, [0, columns + 2], "replicate")

    sizes = [(2, 2, 8, 8), (1, 2, 3, 14), (3, 2, 23, 7)]
    assert "If" not in trip(function, lambda size: floats(*size), sizes, dynamic_axes={"x": [0, 2, 3]}).ops


def test_no_free_axes():
    assert trip(nn.Linear(4, 2), rows, (3,), dynamic_axes={}).shapes == {"input": [3, 4], "output": [3, 2]}

"""A file of each format, which every later release must open. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor

DATA = Path(__file__).parent.parent / "data"
FORMAT_1 = {
    "model": {"0.weight": Tensor([[1, 4], [2, 5], [3, 6]], dtype="float32"), "0.bias": Tensor([0.1, -0.0, np.inf])},
    "optimizer": {
        "state": {0: {"step": Tensor(7.0)}},
        "param_groups": [{"lr": 1e-3, "betas": (0.9, 0.999), "nesterov": False, "params": [0]}],
    },
    "random": Tensor(np.uint64(2**64 - 1)),
    "mask": np.array([True, False]),
    "empty": Tensor(np.zeros((0, 2), np.int32)),
    "scalar": np.float32(0.5),
    "notes": [None, "∂L/∂θ", -np.inf, 2**70],
}
FORMAT_2 = {
    "weight": Tensor([[1 + 2j, -3j], [0.5, complex(np.inf, -0.0)]]),
    "pairs": Tensor([[1.0, 2.0]]),
    "others": [np.complex64([1j, 2]), np.complex128(3 - 1j), 0.5j, Tensor(2j, dtype="complex64"), np.zeros(0, complex)],
}
each_format = pytest.mark.parametrize(("number", "contents"), [(1, FORMAT_1), (2, FORMAT_2)])


def exactly(x):
    """Everything about a value, its types and order included, in a form that `==` compares."""
    if isinstance(x, (Tensor, np.ndarray, np.generic)):
        return type(x), x.dtype, x.shape, np.asarray(x).tobytes()
    if isinstance(x, (dict, list, tuple)):
        return type(x), [exactly(item) for item in (x.items() if isinstance(x, dict) else x)]
    return repr(x)


@each_format
def test_the_sample_opens(number, contents):
    assert exactly(tg.load(DATA / f"format_{number}.safetensors")) == exactly(contents)


@each_format
def test_the_same_state_round_trips_today_in_the_oldest_format_that_can_hold_it(tmp_path, number, contents):
    tg.save(contents, tmp_path / "state")
    assert exactly(tg.load(tmp_path / "state")) == exactly(contents)
    assert f'"tapegrad.format":"{number}"'.encode() in (tmp_path / "state").read_bytes()

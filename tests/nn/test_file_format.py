"""A file of format 1, which every later release must open. Never write it again."""

from pathlib import Path

import numpy as np

import tapegrad as tg
from tapegrad import Tensor

FORMAT_1 = Path(__file__).parent.parent / "data" / "format_1.safetensors"
CONTENTS = {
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


def exactly(x):
    """Everything about a value, its types and order included, in a form that `==` compares."""
    if isinstance(x, (Tensor, np.ndarray, np.generic)):
        return type(x), x.dtype, x.shape, np.asarray(x).tobytes()
    if isinstance(x, (dict, list, tuple)):
        return type(x), [exactly(item) for item in (x.items() if isinstance(x, dict) else x)]
    return repr(x)


def test_format_1_opens():
    assert exactly(tg.load(FORMAT_1)) == exactly(CONTENTS)


def test_the_same_state_round_trips_today(tmp_path):
    tg.save(CONTENTS, tmp_path / "state")
    assert exactly(tg.load(tmp_path / "state")) == exactly(CONTENTS)

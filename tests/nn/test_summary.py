"""`nn.summary`."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn


def test_shapes_and_counts():
    table = nn.summary(nn.MLP([4, 8, 6, 3]), np.ones((2, 4)))
    assert [row[1:] for row in table.rows[:3]] == [["(2, 3)", "115"], ["(2, 8)", "40"], ["(2, 8)", "0"]]
    assert table.footer == "115 parameters (460 bytes), all trainable"


def test_depth_and_settings():
    model = nn.Sequential(nn.ResidualBlock(4), nn.Linear(4, 2))
    assert [row[0].strip() for row in nn.summary(model, depth=1).rows] == [
        "Sequential",
        "0: ResidualBlock",
        "1: Linear",
    ]
    assert "in_features=4, out_features=2" in model._repr_html_()


def test_shared_and_frozen_parameters():
    layer = nn.Linear(2, 2)
    layer.bias.requires_grad = False
    table = nn.summary(nn.Sequential(layer, layer), tg.ones((3, 2)))
    assert table.rows[1][1] == "(3, 2), 2 calls"
    assert table.footer == "6 parameters (24 bytes), 2 of them frozen"


def test_several_outputs():
    assert nn.summary(nn.GRU(2, 3), tg.ones((5, 4, 2))).rows[0][1] == "(5, 4, 3), (1, 4, 3)"


def test_the_model_is_left_as_it_was_even_after_an_error():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout().eval())
    nn.summary(model, tg.randn(8, 2))
    with pytest.raises(ValueError, match="linear"):
        nn.summary(model, tg.randn(8, 3))
    assert [module.training for module in model.modules()] == [True, True, True, False]
    assert model[1].running_mean.tolist() == [0, 0]
    assert not any(module._hooks for module in model.modules())


def test_errors():
    with pytest.raises(TypeError, match=r"tg.zeros\(\(1, 2\)\)"):
        nn.summary(nn.Linear(2, 2), (1, 2))
    with pytest.raises(TypeError, match="expected a Module"):
        nn.summary(tg.sin)

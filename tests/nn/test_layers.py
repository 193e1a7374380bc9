"""Layers, containers and initialisers."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor, nn, optim

F = nn.functional
ROWS = [[0.5, 1.0, 1.0], [-2.0, 3.0, 0.0]]
DATA = {
    "array": np.array,
    "list": list,
    "tensor": Tensor,
    "frame": pd.DataFrame,
    "mixed frame": lambda rows: pd.DataFrame(rows).astype({1: int, 2: bool}),
}


@pytest.mark.parametrize("kind", DATA)
def test_float64_data_trains_a_float32_model(kind, mode):
    model = nn.Sequential(nn.ResidualBlock(3), nn.Linear(3, 3))
    optimizer = optim.Adam(model.parameters(), lr=np.float64(0.01))
    expected = F.mse_loss(model(np.float32(ROWS)), np.float32(ROWS)).item()

    @mode
    def step(x, y):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    first, second = (step(DATA[kind](ROWS), DATA[kind](ROWS)) for _ in range(2))
    assert second.item() < first.item() == pytest.approx(expected, rel=1e-5)
    assert all(x.dtype == "float32" for p in model.parameters() for x in (first, p, p.grad))


def test_a_float64_input_gets_a_float64_gradient():
    x = tg.randn(2, 3, requires_grad=True)
    nn.ResidualBlock(3)(x).sum().backward()
    assert x.grad.dtype == "float64"


def test_slopes_at_zero():
    assert tg.grad(nn.ReLU())(0.0) == 0
    assert tg.grad(nn.LeakyReLU(0.2))(0.0) == pytest.approx(0.2)


def test_sigmoid_and_softmax_never_overflow(mode):
    x = Tensor([-900.0, 900.0])
    assert mode(nn.Sigmoid())(x).tolist() == mode(nn.Softmax())(x).tolist() == [0, 1]
    assert mode(nn.LogSoftmax())(x).tolist() == [-1800, 0]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [(nn.ReLU(True), [0, 4]), (nn.LeakyReLU(0.5, True), [-1, 4]), (nn.Dropout(1.0, True), [0, 0])],
)
def test_inplace_changes_the_input(layer, expected, mode):
    x = Tensor([-2.0, 4.0])
    assert mode(layer)(x).tolist() == x.tolist() == expected


def test_dropout_keeps_the_mean_and_masks_the_gradient(mode):
    layer, x = nn.Dropout(0.2), tg.ones(10_000, dtype="float32", requires_grad=True)

    @mode
    def run():
        x.grad = None
        y = layer(x)
        y.sum().backward()
        return y

    first, second = run().numpy(), run().numpy()
    assert first.dtype == "float32" and set(first) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).any()
    assert_array_equal(x.grad.numpy(), second)


def test_dropout_follows_its_mode_and_rate(mode):
    model, x = nn.Sequential(nn.Dropout(0.5)), tg.ones(100)
    run = mode(model)
    assert set(run(x).tolist()) == {0, 2}
    model.eval()
    assert set(run(x).tolist()) == {1}
    model.train()[0].p = 0.75
    assert set(run(x).tolist()) == {0, 4}


def test_compiled_dropout_draws_eagers_mask():
    masks = []
    for layer in (nn.Dropout(), tg.jit(nn.Dropout())):
        tg.manual_seed(3)
        masks.append([layer(tg.ones(50)).tolist() for _ in range(2)])
    assert masks[0] == masks[1]


def test_layer_norm_of_a_constant_row_is_finite():
    x = tg.full((1, 4), 3.0, requires_grad=True)
    y = nn.LayerNorm(4)(x)
    y[0, 0].backward()
    assert y.tolist() == [[0, 0, 0, 0]] and np.isfinite(x.grad.numpy()).all()


@pytest.mark.parametrize("make", [lambda: nn.ResidualBlock(3), lambda: nn.MLP([3, 4, 2], nn.GELU("tanh"))])
def test_gradients_agree_with_central_differences(make):
    assert tg.gradcheck(make().double(), [tg.randn(2, 3, requires_grad=True)])


def test_a_residual_gradient_is_the_sum_of_both_paths():
    assert tg.grad(nn.Residual(tg.sin))(1.0) == pytest.approx(1 + math.cos(1))
    assert tg.grad(nn.Residual(tg.sin, shortcut=tg.square))(1.0) == pytest.approx(2 + math.cos(1))


def test_sequential_is_a_sequence():
    model = nn.Sequential(nn.Linear(2, 3), tg.tanh).append(nn.Linear(3, 1))
    x = tg.randn(4, 2)
    assert len(model) == 3 and model[-1] is list(model)[2]
    assert list(model[1:].state_dict()) == ["2.weight", "2.bias"]
    assert_array_equal(model[1:](model[0](x)).numpy(), model(x).numpy())
    model[1] = nn.ReLU()
    assert_array_equal(model(x).numpy(), model[2](model[0](x).relu()).numpy())


def test_a_function_can_replace_a_named_layer():
    model = nn.Sequential({"first": nn.ReLU(), "second": tg.square})
    model.first = lambda x: x + 1
    assert model(Tensor(-3.0)).item() == 4


def test_mlp_has_a_linear_output_and_an_activation_of_its_own_in_each_gap():
    model = nn.MLP([2, 3, 3, 1], nn.LeakyReLU(0.3), dropout=0.1, bias=False)
    assert [type(x) for x in model] == [nn.Linear, nn.LeakyReLU, nn.Dropout] * 2 + [nn.Linear]
    assert model[1] is not model[4] and model[4].negative_slope == 0.3
    assert model.num_parameters() == 18


@pytest.mark.parametrize(
    ("fill", "std", "is_uniform"),
    [
        (nn.init.xavier_uniform_, math.sqrt(2 / 500), True),
        (lambda w: nn.init.xavier_normal_(w, 3), 3 * math.sqrt(2 / 500), False),
        (nn.init.kaiming_uniform_, math.sqrt(2 / 200), True),
        (lambda w: nn.init.kaiming_uniform_(w, math.sqrt(5)), math.sqrt(1 / 600), True),
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="relu"), math.sqrt(2 / 300), False),
        (lambda w: nn.init.normal_(w, std=0.5), 0.5, False),
        (lambda w: w, math.sqrt(1 / 600), True),
    ],
)
def test_initialisers_fill_in_place_with_the_right_spread(fill, std, is_uniform):
    weight = nn.Linear(200, 300).weight
    assert fill(weight) is weight and weight.is_leaf and weight.requires_grad and weight.dtype == "float32"
    values = weight.numpy() / std
    assert_allclose([values.mean(), values.std()], [0, 1], atol=0.02)
    assert (abs(values).max() < math.sqrt(3) + 1e-5) == is_uniform


def test_initialisers_reach_through_data_and_slices():
    layer = nn.Linear(2, 3)
    nn.init.ones_(layer.weight.data)
    nn.init.constant_(layer.weight[1:], 5)
    nn.init.zeros_(layer.weight.data[2])
    assert layer.weight.tolist() == [[1, 1], [5, 5], [0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Linear(3, 2)(tg.ones((4, 5))), r"linear: .*\(4, 5\).*\(2, 3\).*in_features"),
        (lambda: nn.Linear(1, 2)(tg.ones(4)), r"linear: .*\(4,\).*\(2, 1\).*reshape\(-1, 1\)"),
        (lambda: F.linear(tg.ones(3), tg.ones((2, 3)), tg.ones(1)), r"linear: .*\(1,\).*\(2, 3\).*one bias per"),
        (lambda: F.linear(tg.ones(3), tg.ones(3)), r"linear: .*\(outputs, inputs\).*\(3,\)"),
        (lambda: nn.LayerNorm(3)(tg.ones((3, 4))), r"layer_norm: .*\(3, 4\).*\(3,\).*last axes"),
        (lambda: nn.LayerNorm((3, 4))(tg.ones(4)), r"layer_norm: .*\(4,\).*\(3, 4\)"),
        (lambda: nn.Residual(nn.Linear(3, 1))(tg.ones((4, 3))), r"Residual: .*\(4, 1\).*\(4, 3\).*shortcut"),
        (lambda: nn.Softmax()(tg.ones((2, 3, 4))), r"softmax: .*\(2, 3, 4\).*dim=-1"),
        (lambda: F.gelu(tg.ones(2), "erf"), r"gelu: .*'erf'.*'tanh'"),
        (lambda: nn.Dropout(20), r"dropout: .*0 to 1.*20"),
        (lambda: nn.Linear(2.5, 3), r"Linear: .*ints.*2\.5"),
        (lambda: nn.Linear(-1, 3), r"Linear: .*-1"),
        (lambda: nn.Linear(2, 3, dtype="int64"), r"Linear: .*int64.*float32"),
        (lambda: nn.Sequential([nn.ReLU()]), r"Sequential: .*list; unpack it with \*"),
        (lambda: nn.Sequential(nn.ReLU), r"Sequential: .*class ReLU.*ReLU\(\.\.\.\)"),
        (lambda: nn.Residual(tg.jit(nn.Linear(1, 1))), r"Residual: .*hides its parameters.*whole model"),
        (lambda: nn.MLP([3]), r"MLP: .*\[4, 8, 3\].*\[3\]"),
        (lambda: nn.MLP([3, 4, 1], "relu"), r"MLP: .*str.*nn\.ReLU"),
        (lambda: nn.init.xavier_normal_(tg.ones(3)), r"init: .*\(3,\).*zeros_"),
        (lambda: nn.init.kaiming_normal_(tg.ones((3, 3)), mode="in"), r"init: .*'in'.*'fan_in'"),
    ],
)
def test_errors_name_the_op_both_sides_and_the_remedy(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

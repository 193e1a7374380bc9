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


def test_module_list_is_a_list(mode):
    first, second = nn.Linear(1, 1), nn.Linear(1, 1)
    layers = nn.ModuleList([first])
    layers += [tg.negative]
    run = mode(lambda x: [layer(x) for layer in layers])
    assert len(run([1.0])) == 2
    layers.insert(0, second)
    assert list(layers[:2]) == [second, first] and len(run([1.0])) == 3
    del layers[0]
    assert list(layers.state_dict()) == ["0.weight", "0.bias"] and layers[0] is first
    assert run([1.0])[1].tolist() == [-1]


def test_module_dict_is_a_dict(mode):
    heads = nn.ModuleDict([("b", tg.square), ("a", nn.Linear(1, 1))])
    run = mode(lambda x: heads["b"](x))
    assert run(Tensor(3.0)).item() == 9
    heads["b"] = tg.negative
    assert run(Tensor(3.0)).item() == -3
    assert list(heads) == ["b", "a"] and "a" in heads and dict(heads.items()) == dict(zip(heads.keys(), heads.values()))
    assert heads.pop("a").num_parameters() == 2 and heads.num_parameters() == 0 and len(heads) == 1


def test_batch_norm_tracks_statistics_only_in_training(mode):
    layer = nn.BatchNorm1d(1, momentum=None)
    run, before = mode(layer), layer.state_dict()
    run([[0.0], [2.0]]), run([[1.0], [5.0]])
    layer.eval()
    assert run([[7.0]]).item() == pytest.approx(math.sqrt(5), rel=1e-5)
    assert [x.item() for x in layer.buffers()] == [2, 5, 2]
    assert [x.item() for x in before.values()] == [1, 0, 0, 1, 0]


def test_a_refused_batch_leaves_the_statistics_alone(mode):
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match=r"batch_norm: .*2 values.*\(1, 2\).*eval"):
        mode(layer)(tg.ones((1, 2)))
    assert [x.tolist() for x in layer.buffers()] == [[0, 0], [1, 1], 0]


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_bad_token_id_is_named_and_changes_nothing(bad, mode):
    layer = nn.Embedding(5, 2)
    optimizer = optim.SGD(layer.parameters(), lr=1)

    @mode
    def step(ids):
        optimizer.zero_grad()
        layer(ids).sum().backward()
        optimizer.step()

    step(np.array([0, 4]))
    before = layer.weight.tolist()
    with pytest.raises(IndexError, match=f"embedding: token id {bad} .*5 rows; use ids from 0 to 4"):
        step(np.array([0, bad]))
    assert layer.weight.tolist() == before


def test_pretrained_vectors_are_copied_and_take_bytes_as_ids(mode):
    vectors = np.arange(600.0).reshape(300, 2)
    layer = nn.Embedding.from_pretrained(vectors, padding_idx=1)
    vectors[:] = 0
    assert mode(layer)(np.array([255, 1], "uint8")).tolist() == [[510, 511], [2, 3]]
    assert not layer.weight.requires_grad


@pytest.mark.parametrize("mask", [[[True, True], [False, False]], [[0, 0], [-math.inf, -math.inf]]])
def test_attention_over_a_fully_masked_row_is_zero_and_sends_no_gradient(mask, mode):
    q, k, v = (tg.randn(2, 3, requires_grad=True) for _ in range(3))

    @mode
    def run(mask):
        hidden = F.scaled_dot_product_attention(q, k, v, mask)[1]
        hidden.sum().backward()
        return hidden

    assert not any(x.numpy().any() for x in (run(Tensor(mask)), q.grad, k.grad, v.grad))


def test_a_sequence_of_nothing_but_padding_keeps_attention_finite(mode):
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), tg.randn(2, 3, 4, requires_grad=True)

    @mode
    def run(padding):
        output, weights = layer(x, x, x, padding)
        output.sum().backward()
        return output[1], weights[1]

    assert not any(y.numpy().any() for y in (*run(Tensor([[False] * 3, [True] * 3])), x.grad[1]))
    assert all(np.isfinite(p.grad.numpy()).all() for p in layer.parameters())


def test_causal_attention_needs_no_mask():
    layer, x = nn.MultiheadAttention(4, 2), tg.randn(3, 4)
    assert ((layer(x, x, x, is_causal=True)[1].numpy() > 0) == np.tri(3)).all()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv2d(2, 3, 2), (2, 2, 3, 3)),
        (lambda: nn.BatchNorm2d(2, affine=False), (2, 2, 3, 3)),
        (lambda: nn.RMSNorm(3), (2, 3)),
        (lambda: lambda x, layer=nn.LSTM(3, 2): layer(x)[0], (2, 2, 3)),  # noqa: B008
        (lambda: lambda x, layer=nn.MultiheadAttention(2, 2): layer(x, x, x)[0], (2, 3, 2)),  # noqa: B008
    ],
)
def test_layers_take_bytes_lists_and_views_like_float32(make, shape):
    layer, data = make(), np.random.default_rng(0).integers(0, 9, shape[::-1]).T
    expected = layer(np.ascontiguousarray(data, "float32")).numpy()
    for given in (data.astype("uint8"), data.tolist(), data * 1.0):
        assert_allclose(layer(given).numpy(), expected, atol=1e-5, strict=True)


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
        (lambda: nn.Conv2d(3, 4, 3)(tg.ones((2, 8, 8, 3))), r"conv2d: .*\(2, 8, 8, 3\).*3 channels.*moveaxis"),
        (lambda: nn.Conv2d(1, 4, 3)(tg.ones((5, 8, 8))), r"conv2d: .*\(5, 8, 8\).*x\[:, None\]"),
        (lambda: nn.Conv2d(1, 4, 3)(tg.ones((5, 64))), r"conv2d: .*height, width.*\(5, 64\)"),
        (lambda: nn.Conv1d(1, 4, 5)(tg.ones((2, 1, 4))), r"conv1d: .*\(5,\).*\(4,\).*more padding"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), r"Conv2d: 3 .*4 .*2 groups"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), r"Conv2d: .*'same'.*\(2, 2\).*stride of 1"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), r"Conv2d: kernel_size .*2 of them.*\(1, 2, 3\)"),
        (lambda: nn.Conv2d(3, 4, 3, padding=1.5), r"Conv2d: padding .*int.*1\.5"),
        (lambda: nn.Conv1d(3, 4, 3, stride=0), r"Conv1d: stride .*at least 1.*0"),
        (lambda: nn.Conv1d(3, 4, 3, padding_mode="edge"), r"Conv1d: .*'edge'.*'replicate'"),
        (lambda: F.conv1d(tg.ones((1, 4)), tg.ones((2, 1, 2)), [1]), r"conv1d: .*\(1,\).*one bias per"),
        (lambda: F.pad(tg.ones(3), (1,)), r"pad: .*\(1,\).*two amounts"),
        (lambda: nn.MaxPool2d(2)(tg.ones((1, 1, 1, 1))), r"max_pool2d: .*\(2, 2\).*\(1, 1\)"),
        (lambda: nn.AvgPool1d(2, padding=2)(tg.ones((1, 4))), r"avg_pool1d: padding .*half"),
        (lambda: nn.BatchNorm1d(3)(tg.ones((2, 5, 3))), r"BatchNorm1d: .*\(2, 5, 3\).*channels, length.*=3"),
        (lambda: F.batch_norm(tg.ones((2, 1)), np.ones(1), np.ones(1), training=True), r"batch_norm: .*Tensors"),
        (lambda: nn.Embedding(3, 2)([0.0]), r"embedding: .*integers.*float64.*astype"),
        (lambda: nn.Embedding(3, 2, 3), r"Embedding: padding_idx 3 .*3 rows"),
        (lambda: nn.MultiheadAttention(6, 4), r"MultiheadAttention: .*6 .*4 heads"),
        (lambda: nn.MultiheadAttention(2, 1)(*[tg.ones((4, 3))] * 3), r"Attention: .*\(4, 3\).*\(L, batch, 2\)"),
        (lambda: nn.MultiheadAttention(2, 1)(*[tg.ones((4, 3, 2))] * 3, tg.ones((4, 3))), r"\(3, 4\).*batch_first"),
        (lambda: F.scaled_dot_product_attention(*[tg.ones((2, 2))] * 3, [[1, 0]]), r"attn_mask is int64; use bool"),
        (lambda: F.scaled_dot_product_attention(*[tg.ones((2, 2))] * 3, tg.ones((3, 2, 2))), r"\(3, 2, 2\).*\(2, 2\)"),
        (lambda: nn.GRU(3, 4)(tg.ones((5, 2, 4))), r"GRU: .*\(5, 2, 4\).*\(length, batch, 3\)"),
        (lambda: nn.GRU(3, 4)(tg.ones((5, 2, 3)), tg.ones((2, 4))), r"GRU: h_0 .*\(2, 4\).*\(1, 2, 4\)"),
        (lambda: nn.LSTM(3, 4)(tg.ones((5, 3)), tg.ones((1, 4))), r"LSTM: .*pair \(h_0, c_0\)"),
        (lambda: nn.ModuleDict({"train": nn.ReLU()}), r"ModuleDict: 'train' cannot be a key"),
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


@pytest.mark.parametrize(
    ("make", "argument"),
    [
        (lambda: nn.Embedding(3, 2, scale_grad_by_freq=True), "scale_grad_by_freq"),
    ],
)
def test_an_argument_that_only_pytorch_has_is_refused(make, argument):
    with pytest.raises(NotImplementedError, match=f"{argument}=.* is not supported"):
        make()

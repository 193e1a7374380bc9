"""The same program gives the same numbers in PyTorch and in tapegrad."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor, nn

torch = pytest.importorskip("torch")


def normal(*shape, dtype="float64"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_same(ours, theirs):
    ours, theirs = ours.numpy(), theirs.detach().numpy()
    tolerance = 2e-5 if theirs.dtype == "float32" else 1e-10
    assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def twins(make, dtype="float64"):
    """One model in both libraries, with the same weights, none of them at a special value."""
    ours, theirs = make(nn).to(dtype), make(torch.nn).to(getattr(torch, dtype))
    state = {name: torch.tensor((x + 0.1 * tg.randn_like(x)).numpy()) for name, x in ours.state_dict().items()}
    ours.load_state_dict(state)
    theirs.load_state_dict(state)
    return ours, theirs


def network(nn):
    return nn.Sequential(nn.Linear(5, 7), nn.LayerNorm(7), nn.GELU(), nn.Linear(7, 3))


def shared_layer(nn):
    layer = nn.Linear(5, 5)
    return nn.Sequential(layer, nn.Tanh(), layer)


LAYERS = {
    "linear": (lambda nn: nn.Linear(5, 3), (4, 5)),
    "linear of a vector": (lambda nn: nn.Linear(5, 3), (5,)),
    "linear of sequences, no bias": (lambda nn: nn.Linear(5, 3, False), (2, 4, 5)),
    "linear of no rows": (lambda nn: nn.Linear(5, 3), (0, 5)),
    "layer norm": (lambda nn: nn.LayerNorm(5), (4, 5)),
    "layer norm of two axes": (lambda nn: nn.LayerNorm([4, 5], 0.1, True, False), (2, 4, 5)),
    "layer norm, not affine": (lambda nn: nn.LayerNorm(5, elementwise_affine=False), (5,)),
    "relu": (lambda nn: nn.ReLU(), (4, 5)),
    "leaky relu": (lambda nn: nn.LeakyReLU(), (4, 5)),
    "relu in place": (lambda nn: nn.Sequential(nn.Linear(5, 5), nn.ReLU(True)), (4, 5)),
    "leaky relu in place": (lambda nn: nn.Sequential(nn.Linear(5, 5), nn.LeakyReLU(0.2, True)), (4, 5)),
    "sigmoid": (lambda nn: nn.Sigmoid(), (4, 5)),
    "tanh": (lambda nn: nn.Tanh(), (4, 5)),
    "gelu": (lambda nn: nn.GELU(), (4, 5)),
    "gelu by tanh": (lambda nn: nn.GELU("tanh"), (4, 5)),
    "softmax": (lambda nn: nn.Softmax(1), (2, 4, 5)),
    "log softmax": (lambda nn: nn.LogSoftmax(dim=0), (4, 5)),
    "dropout in eval mode": (lambda nn: nn.Dropout().eval(), (4, 5)),
    "network": (network, (4, 5)),
    "shared layer": (shared_layer, (4, 5)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer_values_and_gradients(name, dtype, mode):
    make, shape = LAYERS[name]
    ours, theirs = twins(make, dtype)
    x, their_x = (library.tensor(normal(*shape, dtype=dtype), requires_grad=True) for library in (tg, torch))
    expected = theirs(their_x)
    weights = normal(*expected.shape, dtype=dtype) + 0.5
    expected.backward(torch.tensor(weights))

    @mode
    def run(x, weights):
        y = ours(x)
        y.backward(weights)
        return y

    assert_same(run(x, Tensor(weights)), expected)
    for a, b in zip([x, *ours.parameters()], [their_x, *theirs.parameters()], strict=True):
        assert_same(a.grad, b.grad)


def test_residual_block_is_the_stated_formula():
    block, x = nn.ResidualBlock(5, hidden=7, dtype="float64"), normal(4, 5)
    body = torch.nn.Sequential(torch.nn.LayerNorm(5), torch.nn.Linear(5, 7), torch.nn.GELU(), torch.nn.Linear(7, 5))
    body.double().load_state_dict({name: torch.tensor(x.numpy()) for name, x in block.body.state_dict().items()})
    assert_same(block(x), torch.tensor(x) + body(torch.tensor(x)))


def test_second_derivatives_through_the_layers(mode):
    ours, theirs = twins(network)

    def penalty(library, model, x):
        (slope,) = library.autograd.grad(library.nn.functional.log_softmax(model(x), 1).sum(), x, create_graph=True)
        (slope**2).sum().backward()

    penalty(torch, theirs, torch.tensor(normal(4, 5), requires_grad=True))
    mode(lambda x: penalty(tg, ours, x))(Tensor(normal(4, 5), requires_grad=True))
    for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_same(a.grad, b.grad)


LOSSES = {
    "mse": ("MSELoss", {}, normal(4, 3), normal(3, 4).T),
    "logistic": ("BCEWithLogitsLoss", {}, np.array([-900, -2, 0, 3, 900.0]), np.array([1, 0, 0.3, 1, 0])),
    "classes": ("CrossEntropyLoss", {}, 300 * normal(4, 3), np.array([2, 0, -100, 1])),
    "one example": ("CrossEntropyLoss", {}, normal(3), np.array(2)),
    "masked class": ("CrossEntropyLoss", {}, np.array([[0.5, -np.inf, 2.0]]), np.array([2])),
    "sequences": ("CrossEntropyLoss", {"ignore_index": 1}, normal(2, 3, 4), np.arange(8).reshape(2, 4) % 3),
}


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", LOSSES)
def test_loss_values_and_gradients(name, reduction, mode):
    kind, options, prediction, target = LOSSES[name]

    def run(library, wrap):
        criterion = getattr(library.nn, kind)(reduction=reduction, **options)
        x, y = library.tensor(prediction, requires_grad=True), library.tensor(target)
        y.requires_grad_(target.dtype.kind == "f")

        @wrap
        def differentiate(x, y):
            loss = criterion(x, y)
            loss.sum().backward()
            return loss

        return [differentiate(x, y), *(each.grad for each in (x, y) if each.requires_grad)]

    for ours, theirs in zip(run(tg, mode), run(torch, lambda f: f), strict=True):
        assert_same(ours, theirs)


def test_names_and_their_order():
    def make(nn):
        model = nn.Sequential(OrderedDict(trunk=network(nn), tied=shared_layer(nn), head=nn.Linear(3, 1, bias=False)))
        model.trunk.register_buffer("mean", (tg if nn is tg.nn else torch).zeros(3))
        model.trunk.scale = nn.Parameter((tg if nn is tg.nn else torch).ones(3))
        return model

    ours, theirs = make(nn), make(torch.nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for listing in ("named_parameters", "named_buffers", "named_modules", "named_children"):
        assert list(dict(getattr(ours, listing)())) == list(dict(getattr(theirs, listing)()))


@pytest.mark.parametrize("nonlinearity", ["linear", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gains(nonlinearity):
    assert nn.init.calculate_gain(nonlinearity) == pytest.approx(torch.nn.init.calculate_gain(nonlinearity))


OPTIMIZERS = [
    ("SGD", ()),
    ("SGD", (0.1, 0.9)),
    ("SGD", (0.1, 0.9, 0.3, 0.01)),
    ("SGD", (0.1, 0.9, 0, 0.01, True)),
    ("Adam", ()),
    ("Adam", (0.05, (0.8, 0.9), 1e-3, 0.1)),
]


def trainer(library, model, kind, arguments):
    first, *others = model.parameters()
    optimizer = getattr(library.optim, kind)([{"params": first, "lr": 0.02}, {"params": others}], *arguments)
    x, y = library.tensor(normal(6, 5)), library.tensor([0, 1, 2, 2, 1, 0])

    def step():
        optimizer.zero_grad()
        loss = library.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return optimizer, step


@pytest.mark.parametrize(("kind", "arguments"), OPTIMIZERS)
def test_optimizer_trajectory_under_a_schedule(kind, arguments, mode):
    ours, theirs = twins(network)
    optimizer, step = trainer(tg, ours, kind, arguments)
    their_optimizer, their_step = trainer(torch, theirs, kind, arguments)
    step = mode(step)
    for _ in range(8):
        assert_same(step(), their_step())
        for group in optimizer.param_groups + their_optimizer.param_groups:
            group["lr"] *= 0.9
    for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_same(a, b)
    state = optimizer.state_dict()["state"]
    for number, moments in their_optimizer.state_dict()["state"].items():
        for name, value in moments.items():
            assert_allclose(state[number][name].numpy(), value.numpy(), atol=1e-12)


@pytest.mark.parametrize(("kind", "arguments"), OPTIMIZERS)
def test_training_resumes_from_pytorch_state(kind, arguments, mode):
    ours, theirs = twins(network)
    optimizer, step = trainer(tg, ours, kind, ())
    their_optimizer, their_step = trainer(torch, theirs, kind, arguments)
    their_step(), their_step()
    ours.load_state_dict(theirs.state_dict())
    optimizer.load_state_dict(copy.deepcopy(their_optimizer.state_dict()))
    step = mode(step)
    for _ in range(3):
        assert_same(step(), their_step())


def test_adamw_state_is_not_taken_for_adams():
    ours, theirs = twins(network)
    with pytest.raises(ValueError, match="Adam: decoupled_weight_decay is not supported"):
        tg.optim.Adam(ours.parameters()).load_state_dict(torch.optim.AdamW(theirs.parameters()).state_dict())

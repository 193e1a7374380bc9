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
    assert list(ours.state_dict()) == list(theirs.state_dict())
    state = {name: x + 0.1 * tg.randn_like(x) if x.dtype.kind == "f" else x for name, x in ours.state_dict().items()}
    state = {name: torch.tensor(x.numpy()) for name, x in state.items()}
    theirs.load_state_dict(state)
    ours.load_state_dict(theirs.state_dict())  # in which a tied weight's keys agree again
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
    "elu": (lambda nn: nn.ELU(0.7), (4, 5)),
    "silu": (lambda nn: nn.SiLU(), (4, 5)),
    "softplus": (lambda nn: nn.Softplus(2, 1.5), (4, 5)),
    "flatten": (lambda nn: nn.Sequential(nn.Flatten(1, 2), nn.Identity(7), nn.Flatten()), (2, 3, 2, 2)),
    "rms norm": (lambda nn: nn.RMSNorm([4, 5]), (2, 4, 5)),
    "batch norm": (lambda nn: nn.BatchNorm1d(5), (4, 5)),
    "batch norm of sequences, averaging": (lambda nn: nn.BatchNorm1d(5, 0.1, None, False), (1, 5, 3)),
    "batch norm of images": (lambda nn: nn.BatchNorm2d(3, momentum=0.3), (2, 3, 4, 5)),
    "batch norm in eval mode": (lambda nn: nn.BatchNorm2d(3).eval(), (1, 3, 1, 2)),
    "batch norm, untracked": (lambda nn: nn.BatchNorm1d(5, track_running_stats=False).eval(), (4, 5)),
    "conv1d": (lambda nn: nn.Conv1d(4, 6, 3, 2, 1, 2, 2), (2, 4, 10)),
    "conv1d of one example, circular": (lambda nn: nn.Conv1d(2, 3, 4, 1, "same", padding_mode="circular"), (2, 7)),
    "conv2d": (lambda nn: nn.Conv2d(3, 20, 3, padding=1), (2, 3, 7, 6)),
    "conv2d, uneven": (lambda nn: nn.Conv2d(4, 6, (2, 3), (3, 1), (4, 0), (1, 2), 2, False), (2, 4, 8, 7)),
    "conv2d, depthwise": (lambda nn: nn.Conv2d(3, 3, 3, 2, groups=3), (2, 3, 8, 8)),
    "conv2d, one by one": (lambda nn: nn.Conv2d(3, 2, 1, 2, "valid"), (3, 4, 5)),
    "conv2d, reflected": (lambda nn: nn.Conv2d(1, 2, 3, 1, (1, 2), padding_mode="reflect"), (2, 1, 4, 5)),
    "max pool 1d": (lambda nn: nn.MaxPool1d(3, 2, 1, 2), (2, 3, 10)),
    "max pool": (lambda nn: nn.MaxPool2d(2), (2, 3, 7, 6)),
    "max pool, overlapping": (lambda nn: nn.MaxPool2d((3, 2), 2, 1, ceil_mode=True), (3, 6, 5)),
    "average pool 1d": (lambda nn: nn.AvgPool1d(3, 2, 1, True), (2, 3, 8)),
    "average pool": (lambda nn: nn.AvgPool2d(2), (2, 3, 5, 4)),
    "average pool, inside only": (lambda nn: nn.AvgPool2d(3, (2, 3), 1, True, False), (2, 3, 6, 6)),
    "average pool, own divisor": (lambda nn: nn.AvgPool2d(2, 3, divisor_override=3), (3, 6, 5)),
    "global average pool": (lambda nn: nn.AdaptiveAvgPool2d(1), (2, 3, 5, 4)),
    "adaptive average pool": (lambda nn: nn.AdaptiveAvgPool2d((3, None)), (2, 3, 5, 4)),
    "adaptive average pool, growing": (lambda nn: nn.AdaptiveAvgPool1d(5), (2, 3)),
    "adaptive max pool": (lambda nn: nn.AdaptiveMaxPool2d((2, 3)), (2, 3, 5, 7)),
    "adaptive max pool 1d": (lambda nn: nn.AdaptiveMaxPool1d(2), (2, 3, 6)),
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
    for a, b in zip(ours.buffers(), theirs.buffers(), strict=True):
        assert_same(a, b)


def leaves(tree):
    return [x for part in tree for x in leaves(part)] if isinstance(tree, (tuple, list)) else [tree]


def assert_same_program(call, arrays, mode, modules=(None, None)):
    """`call(module or functional, *tensors)` gives the same results, and gradients of its floats, in both libraries."""
    found = []
    for library, wrap, module in ((tg, mode, modules[0]), (torch, lambda f: f, modules[1])):
        tensors = [library.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]

        @wrap
        def run(*tensors, callee=module or library.nn.functional):
            results = [x for x in leaves(call(callee, *tensors)) if x is not None]
            sum(((x + 1) ** 2).sum() for x in results).backward()
            return results

        inputs = [x for x in (*tensors, *(module.parameters() if module else ())) if x.requires_grad]
        found.append([*run(*tensors), *(x.grad for x in inputs)])
    for ours, theirs in zip(*found, strict=True):
        assert_same(ours, theirs)


TIES = np.round(normal(2, 2, 6, 7))
QKV = [normal(2, 3, 4, 5), normal(2, 3, 6, 5), normal(2, 3, 6, 2)]
SOME_KEYS = np.array([[1, 1, 0, 1, 0, 0], [0, 1, 1, 1, 1, 1]], bool)
FUNCTIONS = {
    "ties go to the first maximum": (lambda f, x: [f.max_pool2d(x, 2), f.max_pool2d(x, 3, 1, 1)], [TIES]),
    "and in adaptive pooling": (lambda f, x: f.adaptive_max_pool2d(x, (4, 3)), [TIES]),
    "pad": (lambda f, x: [f.pad(x, (1, -2, 0, 3), value=2), f.pad(x, (2, -1, 1, 0), "replicate")], [TIES]),
    "embedding": (lambda f, ids, x: f.embedding(ids, x, -1), [np.array([[0, 3, 0], [2, 3, 1]]), normal(4, 5)]),
    "attention": (lambda f, *qkv: f.scaled_dot_product_attention(*qkv, scale=0.3), QKV),
    "causal attention": (lambda f, *qkv: f.scaled_dot_product_attention(*qkv, is_causal=True), QKV),
    "masked attention": (lambda f, *args: f.scaled_dot_product_attention(*args), [*QKV, SOME_KEYS[:, None, None]]),
    "biased attention": (lambda f, *args: f.scaled_dot_product_attention(*args), [*QKV, normal(4, 6)]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_values_and_gradients(name, mode):
    assert_same_program(*FUNCTIONS[name], mode)


SEQUENCE_LAYERS = {
    "self-attention": (
        lambda nn: nn.MultiheadAttention(6, 2, batch_first=True),
        lambda layer, x, mask: layer(x, x, x, need_weights=False, attn_mask=mask, is_causal=True),
        [normal(2, 4, 6), np.triu(np.ones((4, 4), bool), 1)],
    ),
    "attention to other widths, padded": (
        lambda nn: nn.MultiheadAttention(6, 3, kdim=2, vdim=5),
        lambda layer, *args: layer(*args),
        [normal(4, 2, 6), normal(6, 2, 2), normal(6, 2, 5), ~SOME_KEYS],
    ),
    "attention with a bias for each head": (
        lambda nn: nn.MultiheadAttention(6, 2, bias=False),
        lambda layer, q, k, mask: layer(q, k, k, attn_mask=mask, average_attn_weights=False),
        [normal(4, 3, 6), normal(5, 3, 6), normal(6, 4, 5)],
    ),
    "attention of one example": (
        lambda nn: nn.MultiheadAttention(6, 2, 0.5).eval(),
        lambda layer, q, k, mask: layer(q, k, k, mask),
        [normal(4, 6), normal(6, 6), SOME_KEYS[0]],
    ),
    "rnn": (lambda nn: nn.RNN(3, 4), lambda layer, x: layer(x), [normal(3, 2, 3)]),
    "rnn of one example": (
        lambda nn: nn.RNN(3, 4, 2, "relu", False, True),
        lambda layer, x, h: layer(x, h),
        [normal(3, 3), normal(2, 4)],
    ),
    "gru": (
        lambda nn: nn.GRU(3, 4, batch_first=True, bidirectional=True),
        lambda layer, x, h: layer(x, h),
        [normal(2, 3, 3), normal(2, 2, 4)],
    ),
    "gru without biases": (lambda nn: nn.GRU(3, 4, 1, False), lambda layer, x: layer(x), [normal(2, 3)]),
    "lstm": (
        lambda nn: nn.LSTM(2, 4, 2, bidirectional=True),
        lambda layer, x, h, c: layer(x, (h, c)),
        [normal(2, 3, 2), normal(4, 3, 4), normal(4, 3, 4) ** 2],
    ),
    "lstm that drops everything": (lambda nn: nn.LSTM(3, 4, 2, dropout=1), lambda layer, x: layer(x), [normal(2, 3)]),
}


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
def test_sequence_layer_values_and_gradients(name, mode):
    make, call, arrays = SEQUENCE_LAYERS[name]
    assert_same_program(call, arrays, mode, twins(make))


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Conv2d(40, 500, (3, 2), groups=2),
        lambda nn: nn.Embedding(100, 50, padding_idx=3),
        lambda nn: nn.MultiheadAttention(64, 4),
        lambda nn: nn.MultiheadAttention(64, 4, kdim=30),
        lambda nn: nn.LSTM(20, 150),
        lambda nn: nn.BatchNorm2d(3),
        lambda nn: nn.ModuleDict({"b": nn.ModuleList([nn.RMSNorm(3), nn.Linear(50, 400)]), "a": nn.LayerNorm(2)}),
    ],
)
def test_starting_values_have_the_same_distribution(make):
    torch.manual_seed(0)
    ours, theirs = make(nn).state_dict(), make(torch.nn).state_dict()
    assert list(ours) == list(theirs)
    for a, b in zip(ours.values(), theirs.values()):
        a, b = a.numpy(), b.numpy()
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_allclose([np.mean(a**2), np.mean(a**4)], [np.mean(b**2), np.mean(b**4)], rtol=0.25)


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


WEIGHTS, LABELS = np.array([0.5, 2.0, 0.0]), np.array([2, 0, -100, 1])
SOFT = np.array([[0.2, 0.8, 0], [0, 0, 1], [0.3, 0.3, 0.4], [1, 0, 0]])
LOSSES = {
    "l1": ("L1Loss", {}, normal(4, 3), normal(3, 4).T),
    "huber": ("HuberLoss", {"delta": 0.7}, normal(4, 3), normal(3, 4).T),
    "smooth l1": ("SmoothL1Loss", {"beta": 0.7}, normal(4, 3), normal(3, 4).T),
    "binary": ("BCELoss", {"weight": WEIGHTS}, 0.1 + SOFT[::-1] / 2, SOFT),
    "weighted logistic": ("BCEWithLogitsLoss", {"weight": WEIGHTS, "pos_weight": WEIGHTS + 1}, 9 * normal(4, 3), SOFT),
    "divergence": ("KLDivLoss", {}, normal(4, 3), SOFT + 0.1),
    "divergence from logs": ("KLDivLoss", {"log_target": True}, normal(4, 3), normal(3, 4).T),
    "likelihood": ("NLLLoss", {"weight": WEIGHTS}, normal(2, 3, 2), LABELS.reshape(2, 2)),
    "weighted classes": ("CrossEntropyLoss", {"weight": WEIGHTS}, normal(4, 3), LABELS),
    "smoothed": ("CrossEntropyLoss", {"label_smoothing": 0.2}, normal(4, 3), LABELS),
    "smoothed and weighted": ("CrossEntropyLoss", {"label_smoothing": 0.2, "weight": WEIGHTS}, normal(4, 3), LABELS),
    "soft": ("CrossEntropyLoss", {}, normal(4, 3), SOFT),
    "soft sequences": ("CrossEntropyLoss", {"label_smoothing": 0.2, "weight": WEIGHTS}, normal(1, 3, 4), SOFT.T[None]),
    "mse": ("MSELoss", {}, normal(4, 3), normal(3, 4).T),
    "logistic": ("BCEWithLogitsLoss", {}, np.array([-900, -2, 0, 3, 900.0]), np.array([1, 0, 0.3, 1, 0])),
    "classes": ("CrossEntropyLoss", {}, 300 * normal(4, 3), np.array([2, 0, -100, 1])),
    "one example": ("CrossEntropyLoss", {}, normal(3), np.array(2)),
    "masked class": ("CrossEntropyLoss", {}, np.array([[0.5, -np.inf, 2.0]]), np.array([2])),
    "sequences": ("CrossEntropyLoss", {"ignore_index": 1}, normal(2, 3, 4), np.arange(8).reshape(2, 4) % 3),
}


REDUCED = [(name, reduction) for name in LOSSES for reduction in ("mean", "sum", "none")]


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")  # PyTorch's, about KLDivLoss
@pytest.mark.parametrize(("name", "reduction"), [*REDUCED, ("divergence", "batchmean")])
def test_loss_values_and_gradients(name, reduction, mode):
    kind, options, prediction, target = LOSSES[name]

    def run(library, wrap):
        settings = {key: library.tensor(x) if isinstance(x, np.ndarray) else x for key, x in options.items()}
        criterion = getattr(library.nn, kind)(reduction=reduction, **settings)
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
    ("AdamW", (0.05, (0.8, 0.5), 1e-3, 0.1, True)),
    ("Adagrad", (0.1, 0.2, 0.01, 0.3)),
    ("Adadelta", (0.7, 0.8, 1e-3, 0.01)),
    ("Adamax", (0.05, (0.8, 0.9), 1e-3, 0.01)),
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

"""The layers of generators, U-Nets and their kin give PyTorch's numbers, to second order."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn
from tapegrad.nn import functional

torch = pytest.importorskip("torch")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def built(source):
    """A module in both libraries, with the same weights. Or a function, if the source starts with "lambda"."""
    ours, theirs = (eval(source, {**vars(each), "F": each.functional}) for each in (nn, torch.nn))
    if isinstance(ours, nn.Module):
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for parameter in theirs.double().parameters():
            parameter.data = torch.tensor(normal(*parameter.shape))
        ours.double().load_state_dict(theirs.state_dict())
    return ours, theirs


def derivatives(library, layer, *inputs):
    """The results, their gradients, and the gradients of a penalty on those."""
    y = layer(*inputs)
    y, *indices = y if isinstance(y, tuple) else (y,)
    wanted = [x for x in (*inputs, *getattr(layer, "parameters", tuple)()) if x.requires_grad]
    first = library.autograd.grad(((y + 1) ** 3).sum(), wanted, create_graph=True)
    second = library.autograd.grad(sum((g * g).sum() for g in first), wanted)
    return [x.detach() for x in (y, *indices, *first, *second, *getattr(layer, "buffers", tuple)())]


def assert_all_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a.numpy(), b.numpy(), 1e-7, 1e-7, strict=True)


def assert_like_pytorch(source, *arrays):
    found = [
        derivatives(library, layer, *(library.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays))
        for library, layer in zip((tg, torch), built(source))
    ]
    assert_all_same(*found)


LAYERS = {
    "ConvTranspose2d(2, 4, (4, 3), 2, 1, (0, 1), 2)": (2, 2, 3, 2),  # by phases
    "ConvTranspose2d(4, 1, 3, 2, bias=False)": (4, 2, 3),  # by copies
    "ConvTranspose1d(1, 2, 3, 2, 1, 3, dilation=4)": (2, 1, 5),  # no tap reaches every second element
    "Conv3d(1, 2, 2, (1, 1, 2))": (1, 1, 2, 3, 5),
    "GroupNorm(2, 6)": (2, 6, 3, 2),
    "InstanceNorm1d(3, affine=True, track_running_stats=True)": (3, 4),
    "InstanceNorm2d(3, track_running_stats=True).eval()": (2, 3, 2, 2),
    "BatchNorm3d(2, bias=False)": (2, 2, 1, 2, 2),
    "LocalResponseNorm(4, 0.5)": (2, 5, 3),
    "Upsample(scale_factor=(2, 3))": (2, 2, 2, 3),
    "Upsample(scale_factor=1.7, mode='linear')": (2, 2, 5),
    "Upsample(9, mode='nearest-exact')": (2, 2, 5),
    "Upsample(2)": (2, 2, 5),
    "Upsample(3, mode='area')": (2, 2, 5),
    "Upsample((1, 7), mode='bicubic', align_corners=True)": (2, 2, 1, 5),
    "lambda x: F.interpolate(x, (1, 3), mode='bicubic', antialias=True)": (2, 2, 1, 8),
    "MaxPool3d(2, 1, (0, 0, 1), (1, 1, 2), True)": (1, 2, 2, 2, 4),
    "AdaptiveMaxPool1d(2, True)": (2, 5),
    "AdaptiveAvgPool3d((None, 1, 1))": (2, 2, 2, 3),
    "lambda x: MaxUnpool1d(2)(*F.max_pool1d(x, 2, return_indices=True), x.shape)": (2, 2, 5),
    "Sequential(ZeroPad2d((1, 0, -1, 2)), ConstantPad1d(1, 3.0), ReflectionPad2d(2))": (2, 3, 3),
    "Sequential(ReplicationPad3d(1), CircularPad3d((-1, 2, 0, 0, 1, 0)))": (2, 1, 2, 3),
    "Sequential(PixelUnshuffle(2), ChannelShuffle(2), PixelShuffle(2), Unflatten(0, (1, -1)))": (2, 2, 2, 4),
    "Sequential(Unfold(2, (1, 2), 1), Fold((2, 3), 2, (1, 2), 1))": (2, 2, 3),
    "Sequential(Dropout1d(), AlphaDropout()).eval()": (2, 2, 3),
    **dict.fromkeys(["PReLU()", "PReLU(4)", "ReLU6()", "Hardtanh(-2, 1)", "SELU()", "CELU(2.0)", "Mish()"], (2, 4, 3)),
    **dict.fromkeys(["Hardswish()", "LogSigmoid()", "Softsign()", "Tanhshrink()", "Softshrink()"], (2, 4, 3)),
    **dict.fromkeys(["Hardshrink()", "Threshold(0.1, 2)", "GLU(1)", "Softmin(0)", "Softmax2d()"], (2, 4, 3)),
}


@pytest.mark.parametrize("source", LAYERS)
def test_a_layer_matches_pytorch(source):
    assert_like_pytorch(source, 3 * normal(*LAYERS[source]))


A, B, C = normal(3, 4, 5)
SIGNS, LABELS = np.array([1, -1, -1, 1]), np.array([0, 4, 2, 2])
OF_SEVERAL = {
    "Bilinear(5, 5, 2)": (A, B),
    "Bilinear(5, 5, 6, False)": (A, B),
    "CosineSimilarity(-1)": (A[:, None], B),
    "CosineSimilarity()": (A[:, :1], B),
    "PairwiseDistance(3.0, keepdim=True)": (A, B),
    "MarginRankingLoss(0.5)": (A[:, 0], B[:, 0], SIGNS),
    "HingeEmbeddingLoss(reduction='none')": (A[:, 0], SIGNS),
    "CosineEmbeddingLoss(-0.5)": (A, B, SIGNS),
    "TripletMarginLoss(swap=True, reduction='sum')": (A, B, C),
    "lambda x, y: SoftMarginLoss()(x, y * 1.0)": (A[:, 0], SIGNS),
    "MultiLabelSoftMarginLoss()": (A, (B > 0).astype(int)),
    "PoissonNLLLoss(full=True)": (A, np.arange(20).reshape(4, 5)),
    "GaussianNLLLoss(full=True, eps=0.3)": (A, B, C[:, 0] ** 2),
    "lambda theta: F.affine_grid(theta, (2, 1, 3, 2), True)": (normal(2, 2, 3),),
}


@pytest.mark.parametrize("source", OF_SEVERAL)
def test_a_loss_or_a_layer_of_several_inputs_matches_pytorch(source):
    assert_like_pytorch(source, *OF_SEVERAL[source])


FIRST_ORDER = {
    "lambda x, grid: F.grid_sample(x, grid, align_corners=False)": (normal(2, 2, 3, 4), normal(2, 3, 3, 2)),
    "lambda x, grid: F.grid_sample(x, grid, 'nearest', 'border', True)": (normal(2, 2, 3, 4), normal(2, 3, 3, 2)),
    "lambda x, grid: F.grid_sample(x, 2 * grid, 'bilinear', 'reflection', False)": (
        normal(1, 2, 3, 4, 2),
        normal(1, 2, 3, 1, 3),
    ),
    "lambda x: MultiMarginLoss(2)(x, x.argmin(1))": (A,),
    "Hardsigmoid()": (3 * A,),
}


@pytest.mark.parametrize("source", FIRST_ORDER)
def test_where_pytorch_has_just_first_derivatives(source):
    found = []
    for library, layer in zip((tg, torch), built(source)):
        inputs = [library.tensor(x, requires_grad=True) for x in FIRST_ORDER[source]]
        y = layer(*inputs)
        found.append([y.detach(), *library.autograd.grad((y * y).sum(), inputs)])
    assert_all_same(*found)


GENERATOR = """Sequential(
    ConvTranspose2d(2, 4, 4, 2, 1), GroupNorm(2, 4), PReLU(4), Upsample(scale_factor=1.5, mode="bilinear"),
    ReflectionPad2d(1), Conv2d(4, 4, 3, 2), PixelShuffle(2), UpsamplingNearest2d(scale_factor=2),
)"""


def test_one_program_serves_a_changing_batch_size():
    ours, theirs = built(GENERATOR)

    @tg.jit
    def step(x):
        return tg.autograd.grad(ours(x).square().mean(), list(ours.parameters()))

    for count in range(5, 11):
        x = normal(count, 2, 2, 2)
        expected = torch.autograd.grad(theirs(torch.tensor(x)).square().mean(), list(theirs.parameters()))
        assert_all_same(step(tg.tensor(x)), expected)
    assert len(step.programs) <= 3


def test_vmap_gives_each_examples_gradient():
    ours, theirs = built(GENERATOR)
    x = torch.tensor(normal(3, 2, 2, 2), requires_grad=True)
    each = tg.vmap(tg.grad(lambda x: ours(x[None]).square().sum()))(normal(3, 2, 2, 2))
    assert_all_same([each.detach()], torch.autograd.grad(theirs(x).square().sum(), x))


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("amounts", [(2, 2, 3, 3), (0, 2, 3, 0), (1, 0, 0, 1), (-1, 2, 1, -2)], ids=str)
def test_padding_by_copies_up_to_the_whole_axis(mode, amounts):
    assert_like_pytorch(f"lambda x: F.pad(x, {amounts}, {mode!r})", normal(2, 1, 4, 3))


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("first", [0, -1])
def test_many_slices_that_are_picked_twice_get_both_gradients(axis, first):
    index = (slice(None),) * axis + (np.array([[first, 2, 2], [1, 0, 8]]),)
    x, expected = normal(30, 9, 10), np.zeros((30, 9, 10))
    np.add.at(expected, index, 2 * x[index])
    assert_allclose(tg.grad(lambda x: x[index].square().sum())(x), expected)


def test_output_size_picks_the_output_padding():
    layer, x = nn.ConvTranspose1d(1, 1, 3, 2, 1), tg.ones((1, 1, 3))
    assert [layer(x, size).shape[2] for size in ([5], (1, 1, 6))] == [5, 6]
    with pytest.raises(ValueError, match=re.escape("use one from (5,) to (6,)")):
        layer(x, [7])


@pytest.mark.parametrize(("axes", "shape"), [(1, (20, 3)), (2, (4, 5, 2, 2)), (3, (4, 5, 1, 2, 2))])
def test_dropout_of_channels_drops_them_whole(axes, shape):
    channels = getattr(nn, f"Dropout{axes}d")()(tg.ones(shape)).numpy().reshape(20, -1)
    assert (channels == channels[:, :1]).all() and set(channels.flat) == {0, 2}


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    y = nn.AlphaDropout(0.3)(tg.randn(2000)).numpy()
    assert abs(y.mean()) < 0.1 and abs(y.std() - 1) < 0.1 and len(np.unique(y)) < 1500


def test_a_hard_gumbel_softmax_samples_the_softmax_and_has_a_gradient():
    logits = tg.tensor(np.log([[0.2], [0.8]]).repeat(1000, 1), requires_grad=True)
    y = functional.gumbel_softmax(logits, hard=True, dim=0)
    y[0].sum().backward()
    assert set(y.numpy().flat) == {0, 1} and abs(y[0].mean() - 0.2) < 0.05 and logits.grad[0].min() > 0


def test_interpolation_keeps_labels_whole_and_an_infinity_in_its_place():
    labels = functional.interpolate(np.array([[[7, 200]]], "uint8"), 3)
    assert labels.dtype == "uint8" and labels.tolist() == [[[7, 7, 200]]]
    assert functional.interpolate([[[1, np.inf]]], 3, None, "linear", True).tolist() == [[[1, np.inf, np.inf]]]


@pytest.mark.parametrize(("name", "shape", "rest"), [("eye_", (2, 3), ()), ("dirac_", (6, 2, 3, 2), (2,))])
def test_identity_initialisers(name, shape, rest):
    assert_all_same(*([getattr(each.nn.init, name)(each.tensor(normal(*shape)), *rest)] for each in (tg, torch)))


MISTAKES = {
    "ConvTranspose2d(4, 2, 3, 2, output_padding=2)": "output_padding must be less than the stride",
    "ConvTranspose2d(4, 2, 1, padding=2)": "use less padding",
    "ConvTranspose2d(2, 4, 3)": "with 2 channels",
    "GroupNorm(4, 2)": "give the number of groups first",
    "GroupNorm(2, 6)": "put the channels on axis 1",
    "InstanceNorm1d(4)": r"make it \(batch, channels, length\)",
    "Upsample()": "give one of size and scale_factor",
    "Upsample(5, mode='linear')": r"expects an input of shape \(batch, channels, length\)",
    "Upsample(5, align_corners=True)": "no meaning in mode 'nearest'",
    "PixelShuffle(3)": "a multiple of 9",
    "PReLU(3)": "one for each channel",
    "Unflatten(1, (3, -1))": "whose product is 4",
    "lambda x: SoftMarginLoss()(x, 0 * x)": "must be 1 or -1",
    "lambda x: MaxUnpool2d(1)(x, 9 * x.astype(int))": "index 9 lies outside",
}


@pytest.mark.parametrize("source", MISTAKES)
def test_a_mistake_is_explained(source):
    with pytest.raises(ValueError, match=MISTAKES[source]):
        eval(source, dict(vars(nn)))(tg.ones((2, 4, 3, 3)))

"""Every layer of `nn` survives the trip through ONNX Runtime, at several batch sizes."""

import numpy as np
import pytest
from onnx_trips import floats, integers, trip

import tapegrad as tg
from tapegrad import nn


def of(*shapes):
    """Makes a float32 input of each shape, in which "n" stands for the batch size."""
    return lambda n: tuple(floats(*[n if x == "n" else x for x in shape]) for shape in shapes)


def labelled(n):
    return floats(n, 4), integers(4, n)


def chances(n):
    return tuple(1 / (1 + np.exp(floats(n, 4))) for _ in range(2))


def padded_keys(n):
    mask = floats(n, 5) > 0
    mask[0] = True  # a query with no keys
    return floats(n, 3, 4), floats(n, 5, 4), floats(n, 5, 4), mask


def signs(n):
    return np.sign(floats(n))


def pooled(axes):
    pool = getattr(nn, f"MaxPool{axes}d")(2, return_indices=True)
    return lambda n: tuple(x.numpy() for x in pool(floats(n, 2, *[4] * axes)))


def layer(name, *arguments):
    return lambda: getattr(nn, name)(*arguments)


def encoder_layer():
    return nn.TransformerEncoderLayer(4, 2, 8)


def decoder_layer():
    return nn.TransformerDecoderLayer(4, 2, 8, activation="gelu", batch_first=True, norm_first=True)


class Holder(nn.Module):
    """Runs the layers of a container that has no `forward`."""

    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x):
        for layer in self.layers.values() if hasattr(self.layers, "values") else self.layers:
            x = layer(x) if callable(layer) else x * layer
        return x


PADDINGS = [
    ("Zero", "Pad"),
    ("Constant", "Pad", 0.5),
    *[(x, "Gather") for x in ("Reflection", "Replication", "Circular")],
]
LATER = np.triu(np.ones((3, 3), bool), 1)
ROWS, LINES, IMAGES = of(("n", 4)), of(("n", 4, 9)), of(("n", 4, 7, 6))
VOLUMES, PAIRS, SEQUENCES = of(("n", 4, 5, 4, 6)), of(("n", 4), ("n", 4)), of((5, "n", 4))

# The layer, its input, and an operator that the file must have.
CASES = [
    (lambda: nn.Linear(4, 3), ROWS, "Gemm"),
    (lambda: nn.Linear(9, 3, bias=False), LINES, "MatMul"),
    (lambda: nn.MLP([4, 5, 2]), ROWS, "Relu"),
    (lambda: nn.Residual(nn.Linear(4, 4)), ROWS, "Add"),
    (lambda: nn.ResidualBlock(4, 8), ROWS, "Gemm"),
    (lambda: nn.Sequential(nn.Linear(4, 3), nn.Tanh()), ROWS, "Tanh"),
    (lambda: Holder(nn.ModuleList([nn.Linear(4, 3)])), ROWS, "Gemm"),
    (lambda: Holder(nn.ModuleDict({"a": nn.Linear(4, 3)})), ROWS, "Gemm"),
    (nn.Identity, ROWS, "Identity"),
    (nn.Flatten, IMAGES, "Reshape"),
    *[(x, ROWS, "Identity") for x in (nn.Dropout, nn.AlphaDropout)],
    *[
        (x, inputs, "Identity")
        for x, inputs in [(nn.Dropout1d, LINES), (nn.Dropout2d, IMAGES), (nn.Dropout3d, VOLUMES)]
    ],
    (lambda: nn.Bilinear(4, 4, 3), PAIRS, "Add"),
    *[(x, PAIRS, "Sqrt") for x in (nn.CosineSimilarity, nn.PairwiseDistance)],
    (lambda: nn.Embedding(6, 3, padding_idx=1), lambda n: integers(6, n, 5), "Gather"),
    (lambda: nn.EmbeddingBag(6, 3), lambda n: integers(6, n, 5), "Gather"),
    (lambda: Holder(nn.ParameterList([nn.Parameter(floats(4))])), ROWS, "Mul"),
    (lambda: Holder(nn.ParameterDict({"a": nn.Parameter(floats(4))})), ROWS, "Mul"),
    # Activations
    (nn.ReLU, ROWS, "Relu"),
    (lambda: nn.ReLU(inplace=True), ROWS, "Relu"),
    (lambda: nn.LeakyReLU(0.2), ROWS, "LeakyRelu"),
    (lambda: nn.ELU(0.7), ROWS, "Elu"),
    (nn.GELU, ROWS, "Gelu"),
    (lambda: nn.GELU("tanh"), ROWS, "Gelu"),
    (nn.SiLU, ROWS, "Sigmoid"),
    (nn.Sigmoid, ROWS, "Sigmoid"),
    (nn.Tanh, ROWS, "Tanh"),
    (lambda: nn.Softplus(2, 1), ROWS, "Softplus"),
    (lambda: nn.Softmax(1), IMAGES, "Softmax"),
    (lambda: nn.LogSoftmax(-1), LINES, "LogSoftmax"),
    (nn.ReLU6, lambda n: 9 * floats(n, 4), "Clip"),
    (nn.Hardtanh, ROWS, "Clip"),
    (nn.Hardsigmoid, lambda n: 4 * floats(n, 4), "HardSigmoid"),
    (nn.Hardswish, lambda n: 4 * floats(n, 4), "HardSigmoid"),
    (lambda: nn.PReLU(4), IMAGES, "PRelu"),
    (nn.SELU, ROWS, "Elu"),
    (nn.GLU, ROWS, "Sigmoid"),
    *[(x, ROWS, "Softplus") for x in (nn.Mish, nn.LogSigmoid)],
    *[(x, IMAGES, "Softmax") for x in (nn.Softmax2d, lambda: nn.Softmin(2))],
    *[(x, ROWS, "Where") for x in (nn.CELU, nn.Hardshrink, nn.Softshrink, lambda: nn.Threshold(0.1, 3))],
    (nn.Softsign, ROWS, "Abs"),
    (nn.Tanhshrink, ROWS, "Tanh"),
    # Convolution and pooling
    (lambda: nn.Conv1d(4, 6, 4, padding="same", dilation=2, groups=2), LINES, "Conv"),
    (lambda: nn.Conv2d(4, 3, (3, 2), (2, 1), (1, 0), bias=False), IMAGES, "Conv"),
    *[(lambda x=x: nn.Conv2d(4, 3, 3, padding=1, padding_mode=x), IMAGES, "Conv") for x in ("reflect", "circular")],
    (lambda: nn.Conv3d(4, 2, 2, padding=1), VOLUMES, "Conv"),
    (lambda: nn.ConvTranspose1d(4, 6, 3, 2, 0, 1, groups=2), LINES, "ConvTranspose"),
    (lambda: nn.ConvTranspose1d(4, 2, 3, 1, 2, 2, dilation=3, bias=False), LINES, "ConvTranspose"),
    (lambda: nn.ConvTranspose2d(4, 2, (4, 3), 2, 1, (0, 1)), IMAGES, "ConvTranspose"),
    (lambda: nn.ConvTranspose3d(4, 2, 2, 2), VOLUMES, "ConvTranspose"),
    (lambda: nn.MaxPool1d(2, 3, 1, dilation=3, ceil_mode=True), LINES, "MaxPool"),
    (lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGES, "MaxPool"),
    (lambda: nn.AvgPool1d(3, 2, 1, count_include_pad=False), LINES, "AveragePool"),
    (lambda: nn.AvgPool2d(2, ceil_mode=True), IMAGES, "AveragePool"),
    (lambda: nn.AvgPool2d(3, 1, 1, divisor_override=2), IMAGES, "AveragePool"),
    (lambda: nn.AdaptiveAvgPool1d(4), LINES, "Gather"),
    (lambda: nn.AdaptiveAvgPool2d(1), IMAGES, "GlobalAveragePool"),
    (lambda: nn.AdaptiveMaxPool1d(3), LINES, "MaxPool"),
    (lambda: nn.AdaptiveMaxPool2d((3, None)), IMAGES, "MaxPool"),
    (lambda: nn.MaxPool3d(2, return_indices=True), VOLUMES, "MaxPool"),
    (lambda: nn.AvgPool3d(2), VOLUMES, "AveragePool"),
    (lambda: nn.AdaptiveAvgPool3d((1, 2, 3)), VOLUMES, "AveragePool"),
    (lambda: nn.AdaptiveMaxPool3d(2), VOLUMES, "MaxPool"),
    *[(layer(f"MaxUnpool{k}d", 2), pooled(k), "ScatterElements") for k in (1, 2, 3)],
    # Rearranging and padding
    (lambda: nn.PixelShuffle(2), IMAGES, "Transpose"),
    (lambda: nn.PixelUnshuffle(2), of(("n", 1, 4, 6)), "Transpose"),
    (lambda: nn.ChannelShuffle(2), IMAGES, "Transpose"),
    (lambda: nn.Unflatten(1, (2, 2)), LINES, "Reshape"),
    (lambda: nn.Unfold((2, 3), 2, 1, 2), IMAGES, "Gather"),
    (lambda: nn.Fold(4, 2), LINES, "ScatterElements"),
    *[
        (
            layer(f"{kind}Pad{k}d", (2, 1, 0, -1 if k == 2 else 3, 1, 1)[: 2 * k], *rest),
            inputs,
            operator if k == 2 else "Pad",
        )
        for kind, operator, *rest in PADDINGS
        for k, inputs in enumerate([LINES, IMAGES, VOLUMES], 1)
    ],
    # Resizing
    (lambda: nn.Upsample(scale_factor=(3, 2)), IMAGES, "Resize"),
    (lambda: nn.Upsample(13), LINES, "Gather"),
    (lambda: nn.Upsample(5, mode="linear"), LINES, "Resize"),
    (lambda: nn.Upsample((9, 6), mode="bicubic"), IMAGES, "Resize"),
    (lambda: nn.Upsample(scale_factor=1.7, mode="bilinear"), IMAGES, "Gather"),
    (lambda: nn.Upsample((1, 8, 7), mode="trilinear"), VOLUMES, "Resize"),
    (lambda: nn.UpsamplingNearest2d(scale_factor=2), IMAGES, "Resize"),
    (lambda: nn.UpsamplingBilinear2d((10, 4)), IMAGES, "Resize"),
    # Norms
    (lambda: nn.BatchNorm3d(4, bias=False), VOLUMES, "BatchNormalization"),
    (lambda: nn.GroupNorm(2, 4), IMAGES, "InstanceNormalization"),
    (lambda: nn.GroupNorm(1, 4, affine=False), ROWS, "InstanceNormalization"),
    (lambda: nn.InstanceNorm1d(4), LINES, "InstanceNormalization"),
    (lambda: nn.InstanceNorm2d(4, affine=True), IMAGES, "InstanceNormalization"),
    (lambda: nn.InstanceNorm3d(4, track_running_stats=True), VOLUMES, "BatchNormalization"),
    (lambda: nn.BatchNorm1d(4), ROWS, "BatchNormalization"),
    (lambda: nn.BatchNorm1d(4, affine=False), LINES, "BatchNormalization"),
    (lambda: nn.BatchNorm2d(4, eps=0.1), IMAGES, "BatchNormalization"),
    (lambda: nn.BatchNorm2d(4, track_running_stats=False), IMAGES, "Sqrt"),
    (lambda: nn.LayerNorm((7, 6)), IMAGES, "LayerNormalization"),
    (lambda: nn.LayerNorm(4, bias=False), ROWS, "LayerNormalization"),
    (lambda: nn.RMSNorm(9), LINES, "ReduceMean"),
    (lambda: nn.LocalResponseNorm(3, 0.5), IMAGES, "Pow"),
    # Sequences
    (lambda: nn.RNN(4, 3, 2, bidirectional=True), SEQUENCES, "RNN"),
    (lambda: nn.RNN(4, 3, nonlinearity="relu", batch_first=True), of(("n", 5, 4)), "RNN"),
    (lambda: nn.RNN(4, 3, bias=False), SEQUENCES, "RNN"),
    (lambda: nn.GRU(4, 3, 2, bidirectional=True, dropout=0.5), of((5, "n", 4), (4, "n", 3)), "GRU"),
    (lambda: nn.GRU(4, 3, bias=False, batch_first=True), of(("n", 5, 4), (1, "n", 3)), "GRU"),
    (lambda: nn.LSTM(4, 3, 2, bidirectional=True), SEQUENCES, "LSTM"),
    (lambda: nn.LSTM(4, 3, bias=False), lambda n: (floats(5, n, 4), (floats(1, n, 3), floats(1, n, 3))), "LSTM"),
    (lambda: nn.MultiheadAttention(4, 2, batch_first=True), padded_keys, "Softmax"),
    (lambda: nn.MultiheadAttention(4, 2, kdim=2, vdim=6), of((5, "n", 4), (4, "n", 2), (4, "n", 6)), "Softmax"),
    (lambda: nn.RNNCell(4, 3), ROWS, "Gemm"),
    (lambda: nn.GRUCell(4, 4), PAIRS, "Gemm"),
    (lambda: nn.LSTMCell(4, 4), lambda n: (floats(n, 4), PAIRS(n)), "Gemm"),
    (encoder_layer, SEQUENCES, "LayerNormalization"),
    (decoder_layer, of(("n", 3, 4), ("n", 5, 4)), "Gelu"),
    (
        lambda: nn.TransformerEncoder(encoder_layer(), 2),
        lambda n: (floats(5, n, 4), None, padded_keys(n)[3]),
        "Softmax",
    ),
    (lambda: nn.TransformerDecoder(decoder_layer(), 1), lambda n: (*padded_keys(n)[:2], LATER), "Softmax"),
    (lambda: nn.Transformer(4, 2, 1, 1, 8), of((5, "n", 4), (3, "n", 4)), "Softmax"),
    # Losses
    *[(x, PAIRS, "Sub") for x in (nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss)],
    *[(x, chances, "Log") for x in (nn.BCELoss, lambda: nn.KLDivLoss(reduction="batchmean"))],
    (nn.BCEWithLogitsLoss, chances, "Mul"),
    (lambda: nn.CrossEntropyLoss(tg.rand(4, dtype="float32"), ignore_index=1, reduction="sum"), labelled, "LogSoftmax"),
    (nn.NLLLoss, labelled, "Div"),
    (nn.MultiMarginLoss, labelled, "ReduceMean"),
    (nn.CosineEmbeddingLoss, lambda n: (*PAIRS(n), signs(n)), "ReduceMean"),
    (nn.MarginRankingLoss, lambda n: (floats(n), floats(n), signs(n)), "ReduceMean"),
    *[(x, lambda n: (floats(n), signs(n)), "ReduceMean") for x in (nn.HingeEmbeddingLoss, nn.SoftMarginLoss)],
    (nn.TripletMarginLoss, of(*[("n", 4)] * 3), "Sqrt"),
    (nn.GaussianNLLLoss, lambda n: (floats(n, 4), *chances(n)), "Log"),
    *[(x, chances, "Exp") for x in (nn.PoissonNLLLoss, nn.MultiLabelSoftMarginLoss)],
]


def built(make):
    """With uneven weights and statistics, so that none can be left out unnoticed."""
    tg.manual_seed(0)
    layer = make().eval()
    for x in (*layer.parameters(), *layer.buffers()):
        if x.dtype.kind == "f":
            x.data += 0.3 * tg.rand(x.shape, dtype=x.dtype)
    return layer


def name_of(case):
    layer = case[0]()
    return type(layer.layers if type(layer) is Holder else layer).__name__


every_case = pytest.mark.parametrize("case", CASES, ids=name_of)


def test_every_layer_has_a_case():
    found = [getattr(nn, name) for name in nn.__all__]
    layers = {x.__name__ for x in found if isinstance(x, type) and issubclass(x, nn.Module)}
    assert layers - set(map(name_of, CASES)) == {"Module"}


@every_case
def test_in_float32_with_onnxs_own_operator(case):
    make, inputs, operator = case
    exported = trip(built(make), inputs)
    assert operator in exported.ops and not {"If", "Loop"} & set(exported.ops)


@every_case
def test_in_float64_from_an_example_of_one(case):
    def inputs(n):
        return tg.autograd.pytrees.map_leaves(lambda x: x.astype(float) if x.dtype.kind == "f" else x, case[1](n))

    trip(built(case[0]).to("float64"), inputs, (1, 4))


@pytest.mark.parametrize("opset", [11, 13, 17, 23])
def test_other_opsets(opset):
    for make, inputs, operator in CASES[opset % 4 :: 4]:
        if operator == "ScatterElements" and opset < 16:  # it could not add until then
            continue
        assert trip(built(make), inputs, (2, 3), opset_version=opset).model.opset_import[0].version == opset

"""The op table's rows for the layers that enlarge, resample and normalise images."""

import numpy as np

from op_table.core_rows import ROWS, Row, real, whole
from tapegrad.autograd.core.apply import apply
from tapegrad.nn import functional
from tapegrad.nn.layers.convolution_ops import FILTER_GRADIENT
from tapegrad.nn.layers.sliding import Slide


def _conv_transpose1d(x, weight, bias=None, stride=1, padding=0, output_padding=0):
    length = (x.shape[2] - 1) * stride + weight.shape[2] + output_padding
    y = np.zeros((len(x), weight.shape[1], length), x.dtype)
    for i in range(x.shape[2]):
        y[:, :, i * stride : i * stride + weight.shape[2]] += np.einsum("ni,iok->nok", x[:, :, i], weight)
    y = y[:, :, padding : length - padding]
    return y if bias is None else y + bias[:, None]


def _group_norm(x, groups, weight=None, bias=None):
    rows = x.reshape(len(x), groups, -1)
    y = ((rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)).reshape(x.shape)
    return y if weight is None else y * weight[:, None] + bias[:, None]


def _stretched(x):
    places = np.linspace(0, x.shape[2] - 1, 4)
    return np.apply_along_axis(lambda row: np.interp(places, range(len(row)), row), 2, x).astype(x.dtype)


ROWS += [
    Row(
        "conv_transpose1d",
        functional.conv_transpose1d,
        _conv_transpose1d,
        [
            (real(2, 1, 2), real(1, 2, 3), real(2), 2, 1, 1),
            (real(0, 1, 2), real(1, 1, 2)),
            (real(1, 2, 1), real(2, 1, 2)),
        ],
    ),
    Row(
        "filter_gradient",
        lambda x, g: apply(FILTER_GRADIENT, x, g, (Slide(2, 2),), 1),
        lambda x, g: np.einsum("nipk,nop->oik", x[:, :, :4].reshape(1, 1, 2, 2), g),
        [(real(1, 1, 5), real(1, 2, 2))],
    ),
    Row("group_norm", functional.group_norm, _group_norm, [(real(1, 4, 2), 2, real(4), real(4)), (real(2, 1, 3), 1)]),
    Row(
        "interpolate by copies",
        lambda x: functional.interpolate(x, scale_factor=2),
        lambda x: x.repeat(2, 2),
        [(real(1, 2, 2),), (whole(2, 1, 1),)],
    ),
    Row("interpolate", lambda x: functional.interpolate(x, 4, None, "linear", True), _stretched, [(real(1, 2, 3),)]),
]


def _patches(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3))
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), 4 * x.shape[1], -1)


def _folded(x):
    """Two windows of (1, 2), which share the middle of three pixels."""
    return np.stack([x[:, 0, 0], x[:, 1, 0] + x[:, 0, 1], x[:, 1, 1]], 1)[:, None, None]


WIDE = [(4 * real(2, 3),)]
ROWS += [
    Row(
        "pixel_shuffle",
        lambda x: functional.pixel_shuffle(x, 2),
        lambda x: x.reshape(2, 2, 2, 2).transpose(0, 1, 3, 2).reshape(1, 2, 2, 4),
        [(real(1, 8, 1, 2),), (whole(1, 8, 1, 2),)],
    ),
    Row("unfold", lambda x: functional.unfold(x, 2), _patches, [(real(1, 1, 2, 3),)]),
    Row("fold", lambda x: functional.fold(x, (1, 3), (1, 2)), _folded, [(real(2, 2, 2),)]),
    Row("hardtanh", functional.hardtanh, lambda x: x.clip(-1, 1), WIDE),
    Row("hardswish", functional.hardswish, lambda x: x * (x + 3).clip(0, 6) / 6, WIDE),
    Row("hardsigmoid", functional.hardsigmoid, lambda x: (x + 3).clip(0, 6) / 6, WIDE),
    Row("celu", lambda x: functional.celu(x, 2), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), WIDE),
    *[
        Row(
            f"pad by {mode}",
            lambda x, mode=mode: functional.pad(x, (2, 1, 0, 1), mode),
            lambda x, name=name: np.pad(x, [(0, 1), (2, 1)], name),
            [(real(2, 3),), (whole(2, 3),)],
        )
        for mode, name in [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
    ],
    Row("mish", functional.mish, lambda x: x * np.tanh(np.logaddexp(0, x)), WIDE),
]

"""The op table's rows for the layers and losses."""

import numpy as np
import scipy.special

from op_table.core_rows import ROWS, Row, positive, real, whole
from tapegrad.nn import functional


def _windows(x, size, stride, padding, fill=0, dilation=1):
    """Of shape (batch, channels, rows, columns, size, size)."""
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(x, ((size - 1) * dilation + 1,) * 2, (2, 3))
    return windows[:, :, ::stride, ::stride, ::dilation, ::dilation]


def _conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    windows = _windows(x, weight.shape[-1], stride, padding, dilation=dilation)
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups))
    y = np.concatenate([np.einsum("nihwab,oiab->nohw", *pair) for pair in pairs], 1)
    return y if bias is None else y + bias[:, None, None]


def _attention(query, key, value, mask=None, dropout=0.0, is_causal=False):
    scores = query @ key.mT / query.shape[-1] ** 0.5
    is_seen = np.tri(*scores.shape[-2:], dtype=bool) | (not is_causal)
    return scipy.special.softmax(np.where(is_seen, scores, -np.inf), -1) @ value


POOLS = [(real(1, 2, 2, 4), 2, 2, 0), (real(1, 1, 3, 3), 2, 1, 1), (real(0, 1, 2, 2), 2, 2, 0)]
ROWS += [
    Row(
        "conv2d",
        functional.conv2d,
        _conv2d,
        [
            (real(2, 1, 3, 2), real(2, 1, 2, 2), real(2)),
            (real(1, 2, 3, 2), real(2, 1, 2, 2), None, 2, 3, 2, 2),
            (real(0, 1, 2, 2), real(1, 1, 2, 2)),
        ],
    ),
    Row("max_pool2d", functional.max_pool2d, lambda *args: _windows(*args, fill=-np.inf).max((4, 5)), POOLS),
    Row("avg_pool2d", functional.avg_pool2d, lambda *args: _windows(*args).mean((4, 5)), POOLS),
    Row(
        "nn.functional.pad",
        lambda x: functional.pad(x, (1, -1, 0, 2), value=3),
        lambda x: np.pad(x, [(0, 2), (1, 0)], constant_values=3)[:, :-1],
        [(real(2, 3),), (whole(1, 2),)],
    ),
    Row("embedding", functional.embedding, lambda ids, x: x[ids], [(whole(2, 3), real(5, 2)), (whole(), real(5, 1))]),
    Row(
        "scaled_dot_product_attention",
        functional.scaled_dot_product_attention,
        _attention,
        [(real(2, 1, 2), real(3, 2), real(2, 3, 1)), (real(2, 2), real(2, 3, 2), real(3, 1), None, 0.0, True)],
    ),
]


def _batch_norm(x):
    axes = (0, *range(2, x.ndim))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def _huber(a, b):
    return np.where(abs(a - b) < 1, (a - b) ** 2 / 2, abs(a - b) - 0.5).mean()


PROBABILITIES = [(positive(2, 3) / 2, positive(2, 3) / 2), (np.asarray(0.5), np.asarray(0.25))]
ROWS += [
    Row("elu", functional.elu, lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), [(real(2, 3), 0.5)]),
    Row("dropout", lambda x: functional.dropout(x, 1e-300), lambda x: x, [(real(2, 3),), (real(),)]),
    Row("silu", functional.silu, lambda x: x * scipy.special.expit(x), [(real(2, 3),), (real(),)]),
    Row(
        "batch_norm",
        lambda x: functional.batch_norm(x, None, None, training=True),
        _batch_norm,
        [(real(4, 2),), (real(2, 2, 2),)],
    ),
    Row(
        "rms_norm",
        lambda x, weight: functional.rms_norm(x, 3, weight, 0.1),
        lambda x, weight: x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * weight,
        [(real(2, 3), real(3))],
    ),
    Row("huber_loss", functional.huber_loss, _huber, [(real(2, 3), real(2, 3)), (real(), real())]),
    Row(
        "binary_cross_entropy",
        functional.binary_cross_entropy,
        lambda p, y: -(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(),
        PROBABILITIES,
    ),
    Row("kl_div", functional.kl_div, lambda logs, y: (y * (np.log(y) - logs)).mean(), PROBABILITIES),
]

"""Rows for the ops that only PyTorch's spellings use."""

import numpy as np

import tapegrad as tg
from op_table.core_rows import ROWS, Row, real, row, whole


def _leaders(x, k, axis, largest):
    return np.take(np.argsort(-x if largest else x, axis, kind="stable"), range(k), axis)


row("amax", [(real(2, 3), 1)])
row("amin", [(real(2, 3), 0)])
ROWS.append(
    Row(
        "leaders",
        lambda *args: tg.topk(*args).indices,
        _leaders,
        [
            (real(2, 5), 3, 1, True),
            (real(4, 2), 1, 0, True),
            (whole(7), 4, 0, False),
            (real(400, 3), 5, 0, True),
            (real(2, 600), 2, -1, False),
            (whole(2, 600), 3, 1, True),
        ],
    )
)

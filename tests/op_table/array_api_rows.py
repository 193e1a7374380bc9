"""The op table's rows for counts, windows, polynomials and the Array API standard's additions to NumPy."""

import numpy as np

from op_table.core_rows import positive, real, row, truth, whole
from op_table.linalg_rows import linalg, matrices
from op_table.numpy_rows import GAPS, MASK, joined, keywords

row("bincount", [([0, 3, 0], real(3)), (np.array([2, 0, 2]), real(3), 4), (np.array([1, 1], "uint8"), None, 2)])
row(
    "sliding_window_view",
    [(real(4), 3), (real(3, 4), (2, 2)), (real(2, 4), (2, 2), (-1, 1))],
    reference=np.lib.stride_tricks.sliding_window_view,
)
row("vander", [(np.array([0, 1.5, -1]),), (whole(2), 3, True), (real(2), 0)])

_POINTS = np.array([-1.0, -0.25, 0.5, 1.25])
row("polyfit", [(_POINTS, real(4), 2), (_POINTS, real(4, 2), 1, None, False, positive(4))])
row("polyfit", [(_POINTS, real(4), 1, None, False, None, True)], joined)

for name in ("cumulative_sum", "cumulative_prod"):
    row(name, [(real(2, 2),), (whole(0, 2),)], keywords(axis=0, include_initial=True))
for name in ("left_shift", "right_shift"):
    row(name, [(np.array([-128, -3, 127], "int8"), np.array([[0], [3], [7], [9]], "int8")), (5, whole(2))])
row("nextafter", [(real(2), np.array([[np.inf], [0]])), (real(2), 0)])

for name in ("var", "std"):
    row(name, [(real(2, 3), 1), (whole(2, 3),)], keywords(where=MASK, correction=0.5))
row("std", [(real(2, 3), 1)], lambda f, x, axis: f(x, axis, mean=x[:, :1] / 2))
for name in ("any", "all"):
    row(name, [(truth(2, 3), 1)], keywords(where=MASK))
_SOME = np.array([True, True, False, True])
for name in ("nansum", "nanprod", "nanmax", "nanmin"):
    row(name, [(GAPS, 1)], keywords(where=_SOME, initial=0.5))
for name in ("nanmean", "nanvar", "nanstd"):
    row(name, [(GAPS, 1)], keywords(where=_SOME))

linalg("cross", [(real(3, 2), real(3, 1))], keywords(axis=-2))
linalg("outer", [(real(2), whole(3))])
linalg("diagonal", [(real(2, 2, 3),)], keywords(offset=1))
linalg("trace", [(real(2, 2, 3),)])
linalg("cond", [(matrices(3, 2),), (matrices(2, 2, 2), "fro")])
linalg("matrix_rank", [(np.array([[[1.0, 2], [2, 4]], [[1, 0], [0, 1e-3]]]),), (real(2),)])

"""The op table's rows for NumPy's and SciPy's functions beyond the core."""

import numpy as np
import scipy.special

import tapegrad as tg
from op_table.core_rows import (
    AXES,
    ONE_AXIS,
    ROWS,
    SPECIAL,
    Row,
    one,
    positive,
    real,
    reduction,
    row,
    truth,
    two,
    whole,
)
from tapegrad.autograd.ops.publish import FUNCTIONS


def floats(make):
    return [(make(2, 3),), (make(),), (make(0, 2),), (float(make()),)]


def fraction(*shape):
    return np.asarray(positive(*shape) / 2)


def pairs(make):
    """NumPy takes these functions of small integers to float16, which no tensor holds."""
    return [sample for sample in two(make) if getattr(sample[0], "dtype", None) != "uint8"]


def joined(f, *args):
    """All the results of a function as one array, with their shapes at the end."""
    parts = f(*args)
    return np.concatenate([*parts, [n for part in parts for n in part.shape]], axis=None, dtype=parts[0].dtype)


def written(f, x, *args):
    x = tg.array(x) if f in FUNCTIONS.values() else x.copy()
    f(x, *args)
    return x


def keywords(**given):
    return lambda f, *args: f(*args, **given)


# Elementwise

row("tan", one(lambda *shape: np.asarray(real(*shape) * 0.75)))  # away from its poles
for name in "sinh cosh arctan arcsinh sinc deg2rad rad2deg exp2 cbrt reciprocal fabs".split():  # noqa: SIM905
    row(name, one(real))
for name in "ceil trunc rint signbit conjugate real imag real_if_close angle".split():  # noqa: SIM905
    row(name, one(real))
for name in ("arcsin", "arccos", "arctanh"):
    row(name, floats(lambda *shape: np.asarray(real(*shape) / 2)))
for name in ("log2", "log10"):
    row(name, one(positive))
row("arccosh", floats(lambda *shape: np.asarray(positive(*shape) + 1)))
row("sinc", [(np.array([0, 1e-9, 0.02, -0.15, 0.17]),)])
for name in ("hypot", "arctan2", "logaddexp", "logaddexp2", "copysign", "heaviside"):
    row(name, pairs(real))
row("logaddexp", [(np.array([0.5, -1.0]), np.array([0.5, -1.0]))])
row("heaviside", [(whole(4) - 2, real(4))])
for name in ("fmod", "fmax", "fmin"):
    row(name, two(real))
row("float_power", two(positive))
row("divmod", [(real(3), real(2, 1)), (whole(3), 2)], joined)
row("modf", [(real(3),), (whole(2),)], joined)
row("round", [(real(3),), (real(3), 1), (real(3) * 100, -1), (whole(3) * 7, -1), (whole(2), 1)])
row("nan_to_num", [(SPECIAL,), (whole(2),)], keywords(nan=1, posinf=2, neginf=-3))
row("isclose", [(SPECIAL, SPECIAL[:, None]), (real(3), real(3), 0.5, 0.5), (SPECIAL, SPECIAL, 0, 0, True)])

for name in ("erfc", "ndtr", "log_ndtr", "log_expit"):
    row(name, one(real), reference=getattr(scipy.special, name))
for name in ("gamma", "gammaln", "digamma"):
    row(name, [*one(positive), (np.array([-0.4, -2.6]),)], reference=getattr(scipy.special, name))
for name in ("logit", "ndtri", "erfinv"):
    row(name, floats(fraction), reference=getattr(scipy.special, name))
for name in ("xlogy", "xlog1py"):
    row(name, [*two(positive)[:5], (np.zeros(2), positive(2))], reference=getattr(scipy.special, name))
row("xlogy", [(2, positive(3)), (real(), 0.75), (whole(3), 1.5)], reference=lambda a, b: a * (np.log(b + 0 * a)))
row("log_ndtr", [(np.array([-30, -10.5, -9.5, 0, 6]),)], reference=scipy.special.log_ndtr)
row(
    "polygamma",
    [(0, positive(3)), (2, positive() + 1)],
    reference=lambda n, x: scipy.special.polygamma(n, x).astype(x.dtype),
)

# Reductions and scans

MASK = np.array([True, False, True])
GAPS = np.where([[1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 1]], real(3, 4), np.nan)
for name in ("sum", "prod", "mean", "var", "std", "cumsum", "cumprod", "nansum", "nanmean"):
    row(name, [(real(2, 3), 1, "float32"), (whole(3), 0, "float64")])
for name in ("sum", "prod", "cumsum"):
    row(name, [(whole(3), 0, "int32"), (truth(3), 0, "bool")])
for name in ("sum", "prod", "max", "min"):
    row(name, [(real(2, 3), 1), (whole(3),), (real(0, 3), 0)], keywords(where=MASK, initial=1))
row("mean", [(real(2, 3), 1), (whole(2, 3),)], keywords(where=MASK))
for name in ("count_nonzero", "ptp", "median"):
    row(name, AXES, reduction)
row("average", AXES[:4], reduction)
for name in ("nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin"):
    row(name, [(GAPS,), (GAPS, 0), (GAPS, -1, True), (whole(4), 0)], reduction)
row("nanvar", [(GAPS, 1)], keywords(ddof=1))
row("average", [(real(3), None, positive(3)), (real(3, 2), 0, positive(3)), (real(2, 1, 3), (2, 0), positive(3, 2))])
row("quantile", [(real(5), 0.3), (real(4, 2), [0, 0.5, 0.9], 0), (whole(2, 2, 2), 1.0, (0, 2))])
row("percentile", [(real(5), 30), (real(2, 4), [25, 75], 1)], keywords(keepdims=True))
for name in ("cov", "corrcoef"):
    row(name, [(real(2, 4),), (real(4),), (real(3), real(3)), (real(4, 2), None, False)])
row("cov", [(real(2, 3), None, True, True), (real(4), None, True, False, 2)])
for name in ("cumsum", "cumprod"):
    row(name, [*(sample[:2] for sample in ONE_AXIS), (real(),), (real(0),), (whole(3, dtype="int32"),), (truth(3),)])
row("cumprod", [(np.array([3.0, 0, 0.5, 0, 2]),), (np.array([[1.5, -1, 0, 2]]).T, 0)])

# Sorting and selecting

for name in ("sort", "argsort"):
    row(name, [(real(2, 3),), (real(3, 2), 0), (real(2, 2), None), (real(0),), (whole(6), 0, "stable")])
row("partition", [(real(5), 2), (real(2, 4), 1)], lambda f, x, k: f(x, k)[..., k])
row("argpartition", [(real(5), 2), (real(2, 4), -1)], lambda f, x, k: f(x, k)[..., k])
_TABLE = np.array([-1.5, 0, 0, 2, np.inf, np.nan])
row("searchsorted", [(_TABLE, SPECIAL), (_TABLE, SPECIAL, "right"), (real(0), real(2)), ([3, 1], 2, "left", [1, 0])])
row("take", [(real(2, 3), [0, -1, 0]), (real(5, 2), whole(2, 2), 0), (real(2, 3), 1, -1), (real(2), [])])
for mode in ("wrap", "clip"):
    row("take", [(real(3), np.array([-4, 1, 7]))], keywords(mode=mode))
row("take_along_axis", [(real(2, 5), whole(2, 3), 1), (real(5, 2), whole(1, 1), 0), (real(2, 3), whole(2), None)])
row("choose", [(np.array([1, 0, 1]), real(3), real())], lambda f, x, *choices: f(x, choices))
row("select", [(real(4), real(4))], lambda f, a, b: f([a > 0, b > 0], [a, b], -1.0))
row("compress", [([True, False, True], real(3, 2), 0), ([0, 1], real(2, 2))], lambda f, c, *rest: f(c, *rest))
row("delete", [(real(4), 1), (real(2, 4), [0, -1], 1), (real(2, 2), slice(1, 3))])
row("insert", [(real(3), 1, real()), (real(3), [0, 3], real(2)), (real(2, 2), 1, real(2), 1), (real(2), -1, real(2))])
row("put", [(real(2, 3), [0, 5, 2], real(2)), (real(3), 7, real(), "clip")], written)
row("put_along_axis", [(real(2, 5), whole(2, 1), real(2, 1), 1), (real(2, 3), np.array([4]), 2.0, None)], written)
row("fill_diagonal", [(real(3, 2), real()), (real(3, 3), real(2)), (real(2, 2, 2), 1)], written)
row("copyto", [(real(2, 3), real(3))], written)

# Shapes

row("reshape", [(real(2, 3), (3, -1), "F"), (real(2, 3), 6, "C")])
row("ravel", [(real(2, 3), "F")])
row("matrix_transpose", [(real(2, 1, 3),)])
row("rollaxis", [(real(2, 1, 3), 2), (real(2, 1, 3), 0, 3), (real(2, 1, 3), 0, -1)])
for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    row(name, [(real(),), (real(2),), (real(2, 3),), (real(1, 2, 1, 1),)])
row("broadcast_arrays", [(real(2, 1), real(3))], joined)
for name in ("split", "array_split", "vsplit", "hsplit", "dsplit"):
    row(name, [(real(2, 2, 2), 2), (real(2, 1, 3), [1, 5])], joined)
row("array_split", [(real(5), 3), (real(1, 2), 3, -1)], joined)
row("unstack", [(real(2, 3),), (real(2),)], joined)
row("meshgrid", [(real(2), real(3)), (real(2),), (real(2), real(1), real(2))], joined)
for options in ({"indexing": "ij"}, {"sparse": True}):
    row("meshgrid", [(real(2), real(3))], lambda f, a, b, options=options: joined(lambda: f(a, b, **options)))
row("append", [(real(2, 2), real()), (real(1, 2), whole(2, 2), 0)])
row("block", [(real(2, 2), real(2, 1), real(3))], lambda f, a, b, c: f([[a, b], [c]]))
row("flip", [(real(2, 3),), (real(2, 3), -1), (real(),), (real(0, 2), (0, 1))])
for name in ("flipud", "fliplr"):
    row(name, [(real(2, 3),)])
row("rot90", [*[(real(2, 3), k) for k in range(-1, 3)], (real(2, 1, 3), 1, (2, 0))])
row("roll", [(real(2, 3), 2), (real(2, 3), -4, 1), (real(2, 3), (1, 1), (0, 1)), (real(3), (1, 1), 0), (real(0), 1)])
row("tile", [(real(2), 2), (real(2), (2, 1, 2)), (real(2, 2), 2), (real(), 3), (real(2), 0)])
row("repeat", [(real(2, 2), 2), (real(2, 2), 2, 0), (real(2, 3), [2, 0, 1], -1), (real(), 2), (whole(2), 0)])
row("pad", [(real(2), 1), (real(2, 2), ((0, 1), (2, 0))), (whole(2), (0, 0)), (real(0), 2)])
row("pad", [(real(3, 1), (1, 4), mode) for mode in ("edge", "reflect", "symmetric", "wrap")])
row("pad", [(real(2), real()), (real(1, 2), real(2, 2))], lambda f, x, values: f(x, 1, constant_values=values))
for name in ("diagonal", "trace"):
    row(name, [(real(2, 3),), (real(3, 3), -1), (real(2, 2, 3), 1, 0, 2), (real(2, 2, 2), 0, 2, 1), (whole(2, 2), 5)])
for name in ("diag", "diagflat", "tril", "triu"):
    row(name, [(real(2),), (real(2), -1), (real(2, 2), 1), (whole(3, 2), -1), (truth(2, 2),), (real(0),)])
row("tril", [(real(2, 2, 3),)])
_FLAGGED = [(real(2), True), (real(), False), (real(), np.True_)]
ROWS.append(Row("getitem", lambda x, flag: x[flag], lambda x, flag: x[flag], _FLAGGED))

# Sampled curves

_POINTS = np.array([-1.0, -0.25, 0.125, 1.25])
row("diff", [(real(4),), (real(4, 2), 2, 0), (real(2, 2), 1, -1, real(), real(2, 1)), (truth(4),), (real(2), 0)])
row("gradient", [(real(2),), (real(4), 0.5), (real(4), _POINTS), (whole(4), positive())])
row("gradient", [(real(3, 2), 2.0), (real(4, 2), _POINTS)], keywords(axis=0, edge_order=2))
row("gradient", [(real(2, 3),), (real(2, 4), 0.5, _POINTS)], joined)
row("trapezoid", [(real(4),), (real(4, 2), _POINTS, 1.0, 0), (real(2, 3), real(2, 3)), (whole(3), None, positive())])
row(
    "interp",
    [
        (real(2, 3), _POINTS, real(4)),
        (np.array([-2, 0.5, 2]), _POINTS, real(4), real(), 3.0),
        (real(3), np.zeros(1), real(1)),
        (real(), [0, 1], whole(2)),
        (real(3) * 2, _POINTS, real(4), None, None, 3),
    ],
)
for name in ("convolve", "correlate"):
    for mode in ("full", "same", "valid"):
        row(name, [(real(4), real(2), mode), (real(2), real(3), mode), (whole(4), whole(4), mode)])
row("polyval", [(real(3), real(2, 2)), (whole(2), real()), (real(0), real(2))])

# Creation

for name in ("zeros", "ones", "identity"):
    row(name, [(2,), (2, "int32")])
row("empty", [((2, 1),)], reference=np.zeros)
row("full", [((2, 2), real()), (2, 3), ((2, 2), real(2))])
row("eye", [(2,), (2, 3, 1, "float32")])
row("arange", [(3,), (1, 2, 0.25)])
row("logspace", [(0, 1, 3), (real(), real(), 3, False, 2.0)])
row("ones_like", [(whole(2),)], keywords(shape=(1, 3)))

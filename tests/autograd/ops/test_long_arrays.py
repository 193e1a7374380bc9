"""Scans, products, sorting and searching, on arrays that are large enough for their native kernels and for threads."""

import tracemalloc

import numpy as np
import pytest

import tapegrad as tg

LAYOUTS = [
    ((70_001,), 0),
    ((301, 150), 1),
    ((301, 150), 0),
    ((2000, 19), 0),
    ((3, 900, 2), 1),
    ((2, 40, 521), 1),
    ((37, 65, 17), 1),
    ((5000, 1), 1),
]
VIEWS = [
    lambda x: x,
    lambda x: np.flip(x),
    lambda x: np.flip(x, 0),
    lambda x: np.stack([x, x], -1)[..., 0],
    lambda x: np.broadcast_to(x[:1], x.shape),
    lambda x: np.transpose(np.reshape(x, x.shape[::-1])),
]
every_layout = pytest.mark.parametrize(("shape", "axis"), LAYOUTS, ids=str)


def awkward(shape, dtype):
    """Full of ties and of neighbours that differ in their last bit alone, with both zeros and both signs of NaN."""
    random = np.random.default_rng(0)
    if dtype == "bool":
        return random.random(shape) < 0.5
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        return random.choice(np.array([info.min, info.min + 1, 0, 1, 2, info.max - 1, info.max], dtype), shape)
    sizes = np.array([0, 1, 2.5, *random.random(20)], dtype)
    neighbours = np.nextafter(sizes if tg.backends.current() == "numpy" else sizes[1:], 9)  # a GPU rounds 0's to 0
    sizes = np.concatenate([sizes, neighbours, np.array([np.inf, np.nan], dtype)])
    return random.choice(np.concatenate([sizes, -sizes]), shape)


@every_layout
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32"])
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_scans_are_numpys_to_the_bit(name, dtype, shape, axis):
    x = np.random.default_rng(0).uniform(0.999, 1.001, shape)
    x = (x if "float" in dtype else 1e4 * x).astype(dtype)
    for view in VIEWS:
        result = getattr(tg, name)(view(tg.Tensor(x, device="cpu")), axis).numpy()
        np.testing.assert_array_equal(result, getattr(np, name)(view(x), axis), strict=True)


def test_a_running_sum_keeps_negative_zeros():
    assert np.signbit(tg.cumsum(np.full(5000, -0.0)).numpy()).all()


def with_zeros(shape, axis):
    """Factors whose lines have no zero, one, or several."""
    random = np.random.default_rng(0)
    return np.where(random.random(shape) < 1 / shape[axis], 0, random.uniform(0.99, 1.01, shape))


@every_layout
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "prod"])
def test_gradients_are_exact_at_zeros(name, shape, axis, mode):
    x, random = with_zeros(shape, axis), np.random.default_rng(1)
    weights = random.uniform(-1, 1, getattr(np, name)(x, axis).shape)
    gradient = mode(tg.grad(lambda x, weights: (getattr(tg, name)(x, axis) * weights).sum()))(x, weights)
    places = [0, x.size - 1, *random.integers(x.size, size=8), *np.flatnonzero(x == 0)[:8]]
    for place in places:  # each function is linear in any one element
        low, high = x.copy(), x.copy()
        low.flat[place], high.flat[place] = 0, 1
        expected = np.sum((getattr(np, name)(high, axis) - getattr(np, name)(low, axis)) * weights)
        assert gradient.flat[place] == pytest.approx(expected, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("name", ["cumprod", "prod"])
def test_recorded_and_mapped_gradients_are_the_same(name):
    x = with_zeros((20, 300), 1)
    gradient = tg.grad(lambda x: getattr(tg, name)(x, -1).sum())
    recorded, _ = tg.vjp(gradient, x)
    np.testing.assert_allclose(recorded, gradient(x), rtol=1e-12)
    np.testing.assert_allclose(tg.vmap(gradient)(x), gradient(x), rtol=1e-12)


@every_layout
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "uint8"])
def test_argsort_is_stable(dtype, shape, axis):
    for x in awkward(shape, dtype), np.random.default_rng(0).uniform(0, 200, shape).astype(dtype):
        for view in VIEWS:
            result = tg.argsort(view(tg.Tensor(x)), axis).numpy()
            np.testing.assert_array_equal(result, view(x).argsort(axis, kind="stable"), strict=True)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [0, 1, 2, 7, 64, 1000])
@pytest.mark.parametrize(
    "dtypes", ["float32 float32", "float32 float64", "int64 int64", "uint8 uint8", "int32 float64", "bool bool"]
)
def test_searchsorted(dtypes, length, side):
    kind, sought = dtypes.split()
    table, values = np.sort(awkward(length, kind)), awkward((83, 121), sought)
    result = tg.searchsorted(tg.Tensor(table), tg.Tensor(values).T, side).numpy()
    np.testing.assert_array_equal(result, table.searchsorted(values.T, side), strict=True)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_margin_may_be_longer_than_its_axis(mode, length):
    x = np.arange(3.0 * length).reshape(3, length)
    for widths in [(13, 0), (4, 11)]:
        assert tg.pad(x, widths, mode).tolist() == np.pad(x, widths, mode).tolist()


@pytest.mark.parametrize("least", [0, -50])
def test_many_elements_are_picked_by_their_rows_and_columns(least):
    x, columns = np.arange(3000.0).reshape(60, 50), np.random.default_rng(0).integers(least, 50, (60, 70))
    assert tg.take_along_axis(x, columns, 1).tolist() == np.take_along_axis(x, columns, 1).tolist()
    columns[3, 3] = 50  # in the flattened array, there is such a place
    with pytest.raises(IndexError):
        tg.take_along_axis(tg.tensor(x, device="cpu"), columns, 1)


def test_isin_does_not_compare_every_pair():
    elements, table = np.random.default_rng(0).integers(0, 10_000, (2, 4000))
    tg.isin(elements, table)  # which compiles
    tracemalloc.start()
    found = tg.isin(elements, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == np.isin(elements, table).tolist()
    assert peak < 4000**2 / 4

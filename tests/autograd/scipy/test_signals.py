"""`scipy.signal` against SciPy's: every option, each way of computing a convolution, gradients and bad input."""

import itertools

import numpy as np
import pytest
import scipy.signal

import tapegrad as tg
from tapegrad.scipy import signal

MODES = ("full", "same", "valid")


def normal(*shape, dtype=float):
    random = np.random.default_rng([len(shape), *shape])
    x = random.normal(size=shape)
    return (x + 1j * random.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def assert_close(found, expected, tolerance=1e-10):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    found = tg.asarray(found).numpy()
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max(initial=1))


def assert_like_scipy(name, *arguments, **options):
    assert_close(getattr(signal, name)(*arguments, **options), getattr(scipy.signal, name)(*arguments, **options))


@pytest.mark.parametrize("name", ["convolve", "correlate", "fftconvolve"])
@pytest.mark.parametrize("dtype", [float, complex])
def test_modes_with_odd_and_even_lengths_in_either_order(name, dtype):
    pairs = [((m,), (n,)) for m, n in itertools.product((1, 4, 5), (1, 2, 7))] + [((4, 5), (2, 3)), ((2, 1), (3, 4))]
    for (a, b), how in itertools.product(pairs, MODES):
        assert_like_scipy(name, normal(*a, dtype=dtype), normal(*b, dtype=dtype) + 1, how)


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
def test_the_boundaries_of_images(name, boundary):
    for kernel, how in itertools.product([(1, 1), (2, 3), (3, 2), (4, 5)], MODES):
        assert_like_scipy(name, normal(4, 5), normal(*kernel) + 1, how, boundary, 0.5)


@pytest.mark.parametrize(
    ("a", "b", "axes"), [((3, 6), (1, 2), 1), ((1, 6), (4, 3), -1), ((5, 2, 4), (2, 2, 3), (2, 0))]
)
def test_other_axes_broadcast(a, b, axes):
    for how in MODES:
        assert_like_scipy("fftconvolve", normal(*a), normal(*b), how, axes)


@pytest.mark.parametrize(
    ("a", "b", "how", "method"),
    [
        ((20_000,), (5,), "same", "auto"),
        ((900,), (100,), "full", "direct"),
        ((40, 50), (3, 3), "valid", "auto"),
        ((3000,), (2500,), "same", "auto"),
        ((60, 50), (90, 80), "full", "fft"),
    ],
)
def test_long_signals_and_their_gradients(a, b, how, method, mode):
    x, kernel = normal(*a), normal(*b)
    expected = scipy.signal.convolve(x, kernel, how)
    weights = normal(*expected.shape) + 1

    def loss(x, kernel):
        y = signal.convolve(x, kernel, how, method)
        return (y * weights).sum(), y

    (by_x, by_kernel), y = mode(tg.grad(loss, (0, 1), has_aux=True))(x, kernel)
    assert_close(y, expected)
    # The loss is linear in each, so a gradient times any other operand is the loss at that operand.
    assert_close((by_x * x**2).sum(), (scipy.signal.convolve(x**2, kernel, how) * weights).sum())
    assert_close((by_kernel * kernel**2).sum(), (scipy.signal.convolve(x, kernel**2, how) * weights).sum())


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("taps", [3, 2500])
def test_vmap_over_signals_or_kernels(axes, taps):
    a, b = normal(2, 3000), normal(2, taps)
    pairs = [(a[i * (axes[0] == 0)], b[i * (axes[1] == 0)]) for i in range(2)]
    found = tg.vmap(signal.convolve, axes)(*[x if axis == 0 else x[0] for x, axis in zip((a, b), axes)])
    assert_close(found, np.stack([scipy.signal.convolve(*pair) for pair in pairs]))


def test_dtypes_follow_scipy():
    assert signal.convolve(normal(5, dtype="float32"), normal(2, dtype="float32")).dtype == np.float32
    large = np.random.default_rng(0).integers(2**26, size=3000)
    assert np.array_equal(signal.convolve(large, large[1:]).numpy(), np.convolve(large, large[1:]))
    assert signal.lfilter([1], [2], [1, 2]).tolist() == [0.5, 1]


def test_a_direct_sum_keeps_a_nan_local():
    x = normal(3000)
    x[10] = np.nan
    assert np.isnan(signal.convolve(x, normal(2500), method="direct").numpy()).sum() == 2500


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("forward", "back"), [(1, 1), (4, 1), (1, 3), (2, 4), (5, 2)])
def test_filters_along_each_axis_with_a_state(forward, back, dtype):
    b, a, order = normal(forward, dtype=dtype), np.r_[2, normal(back - 1, dtype=dtype) / 4], max(forward, back) - 1
    x = normal(2, 9)
    for axis, state in [(0, normal(order, 9)), (-1, normal(2, order)), (1, normal(1, order))]:
        assert_like_scipy("lfilter", b, a, x, axis)
        if order:
            assert_like_scipy("lfilter", b, a, x, axis, state)


def test_a_signal_may_be_filtered_in_pieces(mode):
    (b, a), x = scipy.signal.butter(3, 0.2), normal(40)

    @mode
    def in_pieces(x):
        first, state = signal.lfilter(b, a, x[:2], zi=np.zeros(3))
        return tg.concatenate([first, signal.lfilter(b, a, x[2:], zi=state)[0]])

    assert_close(in_pieces(x), scipy.signal.lfilter(b, a, x))


def test_the_other_filters():
    (b, a), sections, x = scipy.signal.butter(2, 0.3), scipy.signal.butter(5, 0.3, output="sos"), normal(30, 2)
    assert_like_scipy("lfilter_zi", 2 * b, 2 * a)
    assert_like_scipy("sosfilt", sections, x, 0)
    assert_like_scipy("sosfilt", sections, x, 0, normal(3, 2, 2))
    for padtype, padlen in itertools.product(["odd", "even", "constant", None], [None, 0, 29]):
        assert_like_scipy("filtfilt", b, a, x, 0, padtype, padlen)


def test_the_gradient_of_a_long_filter(mode):
    given = [*scipy.signal.butter(2, 0.2), normal(3, 5000)]
    gradients = mode(tg.grad(lambda *given: (signal.lfilter(*given) ** 2).sum(), (0, 1, 2)))(*given)
    for i, gradient in enumerate(gradients):
        step = normal(*given[i].shape)
        moved = [x + 1e-20j * step if j == i else x for j, x in enumerate(given)]  # a complex step has no cancellation
        assert_close((gradient * step).sum(), (scipy.signal.lfilter(*moved) ** 2).sum().imag * 1e20)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: signal.convolve(normal(3), normal(2, 2)), "as many axes"),
        (lambda: signal.convolve([], [1.0]), "not empty"),
        (lambda: signal.convolve([1.0], [1.0], "middle"), "convolve: .*mode"),
        (lambda: signal.correlate(normal(2, 3), normal(3, 2), "valid"), "correlate: in mode 'valid'"),
        (lambda: signal.fftconvolve(normal(2, 3), normal(3, 2), axes=1), "without the axes"),
        (lambda: signal.convolve2d(normal(3), normal(3)), "two matrices"),
        (lambda: signal.convolve2d(normal(3, 3), normal(2, 2), boundary="edge"), "boundary"),
        (lambda: signal.lfilter([1], [0, 1], normal(3)), r"a\[0\] is 0"),
        (lambda: signal.lfilter([], [1], normal(3)), "one or more coefficients"),
        (lambda: signal.lfilter([1], [1, 1], normal(3), zi=[0, 0]), r"give one of shape \(1,\)"),
        (lambda: signal.filtfilt([1], [1, 0.5], normal(3)), "padlen from 0 to 2"),
        (lambda: signal.sosfilt(normal(2, 5), normal(3)), "6 coefficients"),
    ],
)
def test_bad_input(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call()

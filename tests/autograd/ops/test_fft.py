"""Fourier transforms, by each way that compiled code has for them."""

import numpy as np
import pytest

import tapegrad as tg

_random = np.random.default_rng(0)

# Small arrays take matrices, and larger ones or those of a long prime length take NumPy's loops.
CASES = [
    ((1,), (0,), "ortho"),
    ((60,), (0,), None),
    ((3, 17, 2), (1, 2), "forward"),
    ((37,), (0,), None),
    ((34, 40), (1, 0), "ortho"),
    ((3, 26, 9), (2, 1), "forward"),
]


@pytest.mark.parametrize(("shape", "axes", "norm"), CASES, ids=str)
def test_values_are_numpys(mode, shape, axes, norm):
    def transforms(x, z):
        lengths = [shape[i] for i in axes]
        half = np.fft.rfftn(x, lengths, axes, norm)
        whole = [np.fft.fftn(x, lengths, axes, norm), np.fft.ifftn(z, lengths, axes, norm)]
        return [half, np.fft.irfftn(z, lengths, axes, norm), *whole]

    x = _random.normal(size=shape).astype("float32" if norm == "forward" else "float64")
    z = x + 1j * _random.normal(size=shape).astype(x.dtype)
    tolerance = 100 * np.finfo(x.dtype).eps
    for ours, theirs in zip(mode(transforms)(tg.tensor(x), tg.tensor(z)), transforms(x, z), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, 0, tolerance * abs(theirs).max(), strict=True)


@pytest.mark.parametrize("points", [16, 600])
def test_a_loop_of_transforms_has_eager_codes_gradient(points):
    def spread(potential):
        wave = np.exp(-(np.linspace(-3, 3, points) ** 2)) + 0j
        for _ in range(40):
            wave = np.fft.ifft(np.exp(-1j * np.fft.fftfreq(points) ** 2) * np.fft.fft(np.exp(0.1j * potential) * wave))
        return np.sum(abs(wave) ** 2 * np.arange(points))

    potential, compiled = np.sin(np.arange(points)), tg.jit(tg.grad(spread))
    np.testing.assert_allclose(compiled(potential), tg.grad(spread)(potential), 1e-9, 1e-9)
    assert "was kept" in str(compiled.explain())
    if tg.backends.current() == "numpy":
        assert not any(kernel.kind == "host" for kernel in compiled.programs[0].plan.all_kernels())


def test_a_batch_whose_length_changes():
    power = tg.jit(lambda x: abs(np.fft.rfft(x)))
    for rows in (30, 33, 35, 41):
        x = _random.normal(size=(rows, 24))
        np.testing.assert_allclose(power(x), abs(np.fft.rfft(x)), 0, 1e-13)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.fft.rfft([1j, 2]), TypeError, "rfft: expected real numbers.*use fft"),
        (lambda: tg.fft.fft([1, 2], 0), ValueError, "fft: n is 0"),
        (lambda: tg.fft.irfft([1.0]), ValueError, r"irfft: .*lengths \(0,\)"),
        (lambda: tg.fft.fft([1, 2], norm="unit"), ValueError, "fft: .*norm"),
        (lambda: tg.fft.fftn(np.ones((2, 2)), (2,), (0, 1)), ValueError, "1 lengths in s for 2 axes"),
        (lambda: tg.fft.fftn(np.ones((2, 2)), axes=(0, 0)), ValueError, "each once"),
        (lambda: tg.fft.fft2([1, 2]), (ValueError, IndexError), "fft2: .*-2"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()

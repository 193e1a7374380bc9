"""The transforms on functions with complex results or complex arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg

X, K = np.array([0.3, -0.7, 1.1]), np.array([1.0, 2.0, -2.0])
Z, V = np.array([1 + 2j, 0.5 - 1j, -0.3j, 2]), np.array([1j, 2 - 1j, 0.5, -1 + 1j])


def wave(x):
    return np.exp(1j * (K @ x))


@pytest.mark.parametrize(
    ("transform", "factor"),
    [
        (tg.jacobian, 1j * K),
        (tg.jacfwd, 1j * K),
        (tg.jacrev, 1j * K),
        (tg.hessian, -np.outer(K, K)),
        (tg.laplacian, -9),
    ],
)
def test_a_plane_wave_has_its_textbook_derivatives(mode, transform, factor):
    assert_allclose(mode(transform(wave))(X), factor * wave(X))
    assert transform(lambda x: np.exp(1j * x.sum()))(X.astype("float32")).dtype == "complex64"


@pytest.mark.parametrize("transform", [tg.jacfwd, tg.jacrev])
def test_real_and_complex_results_keep_their_kinds(mode, transform):
    spectrum, squares, turned = mode(transform(lambda x: (np.fft.fft(x), x**2, 1j * x)))(X)
    assert_allclose(spectrum, np.fft.fft(np.eye(3)))
    assert_allclose(turned, 1j * np.eye(3))
    assert squares.dtype == float and (squares == np.diag(2 * X)).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z**3 / np.sqrt(z) + np.arcsinh(z),
        lambda z: z * z.conj() + np.angle(z) * z.imag - abs(z) * z.real,
        lambda z: np.fft.ifft(np.fft.fft(z, 6) ** 2),
        lambda z: np.fft.rfft(np.fft.irfft(z, 7) ** 2),
        lambda z: np.linalg.solve(z.reshape(2, 2), z[:2]) * np.vdot(z, z[::-1]),
    ],
    ids=["holomorphic", "parts", "fft", "rfft", "matrices"],
)
def test_a_complex_tangent_gives_the_change_in_its_direction(mode, function):
    def along(t):
        return function(Z + t * V)

    change, bend = mode(lambda z, t: (tg.jvp(function, (z,), (V,))[1], tg.laplacian(along)(t)))(Z, 0.0)
    assert_allclose(change, (along(1e-6) - along(-1e-6)) / 2e-6, atol=1e-6)
    assert_allclose(bend, (along(1e-4) - 2 * along(0) + along(-1e-4)) / 1e-8, atol=1e-4)
    assert_allclose(np.vdot(tg.vjp(function, Z)[1](change)[0], V).real, np.vdot(change, change).real)


def test_the_rows_of_a_real_result_are_gradients(mode):
    assert_allclose(mode(tg.jacobian(lambda z: abs(z) ** 2))(Z), np.diag(2 * Z))


@pytest.mark.parametrize("transform", [tg.jacobian, tg.jacrev, tg.jacfwd, tg.hessian, tg.laplacian])
def test_slopes_that_do_not_fit_in_one_complex_number_are_refused(transform):
    with pytest.raises(TypeError, match=r"expected real arguments.*\.real and \.imag apart"):
        transform((lambda z: abs(z).sum()) if transform is tg.hessian else np.conj)(Z)


def test_a_real_value_refuses_a_complex_tangent():
    with pytest.raises(TypeError, match="jvp: expected a real tangent"):
        tg.jvp(np.sin, (X,), (1j * X,))

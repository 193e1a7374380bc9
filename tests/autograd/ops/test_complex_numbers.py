"""Complex tensors: every function that takes them, their gradients' convention, and what is refused."""

import pickle

import numpy as np
import pytest
from op_table import ROWS
from op_table.core_rows import tensors, weights_for

import tapegrad as tg
from tapegrad import nn, optim

_random = np.random.default_rng(0)


def mixed(*shape):
    return _random.normal(size=shape) + 1j * _random.normal(size=shape)


def close(actual, expected, tolerance=1e-11):
    np.testing.assert_allclose(tg.asarray(actual).numpy(), tg.asarray(expected).numpy(), tolerance, tolerance)


# The op table, with an imaginary part added to each float64 array of a row's first sample.

# Their rows cast to a real dtype, or depend on the phases of vectors. The tests further down cover them.
# NumPy leaves a conjugate out of the covariances of `polyfit`.
_NOT_FROM_THE_TABLE = ("astype", "linalg.eigh", "linalg.svd", "polyfit")


def _complex_case(row):
    def turned(x):
        return np.asarray(x + 0.1j * np.cos(1 + np.arange(x.size)).reshape(x.shape))

    sample = [turned(x) if getattr(x, "dtype", None) == "float64" else x for x in row.samples[0]]
    is_numpys = row.name.startswith("linalg.") or hasattr(np, row.name)
    if not is_numpys or row.name in _NOT_FROM_THE_TABLE or all(a is b for a, b in zip(sample, row.samples[0])):
        return None
    try:
        return row, sample, np.asarray(row.reference(*sample))
    except (TypeError, ValueError, np.exceptions.ComplexWarning):  # NumPy does not take them either
        return None


@pytest.fixture(scope="module")
def cases():
    return list(filter(None, map(_complex_case, ROWS)))


def value_and_gradients(function, arguments):
    out, inputs = function(*arguments), [x for x in arguments if getattr(x, "requires_grad", False)]
    gradients = tg.autograd.grad(out, inputs, weights_for(out), allow_unused=True) if out.requires_grad else ()
    return [x.detach() for x in (out, *gradients) if x is not None]


def test_what_numpy_takes_has_its_values_and_right_derivatives(cases):
    assert len(cases) > 150
    for row, sample, expected in cases:
        arguments = tensors(sample, requires_grad=True)
        out = row.function(*arguments)
        np.testing.assert_allclose(out.numpy(), expected, 1e-11, 1e-12, err_msg=row.name, strict=True)
        assert not out.requires_grad or tg.gradcheck(row.function, arguments, order=2, raise_exception=False), row.name


def test_compiled_code_agrees(cases):
    for start in range(0, len(cases), 40):
        rows, samples, _ = zip(*cases[start : start + 40])
        functions = [row.function for row in rows]

        def run(arguments, functions=functions):
            return [value_and_gradients(*pair) for pair in zip(functions, arguments)]

        arguments = [tensors(sample, requires_grad=True) for sample in samples]
        for row, compiled, eager in zip(rows, tg.jit(run)(arguments), run(arguments)):
            for ours, theirs in zip(compiled, eager, strict=True):
                np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-10, 1e-11, err_msg=row.name, strict=True)


def test_each_side_of_a_branch_cut(mode):
    functions = [np.sqrt, np.log, np.log1p, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh]
    functions += [np.exp, np.expm1, np.tan, np.tanh, np.sin, np.cosh, np.sign]
    parts = [-2, -0.5, -0.0, 0.0, 0.5, 2, 1e-9, 30]
    z = np.array([complex(x, y) for x in parts for y in parts if x or y])
    for function, ours in zip(functions, mode(lambda z: [f(z) for f in functions])(tg.tensor(z))):
        np.testing.assert_allclose(ours.numpy(), function(z), 1e-13, 1e-16, err_msg=function.__name__)


@pytest.mark.parametrize("name", ["sqrt", "log", "arcsin", "arccos", "arccosh", "arctanh"])
def test_a_slope_on_a_cut_is_that_of_the_side_that_the_value_is_on(name):
    slope = tg.grad(lambda z: (getattr(np, name)(z) * (1 + 2j)).real.sum())
    for side in (1, -1):
        on_cut = np.array([complex(-2, side * 0.0), complex(3, side * 0.0)])
        close(slope(on_cut), slope(on_cut + side * 1e-9j), 1e-7)


# The convention


def test_a_gradient_has_the_slope_by_each_part(mode):
    z = mixed(3)
    close(mode(tg.grad(lambda z: (3 * z.real + z.imag**2).sum()))(z), 3 + 2j * z.imag)


def test_a_real_tensor_gets_a_real_gradient():
    x = tg.tensor(np.float32([0.3, 1.0]), requires_grad=True)
    wave = tg.exp(1j * x)
    wave.imag.sum().backward()
    assert (wave.dtype, x.grad.dtype) == ("complex64", "float32")
    close(x.grad, np.cos([0.3, 1.0]), 1e-6)


def test_the_second_derivative_of_a_squared_size_at_0():
    close(tg.hessian(lambda x: abs(x[0] + 1j * x[1]) ** 2)(np.zeros(2)), 2 * np.eye(2))


def test_the_parts_are_views(mode):
    def assembled(a, b):
        z = tg.zeros(3, dtype=complex)
        z.real, part = a, z.imag
        part[1:] = b
        z.imag *= 2
        return z, part

    z, part = mode(assembled)(tg.tensor([1.0, 2, 3]), tg.tensor([4.0, 5]))
    assert z.tolist() == [1, 2 + 8j, 3 + 10j] and part.tolist() == [0, 8, 10]
    assert tg.gradcheck(lambda a, b: assembled(a, b)[0], (np.ones(3), np.ones(2)))


def _assign(x, value):
    x[0] = value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: z.astype(float), r"astype: complex128 does not fit in float64.*\.real"),
        (lambda z: _assign(tg.zeros(2), z[0]), "setitem: complex128 does not fit"),
        (lambda z: _assign(tg.zeros(2), 1j), "setitem: complex128 does not fit"),
        (lambda z: tg.zeros(2).__iadd__(z), "add: the result is complex128"),
        (lambda z: z.sum().backward(), r"backward: expected a real number.*abs\(\)"),
        (lambda z: z.real.backward(z), "backward: complex128 does not fit"),
        (lambda z: z.relu(), r"relu: not defined for complex numbers; take \.real"),
        (lambda z: nn.Linear(2, 1)(z), "does not fit in float32"),
        (lambda z: setattr(tg.zeros(2), "imag", 1), "no imaginary part to set"),
    ],
)
def test_an_imaginary_part_is_never_dropped(mode, call, message):
    with pytest.raises(TypeError, match=message):
        mode(call)(tg.tensor([1j, 2], requires_grad=True))


# Matrices


def _without_phases(a):
    u, s, vh = tg.linalg.svd(a, full_matrices=False)
    return s, abs(u), u[:, :1] * vh[:1]


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3)])
def test_svd_and_qr(shape):
    assert tg.gradcheck(_without_phases, mixed(*shape), order=2)
    assert tg.gradcheck(tg.linalg.qr, mixed(*shape), order=2)


@pytest.mark.parametrize("triangle", "LU")
def test_eigh_of_a_hermitian_matrix(triangle):
    def evolution(a):
        values, vectors = tg.linalg.eigh(a, triangle)
        return (vectors * tg.exp(1j * values)) @ vectors.conj().T

    a = mixed(3, 3)
    close(abs(tg.linalg.eigh(a, triangle)[1]), abs(np.linalg.eigh(a, triangle)[1]))
    assert tg.gradcheck(evolution, a, order=2)


def test_a_ground_state_has_a_gradient_though_other_levels_repeat():
    basis = np.linalg.qr(mixed(3, 3))[0]
    assert tg.gradcheck(lambda a: abs(tg.linalg.eigh(a)[1][:, 0]), basis * [0, 1, 1] @ basis.conj().T, order=2)


@pytest.mark.parametrize("vectors", [lambda a: tg.linalg.eigh(a)[1], lambda a: tg.linalg.svd(a)[0]])
def test_a_loss_that_depends_on_a_phase_is_loud(mode, vectors):
    assert np.isnan(mode(tg.grad(lambda a: vectors(a)[1, 1].real))(mixed(3, 3))).all()


@pytest.mark.parametrize("rank", [2, 3])
def test_a_singular_determinant(rank):
    assert tg.gradcheck(tg.linalg.det, mixed(4, rank) @ mixed(rank, 4) / 3, order=2)


def test_eig_where_values_repeat(mode):
    def logarithm(a):
        values, vectors = tg.linalg.eig(a)
        return ((vectors * tg.log(values)) @ tg.linalg.inv(vectors)).real.sum()

    close(mode(tg.grad(lambda a: (tg.linalg.eigvals(a) ** 2).sum().real))(np.eye(2)), 2 * np.eye(2))
    assert np.isnan(mode(tg.grad(logarithm))(np.eye(2))).all()
    for defective in ([[1.0, 1], [0, 1]], [[2.0, 1], [-1, 0]]):
        assert np.isnan(mode(tg.grad(lambda a: tg.linalg.eigvals(a)[0].real))(np.array(defective))).all()


def test_an_eigenvector_has_a_gradient_though_others_repeat():
    def leading(a):
        values, vectors = tg.linalg.eig(a)
        return vectors[:, tg.argmax(values.real)].real ** 2

    basis = np.eye(3) + 0.3 * np.cos(np.arange(9.0) ** 2).reshape(3, 3)
    assert tg.gradcheck(leading, basis * [3, 1, 1] @ np.linalg.inv(basis))


# Compiled programs


def test_a_number_that_changes_needs_no_new_program():
    evolve = tg.jit(lambda t, c, levels: c * np.exp(-1j * t * levels))
    levels = np.float32([1, 2])
    for t, c in ((0.1, 1j), (0.2, 2 + 1j), (0.3, -1j)):
        result = evolve(t, c, levels)
        np.testing.assert_allclose(result, c * np.exp(-1j * t * levels), 1e-6, strict=True)
    assert len(evolve.programs) == 1


def test_a_real_array_does_not_pass_for_a_complex_one():
    double = tg.jit(lambda x: x + x)
    for x in (mixed(3), np.ones((3, 2)), np.ones(3), mixed(6)[::2], mixed(3).astype("complex64")):
        np.testing.assert_array_equal(double(tg.tensor(x, copy=False)).numpy(), x + x, strict=True)


def test_loops_and_branches():
    def escape(c):
        z, path = 0j, []
        for i in range(100):
            z = z * z + c * np.exp(0.01j * i)
            if abs(z) > 0.6:
                z = z.conjugate() / 2
            path.append(z)
        while abs(z) < 5:
            z = z * (1.5 + 0.2j)
        return abs(z + tg.stack(path).sum())

    compiled = tg.jit(tg.value_and_grad(escape))
    close(compiled(0.3 + 0.4j), tg.value_and_grad(escape)(0.3 + 0.4j), 1e-9)
    assert str(compiled.explain()).count("was kept") == 2


def test_python_gets_complex_numbers(mode):
    def numbers(z):
        return (z[0] * 2).item() ** 2 + 1j, complex(z[1]), z.sum().item().imag, z.tolist()

    assert mode(numbers)(tg.tensor([1j, 2])) == (-4 + 1j, 2, 1, [1j, 2])


def test_a_primitive_follows_the_convention(mode):
    cube = tg.primitive(lambda z: z**3, lambda g, out, z: g * np.conj(3 * z**2))
    z = mixed(2)
    close(mode(tg.grad(lambda z: abs(cube(z)).sum()))(z), tg.grad(lambda z: abs(z**3).sum())(z))


# Parameters


@pytest.mark.parametrize(
    "make", [optim.Adam, lambda x: optim.SGD(x, 0.1, 0.9), lambda x: optim.RMSprop(x, centered=True)]
)
def test_an_optimizer_takes_each_part_for_a_weight(mode, make):
    start, goal = mixed(3), mixed(3)
    z, parts = nn.Parameter(start), nn.Parameter([start.real, start.imag])
    optimizer = make([z, parts])

    @mode
    def step():
        optimizer.zero_grad()
        (abs(z * z - goal).sum() + abs((parts[0] + 1j * parts[1]) ** 2 - goal).sum()).backward()
        nn.utils.clip_grad_norm_([z, parts], 1.0)
        nn.utils.clip_grad_value_([z, parts], 0.3)
        optimizer.step()

    for _ in range(3):
        step()
    assert not np.allclose(z.numpy(), start)
    close(z, parts[0] + 1j * parts[1])


def test_lbfgs_fits_a_complex_layer_and_it_can_be_saved(tmp_path):
    layer, x, wanted = nn.Linear(2, 1, dtype="complex128"), mixed(8, 2), mixed(2, 1)
    assert layer.weight.imag.all()
    optimizer = optim.LBFGS(layer.parameters(), max_iter=50, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (abs(layer(x) - x @ wanted) ** 2).mean()
        loss.backward()
        return loss

    optimizer.step(closure)
    close(layer.weight, wanted.T, 1e-4)
    others = [1j, np.complex64(2j), mixed(0), tg.tensor(3j)]
    tg.save([layer.to("float32").state_dict(), others], tmp_path / "layer")
    state, loaded = tg.load(tmp_path / "layer")
    np.testing.assert_array_equal(state["weight"].numpy(), layer.weight.numpy(), strict=True)
    assert layer.weight.dtype == "complex64" and repr(loaded) == repr(others)
    close(pickle.loads(pickle.dumps(layer)).weight, layer.weight)


def test_random_numbers(mode):
    z = mode(lambda: tg.randn(20_000, dtype="complex64"))()
    assert z.dtype == "complex64"
    close(np.cov(z.real, z.imag), np.eye(2) / 2, 0.02)


def test_they_print_and_draw():
    z = tg.tensor([1 + 2j, 3j], requires_grad=True, name="z")
    first = z[0] * (2 - 1j)
    loss = abs(first * first.conj() + z.sum())
    loss.backward()
    assert "4+3j" in str(tg.tape(loss)) and "4+3j" in tg.draw(loss, backward=True).source and "1+2j" in z._repr_html_()


def test_a_number_whose_modulus_overflows_is_finite(mode):
    z = np.array([complex(1.7e308, 1.7e308), complex(np.nan, np.inf), complex(1, np.nan), 1j])
    found = mode(lambda z: (tg.isinf(z), tg.isfinite(z)))(tg.tensor(z))
    assert [x.tolist() for x in found] == [np.isinf(z).tolist(), np.isfinite(z).tolist()]

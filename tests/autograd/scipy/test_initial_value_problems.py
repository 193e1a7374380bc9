"""`odeint` and `solve_ivp`. A solve is compiled unless a test says otherwise, so each of these costs a compilation."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn
from tapegrad.scipy.integrate import odeint, solve_ivp

TIMES = np.linspace(0, 2, 5)


def differences(function, point, step=1e-4):
    return np.array([(function(point + x) - function(point - x)) / (2 * step) for x in step * np.eye(len(point))])


def exact_odeint(*args, **kwargs):
    return scipy.integrate.odeint(*args, **kwargs, rtol=1e-12, atol=1e-12, mxstep=100_000)


def pendulum(t, y):
    return [y[1], -np.sin(y[0])]


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_an_explicit_method_takes_scipys_steps(method):
    ours = solve_ivp(pendulum, (3, 0), [1, 0], method, dense_output=True, jit=False)
    theirs = scipy.integrate.solve_ivp(pendulum, (3, 0), [1, 0], method, dense_output=True)
    assert_allclose(ours.t.tolist(), theirs.t, 1e-7)
    assert_allclose(ours.y.tolist(), theirs.y, atol=1e-7)
    assert_allclose(ours.sol(TIMES).tolist(), theirs.sol(TIMES), atol=1e-7)


def test_gradients_by_the_state_the_times_the_arguments_and_a_closure():
    def last(p):
        return odeint(lambda y, t, a: -(a + p[1]) * y, p[2], [p[3], 1.0, p[4]], args=(p[0],))[-1, 0]

    def exact(p):
        return p[2] * np.exp(-(p[0] + p[1]) * (p[4] - p[3]))

    for point in (np.array([0.3, 0.4, 2.0, 0.1, 1.5]), np.array([0.1, 0.9, -1.0, 0.7, 3.0])):
        assert_allclose(tg.grad(last)(point), tg.grad(exact)(point), 1e-5)
    assert_allclose(tg.jit(tg.hessian(last))(point), tg.hessian(exact)(point), 1e-4)


def decayed(rate):
    return solve_ivp(lambda t, y: -rate * y, (0, 2), [1.0], rtol=1e-7).y[0, -1]


def test_forward_mode_and_vmap():
    rates = np.array([0.1, 2.0])
    assert_allclose(tg.jvp(decayed, (0.5,), (1.0,)), (np.exp(-1), -2 * np.exp(-1)), 1e-4)
    assert_allclose(tg.vmap(tg.grad(decayed))(rates), -2 * np.exp(-2 * rates), 1e-3)


def test_the_steps_suit_the_derivative_of_a_state_at_rest():
    slope = tg.grad(lambda k: odeint(lambda y, t: k * np.sin(5 * t) - y, 0.0, [0, 10])[-1, 0])(0.0)
    assert_allclose(slope, (np.sin(50) - 5 * np.cos(50) + 5 * np.exp(-10)) / 26, 1e-5)


def test_odeint_changes_to_the_stiff_method():
    def reactions(y, t, k):
        slow, fast = 0.04 * k[0] * y[0] - 1e4 * y[1] * y[2], 3e7 * k[1] * y[1] ** 2
        return -slow, slow - fast, fast

    def left(solve, k):
        return solve(reactions, [1, 0, 0], [0, 1e4], args=(k,))[-1, 0]

    expected = differences(lambda k: left(exact_odeint, k), np.ones(2))
    assert_allclose(tg.grad(lambda k: left(odeint, k))(np.ones(2)), expected, 1e-4)


def push(t, size):
    if t < 1:
        return 0.0
    return size * math.cos(t)


def written_for_scipy(y, t, p):
    angle, speed = y
    forces = np.zeros(2)
    forces[1] = push(t, p[1]) - p[0] * math.sin(angle)
    return np.array([speed, 0]) + forces


@pytest.mark.parametrize("jit", [True, False])
def test_a_right_hand_side_may_be_written_for_scipy(jit):
    def total(p):
        return odeint(written_for_scipy, [1, 0], TIMES, (p,), rtol=1e-5, atol=1e-5, tcrit=[1], jit=jit).sum()

    point = np.array([1.3, 0.4])
    expected = differences(lambda p: exact_odeint(written_for_scipy, [1, 0], TIMES, (p,)).sum(), point)
    assert_allclose(tg.grad(total)(point), expected, 2e-3)


def test_numpy_is_itself_again_after_a_solve():
    def slope(y, t):
        return np.array([1 / 0])

    with pytest.raises(ZeroDivisionError):
        odeint(slope, 1.0, TIMES)
    with pytest.raises(TypeError, match="would cut"):
        tg.jit(tg.grad(lambda x: np.array([x, x]).sum()))(1.0)


def test_what_cannot_be_compiled_runs_as_eager_code():
    inflow = scipy.interpolate.interp1d([-1, 9], [-1, 9])
    slope = tg.grad(lambda k: odeint(lambda y, t: k * inflow(t), 0.0, [0, 2])[-1, 0])(1.0)
    assert_allclose(slope, 2)


@pytest.mark.parametrize("jit", [True, False])
def test_a_jump_that_moves_with_a_parameter_is_loud(jit):
    def filled(until):
        return odeint(lambda y, t: 1.0 if t < until else 0.0, 0.0, [0, 2], rtol=1e-3, atol=1e-3, jit=jit)[-1, 0]

    with pytest.raises(RuntimeError, match="the right-hand side jumps"):
        tg.grad(filled)(0.7)
    assert_allclose(filled(0.7).item(), 0.7, 0.1)


def test_a_kink_and_a_jump_at_a_fixed_time_are_harmless():
    def drained(solve, k):
        def slope(y, t):
            if t < 0.5:
                return 0.0
            return -k[0] * float(y[0]) if y[0] > 0.5 else -k[0] * 0.5

        return solve(slope, 1.0, [0, 2])[-1, 0]

    assert_allclose(tg.grad(lambda k: drained(odeint, k))(np.ones(1)), [-0.75], 1e-6)


def test_across_a_kink_the_gradient_follows_the_tolerance_and_the_curvature_is_loud():
    def drained(k):
        return odeint(lambda y, t: -k[0] * np.maximum(y, k[1]), 1.0, [0, 2])[-1, 0]

    def exact(k):
        return k[1] * (1 - 2 * k[0] - np.log(k[1]))

    both = tg.jit(tg.jacobian(lambda k: (tg.grad(drained)(k),) * 2, has_aux=True))
    curvature, slope = both(crosses := np.array([1.0, 0.5]))
    assert_allclose(slope, tg.grad(exact)(crosses), 1e-6)
    assert not np.isfinite(curvature).any()
    assert_allclose(both(np.array([1.0, 0.01]))[0], [[4 * np.exp(-2), 0], [0, 0]], 1e-6)


def test_a_table_of_steps_that_the_state_looks_up_is_loud():
    def filled(rate):
        def slope(y, t):
            return rate * tg.Tensor([1.0, 3.0])[np.searchsorted([1.0], y)]

        return odeint(slope, 0.0, [0, 2], rtol=1e-3, atol=1e-3, jit=False)[-1, 0]

    with pytest.raises(RuntimeError, match="the right-hand side jumps"):
        tg.grad(filled)(1.0)


def test_an_event_has_a_gradient():
    def landed(t, y):
        return y[0]

    landed.terminal, landed.direction = True, -1

    def flight(speed):
        result = solve_ivp(lambda t, y: [y[1], -10], (0, 9), [0, speed], events=landed, jit=False)
        assert result.status == 1
        return result.t_events[0][0]

    assert_allclose(tg.value_and_grad(flight)(10.0), (2, 0.2))


def test_a_module_gets_gradients_in_its_own_dtype_and_later_weights_are_read():
    layer = nn.Linear(1, 1, bias=False).to("float32")
    for weight in (0.5, -1.0):
        layer.load_state_dict({"weight": np.full((1, 1), weight, np.float32)})
        layer.zero_grad()
        states = odeint(lambda y, t: layer(y), tg.ones((3, 1), "float32"), [0, 1])
        states[-1].mean().backward()
        assert (states.shape, states.dtype) == ((2, 3, 1), np.float32)
        assert_allclose(layer.weight.grad.item(), np.exp(weight), 1e-4)


def test_a_complex_state():
    assert_allclose(odeint(lambda y, t: 1j * y, 1.0, [0, 1], jit=False)[-1].item(), np.exp(1j), 1e-6)


def test_failures_are_loud():
    with pytest.raises(RuntimeError, match=r"failed at t = (1|0\.9999).*too small"):
        odeint(lambda y, t: y * y, 1.0, [0, 2])
    with pytest.raises(RuntimeError, match='pass method="Radau"'):
        solve_ivp(lambda t, y: -1e6 * y, (0, 1), [1.0], max_steps=20, jit=False)
    with pytest.raises(RuntimeError, match="may give NaN"):
        solve_ivp(lambda t, y: np.nan * y, (1, 2), [1.0], jit=False)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y0": []}, ValueError, "y0 is empty"),
        ({"y0": [np.nan]}, ValueError, "y0 has a NaN"),
        ({"t_eval": [0.5, 0.2]}, ValueError, "must run in order"),
        ({"t_span": TIMES}, ValueError, "pass those as t_eval"),
        ({"fun": lambda t, y: [1, 2]}, ValueError, "a slope for each element"),
        ({"fun": lambda t, y: None}, TypeError, "it must return a number"),
        ({"method": "Euler"}, ValueError, "choose one of"),
        ({"args": 1.0}, TypeError, "args must be a tuple"),
        ({"atol": -1}, ValueError, "may not be negative"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        solve_ivp(**{"fun": lambda t, y: y, "t_span": (0, 1), "y0": [1.0], "jit": False} | change)

"""Python code that a running program calls: host kernels, failed checks and signal handlers."""

import signal
import threading

import numpy as np
import pytest
from programs import execute, graph_of
from regions import branch, loop

from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.native import aligned_empty
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

pytestmark = pytest.mark.usefixtures("indexed_symbols")

X = np.arange(3.0)


def compiled(function, *arrays, **options):
    return Executable(plan(lower(graph_of(function, *arrays, **options))))


def calling(function):
    """A program that adds 1 to its input in place, four times, and passes it through `function` on odd passes."""

    def program(xp, x):
        def body(i, y):
            return branch(xp, i % 2 == 1, lambda: [xp.host_call(function, [y + 1], *y.variable.type)], lambda: [y + 1])

        return loop(xp, body, [x], count=4)[0]

    return compiled(program, X, replacing=[0])


def test_a_host_kernel_may_keep_what_it_was_given():
    seen = []
    execute(calling(lambda y: seen.append(y) or y), [X])
    np.testing.assert_array_equal(seen, [X + 2, X + 4])


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_error_reaches_the_caller_and_changes_no_input(error):
    def fail_late(y):
        if y[0] == 4:
            raise error
        return y

    executable, state = calling(fail_late), aligned_empty(X.shape, X.dtype)
    state[:] = X
    with pytest.raises(error):
        executable.run((state,))
    np.testing.assert_array_equal(state, X)
    np.testing.assert_array_equal(execute(executable, [X + 1])[0], X + 5)


def test_a_failed_check_reports_the_value_of_its_own_pass():
    def function(xp, x, start):
        def body(i, place, total):
            return [place + 1, *loop(xp, lambda j, y: [y * xp.getitem(x, (place + j,))], [total], count=2)]

        return loop(xp, body, [start, x[0]], count=9)[1]

    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        execute(compiled(function, X, np.array(0)), [X, np.array(-2)])


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_host_kernel_may_run_its_own_program(size):
    def factorial_below(n):
        return execute(executable, [np.full(size, n - 1)])[1] if n > 1 else np.ones(())

    def function(xp, x):
        def body(i, goes_on, count):
            return [count < 1, count + 1, x * x]

        _, count, squares = loop(xp, body, [x[0] > 0, xp.full((), 0, np.dtype(int))], count=Count.WHILE)
        below = xp.host_call(factorial_below, [x[0] + count - 2], (), x.dtype)
        return loop(xp, lambda i, y, row: [below * xp.sqrt(row[-1])], [below], [squares], count=count)[0]

    executable = compiled(function, np.ones(size))
    assert execute(executable, [np.full(size, 5.0)])[1] == 120


def test_a_program_that_owns_its_arena_may_be_run_by_its_own_host_kernel():
    def total_below(n):
        return execute(executable, [np.array(n - 1)])[1] if n else np.zeros(())

    def function(xp, n):
        return xp.host_call(total_below, [(twice := 2 * n) / 2], (), n.dtype) + twice

    executable = compiled(function, np.zeros(()))
    assert execute(executable, [np.array(4.0)])[1] == 20


def endless(xp, x, step):
    """It goes on for as long as the first element is not negative."""
    return loop(xp, lambda i, goes_on, y: [y[0] >= 0, step(y)], [x[0] >= 0, x], count=Count.WHILE)[1]


ENDLESS = {
    "tiny": (1, lambda xp, x: endless(xp, x, lambda y: y + 1)),
    "large": (300_000, lambda xp, x: endless(xp, x, xp.tanh)),
    "outer": (1, lambda xp, x: endless(xp, x, lambda y: endless(xp, -y - 1, xp.sin) * 0)),
    "inner": (1, lambda xp, x: loop(xp, lambda i, y: [endless(xp, y, xp.sqrt)], [x], count=2)[0]),
    "long": (
        1,
        lambda xp, x: branch(xp, x[0] < 0, lambda: [x], lambda: loop(xp, lambda i, y: [y * i], [x], count=10**15))[0],
    ),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_loop_while_other_threads_run(name):
    size, function = ENDLESS[name]
    executable = compiled(function, np.zeros(size))
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start(), execute(executable, [np.zeros(size)])
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert (execute(executable, [-np.ones(size)])[1] == -1).all()

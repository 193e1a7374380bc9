"""What `scan`, `fori_loop`, `while_loop`, `cond` and `stop_gradient` compute, eagerly and under `jit`."""

from collections import namedtuple

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn, optim
from tapegrad.backends.compiler.ir.checker import check

State = namedtuple("State", ["position", "speed"])
XS = np.linspace(0.5, 2, 12).reshape(4, 3)


def close(a, b, tolerance=1e-12):
    np.testing.assert_allclose(tg.asarray(a).numpy(), tg.asarray(b).numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_stacks_each_y_at_the_place_of_its_x(mode, reverse):
    total, running = mode(lambda xs: tg.scan(lambda c, x: (c + x, c + x), np.zeros(3), xs, reverse=reverse))(XS)
    order = -1 if reverse else 1
    assert type(total) is type(running) is np.ndarray
    close(total, XS.sum(0))
    close(running, XS[::order].cumsum(0)[::order])


def test_containers_keep_their_kinds_and_dicts_go_by_key(mode):
    def step(carry, x):
        state = State(carry["state"].position + carry["state"].speed, carry["state"].speed + x["push"][0])
        return {"none": None, "count": carry["count"] + 1, "state": state}, [state.position, None, (x["push"][1],)]

    start = {"state": State(0.0, 1.0), "count": 0, "none": None}
    last, ys = mode(lambda a, b: tg.scan(step, start, {"push": (a, b)}))(np.ones(3), XS[:3])
    assert last == {"state": State(6, 4), "count": 3, "none": None}
    assert type(last["state"]) is State
    assert ys[0].tolist() == [1, 3, 6]
    assert ys[1] is None
    close(ys[2][0], XS[:3])


def test_scan_takes_a_length_or_a_list_of_numbers(mode):
    assert mode(lambda: tg.scan(lambda c, _: (2 * c, c), 1, length=4))()[1].tolist() == [1, 2, 4, 8]
    assert mode(lambda: tg.scan(lambda c, x: (c + x, None), 0, [1.5, 2.5]))() == (4, None)


def test_a_loop_of_no_passes_gives_its_start_and_empty_stacks(mode):
    written = tg.zeros(())

    def step(carry, x):
        written.fill_(1)
        return carry + 1, x * carry

    last, ys = mode(lambda xs: tg.scan(step, 5.0, xs))(np.zeros((0, 3), "float32"))
    assert (last, ys.shape, ys.dtype, written.item()) == (5, (0, 3), np.float32, 0)
    assert mode(lambda x: tg.fori_loop(3, 1, lambda i, c: c + 1, x))(np.float64(2)) == 2
    assert mode(lambda x: tg.while_loop(lambda c: c < 0, lambda c: c + 1, x))(np.float64(2)) == 2


def test_python_numbers_take_the_dtype_that_they_meet(mode):
    def body(i, carry):
        x, time, total = carry
        return x + time * 0.5 + i, time + 0.25, total + x.sum()

    x, time, total = mode(lambda x: tg.fori_loop(0, 3, body, (x, 0.0, 0)))(np.ones(2, "float32"))
    assert (x.dtype, time.dtype, total.dtype) == (np.float32, np.float64, np.float32)
    assert (x.tolist(), time, total) == ([4.375, 4.375], 0.75, 8.25)
    assert mode(lambda x: tg.cond(x > 0, lambda: x, lambda: 0.0))(np.float32(2)).dtype == np.float32


def test_an_index_is_compared_with_small_integers_exactly(mode):
    labels = Tensor(np.array([0, 44], "int8"))
    assert mode(lambda: tg.fori_loop(0, 301, lambda i, n: n + (labels == i).sum(), 0))() == 2


def test_comparisons_of_an_index_add_up_as_python_bools_do(mode):
    def body(i, x):
        return x + ((i > 0) + (i > 1)) - ((i > 0) & (i < 2)) * 0.5

    total = mode(lambda x: tg.fori_loop(0, 3, body, x))(np.float32(0))
    assert (total, total.dtype) == (2.5, np.float32)


def test_the_bounds_may_be_computed(mode):
    triangle = mode(lambda n: tg.fori_loop(n - n, n, lambda i, total: total + i, 0))
    assert [triangle(Tensor(n)).item() for n in (0, 5, 100)] == [0, 10, 4950]


def test_the_bounds_are_read_once(mode):
    assert mode(lambda n: tg.fori_loop(0, n, lambda i, count: (n.fill_(1), count + 1)[1], 0))(Tensor(4)) == 4


def test_one_program_serves_any_number_of_passes_and_both_sides():
    @tg.jit
    def collatz(n):
        def step(state):
            return tg.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return tg.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    assert [collatz(np.array(n)) for n in (1, 6, 27)] == [0, 8, 111]
    assert len(collatz.programs) == 1
    check(collatz.programs[0].graph)


def test_the_graph_does_not_grow_with_the_length():
    def size(length):
        slope = tg.jit(tg.grad(lambda x: tg.fori_loop(0, length, lambda i, y: tg.sin(y) * x, x)))
        slope(0.5)
        return len(str(slope.programs[0].graph).splitlines())

    assert size(5) == size(5000)


def test_a_write_to_the_carry_reaches_neither_the_start_nor_earlier_rows(mode):
    def step(pair, i):
        pair[0][i] = 7
        return (pair[0], pair[0]), (pair[0], pair[1])

    start = tg.zeros(3)
    _, (ours, others) = mode(lambda: tg.scan(step, (start, start), np.arange(3)))()
    assert start.tolist() == [0, 0, 0]
    assert ours.tolist() == (7 * np.tri(3)).tolist()
    assert others.tolist() == (7 * np.tri(3, k=-1)).tolist()


def test_a_body_may_write_to_tensors_that_it_closes_over(mode):
    calls = tg.zeros(())

    def powers(x):
        table = tg.ones(6)
        tail = table[1:]

        def body(i, total):
            tail[i] = table[i] * x
            tg.cond(tail[i] > 3, lambda: (calls.copy_(calls + 1), None)[1], lambda: None)
            return total + tail.sum()

        return tg.fori_loop(0, 5, body, 0.0) + table[-1]

    value, slope = mode(tg.value_and_grad(powers))(2.0)
    assert (value, slope, calls.item()) == (5 * 2 + 4 * 4 + 3 * 8 + 2 * 16 + 2 * 32 + 10, 5 + 16 + 36 + 64 + 160, 4)


def test_random_numbers_are_those_of_a_python_loop(mode):
    def walk(x):
        def step(state):
            return state[0] + tg.cond(tg.rand() < 0.5, lambda: tg.randn(2), lambda: tg.zeros(2)), state[1] + 1

        return tg.while_loop(lambda state: state[1] < 9, step, (x, 0))[0], tg.rand()

    expected = tg.zeros(2)
    for _ in range(9):
        expected = expected + (tg.randn(2) if tg.rand() < 0.5 else 0)
    following = tg.rand()
    tg.manual_seed(0)
    last, number = mode(walk)(tg.zeros(2))
    close(last, expected)
    assert number == following


def test_modules_keep_their_statistics_and_get_their_gradients():
    def run(wrapper):
        tg.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.3), nn.Tanh()).to("float64")

        def step(xs):
            last, _ = tg.scan(lambda h, x: (model(h + x), None), tg.zeros((4, 3)), xs)
            (last**2).sum().backward()

        wrapper(step)(tg.randn(5, 4, 3))
        return [*model.state_dict().values(), *(p.grad for p in model.parameters())]

    for ours, eager in zip(run(tg.jit), run(lambda f: f), strict=True):
        close(ours, eager, 1e-9)


@pytest.mark.parametrize("order", ["clear first", "clear last", "accumulate"])
def test_a_whole_training_loop_fits_in_one_program(order):
    def run(wrapper):
        tg.manual_seed(1)
        model = nn.MLP([3, 4, 1]).to("float64")
        optimizer = optim.Adam(model.parameters(), lr=0.05)

        def update():
            optimizer.step()
            optimizer.zero_grad()

        def step(count, x):
            if order == "clear first":
                optimizer.zero_grad()
            loss = (model(x) ** 2).mean()
            loss.backward()
            if order == "accumulate":
                tg.cond(count % 2 == 1, update, lambda: None)
            else:
                (update if order == "clear last" else optimizer.step)()
            return count + 1, loss.detach()

        epoch, xs = wrapper(lambda xs: tg.scan(step, 0, xs)[1]), tg.randn(6, 5, 3)
        losses = [epoch(xs), epoch(xs)]
        return [*losses, *model.parameters(), *([model[0].weight.grad] if order == "clear first" else [])]

    for ours, eager in zip(run(tg.jit), run(lambda f: f), strict=True):
        close(ours.detach(), eager.detach(), 1e-9)


def test_a_write_to_a_gradient_reaches_whoever_holds_it(mode):
    weight = tg.ones(2, requires_grad=True)
    weight.grad = 1

    def function():
        held = weight.grad
        tg.fori_loop(0, 2, lambda i, _: tg.cond(i < 5, lambda: weight.grad.__imul__(3)[0], lambda: 0.0), 0.0)
        return held * 1

    assert mode(function)().tolist() == weight.grad.tolist() == [9, 9]


@pytest.mark.parametrize("reverse", [False, True])
def test_the_stack_has_the_dtype_that_the_carry_comes_to(mode, reverse):
    scan = mode(lambda xs: tg.scan(lambda c, x: (c + x, tg.sin(c)), 0.0, xs, reverse=reverse))
    assert scan(np.ones(3, "float32"))[1].dtype == np.float32


def test_eager_code_does_not_round_one_y_to_the_dtype_of_another():
    with pytest.raises(TypeError, match="same dtype, but got float64 and bool"):
        tg.scan(lambda _, x: (None, x if x > 0 else x > 0), None, [0.5, -1.0])


def test_a_float_argument_is_fresh_in_each_pass_and_call(mode):
    def function(rate):
        def body(i, total):
            local = tg.asarray(rate)
            local += 1
            return total + local

        return tg.fori_loop(0, 3, body, rate)

    function = mode(function)
    assert [function(1.0), function(2.0)] == [7, 11]


def test_a_constant_from_outside_may_be_a_mask(mode):
    def function(x):
        mask = tg.arange(3) != 1
        return tg.scan(lambda c, row: (c + row[mask], None), np.zeros(2), x)[0]

    close(mode(function)(XS), XS.sum(0)[[0, 2]])


def test_a_python_float_may_be_reset_to_an_int(mode):
    def step(level, _):
        return tg.cond(level > 0.6, lambda: 0, lambda: level + 0.5), level

    last, levels = mode(lambda: tg.scan(step, 0.0, length=5))()
    assert (last, levels.tolist()) == (1, [0, 0.5, 1, 0, 0.5])
    assert mode(lambda: tg.fori_loop(0, 2, lambda i, x: i, 0.5))().dtype == np.float64


def test_a_jitted_step_takes_a_carry_for_the_python_number_that_it_is():
    step, x = tg.jit(lambda time, x: (time + 0.5, x * time + 1)), tg.ones(2, dtype="float32")
    time, last = tg.fori_loop(0, 3, lambda i, carry: step(*carry), (0.0, x))
    assert (time, last.tolist(), last.dtype) == (1.5, [2.5, 2.5], np.float32)
    assert step(Tensor(1.0), x)[1].dtype == np.float64


def test_a_carry_that_needs_no_gradient_may_be_rounded_beside_one_that_does(mode):
    def function(x):
        places = tg.zeros(3, dtype=int)

        def body(i, carry):
            places[i] = carry[0]
            return carry[0] + 1.5, carry[1] * 2

        return (tg.fori_loop(0, 3, body, (0.0, x))[1] * places).sum()

    assert mode(tg.grad(function))(np.ones(3)).tolist() == [0, 8, 24]


def test_stop_gradient_goes_through_containers(mode):
    def function(x):
        fixed = tg.stop_gradient({"x": [x], "name": "kept", "number": 2.0})
        return tg.fori_loop(0, 2, lambda i, y: y * tg.stop_gradient(y), x) * fixed["x"][0] * fixed["number"]

    assert mode(tg.grad(function))(2.0) == 2 * 4 * 2 * 2


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (
            lambda x: tg.scan(lambda c, r: ({"h": State(c["h"][0], r)}, None), {"h": State(0.0, 0.0)}, x),
            ValueError,
            r"scan: carry\['h'\].speed goes in as float64 of shape \(\) but comes out as float64 of shape \(3,\)",
        ),
        (
            lambda x: tg.fori_loop(0, 2, lambda i, c: [c[0], c[1] * x[0]], [x, x[0].astype("float32")]),
            TypeError,
            r"fori_loop: carry\[1\] goes in as float32 .* comes out as float64",
        ),
        (lambda x: tg.while_loop(lambda c: True, lambda c: c[:1], (x, x)), TypeError, "a tuple of 2 at first, but"),
        (lambda x: tg.while_loop(lambda c: c > 0, lambda c: c, x), ValueError, r"one bool, but has shape \(4, 3\)"),
        (lambda x: tg.while_loop(lambda c: None, lambda c: c, x), TypeError, "cond_fun is None"),
        (lambda x: tg.fori_loop(0, 2, lambda i, c: None, x), TypeError, "one array at first, but then None"),
        (lambda x: tg.fori_loop(0, 2.5, lambda i, c: c, x), TypeError, "upper must be one integer"),
        (lambda x: tg.scan(lambda c, r: c, x, x), TypeError, r"must return a pair \(carry, y\)"),
        (lambda x: tg.scan(lambda c, r: (c, r), x, (x, x.T)), ValueError, r"4 for xs\[0\] and 3 for xs\[1\]"),
        (lambda x: tg.scan(lambda c, r: (c, r), x), ValueError, "give xs of one length, or a length"),
        (lambda x: tg.scan(lambda c, r: (c, r), ("label", x), x), TypeError, r"carry\[0\] is a str"),
        (lambda x: tg.scan(lambda c, r: (c, r), x, length=4.0), TypeError, "length must be an integer"),
        (lambda x: tg.while_loop(x[0, 0] > 0, lambda c: c, x), TypeError, "cond_fun must be a function"),
        (lambda x: tg.cond(x[0, 0] > 0, x, -x), TypeError, "true_fun must be a function"),
        (lambda x: tg.fori_loop(0, 9, lambda i, c: c + x[i], x[0]), IndexError, "index 4 is out of bounds"),
    ],
)
def test_a_mistake_is_named(mode, function, error, message):
    with pytest.raises(error, match=message):
        mode(function)(Tensor(XS))


def _leak(x):
    kept = []
    tg.fori_loop(0, 2, lambda i, c: (kept.append(c * 2), c)[1], x)
    return kept[0] + 1


def _counting(x):
    count = 0

    def body(i, c):
        nonlocal count
        count += 1
        return c * count

    return tg.fori_loop(0, 3, body, x)


def _drawing(x):
    generator = np.random.default_rng(0)
    return tg.while_loop(lambda c: c.sum() < 50, lambda c: c + generator.uniform(), x)


def test_a_side_may_fill_a_plain_array():
    def filling(x):
        seen = np.zeros(2)
        return tg.cond(x > 9, lambda: (seen.fill(1), x)[1], lambda: x) * seen.sum()

    jitted = tg.jit(filling)
    assert [jitted(tg.tensor(x)).item() for x in (1.0, 10.0)] == [0, 20]


def _gradient_by_two_names(x):
    x.grad = 1
    held = x.grad
    return tg.fori_loop(0, 2, lambda i, c: held.__imul__(2) + x.grad, x)


def _catching(x):
    try:
        return tg.cond(x[0, 0] > 9, lambda: x[7], lambda: x[0])
    except IndexError:
        return x[1]


def _backward_through_the_carry(x):
    def body(i, h):
        h = h * x
        h.sum().backward(retain_graph=True)
        return h

    return tg.fori_loop(0, 2, body, tg.ones((4, 3)))


def _gradient_through_a_closure(x):
    twice = 2 * x
    return tg.fori_loop(0, 2, lambda i, c: tg.autograd.grad((twice * x).sum(), x)[0], tg.zeros((4, 3)))


def _changing_mask(x):
    mask = tg.ones(3, dtype=bool)
    return tg.fori_loop(0, 2, lambda i, c: (c + np.sort(x[0][mask]).sum(), mask.fill_(False))[0], 0.0)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: tg.cond(x[0, 0] > 0, lambda: x, lambda: x[0]), ValueError, r"\(4, 3\) from true_fun but .* \(3,\)"),
        (lambda x: tg.cond(x[0, 0] > 0, lambda: x, lambda: x > 0), TypeError, "float64 .* but bool"),
        (_leak, tg.TraceError, "changes a list, but is traced just once"),
        (_counting, tg.TraceError, "changes `count`"),
        (_drawing, tg.TraceError, "calls `uniform`.*tg.rand"),
        (_gradient_by_two_names, tg.TraceError, "under another name"),
        (lambda x: tg.cond(x[0, 0] > 0, lambda: (x, x), lambda: x), TypeError, "of 2 from true_fun, but one array"),
        (_catching, tg.TraceError, "catches an error"),
        (lambda x: tg.fori_loop(0, 2, lambda i, c: (c.register_hook(abs), c)[1], x), tg.TraceError, "puts a hook"),
        (lambda x: tg.fori_loop(0, 2, lambda i, c: c + x[: i + 1].sum(0), x), tg.TraceError, "lengths of slices fixed"),
        (_backward_through_the_carry, tg.TraceError, "would have to leave it"),
        (_gradient_through_a_closure, tg.TraceError, "cannot follow a history"),
        (_changing_mask, tg.TraceError, "that it also writes to"),
    ],
)
def test_what_one_trace_cannot_stand_for_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        tg.jit(function)(Tensor(XS, requires_grad=True))

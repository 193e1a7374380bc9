"""A jitted function inside eager code and transforms: one compiled call, with a compiled backward pass."""

import gc
import sys
import weakref

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn, optim
from tapegrad.autograd import trees
from tapegrad.autograd.core.entry import history

X, DIRECTION = np.array([0.3, -0.8, 1.1]), np.array([1.0, 0.5, -2.0])
BATCH = np.stack([X, -X, X[::-1] * 2, X / 5])


def smooth(x, power):
    return (tg.softmax(x) * abs(x) ** power).sum() * tg.sin(x[0] * power)


def looping(x, power):
    def step(y, _):
        return tg.cond(y[0] > 0, lambda: tg.sin(y * x) * power, lambda: y + tg.exp(x)), y[1]

    y, ys = tg.scan(step, x, length=4)
    return tg.while_loop(lambda y: y @ y > 0.5, lambda y: tg.tanh(y) / power, y).sum() * ys.sum()


def checkpointed(x, power):
    return tg.checkpoint(lambda: tg.fori_loop(0, 17, lambda i, y: tg.cos(y * x), tg.exp(x) * power).sum())


def differentiating(x, power):
    return (tg.vmap(tg.grad(lambda row: smooth(row * x, power)))(BATCH) ** 2).sum()


TRANSFORMS = {
    "value_and_grad": tg.value_and_grad,
    "jvp": lambda f: lambda x: tg.jvp(f, (x,), (DIRECTION,)),
    "hessian": tg.hessian,
    "third": lambda f: tg.grad(lambda x: tg.grad(lambda x: tg.grad(f)(x) @ DIRECTION)(x)[0]),
    "vmap": lambda f: lambda x: tg.vmap(f, in_axes=1)(x[:, None] * BATCH.T),
    "vmap of grad": lambda f: lambda x: tg.vmap(tg.grad(f))(x * BATCH),
    "grad of vmap": lambda f: tg.grad(lambda x: (tg.vmap(lambda row: f(row * x) * f(x))(BATCH) ** 2).sum()),
    "vmap of jacobian": lambda f: lambda x: tg.vmap(tg.jacobian(lambda y: tg.vmap(f)(y * BATCH[:2])))(x * BATCH),
}


def assert_alike(ours, expected):
    for a, b in zip(trees.leaves(ours), trees.leaves(expected), strict=True):
        assert type(a) is type(b)
        np.testing.assert_allclose(tg.asarray(a).numpy(), tg.asarray(b).numpy(), 1e-9, 1e-11, equal_nan=False)


@pytest.mark.parametrize(
    ("function", "transform"),
    [
        *((function, transform) for function in (smooth, looping) for transform in TRANSFORMS),
        *(
            (function, transform)
            for function in (checkpointed, differentiating)
            for transform in ("jvp", "grad of vmap")
        ),
    ],
)
def test_transforms_of_a_jitted_function_are_those_of_the_function(function, transform):
    compiled = tg.jit(function)
    counts = []
    for x, power in [(X, 2.5), (-X, 3.5)]:
        ours, eager = (TRANSFORMS[transform](lambda x, f=f, p=power: f(x, p))(x) for f in (compiled, function))
        assert_alike(ours, eager)
        counts.append(len(compiled.programs))
    assert counts[0] == counts[1] > 0


def test_a_transform_of_the_jitted_function_itself_is_compiled_whole():
    scale = [2.0]

    def function(x, y):
        return tg.sin(x * y * scale[0]).sum()

    compiled, counts = tg.jit(function), []
    for scale[0] in (2.0, 2.0, 3.0):
        for transform in (tg.grad, lambda f: tg.grad(f, 1), tg.hessian, lambda f: tg.vmap(tg.grad(f), (0, None))):
            assert_alike(transform(compiled)(BATCH, X), transform(function)(BATCH, X))
        counts.append(len(compiled.programs))
    assert counts == [4, 4, 8]
    assert "cos" in str(compiled.explain())
    assert [tg.grad(compiled)(n, X) for n in range(12)][-1] == pytest.approx(tg.grad(function)(11, X))
    assert len(compiled.programs) == 9


def test_a_call_is_one_op_whose_backward_pass_is_compiled_once():
    model = nn.MLP([3, 8, 8, 1]).to("float64")
    compiled = tg.jit(lambda x: model(x).sum())
    for _ in range(2):
        loss = compiled(BATCH)
        (call,) = loss._entry.parents
        assert len(history([loss._entry])) == 2 + len(list(model.parameters()))
        loss.backward()
    assert [len(programs) for programs in call.op.programs.values()] == [1]
    assert "jit(<lambda>)" in str(tg.tape(compiled(BATCH)))
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_training_with_backward_outside_is_eager_training():
    def train(wrapper):
        tg.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.4), nn.ReLU(), nn.Linear(8, 1))
        forward, optimizer = wrapper(model.to("float64").forward), optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            ((forward(BATCH) - forward(-BATCH)) ** 2).mean().backward()
            optimizer.step()
        return list(model.state_dict().values())

    assert_alike(train(tg.jit), train(lambda f: f))


def test_the_gradient_is_that_of_the_values_that_the_call_saw(mode):
    weight, state, data = Tensor(X, requires_grad=True), tg.ones(3), X.copy()

    @mode
    def function(data, rate):
        result = (weight**2 * data * state * rate).sum()
        state.copy_(state * 3)
        return result

    first, _ = function(data, 2.0), function(data, 5.0)
    data[:] = 0
    with tg.no_grad():
        weight.zero_()
    first.backward()
    assert_alike(weight.grad, Tensor(4 * X * X))


def test_a_gradient_passes_through_the_results_that_others_came_from(mode):
    @mode
    def function(x):
        leaf = tg.ones(3, requires_grad=True)
        features = tg.tanh(x * leaf)
        return leaf, features, (features**2).sum(), x.sum()

    x, seen = Tensor(X, requires_grad=True), []
    leaf, features, loss, _ = function(x)
    assert_alike(tg.autograd.grad(loss, features, retain_graph=True)[0], Tensor(2 * np.tanh(X)))
    features.register_hook(seen.append)
    (loss + features.sum()).backward()
    assert_alike([seen[0], leaf.grad], [Tensor(2 * np.tanh(X) + 1), x.grad * X])


@pytest.mark.parametrize("has_loop", [False, True])
def test_results_that_feed_each_other_may_share_a_checkpoint(has_loop):
    def inner(x, y):
        first = tg.tanh(tg.sin(y))
        return tg.tanh(x * y), first, tg.sin(tg.cos(first))

    def outer(x):
        y = tg.fori_loop(0, 2, lambda i, y: tg.sin(y), x) if has_loop else tg.exp(x)
        shared, first, second = tg.checkpoint(inner, x, y)
        third = tg.sin(shared)
        return first, second, third, third * shared

    def slopes(wrapper):
        function = wrapper(outer)
        return [tg.grad(lambda x, i=i: function(x)[i].sum())(X) for i in (1, 3, 0, 2)]

    assert_alike(slopes(tg.jit), slopes(lambda f: f))


def test_each_result_may_have_a_backward_pass_of_its_own():
    x = Tensor(X, requires_grad=True)
    first, second = tg.jit(lambda x: (tg.exp(x).sum(), tg.sin(x).sum()))(x)
    first.backward()
    second.backward()
    assert_alike(x.grad, Tensor(np.exp(X) + np.cos(X)))


@np.errstate(all="ignore")
def test_masks_pass_into_a_call_and_out_of_it(mode):
    x = np.array([-1.0, 0.0, 4.0])
    root, last = mode(tg.sqrt), mode(lambda y: y[2])
    choice = mode(lambda x, y: tg.cond(x[0] > 0, lambda: y, lambda: x[0]))
    looped = mode(lambda x: tg.fori_loop(0, 1, lambda i, y: tg.sqrt(y), x))
    assert tg.grad(lambda x: tg.where(x > 0, root(x), 0).sum())(x).tolist() == [0, 0, 0.25]
    assert tg.grad(lambda x: last(tg.sqrt(x)))(x).tolist() == [0, 0, 0.25]
    assert tg.grad(lambda x: choice(x, tg.log(x) @ x))(x).tolist() == [1, 0, 0]
    assert tg.grad(lambda x: looped(x)[2])(x).tolist() == [0, 0, 0.25]
    picked = mode(lambda y: tg.fori_loop(2, 3, lambda i, total: total + y[i], 0.0))
    skipped = mode(lambda y, z: tg.while_loop(lambda c: c < 0, lambda c: c + y, z))
    assert tg.grad(lambda x: picked(tg.sqrt(x)))(x).tolist() == [0, 0, 0.25]
    assert tg.grad(lambda x: skipped(tg.sqrt(x[1]), x[2]))(x).tolist() == [0, 0, 1]


def test_a_function_of_the_users_is_not_called_again_for_the_backward_pass(capsys):
    sine = tg.primitive(lambda x: (sys.stdout.write("."), np.sin(x))[1], lambda g, out, x: g * np.cos(x))
    loss = tg.jit(lambda x: (sine(x) ** 2).sum())(x := Tensor(X, requires_grad=True))
    assert "." in capsys.readouterr().out
    loss.backward()
    assert not capsys.readouterr().out
    assert_alike(x.grad, Tensor(np.sin(2 * X)))


def test_a_history_from_outside_is_seen_by_a_gradient_inside():
    def function(wrapper):
        scale = Tensor(3.0, requires_grad=True)
        twice = 2 * scale
        wrapper(lambda x: tg.grad(lambda x: twice * x * x)(x))(Tensor(1.0)).backward()
        return scale.grad

    assert function(tg.jit) == function(lambda f: f) == 4


def test_a_gradient_inside_is_refused_if_one_argument_may_come_from_another():
    x = Tensor(X, requires_grad=True) * 1
    with pytest.raises(tg.TraceError, match="computed outside"):
        tg.jit(lambda x, y: tg.autograd.grad(x @ y, x))(x, 2 * x)


def test_a_rule_may_close_over_a_float_argument_only_if_it_is_traced():
    @tg.jit
    def scaled(x, rate, is_traced):
        return tg.primitive(np.positive, lambda g, out, x: g * (rate + 1), differentiable=is_traced)(x).sum()

    assert [tg.grad(scaled)(X, rate, True)[0] for rate in (2.0, 3.0)] == [3, 4]
    with pytest.raises(tg.TraceError, match="as an operand"):
        tg.grad(scaled)(X, 2.0, False)


def test_a_series_keeps_its_labels_on_its_way_from_grad_into_a_call():
    pandas = pytest.importorskip("pandas")
    series, slope = pandas.Series(X, index=list("abc")), tg.grad(tg.jit(lambda a, b: (a * b).sum()))
    assert_alike(slope(series, series), X)
    with pytest.raises(ValueError, match="by their labels"):
        slope(series[::-1], series)


def test_under_vmap_each_example_draws_and_writes_its_own(mode):
    def example(x):
        mine = tg.zeros(2)
        write(mine, x)
        return mine

    write = mode(lambda target, x: target.copy_(x + tg.rand(2)))
    results = [tg.vmap(example)(np.arange(size)) for size in (3, 3, 5)]
    tg.manual_seed(0)
    assert_alike(results, [np.arange(size)[:, None] + tg.rand(size, 2).numpy() for size in (3, 3, 5)])
    shared = tg.zeros(2)
    with pytest.raises(RuntimeError, match="outlives"):
        tg.vmap(lambda x: write(shared, x) * 1)(np.arange(3))
    assert shared.tolist() == [0, 0]


def test_a_trace_lets_go_of_its_arguments_without_the_cycle_collector():
    compiled, x = tg.jit(tg.sin), tg.ones(2)
    gc.disable()
    try:
        compiled(x)
        reference = weakref.ref(x)
        del x
        assert reference() is None
    finally:
        gc.enable()


def test_a_program_holds_neither_its_first_arguments_nor_what_a_call_kept():
    compiled, x = tg.jit(lambda x: tg.exp(x @ x).sum()), Tensor(np.eye(40), requires_grad=True)
    loss = compiled(x)
    kept = [weakref.ref(x), *map(weakref.ref, loss._entry.parents[0].out[0])]
    loss.backward()
    del x, loss
    gc.collect()
    assert len(kept) > 1
    assert [reference() for reference in kept] == [None] * len(kept)

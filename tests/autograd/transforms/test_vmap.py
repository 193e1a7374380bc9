import numpy as np
import pytest
from op_table import ROWS

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd import trees
from tapegrad.autograd.core.entry import history

random = np.random.default_rng(0)


def close(got, want):
    got, want = (x.numpy() if isinstance(x, Tensor) else x for x in (got, want))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_every_op_on_a_batch_equals_a_loop(row):
    """Values, per-example gradients and the gradient through the batch, with each operand in turn left unmapped."""
    for sample in row.samples[:6]:
        arrays = [i for i, x in enumerate(sample) if isinstance(x, np.ndarray)]
        floats = [i for i in arrays if sample[i].dtype.char in "dD"]
        for shared in [None, *arrays[: len(arrays) * (len(arrays) > 1)]] if arrays else []:
            second = [x * 0.9 if i in floats and i != shared else x for i, x in enumerate(sample)]
            examples = [[Tensor(x[i]) for i in arrays] for x in (sample, second)]
            batch = [x if i == shared else tg.stack([x, y]) for i, x, y in zip(arrays, *examples)]
            axes = tuple(None if i == shared else 0 for i in arrays)

            def call(*tensors, sample=sample, arrays=arrays):
                given = dict(zip(arrays, tensors))
                results = trees.leaves(row.function(*(given.get(i, x) for i, x in enumerate(sample))))
                return tg.concatenate([y * 1.0 for y in results], axis=None)

            def loss(*tensors, call=call):
                return tg.sin(call(*tensors)).sum().real

            try:
                values = tg.vmap(call, axes)(*batch)
            except ValueError as error:
                assert "vmap:" in str(error)  # its shape depends on its values
                continue
            close(values, np.stack([call(*example).numpy() for example in examples]))
            if argnums := tuple(map(arrays.index, floats)):
                each = [tg.grad(loss, argnums)(*example) for example in examples]
                inside = tg.vmap(tg.grad(loss, argnums), axes)(*batch)
                outside = tg.grad(lambda *xs, loss=loss, axes=axes: tg.vmap(loss, axes)(*xs).sum(), argnums)(*batch)
                for i, a, b, *wanted in zip(floats, inside, outside, *each):
                    close(a, tg.stack(wanted))
                    close(b, sum(wanted) if i == shared else tg.stack(wanted))


def test_it_runs_each_op_once():
    counts = []
    for size in (2, 200):
        result = tg.vmap(lambda x: tg.sin(x) @ x)(Tensor(np.ones((size, 3)), requires_grad=True))
        counts.append(len(history([result._entry])))
    assert counts[0] == counts[1] > 0


def test_axes_and_containers(mode):
    a, b = random.random((3, 4)), random.random((4, 2))
    mapped = tg.vmap(lambda p, s: {"y": p["a"].sum() * p["b"] * s}, ({"a": -1, "b": 0}, None), {"y": 1})
    result = mode(mapped)({"a": a, "b": b}, 2.0)
    assert type(result["y"]) is np.ndarray
    close(result["y"], a.sum(0) * b.T * 2)


def test_nested_maps_make_a_table(mode):
    a, b = random.random((3, 2)), random.random((4, 2))
    table = tg.vmap(tg.vmap(lambda x, y: ((x - y) ** 2).sum(), (None, 0)), (0, None))
    close(mode(table)(a, b), ((a[:, None] - b) ** 2).sum(-1))
    close(mode(tg.grad(lambda a: table(a, b).sum()))(a), 2 * (a[:, None] - b).sum(1))


@pytest.mark.parametrize(
    "index",
    [
        lambda i: i,
        lambda i: (slice(None), i),
        lambda i: (i, None, ..., i),
        lambda i: (..., i[:1], [0, 1]),
        lambda i: i[0],
    ],
)
@pytest.mark.parametrize(("maps_x", "maps_index"), [(True, True), (False, True), (True, False)])
def test_each_example_has_its_own_index_or_all_share_one(mode, index, maps_x, maps_index):
    x, picks = random.random((5, 3, 3, 3)), random.integers(-3, 3, (5, 2))

    def function(x, i):
        y = tg.array(x)
        y[index(i)] = y[index(i)] ** 2 + 1
        return (y * y).sum() + tg.asarray(x)[index(i)].sum()

    both = tg.value_and_grad(function)
    mapped = tg.vmap(both, (0 if maps_x else None, 0 if maps_index else None))
    got = mode(mapped)(x if maps_x else x[0], picks if maps_index else picks[0])
    for found, wanted in zip(got, zip(*(both(x[k * maps_x], picks[k * maps_index]) for k in range(5)))):
        close(found, np.stack(wanted))


def test_per_example_gradients_of_a_module(mode):
    model = nn.Sequential(nn.Linear(3, 4), nn.ResidualBlock(4), nn.Linear(4, 2))
    x, y = tg.randn(6, 3), tg.randint(0, 2, (6,))

    def loss(parameters, x, y):
        return nn.functional.cross_entropy(nn.functional_call(model, parameters, x[None]), y[None])

    found = mode(tg.vmap(tg.grad(loss), (None, 0, 0)))(model.state_dict(), x, y)
    for i in range(6):
        model.zero_grad()
        nn.functional.cross_entropy(model(x[i : i + 1]), y[i : i + 1]).backward()
        for name, parameter in model.named_parameters():
            np.testing.assert_allclose(found[name][i].numpy(), parameter.grad.numpy(), atol=1e-5)


@pytest.mark.parametrize("wrap", [tg.vmap, lambda f: tg.jit(tg.vmap(f)), lambda f: tg.vmap(tg.jit(f))])
def test_a_model_inside_gets_its_gradient(wrap):
    model, x = nn.MLP([3, 4, 1], dtype="float64"), random.random((5, 3))
    (wanted,) = tg.autograd.grad(model(x).sum(), model[0].weight)
    wrap(model)(x).sum().backward()
    close(model[0].weight.grad, wanted)


def test_examples_get_their_own_random_numbers(mode):
    draws = mode(tg.vmap(lambda x: x + tg.rand(2)))(np.zeros((4, 2)))
    assert len(set(draws.ravel())) == 8


def test_a_write_to_outside_state_is_refused_and_undone():
    total = tg.zeros(2)
    with pytest.raises(RuntimeError, match="outlives it"):
        tg.vmap(total.copy_)(np.ones((3, 2)))
    close(total, [0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.vmap(tg.add)(np.ones(2), np.ones(3)), r"2 in shape \(2,\) and 3 in shape \(3,\)"),
        (lambda: tg.vmap(tg.add, (0,))(np.ones(2), np.ones(2)), "in_axes has"),
        (lambda: tg.vmap(tg.sin, None)(np.ones(2)), "got none"),
        (lambda: tg.vmap(tg.sin, out_axes=None)(np.ones(2)), "differs between examples"),
        (lambda: tg.vmap(lambda x: x if x > 0 else -x)(np.ones(2)), "each example has its own"),
        (lambda: tg.vmap(lambda x: x[x > 0])(np.ones((2, 2))), "tg.where"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_backward_inside_is_refused():
    w = Tensor(1.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"use tg\.grad"):
        tg.vmap(lambda x: (w * x).backward())(np.ones(2))
    assert w.grad is None


def test_backward_passes_through_gradients_that_were_taken_for_each_example():
    weight = tg.Tensor(2.0, requires_grad=True)
    tg.vmap(tg.grad(lambda x: weight * x * x))(np.array([1.0, 3.0])).sum().backward()
    assert weight.grad == 8

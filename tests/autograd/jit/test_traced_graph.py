"""The typed graph of a jitted function."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import wrap
from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.checker import check
from tapegrad.backends.compiler.ir.draft import Draft


def graph_of(function):
    graph = function.programs[0].graph
    check(graph)
    return graph


def test_layers_and_their_gradients_keep_their_names():
    model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.Flatten(), nn.Linear(4, 4), nn.Linear(4, 4), nn.Softmax(1))
    step = tg.jit(lambda x: model(x).square().sum().backward())
    step(tg.ones((2, 1, 4), dtype="float32"))
    equations = graph_of(step).equations
    assert {"convolution", "linear", "softmax", "softmax_gradient"} <= {x.name for x in equations}
    assert len({x.regions for x in equations if x.name == "linear"}) == 1


def test_an_optimizers_update_keeps_its_name():
    w = tg.ones(3, requires_grad=True)
    optimizer = tg.optim.Adam([w])
    step = tg.jit(lambda: (w.sum().backward(), optimizer.step()))
    step()
    assert graph_of(step).equations[-1].name == "Adam_update"


def test_values_that_follow_from_constants_can_be_read():
    @tg.jit
    def function(x):
        weights = tg.softmax(tg.tensor([0.0, 1.0, 2.0]), 0)
        return x[weights > 0.2] * weights.sum().round().item()

    assert function(tg.tensor([5.0, 6.0, 7.0])).tolist() == [6, 7]
    assert graph_of(function).results[0].type.shape == (2,)


def test_a_users_rule_runs_in_every_pass_and_may_keep_what_it_computes():
    @tg.jit
    def function(x):
        scales, kept = [2.0, 5.0], []

        def rule(g, out, x):
            kept.append(g * x + 1)
            return kept[-1] * scales.pop()

        y = tg.primitive(np.sin, rule, differentiable=True)(x.requires_grad_())
        return [*(tg.autograd.grad(y, [x], retain_graph=True)[0] for _ in range(2)), *kept]

    assert [x.item() for x in function(tg.tensor(3.0, requires_grad=True))] == [20, 8, 4, 4]
    assert len(graph_of(function).results) == 4


def test_a_kernel_that_works_with_tensors_gets_no_region_and_is_not_reused():
    @tg.jit
    def function(x):
        scales, kept = [2.0, 5.0], []

        def kernel(xp, x):
            kept.append(wrap(x) + 1)
            return (kept[-1] * scales.pop())._data

        op = Op("impure", kernel, [None])
        return [apply(op, x), apply(op, x), *kept]

    assert [x.item() for x in function(tg.tensor(3.0))] == [20, 8, 4, 4]
    assert "impure" not in str(graph_of(function))


def test_results_that_lowering_finds_equal_are_computed_into_one_array():
    function = tg.jit(lambda x: (x.exp(), x.exp() * 1))
    first, second = function(tg.zeros(3))
    first += 1
    assert second.tolist() == [1, 1, 1] and len(function.programs[0].plan.kernels) == 1
    assert len(function.programs[0].plan.slots) == 2


def test_equal_plain_arrays_that_are_returned_share_no_memory():
    assert not np.shares_memory(*tg.jit(lambda x: (x + 1, x + 1))(np.zeros(3)))


def test_a_write_that_changes_nothing_leaves_the_values():
    w = tg.tensor([1.0, 2.0])
    scale = tg.jit(lambda: w.copy_(w * 1).sum())
    assert [scale().item(), scale().item(), *w.tolist()] == [3, 3, 1, 2]


@pytest.mark.parametrize("step", [tg.sin, tg.digamma], ids=["while it is traced", "when it is lowered"])
def test_a_function_past_the_limit_is_refused_with_its_line(step, monkeypatch):
    def function(x):
        for each in [step] * (150 if step is tg.sin else 10):
            x = each(x)
        return x

    monkeypatch.setattr(limits, "MOST_NODES", 100)
    with pytest.raises(tg.TraceError, match=r"more than 100 operations.*test_traced_graph.py, line"):
        tg.jit(function)(tg.tensor(1.0))


def test_a_loop_that_is_bound_to_pass_the_limit_is_refused_early(monkeypatch):
    def function(x):
        for each in [tg.sin, tg.cos] * 1500:
            x = each(x)
        return x

    sizes, close = [], Draft.close
    monkeypatch.setattr(Draft, "close", lambda draft, *a, **k: sizes.append(draft.size) or close(draft, *a, **k))
    monkeypatch.setattr(limits, "MOST_NODES", 2000)
    with pytest.raises(tg.TraceError, match="more than 2,000 operations"):
        tg.jit(function)(tg.tensor(1.0))
    assert 0 < sum(sizes) < 100


def test_a_long_loop_is_not_refused_if_it_repeats_its_work_or_its_later_passes_are_shorter(monkeypatch):
    def first_few(function, x, i):
        return function(x) if i < 50 else x

    def function(x):
        for i, each in enumerate([tg.sin] * 500):
            x = first_few(each, x, i)
        for each in [tg.cos] * 200:
            y = each(x)
        return y

    monkeypatch.setattr(limits, "MOST_NODES", 100)
    assert tg.jit(function)(tg.tensor(1.0)).item() == pytest.approx(function(tg.tensor(1.0)).item())

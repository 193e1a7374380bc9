"""What a module finds among its attributes, and its state."""

import copy
import pickle
from collections import defaultdict, deque

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tapegrad as tg
from tapegrad import Tensor, nn, optim


class Holder(nn.Module):
    def __init__(self, **attributes):
        super().__init__()
        for name, value in attributes.items():
            setattr(self, name, value)


def values(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def trainer(model):
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    def step():
        optimizer.zero_grad()
        loss = model(tg.ones((2, 2))).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step


@pytest.mark.parametrize(
    ("contain", "path"),
    [(lambda x: [x], "0"), (lambda x: deque([x]), "0"), (lambda x: {"a": ("label", x)}, "a.1")],
)
def test_layers_in_plain_containers_are_found(contain, path):
    layer = nn.Linear(1, 1)
    model = Holder(blocks=contain(layer), constant=tg.ones(2)).eval()
    assert list(model.state_dict()) == [f"blocks.{path}.weight", f"blocks.{path}.bias"]
    assert model.num_parameters() == 2 and not layer.training


def test_a_tied_weight_is_one_parameter_under_two_keys():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    assert model.num_parameters() == 4 and list(model.state_dict()) == ["0.weight", "1.weight"]
    twin = copy.deepcopy(model)
    assert twin[0].weight is twin[1].weight is not model[0].weight


def test_a_module_that_holds_its_parent_is_named():
    model = Holder(inner=Holder())
    model.inner.parent = [model]
    with pytest.raises(ValueError, match=r"Holder holds itself, as inner\.parent\.0.*weakref"):
        model.num_parameters()


def test_buffers_are_saved_and_cast_but_not_trained():
    model = Holder()
    model.register_buffer("mean", tg.zeros(2))
    model.register_buffer("count", 0)
    model.mean = np.array([1.0, 2.0])
    assert values(model.float()) == {"mean": [1, 2], "count": 0}
    assert [x.dtype for x in model.buffers()] == ["float32", "int64"] and not list(model.parameters())


def test_a_parameter_is_not_replaced_by_a_plain_tensor():
    layer = nn.Linear(1, 1)
    with pytest.raises(TypeError, match=r"Linear\.weight is a Parameter.*nn\.Parameter"):
        layer.weight = layer.weight * 2


def test_a_hand_written_update_changes_the_parameter():
    layer = nn.Linear(1, 1)
    weight, before = layer.weight, layer.weight.item()
    with tg.no_grad():
        layer.weight -= 1
    assert layer.weight is weight and weight.item() == pytest.approx(before - 1)


def test_train_and_eval_reach_every_module():
    model = nn.Sequential(nn.ResidualBlock(2, dropout=0.5))
    assert {x.training for x in model.eval().modules()} == {False}
    assert {x.training for x in model.train().modules()} == {True}
    with pytest.raises(TypeError, match=r"train: .*str.*model\.eval\(\)"):
        model.train("eval")


def test_apply_visits_inner_modules_first():
    model, seen = nn.Sequential(nn.Tanh(), nn.ReLU()), []
    assert model.apply(seen.append) is model
    assert seen == [*model, model]


def test_zero_grad():
    layer = nn.Linear(1, 1)
    layer.weight.grad = 3
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad.item() == 0 and layer.bias.grad is None
    layer.zero_grad()
    assert layer.weight.grad is None


def test_a_frozen_layer_stays_as_it_is(mode):
    model = nn.MLP([2, 3, 1], nn.Tanh)
    step = mode(trainer(model))
    step()
    frozen, trained = values(model[0].requires_grad_(False)), values(model[2])
    step()
    assert values(model[0]) == frozen and values(model[2]) != trained


def test_casting_keeps_the_parameters_and_their_gradients():
    layer = nn.Linear(1, 1)
    weight, layer.weight.grad = layer.weight, 3
    assert layer.double().weight is weight and weight.requires_grad
    assert weight.dtype == weight.grad.dtype == layer([1]).dtype == "float64" and weight.grad.item() == 3
    with pytest.raises(TypeError, match=r"to: .*float32.*int64"):
        layer.to("int64")


def test_the_best_snapshot_can_be_restored_after_more_training(mode):
    model = nn.MLP([2, 3, 1], nn.Tanh)
    step = mode(trainer(model))
    step()
    snapshot, expected = model.state_dict(), values(model)
    losses = [step().item() for _ in range(3)]
    for _ in range(2):
        assert values(model) != expected
        model.load_state_dict(snapshot)
        assert values(model) == expected
        assert [step().item() for _ in range(3)] == losses


def test_loading_copies_and_casts_a_transposed_array():
    layer, matrix = nn.Linear(3, 2, bias=False), np.arange(6.0).reshape(3, 2)
    layer.load_state_dict({"weight": matrix.T})
    matrix[:] = 0
    assert layer.weight.tolist() == [[0, 2, 4], [1, 3, 5]] and layer.weight.dtype == "float32"


def test_loading_lists_all_that_does_not_fit_and_changes_nothing():
    model = nn.MLP([2, 3, 1])
    before = values(model)
    state = {"0.weight": tg.ones((3, 2)), "0.bias": tg.ones(1), "2.weight": tg.ones((1, 3)), "head": tg.ones(1)}
    with pytest.raises(ValueError, match=r"(?s)0\.bias has shape \(3,\).*\(1,\).*2\.bias is missing.*head is not"):
        model.load_state_dict(state)
    with pytest.raises(TypeError, match=r"load_state_dict: .*MLP.*state_dict\(\)"):
        model.load_state_dict(model)
    assert values(model) == before


def test_loose_loading_reports_the_keys():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"weight": [[4]], "other": 0}, strict=False) == (["bias"], ["other"])
    assert layer.weight.item() == 4


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_copy_is_equal_and_independent(clone, mode):
    model = nn.Sequential(nn.ResidualBlock(2), tg.tanh, tg.sin, nn.MLP([2, 3, 1]))
    mode(trainer(model))()
    twin, before, x = clone(model), values(model), Tensor([[1.0, 2.0]])
    assert_array_equal(twin(x).numpy(), model(x).numpy())
    trainer(twin)()
    assert values(model) == before != values(twin)


def test_repr_shows_the_structure():
    assert repr(nn.Sequential(nn.Residual(nn.Linear(2, 2)), tg.sin)).splitlines() == [
        "Sequential(",
        "  (0): Residual(",
        "    (body): Linear(in_features=2, out_features=2, bias=True)",
        "  )",
        "  (1): Function(sin)",
        ")",
    ]


def test_a_missing_forward_is_named():
    with pytest.raises(NotImplementedError, match="Holder has no forward"):
        Holder()(1)


class Layers(list):
    pass


class Pair(tuple):
    pass


CONTAINERS = {
    "deque": lambda layer: deque([layer]),
    "defaultdict": lambda layer: defaultdict(None, {0: layer}),
    "a list's subclass": lambda layer: Layers([layer]),
    "a tuple's subclass": lambda layer: Pair([layer]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_functional_call_replaces_the_parameters_of_any_container(kind):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = CONTAINERS[kind](nn.Linear(1, 1, bias=False))

        def forward(self, x):
            return self.layers[0](x).sum()

    model = Model()
    before = model([3.0]).item()
    loss = tg.value_and_grad(lambda weight: nn.functional_call(model, {"layers.0.weight": weight}, [3.0]))
    for function in (loss, tg.jit(loss)):
        value, slope = function(tg.tensor([[2.0]]))
        assert (value.item(), slope.item()) == (6, 3)
    assert model([3.0]).item() == before

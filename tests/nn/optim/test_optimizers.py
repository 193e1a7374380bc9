"""Optimizers: their conventions, their state, and what they refuse."""

import copy
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn, optim


def descender(optimizer, loss_of):
    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss

    return step


def fitter(model, optimizer):
    return descender(optimizer, lambda: (model(tg.eye(2)) - 1).square().mean())


def test_momentum_starts_from_the_gradient(mode):
    w = nn.Parameter(0.0)
    step = mode(descender(optim.SGD([w], lr=1, momentum=0.5), lambda: 4 * w))
    assert [(step(), w.item())[1] for _ in range(3)] == [-4, -10, -17]


def test_a_subclass_may_have_a_setting_that_cannot_be_hashed():
    class Tagged(optim.SGD):
        def __init__(self, params):
            optim.Optimizer.__init__(self, params, optim.SGD(params, lr=1, momentum=0.5).defaults | {"tags": {}})

    w = nn.Parameter(np.zeros(20))
    descender(Tagged([w]), lambda: 4 * w.sum())()
    assert w.numpy().tolist() == [-4] * 20


def test_a_subclass_may_restart_the_count_of_steps(mode):
    class Restarting(optim.Adam):
        def update(self, xp, weight, grad, state, settings):
            new = super().update(xp, weight, grad, state, settings)
            state["step"] = state["step"] % 2
            return new

    w = nn.Parameter([1.0, 2.0])
    optimizer = Restarting([w])
    step = mode(descender(optimizer, lambda: w.sum()))
    assert [(step(), optimizer.state[w]["step"].item())[1] for _ in range(3)] == [1, 0, 1]


def test_a_tied_weight_steps_once(mode):
    w = nn.Parameter(10.0)
    mode(descender(optim.SGD([w, w], lr=1), lambda: 3 * w))()
    assert w.item() == 7


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_a_parameter_without_a_gradient_is_skipped(kind, mode):
    used, unused = nn.Parameter(1.0), nn.Parameter(1.0)
    optimizer = kind([used, unused], weight_decay=0.5)
    mode(descender(optimizer, lambda: 3 * used))()
    assert used.item() < unused.item() == 1 and unused not in optimizer.state


def test_a_step_leaves_the_gradient_alone(mode):
    w = nn.Parameter([1.0])
    step = mode(descender(optim.SGD([w], 0.1, 0.9, weight_decay=0.5), lambda: 3 * w.sum()))
    step(), step()
    assert w.grad.tolist() == [3]


def test_a_closure_is_called_with_recording_on():
    w = nn.Parameter(10.0)
    with tg.no_grad():
        assert optim.SGD([w], lr=1).step(lambda: (3 * w).backward() or "result") == "result"
    assert w.item() == 7


@pytest.mark.parametrize("rate", [2, np.float64(2), np.float32(2), np.array(2.0)], ids=type)
def test_any_number_can_be_the_new_rate(rate, mode):
    w = nn.Parameter([10.0], dtype="float32")
    optimizer = optim.SGD([w], lr=1.0)
    step = mode(descender(optimizer, lambda: w.sum()))
    step()
    optimizer.param_groups[0]["lr"] = rate
    step()
    assert w.tolist() == [7] and w.dtype == "float32"


@pytest.mark.parametrize("number", [float, np.float64])
@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_a_schedule_does_not_compile_the_step_again(kind, number):
    w = nn.Parameter([0.0], dtype="float32")
    optimizer = kind([w])
    step = tg.jit(descender(optimizer, lambda: w.sum()))
    for rate in range(1, 21):
        optimizer.param_groups[0]["lr"] = number(rate)
        step()
    assert len(step.programs) == 1 and w.item() == pytest.approx(-210, rel=1e-5)


def test_a_tensor_is_refused_as_the_new_rate(mode):
    w = nn.Parameter(10.0)
    optimizer = optim.SGD([w])
    optimizer.param_groups[0]["lr"] = Tensor(0.1)
    with pytest.raises(TypeError, match=r"SGD: lr must be a number.*\.item\(\)"):
        mode(descender(optimizer, lambda: 3 * w))()
    assert w.item() == 10


def test_a_group_can_be_added_between_steps(mode):
    a, b = nn.Parameter(0.0), nn.Parameter(0.0)
    optimizer = optim.SGD([a], lr=1.0)
    step = mode(descender(optimizer, lambda: a + b))
    step()
    optimizer.add_param_group({"params": [b], "lr": 0.5, "name": "late"})
    step()
    assert (a.item(), b.item()) == (-2, -0.5)


def test_the_state_follows_a_cast(mode):
    model = nn.Linear(2, 1)
    optimizer = optim.Adam(model.parameters())
    step = mode(fitter(model, optimizer))
    step(), model.double(), step()
    state = optimizer.state[model.weight]
    assert state["exp_avg"].dtype == model.weight.dtype == "float64" and state["step"].item() == 2


def test_a_bad_label_leaves_weights_and_moments_as_they_were(mode):
    model = nn.Linear(2, 3)
    optimizer, labels = optim.Adam(model.parameters()), Tensor([0, 2])
    step = mode(descender(optimizer, lambda: nn.functional.cross_entropy(model(tg.eye(2)), labels)))
    step()
    before = repr((model.state_dict(), optimizer.state_dict()))
    labels[1] = 3
    with pytest.raises(ValueError, match="label 3"):
        step()
    assert repr((model.state_dict(), optimizer.state_dict())) == before


OPTIMIZERS = [lambda params: optim.Adam(params, 0.1), lambda params: optim.SGD(params, 0.1, 0.9, 0.5)]


@pytest.mark.parametrize("make", OPTIMIZERS, ids=["Adam", "SGD"])
def test_a_saved_state_replays_the_same_steps(make, mode):
    model = nn.Linear(2, 1)
    optimizer = make(model.parameters())
    step = mode(fitter(model, optimizer))
    step()
    weights, state = model.state_dict(), optimizer.state_dict()
    losses = [step().item() for _ in range(4)]
    for _ in range(2):
        optimizer.param_groups[0]["lr"] = 5.0
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
        assert [step().item() for _ in range(4)] == losses


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
@pytest.mark.parametrize("make", OPTIMIZERS, ids=["Adam", "SGD"])
def test_a_model_and_optimizer_copied_together_train_alike(make, clone, mode):
    model = nn.Linear(2, 1)
    optimizer = make(model.parameters())
    step = mode(fitter(model, optimizer))
    step()
    twin_step = mode(fitter(*clone((model, optimizer))))
    assert [step().item() for _ in range(3)] == [twin_step().item() for _ in range(3)]


def test_state_meant_for_other_parameters_is_refused_whole():
    model = nn.Linear(2, 1)
    source, target = optim.Adam(model.parameters(), 0.5), optim.Adam(nn.Linear(3, 4).parameters())
    fitter(model, source)()
    before = target.state_dict()
    for state, message in [
        (source.state_dict(), r"(?s)parameter 0 has shape \(4, 3\).*\(1, 2\).*parameter 1 has shape \(4,\)"),
        (optim.Adam([model.bias]).state_dict(), r"\[2\] parameters here but \[1\]"),
        (optim.SGD(model.parameters()).state_dict(), "betas is missing"),
        (model.state_dict(), r"'param_groups'; pass optimizer\.state_dict\(\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            target.load_state_dict(state)
    assert target.state_dict() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: optim.SGD(w), r"SGD: .*Parameter; pass model\.parameters\(\) or \[x\]"),
        (lambda w: optim.SGD(nn.MLP([1, 1])), r"SGD: .*MLP; pass model\.parameters\(\)"),
        (lambda w: optim.SGD(nn.MLP([1, 1]).parameters), r"SGD: .*method; pass model\.parameters\(\)"),
        (lambda w: optim.SGD({w}), "SGD: expected a list of tensors, but got a set"),
        (lambda w: optim.SGD([]), "SGD: got no parameters"),
        (lambda w: optim.SGD([2 * w]), "SGD: a tensor was computed from others"),
        (lambda w: optim.SGD([{"params": w}, {"params": w}]), "SGD: .*two groups"),
        (lambda w: optim.SGD([{"params": w, "maximize": True}]), "SGD: maximize is not supported"),
        (lambda w: optim.SGD([w], lr=-1), "SGD: lr must be 0 or more, but got -1"),
        (lambda w: optim.SGD([w], lr=w), "SGD: lr must be a number"),
        (lambda w: optim.SGD([w], lr="1e-3"), "SGD: lr must be a number, but got '1e-3'"),
        (lambda w: optim.SGD([w], nesterov=True), "SGD: nesterov needs a momentum"),
        (lambda w: optim.Adam([w], betas=(0.9, 1.0)), r"Adam: betas .*below 1.*\(0\.9, 1\.0\)"),
        (lambda w: optim.Adam([w], 0.1, 0.9), r"Adam: betas must be two numbers.*0\.9"),
    ],
)
def test_errors_name_the_optimizer_and_the_fault(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(nn.Parameter([1.0]))


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.RMSprop])
def test_a_step_for_a_model_that_was_made_again_says_so(kind, mode):
    optimizer = kind(nn.Linear(2, 1).parameters())
    with pytest.warns(UserWarning, match="none of its parameters has a gradient") as caught:
        mode(fitter(nn.Linear(2, 1), optimizer))()
    assert caught[0].filename == __file__


def test_lbfgs_tells_no_gradient_from_a_gradient_of_zero():
    def closure():
        (loss := w * w).backward()
        return loss

    w = nn.Parameter(0.0)
    assert optim.LBFGS([w]).step(closure) == 0
    with pytest.warns(UserWarning, match="none of its parameters has a gradient"):
        optim.LBFGS([nn.Parameter(0.0)]).step(closure)


class RowMomentum(optim.Optimizer):
    """Written as for PyTorch, with state that is neither a tensor nor of its parameter's shape."""

    def __init__(self, params):
        super().__init__(params, {"lr": 1.0})

    @tg.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if not state:
                    state.update(step=0, rows=tg.zeros(len(p)), seen=[])
                state["step"] += 1
                state["rows"] += p.grad.sum(1)
                state["seen"].append(p.grad.sum().item())
                p -= group["lr"] * state["rows"][:, None] / state["step"] ** 2


def test_a_subclass_keeps_any_state_and_resumes_from_a_file(tmp_path):
    w = nn.Parameter([[0.0, 0.0]])
    optimizer = RowMomentum([w])
    assert optimizer.state[w] == {}
    descender(optimizer, w.sum)()
    saved = optimizer.state_dict()
    descender(optimizer, w.sum)()
    assert w.tolist() == [[-3, -3]]
    tg.save(saved, tmp_path / "state")
    twin = RowMomentum([v := nn.Parameter([[-2.0, -2.0]])])
    twin.load_state_dict(tg.load(tmp_path / "state"))
    descender(twin, v.sum)()
    assert v.tolist() == [[-3, -3]] and twin.state[v]["seen"] == [2, 2] and type(twin.state[v]["step"]) is int
    assert twin.state[w] == copy.deepcopy(twin).state[w] == {}


def test_a_subclass_with_state_in_tensors_is_compiled():
    class Summing(optim.Optimizer):
        def step(self):
            for p in self.param_groups[0]["params"]:
                if "sum" not in self.state[p]:
                    self.state[p]["sum"] = tg.zeros(p.shape)
                total = self.state[p]["sum"]
                total += p.grad
                p.data -= total

    w = nn.Parameter([0.0])
    step = descender(Summing([w], {}), lambda: w.sum())
    compiled = tg.jit(step)
    assert [(each(), w.item())[1] for each in (step, compiled, compiled)] == [-1, -3, -6]


def test_looking_at_the_state_changes_no_step(mode):
    w = nn.Parameter(0.0)
    optimizer = optim.SGD([w], lr=1, momentum=0.5, dampening=0.5)
    assert optimizer.state[w] == {}
    optimizer.load_state_dict(optimizer.state_dict())
    mode(descender(optimizer, lambda: 4 * w))()
    assert w.item() == -4

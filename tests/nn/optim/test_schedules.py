"""Schedules, the further optimizers and clipping, beside PyTorch's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim
from tapegrad.optim.lr_scheduler import LinearLR, ReduceLROnPlateau, SequentialLR, StepLR


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def problem(library, make, clip=None):
    """Two parameters, their optimizer, a closure that differentiates Rosenbrock's function, and a step."""
    a, b = (library.tensor(np.array(x), requires_grad=True) for x in ([-1.2, 0.5, 0.8], 0.3))
    optimizer = make(library.optim, a, b)

    def closure():
        optimizer.zero_grad()
        loss = ((1 - a) ** 2).sum() + 10 * ((b - a**2) ** 2).sum()
        loss.backward()
        return loss

    def step():
        closure()
        norm = clip and clip(library.nn.utils, [a, b])
        optimizer.step()
        return norm

    return (lambda: [*a.tolist(), b.item()]), optimizer, closure, step


def two_groups(o, a, b):
    return o.SGD([{"params": [a]}, {"params": [b], "lr": 0.002}], lr=0.01)


SCHEDULES = {
    "step": lambda s, o: [s.StepLR(o, 3, 0.5)],
    "multistep": lambda s, o: [s.MultiStepLR(o, [0, 2, 5, 5], 0.5)],
    "exponential": lambda s, o: [s.ExponentialLR(o, 0.9)],
    "cosine": lambda s, o: [s.CosineAnnealingLR(o, 4, 1e-4)],
    "linear": lambda s, o: [s.LinearLR(o, 0.1, 0.8, 6)],
    "constant": lambda s, o: [s.ConstantLR(o, 0.5, 3)],
    "lambda": lambda s, o: [s.LambdaLR(o, [lambda i: 1 / (i + 1), lambda i: i / 20])],
    "warm-up": lambda s, o: [s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), s.CosineAnnealingLR(o, 9)], [3])],
    "chained": lambda s, o: [s.ExponentialLR(o, 0.9), s.CosineAnnealingLR(o, 20), s.LinearLR(o)],
    "chained in one": lambda s, o: [s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.PolynomialLR(o, 9, 2)])],
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_matches_pytorchs_without_compiling_again(name, torch, mode):
    runs = []
    for library, compiled in ((torch, lambda f: f), (tg, mode)):
        weights, optimizer, _, step = problem(library, two_groups)
        schedules, step = SCHEDULES[name](library.optim.lr_scheduler, optimizer), compiled(step)
        runs.append([])
        for _ in range(14):
            step()
            for schedule in schedules:
                schedule.step()
            runs[-1].append(weights() + schedules[-1].get_last_lr())
    assert_allclose(*runs, rtol=1e-9, atol=1e-15)
    assert len(getattr(step, "programs", [0])) == 1


CYCLES = {
    "sgd": ("SGD", lambda s, o: s.OneCycleLR(o, 0.01, 14, three_phase=True, anneal_strategy="linear")),
    "adam": ("AdamW", lambda s, o: s.OneCycleLR(o, 0.1, epochs=2, steps_per_epoch=7)),
    "rmsprop": ("RMSprop", lambda s, o: s.CyclicLR(o, 0.001, 0.01, 3, mode="exp_range", gamma=0.9)),
    "adagrad": ("Adagrad", lambda s, o: s.CyclicLR(o, 0.1, 0.2, 2, scale_fn=lambda n: 1 / n, cycle_momentum=False)),
    "adadelta": ("Adadelta", lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2)),
}


@pytest.mark.parametrize("name", CYCLES)
def test_a_cycle_inside_the_step_matches_pytorchs(name, torch, mode):
    (kind, make), runs = CYCLES[name], []
    for library, compiled in ((torch, lambda f: f), (tg, mode)):
        weights, optimizer, _, step = problem(library, lambda o, a, b: getattr(o, kind)([a, b]))
        schedule = make(library.optim.lr_scheduler, optimizer)
        both = compiled(lambda step=step, schedule=schedule: step() or schedule.step())
        runs.append([both() or weights() for _ in range(14)])
    assert_allclose(*runs, rtol=1e-9)
    assert len(getattr(both, "programs", [])) <= 5


def test_restarts_take_fractions_of_an_epoch(torch):
    ours, theirs = (
        each.optim.lr_scheduler.CosineAnnealingWarmRestarts(problem(each, two_groups)[1], 2, 3) for each in (tg, torch)
    )
    for epoch in (0.25, 1.9, 2, 7.5, 8, 30.1):
        ours.step(epoch), theirs.step(epoch)
        assert_allclose(ours.get_last_lr(), theirs.get_last_lr())


def test_one_cycle_is_resumed_by_fit(tmp_path):
    def train(epochs, name, schedule_every="step"):
        tg.manual_seed(0)
        model, x = nn.Linear(2, 1), tg.randn(6, 2)
        optimizer = optim.Adam(model.parameters(), amsgrad=True)
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=4, steps_per_epoch=3)
        options = {"schedule": schedule, "schedule_every": schedule_every, "checkpoint": tmp_path / name}
        nn.fit(model, (x, x[:, :1]), loss=nn.MSELoss(), optimizer=optimizer, epochs=epochs, batch_size=2, **options)
        return model.weight.tolist()

    train(2, "broken")
    assert train(4, "broken") == train(4, "whole")
    with pytest.raises(ValueError, match="all of its 12 steps"):
        train(5, "whole")
    with pytest.raises(ValueError, match="schedule_every='step'"):
        train(4, "other", "epoch")


def test_adam_takes_a_state_from_before_amsgrad():
    optimizer = optim.Adam([nn.Parameter(0.0)], amsgrad=True)
    optimizer.load_state_dict(
        {"state": {}, "param_groups": [{"lr": 1, "betas": (0, 0), "eps": 0, "weight_decay": 0, "params": [0]}]}
    )
    assert optimizer.param_groups[0]["amsgrad"] is False


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("pause", [2, 5])
def test_a_schedule_goes_on_from_a_file(name, pause, tmp_path):
    def start():
        optimizer = problem(tg, two_groups)[1]
        return [optimizer, *SCHEDULES[name](optim.lr_scheduler, optimizer)]

    def rates(parts, count):
        return [x.step() or x.get_last_lr() for _ in range(count) for x in parts[1:]]

    unbroken, resumed = start(), start()
    rates(unbroken, pause)
    tg.save([x.state_dict() for x in unbroken], tmp_path / "state")
    for x, state in zip(resumed, tg.load(tmp_path / "state")):
        x.load_state_dict(state)
    assert rates(resumed, 8) == rates(unbroken, 8)


@pytest.mark.parametrize(
    "options",
    [{}, {"cooldown": 2, "min_lr": [1e-3, 1e-4]}, {"mode": "max", "threshold": 0.3, "threshold_mode": "abs"}],
)
def test_plateau_matches_pytorchs(options, torch):
    values, runs = [*np.random.default_rng(0).normal(1, 1, 25).tolist(), np.nan], []
    for library in (torch, tg):
        schedule = library.optim.lr_scheduler.ReduceLROnPlateau(problem(library, two_groups)[1], patience=1, **options)
        runs.append([schedule.step(value) or schedule.get_last_lr() for value in values])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][-1]


def test_plateau_takes_the_loss_before_backward():
    w = nn.Parameter(2.0)
    (schedule := ReduceLROnPlateau(optim.SGD([w]))).step(loss := w * w)
    loss.backward()
    assert (schedule.best, w.grad.item()) == (4, 4)


def test_a_line_search_is_refused_inside_jit():
    _, optimizer, closure, _ = problem(tg, lambda o, *params: o.LBFGS(params))
    with pytest.raises(tg.TraceError, match="call it outside"):
        tg.jit(lambda: optimizer.step(closure))()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: StepLR(nn.ReLU(), 1), "StepLR: expected an optimizer"),
        (lambda o: StepLR(o, 0), "step_size"),
        (lambda o: LinearLR(o, 0), "start_factor"),
        (lambda o: SequentialLR(o, [StepLR(o, 1)], [3]), "milestones"),
        (lambda o: StepLR(o, 1).load_state_dict(LinearLR(o).state_dict()), "lacks step_size, gamma"),
        (lambda o: optim.LBFGS(o._parameters()).step(), "closure"),
        (lambda o: optim.LBFGS(o._parameters()).step(lambda: None), "return loss"),
        (lambda o: optim.LBFGS(o._parameters()).load_state_dict(o.state_dict()), "max_iter is missing"),
        (lambda o: optim.Adam(o._parameters()).load_state_dict(optim.AdamW(o._parameters()).state_dict()), "decoupled"),
        (lambda o: nn.utils.clip_grad_norm_(nn.Linear(1, 1), 1), r"model\.parameters\(\)"),
        (lambda o: nn.utils.clip_grad_value_(o._parameters(), -1), "0 or more"),
    ],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(optim.SGD([nn.Parameter(1.0)]))


@pytest.mark.parametrize(
    ("make", "clip"),
    [
        (lambda o, *p: o.AdamW(p), None),
        (lambda o, *p: o.AdamW(p, 0.05, (0.8, 0.9), 1e-3, 0.3), None),
        (lambda o, *p: o.RMSprop(p), None),
        (lambda o, *p: o.RMSprop(p, 0.01, 0.9, 1e-3, 0.1, 0.5, True), None),
        (two_groups, lambda utils, p: utils.clip_grad_norm_(p, 15.0)),
        (two_groups, lambda utils, p: utils.clip_grad_norm_(iter(p), 15, 1)),
        (two_groups, lambda utils, p: utils.clip_grad_norm_(p[0], 9, "inf")),
        (two_groups, lambda utils, p: utils.clip_grad_value_(p, 5)),
    ],
)
def test_trajectories_match_pytorchs(make, clip, torch, mode):
    runs = []
    for library, compiled in ((torch, lambda f: f), (tg, mode)):
        weights, optimizer, _, step = problem(library, make, clip)
        step = compiled(step)
        runs.append([[float(step() or 0), *weights()] for _ in range(15)])
        runs.append({number: set(state) for number, state in optimizer.state_dict()["state"].items()})
    assert_allclose(runs[0], runs[2], rtol=1e-9)
    assert runs[1] == runs[3]


def test_clipping_an_exploding_tied_float32_gradient(mode):
    w, unused = nn.Parameter([0.0, 0.0], dtype="float32"), nn.Parameter(0.0)
    w.grad = [3e25, 4e25]
    assert mode(lambda: nn.utils.clip_grad_norm_([w, w, unused], 1.0))().item() == pytest.approx(5e25)
    assert_allclose(w.grad.numpy(), [0.6, 0.8], rtol=1e-6)
    w.grad = [np.nan, 1]
    with pytest.raises(ValueError, match="norm is nan"):
        mode(lambda: nn.utils.clip_grad_norm_(w, 1.0, error_if_nonfinite=True))()
    assert w.grad[1] == 1


@pytest.mark.parametrize("lr", [0.01, 1, 30])
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_takes_pytorchs_steps(lr, search, torch, mode):
    runs, lr = [], lr if search else min(lr, 0.5)
    for library, compiled in ((torch, lambda f: f), (tg, mode)):
        weights, optimizer, closure, _ = problem(library, lambda o, *p: o.LBFGS(p, lr, 4, 20, 1e-7, 1e-9, 3, search))
        closure = compiled(closure)
        runs.append([[optimizer.step(closure).item(), *weights()] for _ in range(4)])
        runs[-1].append([optimizer.state_dict()["state"][0]["func_evals"]] * 5)
    assert_allclose(*runs, rtol=1e-6)


def test_lbfgs_backs_away_from_nan():
    w = nn.Parameter(3.0)
    optimizer = optim.LBFGS([w], lr=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        with np.errstate(invalid="ignore"):
            (loss := w - tg.log(w)).backward()
        return loss

    optimizer.step(closure), optimizer.step(closure)
    assert w.item() == pytest.approx(1, abs=1e-4)

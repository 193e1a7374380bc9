"""However a schedule is resumed, it gives the rates of PyTorch's unbroken run."""

import functools

import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim

torch = pytest.importorskip("torch")
EPOCHS = 12


def warm_up(s, o, **last):
    return s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), s.CosineAnnealingLR(o, 9)], [3], **last)


SCHEDULES = {
    "step": lambda s, o, **last: [s.StepLR(o, 3, 0.5, **last)],
    "multistep": lambda s, o, **last: [s.MultiStepLR(o, [0, 2, 5, 5], 0.5, **last)],
    "exponential": lambda s, o, **last: [s.ExponentialLR(o, 0.9, **last)],
    "cosine": lambda s, o, **last: [s.CosineAnnealingLR(o, 4, 1e-2, **last)],
    "linear": lambda s, o, **last: [s.LinearLR(o, 0.1, 0.8, 6, **last)],
    "constant": lambda s, o, **last: [s.ConstantLR(o, 0.5, 3, **last)],
    "lambda": lambda s, o, **last: [s.LambdaLR(o, [lambda i: 1 / (i + 1), lambda i: i / 20], **last)],
    "warm-up": lambda s, o, **last: [warm_up(s, o, **last)],
    "chained": lambda s, o, **last: [s.ExponentialLR(o, 0.9, **last), s.LinearLR(o, **last)],
    "polynomial": lambda s, o, **last: [s.PolynomialLR(o, 8, 1.5, **last)],
    "multiplicative": lambda s, o, **last: [s.MultiplicativeLR(o, lambda i: 1 - 1 / (i + 1), **last)],
    "restarts": lambda s, o, **last: [s.CosineAnnealingWarmRestarts(o, 2, 2, 1e-2, **last)],
    "one cycle": lambda s, o, **last: [s.OneCycleLR(o, [1.0, 0.5], EPOCHS, **last)],
    "cyclic": lambda s, o, **last: [s.CyclicLR(o, 0.1, [1.0, 0.5], 2, 3, "triangular2", **last)],
    "plateau": lambda s, o: [s.ReduceLROnPlateau(o, patience=1, factor=0.5, cooldown=1)],
}
BY_EPOCH = [name for name in SCHEDULES if name != "plateau"]
SINGLE = [name for name in SCHEDULES if name != "chained"]


def new_optimizer(library=tg):
    a, b = (library.zeros(1, requires_grad=True) for _ in range(2))
    (a + b).sum().backward()
    return library.optim.SGD([{"params": [a]}, {"params": [b], "lr": 0.2}], lr=1.0)


def run(optimizer, schedules, epochs):
    """The rates of each epoch."""
    rates = []
    for _ in range(epochs):
        rates.append([group[key] for group in optimizer.param_groups for key in ("lr", "momentum")])
        optimizer.step()
        for each in schedules:
            each.step(1.0) if "Plateau" in type(each).__name__ else each.step()
    return rates


def after(name, epochs, library=tg):
    optimizer = new_optimizer(library)
    schedules = SCHEDULES[name](library.optim.lr_scheduler, optimizer)
    return optimizer, schedules, run(optimizer, schedules, epochs)


@functools.cache
def unbroken(name):
    return after(name, EPOCHS, torch)[2]


def assert_goes_on(name, pause, optimizer, schedules):
    assert_allclose(run(optimizer, schedules, EPOCHS - pause), unbroken(name)[pause:], rtol=1e-9, err_msg=f"at {pause}")


@pytest.mark.parametrize("name", BY_EPOCH)
def test_last_epoch(name):
    for pause in range(1, 9):
        optimizer = new_optimizer()
        optimizer.load_state_dict(after(name, pause)[0].state_dict())
        assert_goes_on(name, pause, optimizer, SCHEDULES[name](optim.lr_scheduler, optimizer, last_epoch=pause - 1))


@pytest.mark.parametrize("name", [name for name in BY_EPOCH if name in SINGLE])
def test_last_epoch_for_an_optimizer_that_was_saved_before_the_schedules_step(name):
    for pause in range(1, 9):
        optimizer = after(name, pause - 1)[0]
        assert_goes_on(name, pause, optimizer, SCHEDULES[name](optim.lr_scheduler, optimizer, last_epoch=pause - 1))


def test_last_epoch_gives_pytorchs_rate():
    rates = []
    for library in (torch, tg):
        optimizer, cosine = new_optimizer(library), library.optim.lr_scheduler.CosineAnnealingLR
        run(optimizer, [cosine(optimizer, 10)], 4)
        rates.append(cosine(optimizer, 10, last_epoch=3).get_last_lr()[0])
    assert rates == pytest.approx([0.6545085] * 2)


@pytest.mark.parametrize(
    "order", ["optimizer, make, schedule", "make, optimizer, schedule", "make, schedule, optimizer"]
)
@pytest.mark.parametrize(("name", "library"), [*((x, tg) for x in SCHEDULES), *((x, torch) for x in SINGLE)])
def test_a_state_loads_in_any_order(name, library, order):
    for pause in range(9):
        old_optimizer, old_schedules, _ = after(name, pause, library)
        optimizer = new_optimizer()
        for action in order.split(", "):
            if action == "optimizer":
                optimizer.load_state_dict(old_optimizer.state_dict())
            elif action == "make":
                schedules = SCHEDULES[name](optim.lr_scheduler, optimizer)
            else:
                for new, old in reversed(list(zip(schedules, old_schedules))):
                    new.load_state_dict(old.state_dict())
        assert_goes_on(name, pause, optimizer, schedules)


def test_a_rate_that_was_set_by_hand_is_resumed():
    old_optimizer, (old,), _ = after("linear", 8)
    old_optimizer.param_groups[0]["lr"] = 0.123
    optimizer, (new,), _ = after("linear", 0)
    new.load_state_dict(old.state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.123


def test_a_state_that_does_not_fit_changes_no_rate():
    optimizer = optim.SGD([{"params": [nn.Parameter(0.0)]} for _ in range(2)], lr=1.0)
    schedule, state = warm_up(optim.lr_scheduler, optimizer), after("warm-up", 5)[1][0].state_dict()
    del state["_schedulers"][1]["T_max"]
    with pytest.raises(ValueError, match="lacks T_max"):
        schedule.load_state_dict(state)
    assert (optimizer.param_groups[0]["lr"], schedule.last_epoch) == (0.1, 0)

"""What a training step does besides computing happens on every call, in order, with that call's values."""

# ruff: noqa: E501 (a case reads best on one line)

import time

import numpy as np
import pytest
from cells import assert_same, notebook, seed_everything, state_of, story, table, transcript

CALLS = 9

# A case defines `step`, and may replace `call`.
FIRST_CELL = """
import collections, dataclasses, logging, math, random, types
model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.5)

def batch(i):
    rows = np.sin(np.arange(24.0).reshape(6, 4) * (i + 1.3) + i)
    return Tensor(rows[:, :3]), Tensor(rows[:, 3:])

def update(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()

def train(x, y):
    return update(F.mse_loss(model(x), y))

def call(i):
    return step(*batch(i))
"""

ONE_PROGRAM = table("""
## item is returned
@jit
def step(x, y):
    return train(x, y).item()
## numbers are returned in a dict
@jit
def step(x, y):
    loss = train(x, y)
    return {"loss": float(loss), "root": math.sqrt(loss.item()), "right": (y > 0).sum().item(), "rows": len(x)}
## tolist and numpy are returned
@jit
def step(x, y):
    train(x, y)
    out = model(x).detach()
    return out.tolist(), out.numpy()
## a formatted string is returned
@jit
def step(x, y):
    loss = train(x, y)
    return f"loss {loss.item():.4f} or {loss:8.2e}", "%.3f" % loss.item(), "{:.1%}".format(loss.item())
## print
@jit
def step(x, y):
    print("before", x.shape)
    loss = train(x, y)
    print("loss", loss.item(), round(loss.item(), 3), sep=": ", end="; ")
    print(loss)
## print shows a tensor as it was at that line
@jit
def step(x, y):
    print(model[2].bias.item())
    train(x, y)
    print(model[2].bias.item())
## logging, in order with print
log = logging.getLogger("training")
@jit
def step(x, y):
    logging.info("start")
    loss = train(x, y)
    print("between")
    log.warning("loss %.4f", loss.item())
    log.debug("not shown")
    log.info(f"again {loss.item():.4f}")
## a write to a file
import io
file = io.StringIO()
@jit
def step(x, y):
    file.write(f"{train(x, y).item():.5f},")
def call(i):
    step(*batch(i))
    return file.getvalue()
## items are appended
losses = []
@jit
def step(x, y):
    losses.append(train(x, y).item())
## tensors are appended
losses, biases = [], []
@jit
def step(x, y):
    losses.append(train(x, y))
    biases.append(model[2].bias.detach().copy())
## a list that is emptied between calls
losses = []
@jit
def step(x, y):
    losses.append(train(x, y).item())
def call(i):
    step(*batch(i))
    if i == 3:
        losses.clear()
## a deque of recent losses
recent = collections.deque(maxlen=3)
@jit
def step(x, y):
    recent.append(train(x, y).item())
## a print and an append in each pass of a loop
sizes = []
@jit
def step(x, y):
    h = x
    for t in range(30):
        h = tg.tanh(h + y)
        sizes.append(h.sum().item())
        print(t, f"{h.mean().item():.3f}")
## a setting is put back
config = types.SimpleNamespace(scale=1.0)
@jit
def step(x, y):
    old, config.scale = config.scale, 2.0
    try:
        return train(x * config.scale, y)
    finally:
        config.scale = old
## a hook keeps activations
activations = {}
def keep(layer, inputs, output):
    activations["hidden"] = output.detach()
model[1].register_forward_hook(keep)
@jit
def step(x, y):
    return train(x, y)
## a layer keeps its output
class Spy(nn.Module):
    def forward(self, x):
        self.seen = x.detach()
        return x
spy = Spy()
@jit
def step(x, y):
    return update(F.mse_loss(spy(model(x)), y))
## weights are rebound
w = Tensor(np.ones((3, 1)))
@jit
def step(x, y):
    global w
    w = w - 0.1 * tg.grad(lambda w: ((x @ w - y) ** 2).mean())(w)
## a NumPy array from outside is written
totals = np.zeros(2)
@jit
def step(x, y):
    totals[0] += train(x, y).item()
    totals[1] += 1
## an assertion that holds
@jit
def step(x, y):
    loss = train(x, y)
    assert loss < 100, f"the loss is {loss.item()}"
    if not tg.isfinite(loss):
        raise FloatingPointError("diverged")
    return loss
## the rate is set from a float argument
@jit
def step(x, y, rate):
    for group in optimizer.param_groups:
        group["lr"] = rate
    return train(x, y)
def call(i):
    return step(*batch(i), 0.1 / (i + 1))
## NumPy's noise
@jit
def step(x, y):
    return train(x + 0.1 * np.random.randn(*x.shape), y * np.random.uniform(0.9, 1.1))
## Python's noise
@jit
def step(x, y):
    return train(x * random.random(), y + random.gauss(0, 0.1))
## a Generator picks the rows
generator = np.random.default_rng(1)
@jit
def step(x, y):
    rows = generator.choice(len(x), 4, replace=False)
    return train(x[rows], y[rows])
## mixup
@jit
def step(x, y):
    share, order = np.random.beta(2, 2), np.random.permutation(len(x))
    return train(share * x + (1 - share) * x[order], share * y + (1 - share) * y[order])
## a draw that is not used still moves the stream
own, old = random.Random(1), np.random.RandomState(1)
@jit
def step(x, y):
    np.random.rand(), random.random(), own.random(), old.randn(2)
    return train(x + tg.randn(6, 3), y)
## draws in each pass of a loop
@jit
def step(x, y):
    for _ in range(30):
        x = 0.9 * x + 0.1 * np.random.randn(3) + 0.01 * np.random.rand()
    return train(x, y)
## the stream is seeded again between calls
@jit
def step(x, y):
    return train(x + np.random.rand(), y)
def call(i):
    np.random.seed(i % 2)
    return step(*batch(i))
## batches come from an iterator
batches = map(batch, range(100))
@jit
def step():
    return train(*next(batches))
def call(i):
    return step()
## the mean of a masked loss
@jit
def step(x, y):
    loss = (model(x) - y) ** 2
    return update(loss[y > y.mean()].mean())
## the model sees masked rows
@jit
def step(x, y):
    mask = x[:, 0] > x[:, 0].mean()
    return update(F.mse_loss(model(x[mask]), y[mask]))
## a masked write
@jit
def step(x, y):
    y = y.copy()
    y[y < 0] = 0.0
    mask = y > 0.5
    y[mask] = 2 * y[mask]
    y[~mask] += 0.1
    return train(x, y)
## a mask that selects nothing
@jit
def step(x, y):
    loss = (model(x) - y) ** 2
    return update(loss[y > 5].sum() + loss.mean())
""")

FEW_PROGRAMS = table("""
## a global counter
count = 0
@jit
def step(x, y):
    global count
    count += 1
    print(f"step {count}")
    return train(x, y) / count
## counters in an object, a class, a dict and a closure
class Trainer:
    steps = 0
    def __init__(self):
        self.rows = 0
trainer, counts = Trainer(), collections.Counter()
def counter():
    n = 0
    def tick():
        nonlocal n
        n += 1
        return n
    return tick
tick = counter()
@jit
def step(x, y):
    Trainer.steps += 1
    trainer.rows += len(x)
    counts["steps"] += 1
    return train(x, y), tick(), Trainer.steps
## a counter that is reset between calls
count = 0
@jit
def step(x, y):
    global count
    count += 1
    return train(x, y) * count
def call(i):
    global count
    if i % 4 == 3:
        count = 0
    return step(*batch(i))
## a meter
@dataclasses.dataclass
class Meter:
    total: float = 0
    count: int = 0
    def add(self, value, n):
        self.total += value * n
        self.count += n
        self.mean = self.total / self.count
meter = Meter()
@jit
def step(x, y):
    meter.add(train(x, y).item(), len(x))
    return meter.mean
## a history in a defaultdict
history = collections.defaultdict(list)
@jit
def step(x, y):
    history["loss"].append(train(x, y).item())
    history["rate"].append(optimizer.param_groups[0]["lr"])
## a history keyed by an int argument
history = {}
@jit
def step(x, y, i):
    history[i] = train(x, y).item()
def call(i):
    step(*batch(i), i)
## the length of the history is read
losses = []
@jit
def step(x, y):
    losses.append(train(x, y).item())
    print(len(losses), f"{losses[-1]:.4f}")
## a running mean in a layer
class Centre(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = 0.0
    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(axis=0)
        return x - self.mean
centre = Centre()
@jit
def step(x, y):
    return train(centre(x), y)
## a buffer is rebound
class Centre(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", tg.zeros(3, dtype="float64"))
    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(axis=0)
        return x - self.mean
centre = Centre()
@jit
def step(x, y):
    return train(centre(x), y)
## an average of the weights in a dict
average = {name: p.detach().copy() for name, p in model.named_parameters()}
@jit
def step(x, y):
    train(x, y)
    for name, p in model.named_parameters():
        average[name] = 0.9 * average[name] + 0.1 * p.detach()
## an average that starts at the first loss
smooth = {}
@jit
def step(x, y):
    loss = train(x, y).item()
    smooth["loss"] = 0.9 * smooth.get("loss", loss) + 0.1 * loss
## a carried hidden state
hidden = None
@jit
def step(x, y):
    global hidden
    if hidden is None:
        hidden = tg.zeros((6, 1), dtype="float64")
    out = tg.tanh(model(x) + hidden)
    hidden = out.detach()
    return update(F.mse_loss(out, y))
def call(i):
    global hidden
    if i == 5:
        hidden = None
    return step(*batch(i))
## the best loss so far
best, lowest, waited = math.inf, math.inf, 0
@jit
def step(x, y):
    global best, lowest, waited
    loss = train(x, y).item()
    lowest = min(lowest, loss)
    if loss < best:
        best, waited = loss, 0
        print(f"best {best:.4f}")
    else:
        waited += 1
## an optimizer that sets up its state on the first step
class Adam(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.05})
    @tg.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if not state:
                    state["step"], state["m"], state["v"] = 0, tg.zeros_like(p), tg.zeros_like(p)
                state["step"] += 1
                state["m"] = 0.9 * state["m"] + 0.1 * p.grad
                state["v"] += 0.01 * (p.grad**2 - state["v"])
                size = tg.sqrt(state["v"]) / math.sqrt(1 - 0.99 ** state["step"]) + 1e-8
                p -= group["lr"] * state["m"] / (1 - 0.9 ** state["step"]) / size
optimizer = Adam(model.parameters())
@jit
def step(x, y):
    return train(x, y)
## an optimizer that is a plain class
class Momentum:
    def __init__(self, params):
        self.params, self.speeds = list(params), None
    def zero_grad(self):
        for p in self.params:
            p.grad = None
    def step(self):
        if self.speeds is None:
            self.speeds = [tg.zeros_like(p) for p in self.params]
        with tg.no_grad():
            for i, p in enumerate(self.params):
                self.speeds[i] = 0.9 * self.speeds[i] + p.grad
                p -= 0.1 * self.speeds[i]
optimizer = Momentum(model.parameters())
@jit
def step(x, y):
    return train(x, y)
## the rate decays
@jit
def step(x, y):
    optimizer.param_groups[0]["lr"] *= 0.9
    return train(x, y)
## a warm-up from an int argument
@jit
def step(x, y, i):
    optimizer.param_groups[0]["lr"] = 0.1 * min(1.0, (i + 1) / 5) * math.cos(i / 20)
    return train(x, y)
def call(i):
    return step(*batch(i), i)
## a step whose loss is not finite is skipped
skipped = 0
@jit
def step(x, y):
    global skipped
    loss = F.mse_loss(model(x), y)
    if not tg.isfinite(loss):
        skipped += 1
        print("skipped")
        return None
    return update(loss)
def call(i):
    x, y = batch(i)
    return step(x, y * (math.nan if i in (2, 3, 7) else 1.0))
## the first step is skipped, by math.isfinite
optimizer = optim.Adam(model.parameters(), 0.05)
@jit
def step(x, y):
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    if math.isfinite(loss.item()):
        optimizer.step()
    return loss.item()
def call(i):
    x, y = batch(i)
    return step(x, y * (math.nan if i in (0, 4) else 1.0))
## gradients are clipped by hand
@jit
def step(x, y):
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    norm = tg.sqrt(sum((p.grad**2).sum() for p in model.parameters()))
    if norm > 0.7:
        for p in model.parameters():
            p.grad *= 0.7 / norm
    optimizer.step()
## gradients are accumulated over four calls
@jit
def step(x, y, i):
    (F.mse_loss(model(x), y) / 4).backward()
    if i % 4 == 3:
        optimizer.step()
        optimizer.zero_grad()
def call(i):
    step(*batch(i), i)
## every fourth step is printed
@jit
def step(x, y, i):
    loss = train(x, y)
    if i % 4 == 0:
        print(f"step {i:3d}: {loss.item():.4f}")
def call(i):
    step(*batch(i), i)
## a method with its own counter
class Trainer:
    def __init__(self):
        self.steps, self.losses = 0, []
    def step(self, x, y):
        self.steps += 1
        loss = train(x, y)
        if self.steps % 3 == 0:
            self.losses.append((self.steps, loss.item()))
trainer = Trainer()
step = jit(trainer.step)
## a random flip
@jit
def step(x, y):
    if random.random() < 0.5:
        x = x[:, ::-1]
    return train(x + np.random.randint(3), y)
## a draw on one side of a random flip
@jit
def step(x, y):
    if np.random.rand() < 0.6:
        x = x + np.random.randn(3)
    return train(x, y)
""")

SCHEDULES = {
    "StepLR": "StepLR(optimizer, 3, 0.5)",
    "ExponentialLR": "ExponentialLR(optimizer, 0.9)",
    "CosineAnnealingLR": "CosineAnnealingLR(optimizer, 20)",
    "LambdaLR": "LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch))",
    "LinearLR": "LinearLR(optimizer, 0.25, total_iters=5)",
    "ReduceLROnPlateau": "ReduceLROnPlateau(optimizer, patience=1)",
}

# Each raises when `y` is large, after it has printed a line and changed something.
RAISING = table("""
## assert
def finish(loss):
    assert loss < 100, f"the loss is {loss.item():.2f}"
## raise
def finish(loss):
    if loss > 100:
        raise ValueError(f"the loss is {loss.item():.2f}")
## raise on an item
class Diverged(Exception):
    pass
def finish(loss):
    if not loss.item() < 100:
        raise Diverged("at step", count)
## raise in a loop
def finish(loss):
    for t in range(40):
        loss = loss * 1.01
        if loss > 100:
            raise OverflowError(f"in pass {t}")
## Python's own arithmetic
def finish(loss):
    losses.append(math.sqrt(100 - loss.item()))
## an index out of range
def finish(loss):
    losses.append(tg.ones(100)[loss.astype("int64")].item())
""")

RAISING_STEP = """
count, losses, last = 0, [], types.SimpleNamespace()
@jit
def step(x, y):
    global count
    count += 1
    loss = train(x, y)
    losses.append(loss.item())
    last.loss = loss
    optimizer.param_groups[0]["lr"] *= 0.9
    print(f"before {loss.item():.2f}")
    finish(loss)
    print("after")
"""


def programs_of(case):
    """Runs a case eagerly and compiled from the same start, compares each call, and gives the number of programs."""
    _, want = story([FIRST_CELL, case], CALLS, compiled=False)
    names, got = story([FIRST_CELL, case], CALLS, compiled=True)
    assert_same(got, want)
    return len(names["step"].programs)


@pytest.mark.parametrize("case", ONE_PROGRAM.values(), ids=ONE_PROGRAM)
def test_one_program_serves_after_the_first_step(case):
    """The first call may have its own, since it finds no gradients and no momentum."""
    assert programs_of(case) <= 2


@pytest.mark.parametrize("case", FEW_PROGRAMS.values(), ids=FEW_PROGRAMS)
def test_a_few_programs_serve(case):
    assert programs_of(case) <= 4


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_a_scheduler_steps_inside(schedule):
    case = f"""
        scheduler = optim.lr_scheduler.{schedule}
        @jit
        def step(x, y):
            loss = train(x, y)
            scheduler.step({"loss.item()" if "Plateau" in schedule else ""})
            return optimizer.param_groups[0]["lr"]
        def call(i):
            return step(*batch(i)), scheduler.last_epoch, scheduler.get_last_lr()
    """
    assert programs_of(case) <= 4


def failing_call(case, good_calls, compiled):
    """Gives the notebook, its state before the call that raises, the error, and what that call printed."""
    seed_everything()
    names = notebook(FIRST_CELL, RAISING_STEP, case, compiled=compiled)
    for i in range(good_calls):
        names["call"](i)
    before, (x, y) = state_of(names), names["batch"](0)
    with transcript() as text, pytest.raises(Exception) as caught:
        names["step"](x, y + 50)
    return names, before, caught.value, text.getvalue()


@pytest.mark.parametrize("good_calls", [0, 3])
@pytest.mark.parametrize("case", RAISING.values(), ids=RAISING)
def test_a_call_that_raises_has_eager_codes_error_and_earlier_lines(case, good_calls):
    *_, wanted_error, wanted_text = failing_call(case, good_calls, compiled=False)
    *_, error, text = failing_call(case, good_calls, compiled=True)
    assert type(wanted_error).__name__ in [kind.__name__ for kind in type(error).__mro__]
    if not isinstance(error, IndexError):
        assert_same(str(error), str(wanted_error))
    is_found_by_the_program = case in map(
        RAISING.get, ["raise in a loop", "Python's own arithmetic", "an index out of range"]
    )
    assert wanted_text.startswith("before") and text == ("" if is_found_by_the_program else wanted_text)


@pytest.mark.parametrize("good_calls", [0, 3])
@pytest.mark.parametrize("case", RAISING.values(), ids=RAISING)
def test_a_call_that_raises_changes_no_state(case, good_calls):
    _, want = story([FIRST_CELL, RAISING_STEP, case], good_calls + 1, compiled=False)
    names, before, *_ = failing_call(case, good_calls, compiled=True)
    assert_same(state_of(names), before, tolerance=0)
    names["call"](good_calls)
    assert_same(state_of(names), want[f"call {good_calls}"]["state"])


# Small effects, as a first cell, a line of `step(x)`, and what to look at besides the notebook's variables.
BOX = "class Box: pass\nb = Box(); b.n = 0"
LINES = {
    "new global": ("", "global last; last = x", "None"),
    "deleted global": ("", "global last; last = x; del last", "None"),
    "class counter": ("class C: n = 0\nc = C()", "C.n += c.n + 1", "C.n"),
    "inherited counter": ("class C: n = 0\nc = C()", "c.n += 1", "C.n"),
    "function attribute": ("def g(): pass\ng.n = 0", "g.n += 1", "g.n"),
    "new attribute": (BOX, "b.last = x", "b.last is x"),
    "new attribute in a loop": (BOX + "; bs = [b, Box()]", "for each in bs: each.last = x + 1", "None"),
    "setattr": (BOX + "; name = 'last'", "setattr(b, name, x + 1)", "None"),
    "slots": ("class C: __slots__ = ['n']\nc = C(); c.n = 0", "c.n += 1", "c.n"),
    "property setter": ("log = []\nclass C: p = property(None, lambda s, v: log.append(v))\nc = C()", "c.p = 1", "None"),
    "one value under two names": (BOX, "b.one = b.two = x + 1", "b.one is b.two"),
    "a new list each time": (BOX + "; kept = []", "b.items = [x + 1]; kept.append(b.items)", "kept[0] is b.items"),
    "a new object each time": (BOX + "; kept = []", "c = Box(); c.y = x + 1; kept.append(c)", "kept[0] is kept[-1]"),
    "a store that is read through an alias": (BOX + "; c = b", "b.n += 1; x = x * c.n", "None"),
    "extend and +=": ("log = []", "global log; log.extend([1, x[0].item()]); log += [2]", "None"),
    "pop": ("stack = [1.0, 2.0, 3.0, 4.0, 5.0]", "x = x * stack.pop()", "None"),
    "update and setdefault": ("d = {}", "d.update(a=x + 1); d.setdefault('b', []).append(1)", "None"),
    "set": ("seen = set()", "seen.add(x[0].item())", "None"),
    "frame": ("import pandas\nd = pandas.DataFrame({'a': [1]})", "d['a'] += 2", "d.to_numpy()"),
    "iterator": ("import itertools\nit = itertools.count()", "x = x * next(it)", "repr(it)"),
    "file": ("import io\nfile = io.StringIO('1\\n2\\n3\\n4')", "x = x * int(file.readline())", "file.tell()"),
    "math of an element": ("import math", "x = x * math.sin(x[0])", "None"),
    "an item that is used again": ("", "x = x * x.sum().item()", "None"),
    "an item in try": ("", "try: x = x * x[0].item()\n except Exception: pass", "None"),
    "shuffle": ("import random\norder = [0, 1, 2, 3]", "random.shuffle(order); x = x * order[0]", "None"),
}  # fmt: skip


@pytest.mark.parametrize(("first", "line", "seen"), LINES.values(), ids=LINES)
def test_a_small_effect(first, line, seen):
    step = f"@jit\ndef step(x):\n {line}\n return x + 1"
    call = f"def call(i):\n x = Tensor(np.array([i + 1.0, 2.0]))\n return step(x), {seen}"
    got, want = (story([first, step, call], 4, compiled=compiled)[1] for compiled in (True, False))
    assert_same(got, want)


FRESH = {
    "clock": "time.perf_counter()",
    "renamed clock": "clock()",
    "clock imported inside": "__import__('time').perf_counter()",
    "date": "datetime.datetime.now().timestamp()",
    "NumPy with no seed": "np.random.default_rng().random()",
    "Python with no seed": "random.Random().random()",
    "the system's generator": "system.random()",
}


@pytest.mark.parametrize("expression", FRESH.values(), ids=FRESH)
def test_a_value_that_never_repeats_is_taken_anew(expression):
    first = "import datetime, random, time\nclock, system = time.perf_counter, random.SystemRandom()"
    names = notebook(first, f"@jit\ndef step(x):\n return x * {expression}")
    values = {time.sleep(0.02) or names["step"](np.ones(1))[0] for _ in range(4)}
    assert len(values) == 4 and len(names["step"].programs) == 1

"""What the explorer's page is given to show. `test_in_a_browser.py` drives the page itself."""

import functools
import json
import re
from html.parser import HTMLParser
from statistics import NormalDist

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.display.explorer import grouping
from tapegrad.autograd.display.explorer.findings import Findings
from tapegrad.autograd.display.explorer.rule_words import SHARES, SLOPES
from tapegrad.autograd.display.reading import Reading
from tapegrad.autograd.recording.keepsakes import ALLOWANCE, keeping
from tapegrad.nn import functional as F


def data_of(_x, **options):  # a variable with another name would lend it to the result
    return json.loads(re.search(r'application/json">(.*?)</script>', tg.explore(_x, **options).html)[1])


def box(data, name):
    return next(x for x in data["boxes"] if x.get("name") == name)


def told(data, phase):
    """The lines of each step of a pass, after its title."""
    steps = (x for x in data["steps"] if x["phase"] == phase)
    return [[x["title"], *(line for _, lines in x["text"] for line in lines)] for x in steps]


def leaf(value, name=None):
    return Tensor(value, requires_grad=True, name=name)


@pytest.mark.parametrize("passes", [0, 2])
def test_steps_fill_in_the_rules_and_add_the_shares(passes):
    x = leaf(0.5, "x")
    y = x.tanh() * x - x
    for _ in range(passes):
        y.backward()
    data = data_of(y)
    assert told(data, "forward")[1] == ["t2 = t1 × x", "t2 = 0.4621 × 0.5 = 0.2311"]
    assert told(data, "backward")[-1] == [
        "t1 = tanh(x)",
        "grad t1 = 0.5",
        "∂t1/∂x = 1 − t1^2 = 1 − 0.4621^2 = 0.7864",
        "share = grad × slope = 0.5 × 0.7864 = 0.3932",
        "grad x = -1 + 0.4621 + 0.3932 = -0.1447 (all 3 shares)",
    ]
    assert [text for _, text in box(data, "x")["sums"]] == ["grad -1 + …", "grad -0.5379 + …", "grad -0.1447"]
    assert ("Its .grad is -0.2893" in str(box(data, "x"))) == bool(passes)


def test_small_arrays_are_filled_in_too():
    w = leaf([1.0, 2.0], "w")
    lines = told(data_of((w * w).sum()), "backward")[-1]
    assert lines[2] == "share = grad t1 × w = [1, 1] × [1, 2] = [1, 2]"
    assert lines[-1] == "grad w = [1, 2] + [1, 2] = [2, 4] (all 2 shares)"


def as_python(words):
    code = words.format(a="a", b="b", out="out", g="g").partition(", ")[0]
    return code.translate(str.maketrans({"×": "*", "−": "-", "^": "**", "ᵀ": ".T"}))


@pytest.mark.parametrize("name", SLOPES)
@pytest.mark.parametrize("point", [(0.3, 1.7), (1.7, 0.3), (0.6, 0.6)])
def test_the_words_for_a_slope_are_its_rule(name, point):
    operands = [leaf(x) for x in point[: len(SLOPES[name])]]
    out = apply(OPS[name], *operands)
    out.backward()
    names = {**vars(np), "sigmoid": tg.sigmoid, "out": out.item(), **dict(zip("ab", point))}
    names |= {"normal_cdf": NormalDist().cdf, "normal_pdf": NormalDist().pdf}
    assert [float(eval(as_python(x), names)) for x in SLOPES[name]] == pytest.approx([x.grad.item() for x in operands])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("matmul", tg.matmul),
        ("linear_without_bias", F.linear),
        ("softmax", lambda a, b: tg.softmax(a, -1)),
        ("log_softmax", lambda a, b: tg.log_softmax(a, -1)),
        ("layer_norm", lambda a, b: F.layer_norm(a, (3,), tg.ones(3), tg.zeros(3), eps=0)),
        ("logsumexp", lambda a, b: tg.logsumexp(a, -1, keepdims=True)),
        ("mean_squared_error", F.mse_loss),
        ("mean_cross_entropy", lambda a, b: F.cross_entropy(a, [2, 0, 1])),
    ],
)
def test_the_words_for_a_share_are_its_rule(name, function):
    random = np.random.default_rng(0)
    a, b = (leaf(random.normal(size=(3, 3))) for _ in "ab")
    out = function(a, b)
    assert out._entry.op.name == name
    out.backward(g := random.normal(size=out.shape))
    names = {
        "a": a.numpy(),
        "b": b.numpy(),
        "out": out.numpy(),
        "g": g,
        "exp": np.exp,
        "count": 3 if "cross" in name else 9,
    }
    names |= {"sum": lambda x: x.sum(-1, keepdims=True), "one_hot": lambda _: np.eye(3)[[2, 0, 1]]}
    names["softmax"] = lambda x: tg.softmax(x, -1).numpy()
    names |= {"mean": lambda x: x.mean(-1, keepdims=True), "std": lambda x: x.std(-1, keepdims=True), "h": g}
    names["z"] = names["out"]
    for words, x in zip(SHARES[name], (a, b)):
        assert x.grad is None or eval(as_python(words), names) == pytest.approx(x.grad.numpy())


@pytest.mark.parametrize(
    ("function", "count"),
    [(tg.matmul, 3), (lambda a, b: F.linear(a, b, tg.ones(3)), 3), (lambda a, b: (a / b).tanh() * a, 9)],
)
def test_the_first_element_of_an_array_is_worked_out(function, count):
    random = np.random.default_rng(0)
    data = data_of(lambda: function(*(leaf(random.normal(size=(3, 3))) for _ in "ab")).sin().sum())
    lines = [x for step in told(data, "forward") + told(data, "backward") for x in step if x.startswith("at [0, 0]: ")]
    assert len(lines) == count + 2  # with those of sin
    for line in lines:
        worked, result = line.removeprefix("at [0, 0]: ").split(" = ")
        assert eval(as_python(worked), dict(vars(np))) == pytest.approx(float(result), abs=2e-3)


def test_a_long_sum_says_that_it_goes_on():
    w = leaf(np.arange(1.0, 13).reshape(3, 4), "w")
    step = told(data_of(lambda: F.linear(np.ones((2, 3, 4)), w).sum()), "backward")[-1]
    assert step[-1] == "at [0, 0]: 1 × 1 + 1 × 1 + … = 6"


def test_data_that_has_passed_an_op_is_not_filled_in_as_it_was():
    w, x = leaf([2.0, 3.0], "w"), Tensor([-1.0, 1.0])
    data = data_of(lambda: (x + x.relu() * w).sum())
    assert "[-1, 1]" not in str(told(data, "forward")[0] + told(data, "backward")[-1])


def test_variables_lend_their_names():
    t1, pixels, w = leaf([1.0, 2.0]), np.ones(2), leaf(2.0, "given")
    hidden = given = t1 * pixels
    html = tg.explore((hidden + given).sum() * w).html
    assert re.findall(r'"formula":"(.*?)"', html) == [
        *("hidden = t1 × pixels", "t2 = hidden + hidden", "t3 = sum(t2)", "t4 = t3 × given")
    ]


def filling(x):
    u = tg.zeros((4, 6, 4), dtype="float32")
    for i in range(3):
        u[i + 1] = u[i].sin() + x[i]
    return u


class Twice(tg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        return 2 * g


PROGRAMS = {  # each with whether it can be computed again
    "residual": (lambda: nn.Sequential(nn.ResidualBlock(4), nn.Dropout(), nn.ResidualBlock(4)), True),
    "lstm": (lambda: nn.LSTM(4, 4), True),
    "images": (lambda: nn.Sequential(nn.Conv1d(6, 6, 3), nn.BatchNorm1d(6), nn.ReLU(), nn.MaxPool1d(2)), True),
    "attention": (lambda: nn.TransformerEncoderLayer(4, 2, 8), True),
    "writes": (lambda: filling, True),
    "masked": (lambda: lambda x: tg.where(x > 0, x.sqrt() * x.log(), x), True),
    "svd": (lambda: lambda x: tg.linalg.svd(x[0], full_matrices=False)[1] * x[1, 0], True),
    "complex": (lambda: lambda x: abs(tg.fft.fft(x) * (x + 1j)), True),
    "vmap": (lambda: tg.vmap(nn.ResidualBlock(4)), True),
    "checkpoint": (lambda: functools.partial(tg.checkpoint, nn.ResidualBlock(4)), True),
    "jit": (lambda: tg.jit(nn.ResidualBlock(4)), False),
    "function": (lambda: lambda x: Twice.apply(x) * x, True),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_its_own_pass_gives_the_real_gradient_before_and_after_backward(name):
    make, can_recompute = PROGRAMS[name]
    model, x = make(), tg.randn(3, 6, 4, dtype="float32").requires_grad_()
    with keeping(), np.errstate(all="ignore"):
        y = model(x)
        loss = (y[0] if isinstance(y, tuple) else y).sin().sum()
    before = Findings(Reading("explore", loss))
    assert x.grad is None
    loss.backward()
    after = Findings(Reading("explore", loss))
    assert (before.watched.is_whole, after.watched.is_whole) == (True, can_recompute)
    for findings in (before, after):
        assert findings.gradients[x._entry].size == pytest.approx(np.linalg.norm(x.grad.numpy()), 1e-5)
    assert len(told(data_of(loss), "backward")) > 2


def test_hooks_do_not_run():
    w, seen = leaf([1.0, 2.0]), []
    w.register_hook(seen.append)
    assert "without your hooks" in data_of((w * w).sum())["notes"][0] and not seen


@pytest.mark.parametrize("change", [0.01, np.nan])
def test_weights_that_have_changed_are_not_used_to_compute_again(change):
    model, x, labels = nn.MLP([4, 8, 3]), np.ones((2, 4)), np.array([0, 2])
    loss = F.cross_entropy(model(x), labels)
    loss.backward()
    assert "values" in box(data_of(loss), "t1")
    model[0].bias.data += change
    data = data_of(loss)
    assert "values" not in box(data, "t1") and "gradients" in box(data, "0.weight")
    assert "before backward()" in data["notes"][0]


def test_a_dead_layer_and_the_gradients_that_it_stops():
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    model[0].bias.data -= 100
    data = data_of(model(tg.ones((5, 4))).sum())
    assert [x["title"] for x in data["boxes"] if "dead" in x and x.get("single")] == ["1: ReLU"]
    assert (box(data, "0: Linear")["size"], box(data, "2: Linear")["size"]) == (0, 5)


@pytest.mark.parametrize(
    ("function", "what", "title"),
    [
        (lambda x: (x - 1).log().exp().sum(), "nan", "t2 = log(t1)"),
        (lambda x: (x.sqrt() * 0).sum() + x.sum(), "nan grad", "t1 = sqrt(x)"),
        (lambda x: (x + 1000).exp().sum(), "inf", "t2 = exp(t1)"),
        (lambda x: tg.softmax(x + np.array([0, -np.inf]))[0], None, None),
    ],
)
def test_the_first_nan_is_found(function, what, title):
    with np.errstate(all="ignore"):
        data = data_of(function(leaf([0.0, 2.0], "x")))
    culprit = data["culprit"]
    assert (culprit and culprit["what"], culprit and data["steps"][culprit["step"]]["title"]) == (what, title)


def test_the_users_line_is_known_within_the_allowance_and_under_jit(monkeypatch):
    monkeypatch.setattr(ALLOWANCE, "lines", 1)
    w = leaf(2.0, "w")
    data = data_of(w.sin() + 1)
    place, *parts = box(data, "t1")["line"]
    assert re.fullmatch(r"test_explore\.py, line \d+", place) and parts == ["data = data_of(", "w.sin()", " + 1)"]
    assert "tg.explore(lambda" in box(data, "t2")["notes"][0]

    @tg.jit
    def halved(x):
        return x / 2

    assert box(data_of(lambda: halved(w)), "t1")["line"][1:] == ["return ", "x / 2", ""]
    assert ALLOWANCE.lines == 0


def test_a_long_loop_is_grouped_and_its_middle_left_out(monkeypatch):
    monkeypatch.setattr(grouping, "_AT_EACH_END", 30)
    y = w = leaf(1.0, "w")
    for _ in range(300):
        y = (y * w).sin()
    data = data_of(y)
    y.backward()
    assert max(len(x.get("members", ())) for x in data["boxes"]) < 20 and len(data["boxes"]) < 250
    assert box(data, "passes 101 to 200")["kind"] == "gap"
    assert box(data, "w")["sums"][-1][1] == f"grad {w.grad.item():.4g}"


def test_a_notebook_gets_the_page_and_a_still_picture():
    explorer, tags = tg.explore(leaf(1.0, "' onload='<b>&amp;") * 2, height=300), {}
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update({tag: dict(attributes)})
    forms, _ = explorer._repr_mimebundle_()
    parser.feed(forms["text/html"])
    assert tags["iframe"]["srcdoc"] == explorer.html and tags["iframe"]["sandbox"] == "allow-scripts"
    assert tags["img"]["src"] == f"data:image/png;base64,{forms['image/png']}"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.explore(Tensor(1.0) * 2), ValueError, "explore: nothing was recorded"),
        (lambda: tg.explore(nn.Linear(1, 1)), TypeError, r"model\(x\)"),
        (lambda: tg.explore(leaf(1.0), height="tall"), ValueError, "height"),
        (lambda: tg.explore(leaf(1.0), open="blocks"), ValueError, "cannot open 'blocks'"),
        (lambda: tg.explore(leaf(1.0)).save("graph.svg"), ValueError, r"\.html"),
    ],
)
def test_errors_name_the_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call()

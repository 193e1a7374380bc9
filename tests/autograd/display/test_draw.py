"""What pictures say, read back from their SVG."""

import base64
import gc
import re
import shutil
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd.display import picture as picture_module


def texts(picture, kind):
    """The lines of each node, edge or cluster that has the class `kind`."""
    groups = ElementTree.fromstring(picture.pipe("svg")).findall(".//{*}g")
    chosen = [group for group in groups if kind in group.get("class", "").split()]
    return [[line.text.strip() for line in group.findall("{*}text")] for group in chosen]


def words(picture, kind="node"):
    return [line for lines in texts(picture, kind) for line in lines]


def scalar(value, name=None):
    return Tensor(value, requires_grad=True, name=name)


def batch(*shape):
    return Tensor(tg.randn(*shape), dtype="float32", name="x")


def test_scalars_before_and_after_backward():
    w, x = nn.Parameter(1 / 3, name="w"), Tensor(2.0, name="x")
    y = 5 - w * x
    before = tg.draw(y)
    assert isinstance(before, graphviz.Digraph)
    assert texts(before, "op") == [["t1 = w × x", "value 0.6667"]]
    assert (texts(before, "constant"), texts(before, "input")) == ([["5"]], [["x", "value 2"]])
    y.backward()
    assert texts(tg.draw(y), "parameter") == [["w", "value 0.3333", "grad -2"]]
    assert texts(tg.draw(y), "output") == [["t2 = 5 − t1", "value 4.333", "grad 1"]]


def test_values_are_those_that_the_forward_pass_saw():
    w = scalar(2.0, "w")
    y = w * w * scalar(7.0, "dropped")
    w.data = 10
    assert sorted(texts(tg.draw(y), "input")) == [["dropped", "value 7"], ["w", "value 2"]]


def test_drawing_changes_nothing():
    w = scalar([1.0, 2.0])
    seen = []
    w.register_hook(seen.append)
    y = (w * w).sum()
    tg.draw(y, backward=True), tg.tape(y)
    assert w.grad is None and not seen
    y.backward()
    assert w.grad.tolist() == [2, 4]


def test_overlay_shows_slopes_then_shares_that_add():
    x = scalar(2.0, "x")
    h = 3 * x
    y = h * h - h
    assert sorted(words(tg.draw(y, backward=True), "edge")) == ["× -1", "× 1", "× 3", "× 6", "× 6"]
    y.backward()
    assert ["t1 = 3 × x", "value 6", "grad 11", "= 6 + 6 − 1"] in texts(tg.draw(y, backward=True), "op")


def test_overlay_claims_no_sum_for_a_gradient_of_several_passes():
    x = scalar(2.0, "x")
    for _ in range(2):
        y = x * x
        y.backward()
    assert texts(tg.draw(y, backward=True), "input") == [["x", "value 2", "grad 8", "2 gradients add here"]]


def test_overlay_claims_no_sum_that_is_false():
    h = 3 * scalar(2.0, "x")
    square, shifted = h * h, h + 1
    square.backward()
    shifted.backward()
    false = ["t1 = 3 × x", "value 6", "grad 1", "not the sum of these arrows"]
    assert false in texts(tg.draw([square, shifted], backward=True), "op")
    assert false in texts(tg.draw(square, backward=True), "op")
    assert false[:3] in texts(tg.draw(shifted, backward=True), "op")
    (square + shifted).backward()
    assert [*false[:2], "grad 13", "= 6 + 6 + 1"] in texts(tg.draw([square, shifted], backward=True), "op")
    assert [*false[:2], "grad 13", false[3]] in texts(tg.draw(square, backward=True), "op")
    h.register_hook(lambda g: g / 2)
    square.backward()
    assert [*false[:2], "grad 6", false[3]] in texts(tg.draw(square, backward=True), "op")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_leaf_shows_the_sum_of_several_passes_if_all_are_drawn(dtype):
    x = Tensor(0.1, requires_grad=True, name="x", dtype=dtype)
    results = [x * x, x + 1]
    for y in results:
        y.backward()
    assert texts(tg.draw(results, backward=True), "input") == [["x", "value 0.1", "grad 1.2", "= 0.1 + 0.1 + 1"]]


def test_shares_that_nearly_cancel_get_more_digits():
    x = scalar(1.0, "x")
    y = x * 1000.25 - x * 1000
    y.backward()
    assert texts(tg.draw(y, backward=True), "input")[0][2:] == ["grad 0.25", "= 1000.25 − 1000"]


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda x: (-2) ** x, "(-2) ^ x"),
        (lambda x: x**-1.5, "x ^ (-1.5)"),
        (lambda x: x - -2, "x − (-2)"),
        (lambda x: x / -1e-9, "x / (-1e-09)"),
        (lambda x: -2 * x, "-2 × x"),
        (lambda x: 1e-9 * x, "1e-09 × x"),
        (lambda x: Tensor(2.0, name="a+b") * x, "(a+b) × x"),
        (lambda x: tg.maximum(x, -2), "maximum(x, -2)"),
    ],
)
def test_a_formula_has_the_brackets_that_it_needs(function, formula):
    with np.errstate(all="ignore"):
        y = function(scalar(3.0, "x"))
    assert texts(tg.draw(y), "output")[0][0] == f"t1 = {formula}"
    assert tg.tape(y).rows[-1][1] == formula


def test_numbers_that_differ_look_different():
    a, b = scalar(1.00001, "a"), scalar(1.00002, "b")
    y = a * b / 3
    y.backward()
    picture = tg.draw(y)
    assert texts(picture, "input") == [["a", "value 1.00001", "grad 0.33334"], ["b", "value 1.00002", "grad 0.333337"]]
    assert [row[2] for row in tg.tape(y).rows] == ["1.00001", "1.00002", "1.00003", "0.3333"]


def test_a_recorded_gradient_draws_without_its_source():
    x = scalar(2.0, "x")
    (slope,) = tg.autograd.grad(x.sin(), x, create_graph=True)
    found = " ".join(words(tg.draw(slope)))
    assert "cos(x)" in found and "sin" not in found


def test_nan_and_infinity_stand_out():
    x = scalar(0.0, "x")
    y = x.sqrt() + 1
    y.backward()
    assert texts(tg.draw(y), "non-finite") == [["x", "value 0", "grad inf"]]
    model = nn.MLP([2, 3, 1])
    model[0].bias.data[0] = np.nan
    y = model(batch(4, 2))
    assert ["0.bias", "(3,) float32", "has nan"] in texts(tg.draw(y), "non-finite")
    assert "nan or inf inside" in words(tg.draw(y, depth=0))


def test_modules_at_each_depth():
    model = nn.Sequential({"blocks": nn.Sequential(nn.Linear(4, 8), nn.Tanh()), "head": nn.Linear(8, 1)})
    y = model(batch(5, 4)).sum()
    y.backward()
    assert ["head.bias", "(1,) float32", "‖grad‖ 5"] in texts(tg.draw(y), "parameter")
    assert words(tg.draw(y), "cluster") == ["Sequential", "blocks: Sequential", "blocks.0: Linear", "head: Linear"]
    assert [box[:2] for box in texts(tg.draw(y, depth=1), "module")] == [["blocks", "Sequential"], ["head", "Linear"]]
    assert texts(tg.draw(y, depth=0), "module") == [["Sequential", "49 parameters", "(5, 1) float32"]]
    assert texts(tg.draw(y, depth=0), "input") == [["x", "(5, 4) float32"]]


def test_the_tape_keeps_no_module_alive():
    gc.disable()
    try:
        model = nn.MLP([2, 3, 1])
        y, reference = model(batch(4, 2)), weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()
    assert words(tg.draw(y), "cluster") == ["MLP", "Linear", "Linear"]


def test_fifty_residual_blocks_fold_with_a_count():
    model = nn.Sequential(nn.Linear(4, 8), *[nn.ResidualBlock(8) for _ in range(50)])
    y = model(batch(2, 4)).sum()
    assert "ResidualBlock × 49" in words(tg.draw(y))
    assert words(tg.draw(y), "edge") == ["skip"]
    assert "ResidualBlock × 50" in words(tg.draw(y, depth=1))
    assert len(texts(tg.draw(y, depth=1, limit=None), "module")) == 51


def test_a_skip_written_by_hand_is_marked_and_a_bias_is_not():
    layer, x = nn.Linear(3, 3), batch(2, 3).requires_grad_()
    assert words(tg.draw(layer(x).tanh() + x), "edge") == ["skip"]
    assert words(tg.draw(x @ layer.weight + layer.bias), "edge") == []


def test_a_bias_or_a_mask_that_layers_share_is_no_skip():
    w, b, mask = scalar(np.eye(3)), scalar(np.ones((3, 3))), tg.ones((3, 3))
    h = batch(3, 3)
    for _ in range(2):
        h = (h @ w + b).tanh() @ w + mask
    assert words(tg.draw(h), "edge") == []


def data_boxes(picture):
    return [lines[1] for lines in texts(picture, "input") if lines[0] in ("data", "labels")]


BRANCHES = {
    "linear": (lambda: nn.Sequential(nn.Linear(4, 4), nn.ReLU()), []),
    "batch norm": (lambda: nn.BatchNorm1d(6), []),
    "attention": (lambda: nn.Sequential(nn.LayerNorm(4), SelfAttention(4, 2)), []),
    "relu first": (lambda: nn.Sequential(nn.ReLU(), nn.Linear(4, 4)), ["relu"]),
    "rms norm": (lambda: nn.RMSNorm(4), ["rms_norm"]),
    "one image": (lambda: nn.Conv2d(3, 3, 3, padding=1), ["getitem"]),
}


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x)[0]


@pytest.mark.parametrize("branch", BRANCHES)
@pytest.mark.parametrize("make", [np.asarray, Tensor, lambda x: Tensor(x, dtype="float32")[:]])
def test_plain_data_is_one_input_with_a_skip(make, branch):
    f, x = BRANCHES[branch][0](), make(np.random.default_rng(0).normal(size=(3, 6, 4)))
    layout, y = f"(3, 6, 4) {x.dtype}", (x + f(x)).sum()
    del x
    y.backward()
    picture = tg.draw(y, limit=None)
    assert data_boxes(picture) == [layout]
    assert sorted(words(picture, "edge")) == [*BRANCHES[branch][1], "skip"]


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        (nn.functional.cross_entropy, (16, 3)),
        (nn.functional.nll_loss, (16, 3)),
        (nn.functional.binary_cross_entropy, (16,)),
        (nn.functional.mse_loss, (16,)),
        (nn.functional.linear, (3, 16)),
        (lambda w, y: tg.linalg.solve(w + tg.eye(16), y), (16, 16)),
    ],
)
def test_data_is_shown_as_it_was_given(loss, shape):
    w, y = scalar(np.full(shape, 0.5), "w"), np.ones(16, "int32")
    result = loss(y, w) if loss is nn.functional.linear else loss(w, y)
    assert "(16,) int32" in data_boxes(tg.draw(result))


@pytest.mark.parametrize("make", [np.ones, tg.ones])
def test_the_tape_tells_data_apart_and_keeps_none_alive(make):
    w, x = scalar(np.ones(3)), make(3)
    same, other, reference = x + (w + x).tanh(), make(3) + (w + x).tanh(), weakref.ref(x)
    del x
    assert reference() is None
    assert (len(data_boxes(tg.draw(same))), words(tg.draw(same), "edge")) == (1, ["skip"])
    assert (len(data_boxes(tg.draw(other))), words(tg.draw(other), "edge")) == (2, [])
    assert len(data_boxes(tg.draw(sum(w * make(3) for _ in range(4))))) == 4


def test_a_table_names_the_ops_between_an_input_and_its_use():
    x, w = batch(2, 3), scalar(np.ones(3), "w")
    assert [row[1] for row in tg.tape(x + x.relu().exp() * w).rows] == ["input", "exp(relu(x)) × w", "x + t1"]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Sequential(nn.LayerNorm(4), SelfAttention(4, 2)), nn.MLP([4, 8, 4])

    def forward(self, x):
        x = x + self.first(x)
        return x + self.second(x)


@pytest.mark.parametrize("limit", range(8, 64, 8))
def test_no_skip_starts_at_what_is_left_out(limit):
    model = nn.Sequential(Block(), Block())
    picture = tg.draw(model(batch(3, 6, 4)).sum(), limit=limit, depth=9)
    gaps = re.findall(r"(n\d+) \[label=.*left out", picture.source)
    assert gaps and not set(gaps) & set(re.findall(r"(n\d+) -> .*skip", picture.source))


def test_open_shows_one_module_and_folds_the_rest():
    model = nn.Sequential({"blocks": nn.Sequential(*[Block() for _ in range(8)])})
    y = model(batch(3, 6, 4).requires_grad_()).sum()
    picture = tg.draw(y, open="blocks.3.first.1")
    frames = [title.partition(":")[0] for title in words(picture, "cluster")]
    assert frames == ["Sequential", "blocks", "blocks.3", *(f"blocks.3.first{x}" for x in ("", ".1", ".1.out_proj"))]
    assert "softmax" in words(picture)
    assert [lines[1] for lines in texts(picture, "repeat")] == ["Block × 3", "Block × 4"]
    assert tg.draw(y, open=[model[0][3].first[1]]).source == picture.source
    assert "softmax" in words(tg.draw(y, open="blocks.3.first.1", limit=10))
    with pytest.raises(ValueError, match=r"cannot open 'block\.3'.*try 'blocks\.3'"):
        tg.draw(y, open="block.3")


@pytest.mark.parametrize("depth", [0, None])
def test_token_ids_and_labels_appear(depth):
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 3))
    loss = nn.CrossEntropyLoss()(model(np.arange(8, 2, -1)), np.array([0, 1, 2, 2, 1, 0]))
    ids, labels = ["ids", "(6,) int64", "8, 7, 6, 5, 4, …"], ["labels", "(6,) int64", "0, 1, 2, 2, 1, …"]
    assert sorted(texts(tg.draw(loss, depth=depth), "input")) == [ids, labels]


def test_loops_and_branches_of_a_jitted_function_are_frames():
    @tg.jit
    def orbit(w, x):
        for _ in range(100):
            x = w * x
            x = x.sin() if x > 0.5 else x.exp()
        return x

    w = scalar(0.5, "w")
    y = orbit(w, orbit(w, scalar(1.0, "x")))
    y.backward()
    picture = tg.draw(y)
    assert words(picture, "cluster") == ["jit(orbit)", "loop × 100", "branch", "if", "else"] * 2
    assert words(picture, "edge") == ["next pass"] * 2
    formulas = {re.sub(r"t\d+", "t", line) for line in words(picture)}
    assert {"t = carry", "t = w × t", "t = sin(t)", "t = exp(t)", "t = t or t", "t = t after the loop"} < formulas
    assert texts(picture, "output")[0][1:] == [f"value {y.item():.4g}", "grad 1"]
    assert sorted(lines[0] for lines in texts(tg.draw(y, depth=0), "node")) == ["jit(orbit)", "jit(orbit)", "w", "x"]


def chain(picks):
    y = scalar(1.0, "x")
    for pick in picks:
        y = (tg.sin, tg.cos, tg.tanh)[pick](y)
    return y


@pytest.mark.parametrize(
    "build",
    [
        lambda: chain([0, 1] * 10_000),
        lambda: chain(np.random.default_rng(0).integers(3, size=20_000)),
        lambda: tg.stack([scalar([1.0]) for _ in range(2000)]).sum(),
        lambda: tg.concatenate([scalar([1.0]) for _ in range(2000)]).sum(),
        lambda: [scalar(1.0) for _ in range(2000)],
    ],
)
def test_a_huge_graph_folds_and_says_so(build):
    picture = tg.draw(build())
    assert len(texts(picture, "node")) <= 60
    assert "raise limit=" in words(picture, "graph")[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 4, num_layers=2),
        lambda: nn.Sequential(nn.Conv1d(6, 6, 3), nn.BatchNorm1d(6), nn.Dropout(), nn.MaxPool1d(2), nn.Flatten()),
        lambda: tg.vmap(nn.ResidualBlock(4)),
        lambda: tg.vmap(lambda x: x.sum().sin() * x.max().detach()),
        lambda: tg.jit(nn.ResidualBlock(4)),
        lambda: lambda x: tg.checkpoint(nn.Linear(4, 4), x),
        lambda: lambda x: nn.MultiheadAttention(4, 2)(x, x, x),
        lambda: lambda x: tg.where(x[0, 0, 0] > 0, x[0, 1, 0], x.max()) + tg.linalg.svd(x[0])[1][[0, 0]],
    ],
)
@pytest.mark.parametrize("options", [{}, {"depth": 0}, {"depth": 1, "backward": True}, {"limit": 1}])
def test_every_kind_of_graph_draws(make, options):
    model = make()
    y = model(batch(3, 6, 4).requires_grad_())
    loss = (y[0] if isinstance(y, tuple) else y).sum()
    assert len(texts(tg.draw(loss, **options), "output")) == 1
    loss.backward()
    assert "grad 1" in texts(tg.draw(loss, **options), "output")[0]
    assert tg.tape(loss).rows[-1][1].startswith("sum(")


@pytest.mark.parametrize("name", ["a|b{c}", "<w>", 'q"\\', "∂L/∂θ", "\\N &amp; 'x'", "a:b", "]]>"])
def test_names_are_shown_as_typed(name):
    model = nn.Sequential({name: nn.Linear(1, 1)})
    assert name in words(tg.draw(scalar(1.0, name) * 2))
    assert f"{name}: Linear" in words(tg.draw(model(batch(1, 1))), "cluster")


def test_control_characters_are_escaped():
    assert "a\\nb\\x00" in words(tg.draw(scalar(1.0, "a\nb\0") * 2))


@pytest.fixture(params=["pygraphviz", "dot"])
def one_graphviz(request, monkeypatch):
    """Hides one of the two that can lay a picture out, and then the other."""
    if request.param == "pygraphviz":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")
    elif shutil.which("dot"):
        hide_pygraphviz(monkeypatch)
    else:
        pytest.skip("needs Graphviz's dot program")


def hide_pygraphviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(picture_module, "_pygraphviz", picture_module._pygraphviz.__wrapped__)


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"dig")]
)
def test_saving_needs_only_one_graphviz(one_graphviz, tmp_path, suffix, start):
    path = tg.draw(scalar(1.0, "θ") * 2).save(tmp_path / f"my θ.{suffix}")
    assert Path(path).read_bytes().startswith(start)


def test_with_no_graphviz_the_error_says_what_to_install(tmp_path, monkeypatch):
    hide_pygraphviz(monkeypatch)
    monkeypatch.setenv("PATH", "")
    picture = tg.draw(scalar(1.0) * 2)
    with pytest.raises(ImportError, match="install the package `graphviz`"):
        picture.save(tmp_path / "graph.svg")
    assert [Path(picture.save(tmp_path / "graph.dot"))] == list(tmp_path.iterdir())


def test_threads_may_draw_at_once(one_graphviz):
    pictures = [tg.draw(scalar(1.0, f"w{i}") * 2) for i in range(12)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(words, pictures)) == list(map(words, pictures))


def test_graphviz_ways_to_show_and_render(one_graphviz, tmp_path):
    picture = tg.draw(chain([0]))
    forms, _ = picture._repr_mimebundle_()
    assert forms["image/svg+xml"].startswith("<svg") and base64.b64decode(forms["image/png"]).startswith(b"\x89PNG")
    assert Path(picture.render(tmp_path / "g", format="svg", cleanup=True)).name == "g.svg"


@pytest.mark.parametrize(("ops", "scrolls"), [(2, False), (30, True)])
def test_a_wide_picture_scrolls_and_stays_readable(ops, scrolls):
    forms, metadata = tg.draw(chain([0] * ops), direction="LR")._repr_mimebundle_()
    svg = ElementTree.fromstring(forms["image/svg+xml"])
    pixels_per_point = float(svg.get("width")) / float(svg.get("viewBox").split()[2])
    assert min(float(x.get("font-size")) for x in svg.findall(".//{*}text")) * pixels_per_point >= 10
    assert [x["unconfined"] for x in metadata.values()] == [scrolls, scrolls]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.draw(Tensor(1.0) * 2), ValueError, "requires_grad"),
        (lambda: tg.draw(nn.Linear(1, 1)), TypeError, r"model\(x\)"),
        (lambda: tg.tape(np.ones(2)), TypeError, "tape: expected a Tensor"),
        (lambda: tg.draw(scalar(1.0), depth=-1), ValueError, "depth"),
        (lambda: tg.draw(scalar(1.0), direction="up"), ValueError, "direction"),
        (lambda: tg.draw(scalar(1.0)).save("graph"), ValueError, r"\.svg"),
        (lambda: tg.jit(tg.draw)(scalar(1.0)), tg.TraceError, "without jit"),
    ],
)
def test_errors_name_the_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_manual_draws_its_own_pictures(tmp_path, monkeypatch):
    docs = Path(__file__).parents[3] / "docs"
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (docs / "pictures.md").read_text("utf-8"), re.S)), {})

    def lines(path):
        return sorted(line.text for line in ElementTree.parse(path).findall(".//{*}text"))

    for name in ("graph.svg", "backward.svg", "modules.svg"):
        assert lines(tmp_path / name) == lines(docs / "images" / name)

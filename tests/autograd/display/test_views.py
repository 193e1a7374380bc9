"""Tensors, the tape and compiled programs, as text, as HTML and in plots."""

import html
import re

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn


def visible(thing):
    """The text that a browser would show, with a space for each tag."""
    return html.unescape(re.sub("<[^>]*>", " ", re.sub("</?span>", "", thing._repr_html_())))


def test_a_small_tensor_shows_every_value():
    x = Tensor([[1.5, -2.0], [np.nan, 1 / 3]], name="w", requires_grad=True)
    assert visible(x).split() == [
        "Tensor",
        "w",
        "(2,",
        "2)",
        "float64,",
        "requires",
        "grad",
        "1.5",
        "-2",
        "nan",
        "0.3333",
    ]


@pytest.mark.parametrize(
    ("values", "dtype", "shown"),
    [
        ([10001, 10002], "float64", "10001 10002"),
        ([1.00001, 1.00002, 1 / 3], "float32", "1.00001 1.00002 0.3333"),
        ([0.3, 0.1 + 0.2, 0.3], "float64", "0.3 0.30000000000000004 0.3"),
        ([1e9, 1e9 + 1], "float64", "1000000000 1000000001"),
        ([2**60, 2**60 + 1], "int64", f"{2**60} {2**60 + 1}"),
    ],
)
def test_numbers_that_differ_look_different(values, dtype, shown):
    assert visible(Tensor(values, dtype=dtype)).split()[-len(values) :] == shown.split()


def test_a_narrow_range_shows_in_the_summary():
    assert "min 1000, mean 1000.1, max 1000.2" in visible(tg.linspace(1000, 1000.2, 21))
    assert "min 0.1, mean 0.1, max 0.1" in visible(tg.full((21,), 0.1))


def test_a_scalar_shows_its_gradient():
    x = Tensor(3.0, requires_grad=True)
    (x * x).backward()
    assert "value 3, float64, grad 6" in visible(x)


def test_a_large_tensor_is_summarised():
    x = tg.arange(1e6).reshape(10, 100, 1000)
    x[5, 5, 5] = np.inf
    assert len(x._repr_html_()) < 5000
    assert re.search(r"showing \[0, :, :\], min 0, mean 5e\+05, max 1e\+06, +1 nan or inf", visible(x))


@pytest.mark.parametrize("data", [np.zeros((0, 3)), np.ones(20, bool), np.int8([-128, 5]), np.full(20, np.nan), True])
def test_odd_tensors_show(data):
    assert str(np.asarray(data).dtype) in visible(Tensor(data))


@pytest.mark.parametrize("name", ["a|b{c}", "<w>", 'q"\\', "∂L/∂θ", "$x$ &amp;"])
def test_names_are_shown_as_typed(name):
    x = Tensor([1.0], name=name, requires_grad=True)
    for thing in (x, tg.tape(x * 2), nn.Sequential({name: nn.ReLU()})):
        assert name in visible(thing)


def test_the_tape_lists_modules_and_shapes():
    model = nn.MLP([2, 3, 1])
    table = tg.tape(model(Tensor(np.ones((4, 2), "float32"), name="x")))
    assert table.columns == ("name", "op", "module", "shape")
    assert table.rows[4] == ("t1", "linear(x, 0.weight, 0.bias)", "0: Linear", "(4, 3) float32")


def test_the_tape_tells_a_copy_from_a_conversion():
    x = Tensor(1.0, requires_grad=True, name="x")
    table = tg.tape(tg.while_loop(lambda y: y < 2, lambda y: y * 2, x).astype("float32"))
    assert [row[1] for row in table.rows] == ["input", "copy(x)", "t1 × 2", "astype(t2)"]


def test_a_long_tape_leaves_out_its_middle():
    y = Tensor(1.0, requires_grad=True)
    for _ in range(999):
        y = y + 1
    table = tg.tape(y)
    assert len(table.rows) == 1000 and len(repr(table).splitlines()) < 70
    assert "940 rows are not shown" in visible(table)


def test_a_jitted_function_explains_itself():
    function = tg.jit(lambda x: (x.exp() * x).sum())
    with pytest.raises(RuntimeError, match="call the function once"):
        function.explain()
    function(tg.ones(10))
    for text in (repr(function.explain()), visible(function.explain())):
        assert "exp multiply sum" in text and "3 primitives in 1 kernel" in text and "= exp(%0)" in text


def test_plotting_leaves_the_tape_whole():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    x = tg.linspace(0, 1, 5).requires_grad_()
    y = x * x
    (line,) = axes.plot(x, y)
    axes.plot(y)
    axes.scatter(x.detach(), y.detach(), c=y.detach())
    axes.bar(x.detach(), y.detach())
    axes.hist(y.detach())
    axes.imshow(tg.eye(3))
    axes.contourf(tg.eye(3))
    np.testing.assert_array_equal(line.get_xydata(), np.column_stack([x.numpy(), y.numpy()]))
    y.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2 * x.numpy())

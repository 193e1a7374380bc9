"""Tensors as users meet them: inputs, dtypes, conversions, NumPy's functions, and errors."""

import copy
import math
import operator
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor

MATRIX = np.arange(6.0).reshape(2, 3)
SOURCES = {
    "lists": MATRIX.tolist(),
    "tuple of arrays": tuple(MATRIX),
    "Fortran order": np.asfortranarray(MATRIX),
    "strided": np.repeat(MATRIX[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": MATRIX.astype(">f8"),
    "read-only": np.broadcast_to(MATRIX, (2, 3)),
    "objects": MATRIX.astype(object),
    "frame": pd.DataFrame(MATRIX),
    "mixed frame": pd.DataFrame({"a": [False, 3], "b": [1, 4], "c": pd.array([2, 5], "Float64")}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_data_as_users_have_it(name):
    source, w = SOURCES[name], tg.ones((2, 3), requires_grad=True)
    assert_array_equal(Tensor(source).numpy(), MATRIX, strict=True)
    (w * source + source * w).sum().backward()
    assert_array_equal(w.grad.numpy(), 2 * MATRIX, strict=True)


def test_pandas_on_the_left_and_as_an_index():
    w = tg.ones(3, requires_grad=True)
    (w @ pd.DataFrame(MATRIX.T) - pd.Series([1.0, 2.0]) * w[pd.Series([0, 0])]).sum().backward()
    assert w.grad.tolist() == [0, 5, 7]


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: Tensor(1.0), "float64"),
        (lambda: Tensor([1, 2]), "int64"),
        (lambda: Tensor(True), "bool"),
        (lambda: Tensor(range(2)), "int64"),
        (lambda: Tensor(1, requires_grad=True), "float64"),
        (lambda: tg.tensor(np.float32(1), requires_grad=True), "float32"),
        (lambda: Tensor([1], dtype=tg.float32), "float32"),
        (lambda: Tensor([1], dtype=float), "float64"),
        (lambda: Tensor([1]).to("float32"), "float32"),
        (lambda: Tensor([1]).to("cpu", tg.uint8), "uint8"),
        (lambda: tg.zeros((2,), int), "int64"),
        (lambda: tg.arange(3, requires_grad=True), "float64"),
        (lambda: tg.ones(2, dtype="float32") / tg.ones(2).size, "float32"),
        (lambda: tg.ones(2).size * tg.ones((), dtype="float32"), "float32"),
    ],
)
def test_dtype(make, dtype, mode):
    assert mode(make)().dtype == dtype


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("zeros", [(2, 3)]),
        ("ones", [2]),
        ("ones", [(), "int32"]),
        ("full", [(2, 2), 7]),
        ("full", [(2, 2), [0.5, 1]]),
        ("eye", [2, 3, 1]),
        ("arange", [1, 2, 0.25]),
        ("linspace", [-1, 1, 4]),
    ],
)
def test_creation_matches_numpy(name, arguments, mode):
    create, expected = getattr(tg, name), getattr(np, name)(*arguments)
    assert_array_equal(mode(lambda: create(*arguments))().numpy(), expected, strict=True)
    leaf = create(*arguments[:1] if name == "ones" else arguments, requires_grad=True, name="w", device="cpu")
    assert (leaf.is_leaf, leaf.requires_grad, leaf.name) == (True, True, "w")


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"])
def test_operators_from_both_sides_and_in_place(name):
    a, b, plain = MATRIX[:, 1:] + 0.5, MATRIX[:, :2] + 2, getattr(operator, name)
    assert_allclose(plain(Tensor(a), b).numpy(), plain(a, b))
    assert_allclose(plain(a.tolist(), Tensor(b)).numpy(), plain(a, b))
    x = Tensor(a, dtype="float32")
    assert getattr(operator, f"i{name}")(x, b) is x
    assert_allclose(x.numpy(), plain(a, b).astype("float32"), strict=True)


def test_shape_by_keyword():
    assert tg.zeros(shape=(2, 3)).shape == tg.randn(size=(2, 3)).shape == tg.empty(size=[2, 3]).shape == (2, 3)
    assert tg.ones(requires_grad=True).shape == ()


def test_in_looks_at_every_element():
    assert 4 in Tensor(MATRIX) and 9 not in Tensor(MATRIX)


def test_micrograd_example():
    a, b = Tensor(-4.0, requires_grad=True), Tensor(2.0, requires_grad=True)
    c, d = a + b, a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    g.backward()
    assert f"{g.data:.4f} {a.grad:.4f} {b.grad:.4f}" == "24.7041 138.8338 645.5773"


# Nothing drops off the tape


def _store_in_array(x):
    array = np.zeros(2)
    array[0] = x
    return array[0]


CONVERSIONS = [
    float,
    np.asarray,
    np.float64,
    math.fabs,
    _store_in_array,
    Tensor,
    lambda x: np.array([x, x])[0],
    lambda x: Tensor([x, x])[0],
]


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_conversion_raises_while_the_gradient_could_be_lost(convert):
    loss = (Tensor([3.0], requires_grad=True) * 2).sum()
    with pytest.raises((TypeError, ValueError)) as caught:
        convert(loss)
    ours = caught.value.__cause__ or caught.value  # on assignment, NumPy raises its own error from ours
    assert re.search(r"tg\.asarray.*\.item\(\)", str(ours))
    with tg.no_grad():
        assert convert(loss) == 6
    assert convert(loss.detach()) == 6


@pytest.mark.parametrize("convert", CONVERSIONS)
@pytest.mark.parametrize("shape", [(), (1,)])
def test_conversion_works_after_backward_and_ends_the_graph(convert, shape):
    x = tg.full(shape, 3.0, requires_grad=True)
    loss = (x.sum() if shape else x) * 2
    loss.backward()
    assert convert(loss) == 6
    with pytest.raises(RuntimeError, match="released"):
        (loss * 2).backward()


def test_looking_always_works():
    x = Tensor(2.675, requires_grad=True) * 1
    assert (f"{x:.1f}", x.item(), x.tolist(), int(x), round(x), round(x, 1)) == ("2.7", 2.675, 2.675, 2, 3, 2.7)
    assert x > 0 and x != None and x in [None, "x", x] and {x: 1}[x]  # noqa: E711
    assert max(Tensor(1.0), x) is x
    x.backward()


def test_numpy_functions_are_recorded(mode):
    def function(x):
        y = np.concatenate([np.sin(x), np.where(x > 0, np.abs(x), 0)]).reshape(2, 2)
        return np.sum(np.mean(np.transpose(np.clip(y, -9, 9)), axis=1))

    x = np.array([-1.0, 2.0])
    assert_allclose(mode(tg.grad(function))(x), (np.cos(x) + (x > 0)) / 2)


def test_numpy_questions_need_no_detach():
    x = Tensor([2.0, 1.0], requires_grad=True)
    assert np.shape(x) == (2,) and np.allclose(x, [2, 1]) and np.argsort(x).tolist() == [1, 0]
    assert np.where(x < 2)[0].tolist() == [1]


# Copies and text


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_leaves(duplicate):
    x = Tensor([1, 2], dtype="float32", requires_grad=True, name="w")
    (x * x).sum().backward()
    twin = duplicate(x)
    assert repr(twin) == repr(x)
    twin.sum().backward()
    twin.data[0] = 7
    assert (twin.grad.tolist(), x.grad.tolist(), x.tolist()) == ([3, 5], [2, 4], [1, 2])
    assert repr(duplicate(x.data[1:])) == "Tensor([2.], dtype=float32)"
    with pytest.raises(TypeError, match="detach"):
        duplicate(x * 2)


def test_repr():
    assert repr(Tensor(1, requires_grad=True, name="w")) == "Tensor(1., requires_grad=True, name='w')"
    assert repr(Tensor([[1], [2]])) == "Tensor([[1],\n        [2]])"
    assert repr(tg.zeros(0, 3)) == "Tensor([], shape=(0, 3))"


# Errors


def ones(*shape):
    return tg.ones(shape, requires_grad=True)


ERRORS = [
    (lambda: ones(2, 3) + ones(2), ValueError, r"add: shapes \(2, 3\) and \(2,\).*more axes"),
    (lambda: tg.where(ones(2) > 0, ones(3), 0), ValueError, r"where: shapes \(2,\) and \(3,\)"),
    (lambda: ones(2, 3) @ ones(2, 3), ValueError, r"matmul: shapes \(2, 3\) and \(2, 3\).*a @ b\.T"),
    (lambda: ones(2) @ 2, ValueError, r"matmul.*use \*"),
    (lambda: ones(2, 1, 1) @ ones(3, 1, 1), ValueError, r"matmul.*leading"),
    (lambda: ones(2, 3).reshape(4, -1), ValueError, r"reshape: shape \(2, 3\).*\(4, -1\)"),
    (lambda: ones(2).sum(axis=1), ValueError, r"sum: axis 1.*-1 to 0"),
    (lambda: ones(2).sum(axis=(0, -1)), ValueError, r"sum.*twice"),
    (lambda: ones(2).sum(axis=0.5), TypeError, r"sum: .*axis.*int"),
    (lambda: ones(0).max(), ValueError, r"max: .*\(0,\)"),
    (lambda: ones(2).squeeze(0), ValueError, r"squeeze.*\(2,\)"),
    (lambda: tg.broadcast_to(ones(2), 3), ValueError, r"broadcast_to.*\(2,\).*\(3,\)"),
    (lambda: tg.concatenate([ones(2, 3), ones(2, 2)]), ValueError, r"concatenate.*\(2, 3\).*\(2, 2\).*axis 0"),
    (lambda: tg.stack([ones(2), ones(3)]), ValueError, r"stack.*\(2,\).*\(3,\).*concatenate"),
    (lambda: tg.stack([]), ValueError, r"stack: got no tensors"),
    (lambda: tg.stack(ones(2), ones(2)), TypeError, r"stack: .*axis.*list"),
    (lambda: ones(2)[2], IndexError, r"index 2.*size 2"),
    (lambda: ones(2)[[0, 2]], IndexError, r"index 2.*size 2"),
    (lambda: ones(2)[ones(2)], IndexError, r"integers.*astype"),
    (lambda: ones(2)[np.ones(3, bool)], IndexError, r"\(3,\).*\(2,\)"),
    (lambda: tg.ones(3).__setitem__(slice(2), ones(3)), ValueError, r"\(2,\).*\(3,\).*reshape"),
    (lambda: operator.iadd(tg.ones(2), ones(2, 2)), ValueError, r"add.*\(2, 2\).*\(2,\).*x = x \+ y"),
    (lambda: operator.iadd(Tensor([1]), 0.5), TypeError, r"add.*float64.*int64"),
    (lambda: ones(2) & ones(2), TypeError, r"bitwise_and.*float64 and float64.*astype"),
    (lambda: tg.exp(Tensor([1], dtype="uint8")), TypeError, r"exp.*uint8.*astype"),
    (lambda: ones(2).backward(), ValueError, r"backward.*\(2,\).*\.sum\(\)"),
    (lambda: ones(2).backward(tg.ones(3)), ValueError, r"backward.*\(2,\).*\(3,\)"),
    (lambda: tg.ones(()).backward(), RuntimeError, r"backward.*requires_grad"),
    (lambda: tg.autograd.grad(ones(), tg.ones(())), RuntimeError, r"input 0.*requires_grad"),
    (lambda: tg.autograd.grad(1.0, ones()), TypeError, r"grad: .*output.*float"),
    (lambda: setattr(ones(2), "grad", tg.ones(3)), ValueError, r"grad.*\(2,\).*\(3,\)"),
    (lambda: (ones(2) * 2).requires_grad_(False), RuntimeError, r"detach"),
    (lambda: Tensor([1]).requires_grad_(), TypeError, r"int64.*astype"),
    (lambda: bool(ones(2)), ValueError, r"\(2,\).*\.any\(\)"),
    (lambda: list(ones()), TypeError, r"scalar.*item"),
    (lambda: Tensor([1j], dtype=float), TypeError, r"complex128.*\.real"),
    (lambda: ones(2) * np.ones(2, "float16"), TypeError, r"float16"),
    (lambda: Tensor(["a"]), TypeError, r"not supported.*encode"),
    (lambda: Tensor([1, None]), TypeError, r"None.*missing"),
    (lambda: Tensor([[1], [1, 2]]), ValueError, r"rectangular"),
    (lambda: Tensor(1, device="tpu"), ValueError, r"tpu.*cpu"),
    (lambda: tg.zeros(-1), ValueError, r"zeros.*negative"),
    (lambda: tg.zeros(2.5), TypeError, r"zeros.*ints"),
    (lambda: tg.add(ones(2)), TypeError, r"add.. missing 1 required"),
    (lambda: ones(2) - ones(2).grad, TypeError, r"subtract.*None.*\.grad"),
    # Calls that mean something else in PyTorch
    (lambda: ones(2, 2).transpose(0, 1), ValueError, r"swapaxes"),
    (lambda: ones(2, 2).transpose(-2, -1), ValueError, r"swapaxes"),
]


@pytest.mark.parametrize(("call", "kind", "message"), ERRORS, ids=[message for _, _, message in ERRORS])
def test_error_says_what_to_do(call, kind, message, mode):
    with pytest.raises(kind, match=message):
        mode(call)()


@pytest.mark.parametrize("other", [Tensor(0), 0.0, np.zeros(2)], ids=repr)
@pytest.mark.parametrize("name", ["max", "min"])
def test_max_and_min_do_not_take_what_pytorch_compares_for_an_axis(mode, name, other):
    with pytest.raises(TypeError, match=f"tg.{name}imum"):
        mode(getattr(tg, name))(tg.ones((2, 2)), other)

"""`set_default_dtype`. The tests of PyTorch's spellings compare the dtypes of many more expressions with PyTorch's."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.core_rows import tensors

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd import trees


@pytest.fixture(autouse=True)
def _restore():
    yield
    tg.set_default_dtype(None)


def dtypes():
    made = (tg.zeros(1), tg.randn(1), Tensor(0.5), tg.array([0.5]), Tensor([1], requires_grad=True), tg.arange(2) / 2)
    return {x.dtype.name for x in made}, nn.Linear(1, 1).weight.dtype.name


def test_each_choice_and_the_way_back():
    start = tg.get_default_dtype()
    assert start == tg.float64 and dtypes() == ({"float64"}, "float32")
    for name in ("float32", "float64"):
        tg.set_default_dtype(name)
        assert tg.get_default_dtype() == name and dtypes() == ({name}, name)
    tg.set_default_dtype(start)
    assert dtypes() == ({"float64"}, "float32")


def test_only_floats_can_be_the_default_and_not_under_jit():
    with pytest.raises(TypeError, match="expected float32 or float64"):
        tg.set_default_dtype(tg.int64)
    with pytest.raises(tg.TraceError, match="call it beforehand"):
        tg.jit(lambda: tg.set_default_dtype(tg.float32))()


def test_a_jitted_function_follows_the_default():
    f = tg.jit(lambda i: i / 2 + tg.ones(2))
    for name in ("float64", "float32", "float64"):
        tg.set_default_dtype(name)
        assert f(tg.arange(2)).dtype == name


def test_a_named_dtype_gets_all_the_digits_of_a_python_float():
    tg.set_default_dtype(tg.float32)
    for x in (Tensor(0.1, dtype=float), tg.asarray([0.1], float), tg.full(1, 0.1, float), tg.zeros(1, float) + [0.1]):  # noqa: RUF005
        assert x.item() == 0.1


def test_numpys_and_pythons_own_arithmetic_is_left_alone(mode):
    tg.set_default_dtype(tg.float32)

    def run(counts, x):
        total = 0.0
        for i in range(1, 300):
            total += 1 / i
            x = x + tg.arange(2) * (1 / i) / np.sqrt(i)
        return counts / 3, total, x * (counts / 3).sum(), x.dtype == tg.float32, tg.tensor([total]), tg.full(1, total)

    thirds, total, x, is_single, *made = mode(run)(np.arange(3), tg.ones(2))
    assert thirds.tolist() == [0, 1 / 3, 2 / 3] and total == pytest.approx(sum(1 / i for i in range(1, 300)), 1e-14)
    assert is_single is True and {y.dtype.name for y in (x, *made)} == {"float32"}


def test_ops_on_float64_lose_no_digits():
    def results(row, sample):
        tg.manual_seed(0)
        with np.errstate(all="ignore"):
            return [np.asarray(x) for x in trees.leaves(row.function(*tensors(sample)))]

    for row in ROWS:
        for sample in row.samples[:1]:
            if any(isinstance(x, np.ndarray) and x.dtype == "float64" for x in sample):
                tg.set_default_dtype(None)
                expected = results(row, sample)
                tg.set_default_dtype(tg.float32)
                for a, b in zip(results(row, sample), expected, strict=True):
                    np.testing.assert_allclose(a, b, 1e-13, err_msg=row.name, strict=True)

"""Every row of the op table on the GPU, against the CPU."""

import numpy as np
import pytest
from gpu.support import BATCHES, ROWS, cases_of, every_batch, run_cases, value_and_gradients
from op_table.core_rows import tensors

import tapegrad as tg
from tapegrad import backends
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.arrays.switch import resolve

pytestmark = pytest.mark.usefixtures("gpu")


def assert_same(actual, expected, row, sample, device="cuda"):
    single = any(x.dtype.char in "fF" for x in (*expected, *sample) if hasattr(x, "dtype"))
    tolerance = 5e-5 if single else 1e-10
    for x, y in zip(actual, expected, strict=True):
        assert x.device == device, row.name
        np.testing.assert_allclose(x.numpy(), y.numpy(), tolerance, tolerance, True, f"{row.name}{sample}", strict=True)


def has_arrays(sample):
    return any(isinstance(x, np.ndarray) for x in sample)


@pytest.mark.quick(rows=BATCHES[::2])
@every_batch
def test_values_and_gradients(rows, mode):
    cases = cases_of(rows)
    expected, _ = run_cases(cases, "cpu")
    with backends.using("cupy"):
        actual, _ = run_cases(cases, "cuda", mode)
    for (row, sample), ours, theirs in zip(cases, actual, expected):
        assert_same(ours, theirs, row, sample)


@every_batch
def test_an_op_stays_on_its_operands_device_whatever_the_backend(rows):
    cases = [case for case in cases_of(rows) if has_arrays(case[1])]
    expected, _ = run_cases(cases, "cpu")
    for backend, device in (("numpy", "cuda"), ("cupy", "cpu")):
        with backends.using(backend):
            actual, _ = run_cases(cases, device)
        for (row, sample), ours, theirs in zip(cases, actual, expected):
            assert_same(ours, theirs, row, sample, device)


def test_plain_arrays_go_to_the_device_of_the_one_tensor(mode):
    def mixed(sample, device):
        first = next(i for i, x in enumerate(sample) if isinstance(x, np.ndarray))
        return (*tensors(sample[: first + 1], requires_grad=True, device=device), *sample[first + 1 :])

    cases = []
    for row in ROWS:
        several = [x for x in row.samples if sum(isinstance(item, np.ndarray) for item in x) > 1]
        cases += [(row, sample) for sample in several[:2] if row.name in FUNCTIONS]
    functions = [row.function for row, _ in cases]

    def run(arguments):
        return [value_and_gradients(*pair) for pair in zip(functions, arguments)]

    actual, expected = mode(run)([mixed(x, "cuda") for _, x in cases]), run([mixed(x, "cpu") for _, x in cases])
    for (row, sample), ours, theirs in zip(cases, actual, expected):
        assert_same(ours, theirs, row, sample)


def test_division_is_numpys_where_cupys_differs():
    xp = resolve("cupy")
    floats = np.array([1, -1, 0.1, -0.1, 0, 7.5, 1e20, np.inf])
    whole = np.array([2**62 + 1, -(2**62) - 1, 7, -7, 3, 0])
    for name in ("floor_divide", "remainder", "fmod"):
        for x in (floats, floats.astype("float32"), whole):
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(x[:, None], x)
            actual = getattr(xp, name)(xp.asarray(x[:, None]), xp.asarray(x))
            np.testing.assert_array_equal(actual.get(), expected, strict=True)
    with pytest.raises(ValueError, match="negative integer powers"):
        xp.power(xp.asarray(whole), -1)


def test_the_last_of_repeated_writers_wins(mode):
    def write(x, index, values):
        x = x.copy()
        x[index] = values
        return x

    index, values, expected = np.arange(600) % 7, np.arange(600.0), np.zeros(9)
    expected[index] = values
    actual = mode(write)(*tensors((np.zeros(9), index, values), device="cuda"))
    np.testing.assert_array_equal(actual.numpy(), expected)


@pytest.mark.parametrize("index", [[0, 3], [-4]])
def test_an_index_out_of_range_raises_where_cupy_would_wrap(index, mode):
    def write(x, index):
        x[index] = 9.0

    x, index = tensors((np.arange(3.0), np.array(index)), device="cuda")
    for function in (lambda x, index: x[index], write):
        with pytest.raises(IndexError, match=f"index {index[-1].item()} is out of bounds for axis 0 with size 3"):
            mode(function)(x, index)
    assert x.tolist() == [0, 1, 2]


def test_windows_are_a_snapshot():
    x = tg.arange(4.0, device="cuda") * 1
    windows = apply(OPS["windows"], x, ((0, 2, 2, 1),))
    x[0] = 9
    assert windows.tolist() == [[0, 1], [2, 3]]

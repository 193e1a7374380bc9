"""Generic tests, crossed with every row of the op table."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.core_rows import in_float32, tensors, weights_for

import tapegrad as tg
from tapegrad.autograd.core.context import attaching
from tapegrad.autograd.core.op import OPS, Kind
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.eager.thresholds import Fusion

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def assert_same(actual, expected, sample):
    arrays = [x for x in (expected, *sample) if isinstance(x, np.ndarray)]
    is_single = any(x.dtype.char in "fF" for x in arrays) or "float32" in [x for x in sample if isinstance(x, str)]
    tolerance = 2e-5 if is_single else 1e-12
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=f"for {sample}", strict=True)


def in_both_precisions(row):
    return [*row.samples, *map(in_float32, row.samples)]


def value_and_gradients(function, arguments):
    """The result, then the gradient of each argument under uneven weights."""
    out = function(*arguments)
    if not out.requires_grad:
        return [out]
    inputs = [x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad]
    return [out, *tg.autograd.grad(out, inputs, weights_for(out), allow_unused=True)]


def test_every_function_has_a_row():
    covered = {FUNCTIONS.get(row.name) for row in ROWS}
    assert [name for name, function in FUNCTIONS.items() if function not in covered] == []


def test_every_op_is_reached_by_a_row(monkeypatch):
    missing = set(OPS)
    for name, op in OPS.items():

        def forward(*args, name=name, original=op.forward):
            missing.discard(name)
            return original(*args)

        monkeypatch.setattr(op, "forward", forward)
    with attaching(witnesses=(lambda *seen: None,)):  # or an op that is used often would have its kernel inlined
        for row in ROWS:
            for sample in row.samples:
                row.function(*tensors(sample))
    assert missing == set()


@every_row
def test_value_and_dtype_are_numpys(row):
    for sample in in_both_precisions(row):
        expected = np.asarray(row.reference(*sample))
        for arguments in (tensors(sample), tensors(sample, requires_grad=True)):
            assert_same(row.function(*arguments).numpy(), expected, sample)
            for tensor, array in zip(arguments, sample):
                if isinstance(array, np.ndarray):
                    np.testing.assert_array_equal(tensor.numpy(), array, err_msg="an argument changed")


@pytest.mark.parametrize("row", [row for row in ROWS if row.name in FUNCTIONS], ids=lambda row: row.name)
def test_plain_arrays_are_taken_like_tensors(row):
    for sample in row.samples:
        assert_same(row.function(*sample).numpy(), row.function(*tensors(sample)).numpy(), sample)


@every_row
def test_gradients_match_finite_differences_to_second_order(row):
    for sample in row.samples:
        arguments = tensors(sample, requires_grad=True)
        out = row.function(*arguments)
        dtypes = {x.dtype.name for x in (out, *arguments) if isinstance(x, tg.Tensor) and x.requires_grad}
        if out.dtype.kind not in "fc":
            assert not out.requires_grad
        elif dtypes and dtypes <= {"float64", "complex128"}:
            assert tg.gradcheck(row.function, arguments, order=2), sample


@every_row
def test_float32_gradients_match_float64_ones_and_keep_shape_and_dtype(row):
    for sample in row.samples:
        arguments = tensors(in_float32(sample), requires_grad=True)
        inputs = [x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad]
        _, *singles = value_and_gradients(row.function, arguments)
        _, *doubles = value_and_gradients(row.function, tensors(sample, requires_grad=True))
        assert len(singles) == len(doubles)
        for x, single, double in zip(inputs, singles, doubles):
            if double is not None:
                assert (single.shape, single.dtype, single.device) == (x.shape, x.dtype, x.device), sample
                assert_same(single.numpy(), double.numpy().astype(single.dtype), sample)


@every_row
def test_backward_agrees_with_autograd_grad(row):
    """`backward` alone takes the fast path for scalars."""
    for sample in row.samples:
        out, *expected = value_and_gradients(row.function, tensors(sample, requires_grad=True))
        arguments = tensors(sample, requires_grad=True)
        if expected:
            row.function(*arguments).backward(weights_for(out))
        for x, gradient in zip([x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad], expected):
            assert (x.grad is None) == (gradient is None)
            if gradient is not None:
                assert_same(x.grad.numpy(), gradient.numpy(), sample)


@every_row
def test_jit_matches_eager(row):
    samples = [*row.samples, in_float32(row.samples[0])]
    function, arguments = row.function, [tensors(sample, requires_grad=True) for sample in samples]

    def run_all(arguments):  # one program for all the samples, since compiling is what takes the time
        results = [value_and_gradients(function, each) for each in arguments]
        return [[x.detach() for x in result if x is not None] for result in results]

    for sample, compiled, eager in zip(samples, tg.jit(run_all)(arguments), run_all(arguments), strict=True):
        for actual, expected in zip(compiled, eager, strict=True):
            assert_same(actual.numpy(), expected.numpy(), sample)


@every_row
def test_fused_kernels_match_plain_ones(row, monkeypatch):
    """Large arrays take compiled kernels, and here all do."""
    samples = [row.samples[0], in_float32(row.samples[0]), row.samples[-1]]

    def run_all():
        return [value_and_gradients(row.function, tensors(sample, requires_grad=True)) for sample in samples]

    plain = run_all()
    for op in OPS.values():
        if op.least_fused != Fusion.NEVER.value[0]:
            monkeypatch.setattr(op, "least_fused", 2)
    for sample, fused, unfused in zip(samples, run_all(), plain):
        for actual, expected in zip(fused, unfused, strict=True):
            if expected is not None:
                assert_same(actual.numpy(), expected.numpy(), sample)


def test_every_elementwise_op_is_compiled_from_some_size():
    assert [name for name, op in OPS.items() if op.kind is Kind.ELEMENTWISE and op.whole_rules is op.rules] == []

"""The random programs and the op table, at several sizes through one compiled program."""

import re
import textwrap

import numpy as np
import pytest
import python_control
import tensor_programs
from cells import run_cell
from op_table import ROWS
from op_table.core_rows import tensors

import tapegrad as tg
from tapegrad.autograd import trees

# A matrix would be singular, or too tall for its square Q to have a gradient, and a table would be out of order.
_CANNOT_BE_STRETCHED = "linalg|scipy.linalg.(qr|sqrtm|logm)|searchsorted|interp"
_SIZES = [23, 26, 27, 29, 31]


def sized_function(case):
    """The program as a function of its arrays too, which give it `N`."""
    text = case.text.replace("solved", "(lambda m, v: tg.sin(m @ v / N))")  # a solver has its lengths built in
    names = {name: getattr(tg, name) for name in python_control.__all__} | {"jit": tg.jit, "tg": tg, "np": np}
    names |= {name: getattr(tensor_programs, name) for name in ("Pair", "rooted", "leaves")}
    names |= {"TIMES": np.cos(np.arange(18.0)), "DROPOUT": tg.nn.Dropout(0.3)}
    names["transform"] = tensor_programs.TRANSFORMS[case.transform]
    header = """
def g(x, ARRAY, PLAIN, WEIGHT, STATE):
    N, WEIGHT_ROW = len(ARRAY), WEIGHT[1]
    LAYER = lambda v: tg.nn.functional.linear(v, WEIGHT) / N
"""
    run_cell(f"{header}{textwrap.indent(text, '    ')}\n    return transform(tg, f)(x)", names)
    return names["g"]


@np.errstate(all="ignore")
def results(function, size):
    tg.manual_seed(size)
    numbers = np.random.default_rng(size)
    array = numbers.uniform(-1, 1, (size, size))
    weight, state = tg.Tensor(array.T, requires_grad=True), tg.zeros(size)
    found = function(tg.Tensor(numbers.uniform(-1, 1, 3)), array, tg.Tensor(array[::-1]), weight, state)
    return [tg.asarray(x).numpy() for x in (*trees.leaves(found), state, 0.0 if weight.grad is None else weight.grad)]


def check_sizes(seed, sizes=_SIZES):
    """Gives the number of programs."""
    case = tensor_programs.Case(seed)
    function = sized_function(case)
    compiled = tg.jit(function)
    for size in sizes:
        case.compare(found := results(compiled, size), results(function, size))
    for ours, fixed in zip(found, results(tg.jit(function), sizes[-1]), strict=True):
        np.testing.assert_array_equal(ours, fixed, str(case))
    assert "built in" not in str(compiled.explain()), str(case)
    return len(compiled.programs)


@pytest.mark.quick(seed=range(7000, 7004))
@pytest.mark.parametrize("seed", range(7000, 7038))
def test_a_random_program_has_eager_codes_results_and_a_fixed_shapes_bits(seed):
    assert check_sizes(seed) < len(_SIZES)


def stretched(sample, times):
    """With each axis longer than 1 made longer still, and with no two floats alike."""

    def stretch(x):
        longer = np.tile(x, [times if length > 1 else 1 for length in x.shape])
        noise = 1 - np.random.default_rng(times).uniform(0, 0.01, longer.shape)
        return (longer * noise).astype(x.dtype) if x.dtype.kind == "f" else longer

    return tensors([stretch(x) if isinstance(x, np.ndarray) else x for x in sample], requires_grad=True)


@pytest.mark.parametrize(
    "row", [x for x in ROWS if not re.match(_CANNOT_BE_STRETCHED, x.name)], ids=lambda row: row.name
)
@pytest.mark.quick(row=ROWS[::3])
@np.errstate(all="ignore")
def test_an_op_is_right_at_lengths_that_it_was_not_traced_at(row):
    def run(*arguments):
        out = row.function(*arguments)
        inputs = [x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad]
        grads = (
            tg.autograd.grad(tg.tanh(out.real + out.imag).sum(), inputs, allow_unused=True) if out.requires_grad else []
        )
        return [x.detach() for x in (out, *grads) if x is not None]

    compiled = tg.jit(run)
    for times in (5, 6, 7):
        arguments = stretched(row.samples[0], times)
        try:
            expected = run(*arguments)
        except (ValueError, IndexError):  # a setting fits only the sample's own shape
            with pytest.raises((ValueError, IndexError)):
                compiled(*arguments)
            continue
        tolerance = 1e-3 if any(x.dtype == "float32" for x in expected) else 1e-7
        for ours, theirs in zip(compiled(*arguments), expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), tolerance, tolerance, strict=True)

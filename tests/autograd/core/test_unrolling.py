"""The fast path must leave the tape that `apply` would."""

import contextlib
import functools
import itertools

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.ops.publish import FUNCTIONS

KINDS = {
    "leaf": lambda x: tg.tensor(x, requires_grad=True),
    "data": lambda x: tg.tensor(x, name="data"),
    "number": lambda x: float(x.flat[0]),
}
BINARY = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "power": "pow", "remainder": "mod"}
CASES = [
    *((name, FUNCTIONS[name]) for name in (*BINARY, "maximum", "copysign", "hypot", "tanh", "relu", "negative", "log")),
    *((name, lambda a, b, word=word: getattr(b, f"__r{word}__")(a)) for name, word in BINARY.items()),
]


def outcome(function, kinds, values):
    operands = [KINDS[kind](x) for kind, x in zip(kinds, values)]
    result = function(*operands)
    tapes, passes = [str(tg.tape(result))], 0
    with contextlib.suppress(RuntimeError):
        for passes in (1, 2, 3):  # noqa: B007
            result.backward(np.full(result.shape, 1.5))
    gradients = [x.grad for x in (result, *operands) if getattr(x, "requires_grad", False)]
    return [*tapes, str(tg.tape(result))], passes, [(x.dtype, x.tolist()) for x in (result, *gradients)]


@pytest.mark.parametrize(("name", "function"), CASES)
@pytest.mark.parametrize(("shape", "dtype"), [((), "float64"), ((3,), "float32"), ((1, 2), "float64")])
def test_same_values_gradients_tape_and_release(name, function, shape, dtype):
    values = np.random.default_rng(0).uniform(0.5, 2, (2, *shape)).astype(dtype)
    for kinds in itertools.product(KINDS, repeat=OPS[name].arity):
        if "leaf" in kinds and not (kinds[-1] == "number" and function is not FUNCTIONS[name]):
            *fast, numbers = outcome(function, kinds, values)
            *general, expected = outcome(functools.partial(apply, OPS[name]), kinds, values)
            assert fast == general, kinds
            for (dtype, actual), (wanted_dtype, wanted) in zip(numbers, expected, strict=True):
                assert dtype == wanted_dtype
                np.testing.assert_allclose(actual, wanted, rtol=1e-6)


@pytest.mark.parametrize("copies", [1, 20])
def test_the_slope_of_tanh_gelu_is_finite_in_its_tails(copies):
    x = tg.Tensor([-1e14, 1e14] * copies, dtype="float32", requires_grad=True)
    with np.errstate(over="ignore"):
        tg.nn.functional.gelu(x, approximate="tanh").sum().backward()
    assert x.grad.numpy().tolist() == [0, 1] * copies

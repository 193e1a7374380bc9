"""Checks gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd import pytrees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.recording.grad_modes import enable_grad, no_grad
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.transforms.recorded_call import pull_back
from tapegrad.backends.arrays.dtypes import FLOAT64, INEXACT, is_complex, real_dtype


@enable_grad()
def gradcheck(
    function: Callable[..., Any],
    inputs: Any,
    *,
    order: int = 1,
    eps: float = 1e-5,
    atol: float = 1e-6,
    rtol: float = 1e-4,
    raise_exception: bool = True,
) -> bool:
    """Compares the Jacobian of `function(*inputs)` with central differences of step `eps`, up to `order`.

    `inputs` is one argument or a tuple of them. Those checked are the tensors with `requires_grad`,
    or else all that hold floats, and they must be float64 or complex128. A mismatch raises an AssertionError that
    says where it is, or returns False.

    >>> tg.gradcheck(lambda a, b: tg.tanh(a @ b), (tg.randn(2, 3), tg.randn(3)), order=2)
    True
    """
    if order < 1:
        raise ValueError(f"gradcheck: order is {order}, which would check nothing; use 1 or more")
    is_many = isinstance(inputs, tuple) or (isinstance(inputs, list) and any(hasattr(x, "shape") for x in inputs))
    arguments = list(inputs) if is_many else [inputs]
    places = [i for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad]
    if not places:
        for i, x in enumerate(arguments):
            if isinstance(x, (float, complex, list)) or (hasattr(x, "dtype") and x.dtype.kind in INEXACT):
                arguments[i] = Tensor(x, requires_grad=True)
                places.append(i)
    if not places:
        raise ValueError("gradcheck: no input holds floats, so there is nothing to check; pass 2.0 rather than 2")
    for i in places:
        if real_dtype(arguments[i].dtype) != FLOAT64:
            raise TypeError(
                f"gradcheck: input {i} is {arguments[i].dtype}, too coarse for finite differences; "
                "use float64 (model.to('float64') for a module)"
            )
        if not arguments[i].is_leaf:
            arguments[i] = arguments[i]._off_tape().requires_grad_()
    variables = [arguments[i] for i in places]

    def evaluate() -> Tensor:
        return _as_real_vector([as_tensor(x) for x in pytrees.leaves(function(*arguments))])

    for level in range(1, order + 1):
        for place, x in zip(places, variables):
            tape, differences = _jacobian(evaluate, x), _differences(evaluate, x, eps)
            wrong = np.argwhere(~np.isclose(tape, differences, rtol, atol))
            if len(wrong) and raise_exception:
                at = tuple(wrong[0].tolist())
                raise AssertionError(
                    f"gradcheck: at order {level}, the slope of output element {at[0]} by input {place} at {at[1:]} "
                    f"is {tape[at]:.8g} on the tape but {differences[at]:.8g} by finite differences "
                    f"({len(wrong)} of {tape.size} slopes differ)"
                )
            if len(wrong):
                return False
        evaluate = _derivative(evaluate, variables)
    return True


def _as_real_vector(tensors: list[Tensor]) -> Tensor:
    return concatenate([part for x in tensors for part in ((x.real, x.imag) if is_complex(x) else (x,))], axis=None)


def _jacobian(evaluate: Callable[[], Tensor], x: Tensor) -> np.ndarray:
    outputs = evaluate()
    rows = [pull_back([outputs], [row], [x], False)[0].numpy() for row in np.eye(len(outputs))]
    return np.reshape(rows, (len(outputs), *x.shape))


def _differences(evaluate: Callable[[], Tensor], x: Tensor, eps: float) -> np.ndarray:
    """Changes `x` itself, so that a function that reaches it another way (a module's weight) sees it too."""
    original, slopes = x.numpy(), np.zeros((len(evaluate()), *x.shape), x.dtype)

    def nudged(index: tuple[int, ...], step: complex) -> np.ndarray:
        try:
            with no_grad():
                x[index] = original[index] + step
            return evaluate().numpy()
        finally:
            with no_grad():
                x[index] = original[index]

    for index in np.ndindex(x.shape):
        for way in (1, 1j) if is_complex(x) else (1,):
            slopes[:, *index] += way * (nudged(index, way * eps) - nudged(index, -way * eps)) / (2 * eps)
    return slopes


def _derivative(evaluate: Callable[[], Tensor], variables: list[Tensor]) -> Callable[[], Tensor]:
    """The gradient of a fixed mix of the outputs. The mix is not linear, so rules are tested in `g` too."""

    def derivative() -> Tensor:
        outputs = evaluate()
        weights = np.random.default_rng(0).uniform(0.5, 1.5, len(outputs))
        return _as_real_vector(pull_back([outputs + 0.5 * outputs.tanh()], [weights], variables, True))

    return derivative

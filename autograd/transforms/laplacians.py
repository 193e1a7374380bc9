"""`laplacian`: the sum of a function's unmixed second derivatives, in one forward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.forward.curvature import CurvatureSweep, Derivatives
from tapegrad.autograd.forward.sweep import Sweep
from tapegrad.autograd.transforms.forward_call import (
    ForwardCall,
    as_result,
    columns,
    every_direction,
    level_of_directions,
)
from tapegrad.autograd.transforms.recorded_call import Recording
from tapegrad.autograd.transforms.transformed import Transformed


def laplacian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, full_output: bool = False
) -> Callable[..., Any]:
    """The function that computes the trace of the Hessian, for each element of the result. It has the result's shape.

    The sum is over all the elements of the arguments `argnums`. So `function` takes one point, and
    `tg.vmap(tg.laplacian(function))` takes a batch of them. With `full_output` the new function returns
    `(value, jacobian, laplacian)`, which cost no more. With `has_aux` it returns `(that, aux)`.

    >>> print(tg.laplacian(lambda x: x[0] ** 2 * x[1] + x[1] ** 3)(np.array([1.0, 2.0])))
    16.0
    """
    if not callable(function):
        raise TypeError(f"laplacian: expected a function, but got a {type(function).__name__}; pass f, not f(x)")

    def start(run: Recording) -> tuple[Sweep, list[Any]]:
        level = level_of_directions("laplacian", run.inputs)
        return CurvatureSweep(False, level), [Derivatives(x.value, None) for x in every_direction(run.inputs, level)]

    def transformed(*args: Any, **kwargs: Any) -> Any:
        run = ForwardCall(start, "laplacian", function, args, kwargs, argnums, has_aux)
        found = [(x or Derivatives(None, None), y) for x, y in zip(run.found, run.outputs)]
        result = run.like_outputs([as_result(x.laplacian, y) for x, y in found])
        if full_output:
            blocks = [run.like_inputs(columns(x.jacobian, y, run.inputs, *run.sweep.levels)) for x, y in found]
            result = run.value, run.like_outputs(blocks), result
        return run.deliver((result, run.aux) if has_aux else result)

    return Transformed.of(transformed, laplacian, function, argnums, has_aux, full_output)

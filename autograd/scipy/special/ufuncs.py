"""Makes the public function of an op that stands for one of SciPy's ufuncs."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.scipy.special.formulas import Formula, Kernel
from tapegrad.autograd.scipy.special.native_loops import from_scipy

published = function_of("scipy.special")


def scipy_op(name: str, *slopes: Kernel | None, reads_result: bool = False) -> Formula:
    """The op whose values are those of SciPy's ufunc."""
    return Formula(
        name, lambda xp, *operands: from_scipy(xp, name, *operands), *slopes, widens=True, reads_result=reads_result
    )


def ufunc(op: Formula, operands: str, doc: str) -> Callable[..., Tensor]:
    """`operands` has their names. Like a ufunc, the function takes them by position, and broadcasts them."""

    def function(*given: ArrayLike) -> Tensor:
        if len(given) != op.arity:
            raise TypeError(f"{op.name}: expected the operands ({operands}), but got {len(given)}")
        return op(*given)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in operands.split(", ")]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__name__ = function.__qualname__ = op.name
    function.__doc__, function.__module__ = doc, "tapegrad.scipy.special"
    return published(function)

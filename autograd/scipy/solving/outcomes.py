"""What a solver needs to know of a computed value, in eager code, under `vmap` and under `jit` alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tapegrad.autograd import trees
from tapegrad.autograd.control.conditional import is_known
from tapegrad.autograd.core.context import current_trace, is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.lanes import any_example
from tapegrad.autograd.transforms.differentiation import stop_gradient
from tapegrad.backends.arrays.batches import whole
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import Symbol

T = TypeVar("T")


class Result:
    """The base of dataclasses that stand for SciPy's results, whose fields are items too."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def keys(self) -> list[str]:
        return list(vars(self))

    def __repr__(self) -> str:
        return "\n".join(f"{name:>14}: {value!r}" for name, value in vars(self).items())


def raise_if(failed: Tensor, error: Callable[..., Exception], *shown: Tensor) -> None:
    """Raises `error(*shown)` if a bool is true. It gets Python numbers; under `vmap`, a failed example's."""

    def complain(flags: Any, *arrays: Any) -> None:
        place = NUMPY.asarray(flags).argmax()
        raise error(*[NUMPY.asarray(x).item(place) for x in arrays])

    has_failed = any_example(failed)._live()._data
    if type(has_failed) is not Symbol and not has_failed:
        return
    # Sums with zeros give them all the same examples, and a trace gets a symbol even for a constant.
    nothing = sum([(x != x) & False for x in (failed, *shown)], zeros((), bool, device=failed.device))
    arrays = [whole((stop_gradient(x) + nothing)._data) for x in (failed, *shown)]
    if type(has_failed) is Symbol:
        has_failed.xp.fail_if(has_failed, complain, *arrays)
    else:
        complain(*arrays)


def may_hold(flag: Tensor) -> bool:
    """Whether a bool that is seldom true may be so. `jit` takes it to be false, and compiles again if it is not."""
    flag, trace = any_example(flag)._live(), current_trace()
    if trace is None:
        return bool(flag)
    guesses = getattr(trace, "guesses", None)  # the body of a loop has none
    return guesses is None or bool(guesses.take(flag._data, False))


def as_count(x: Tensor) -> Any:
    """An int, if Python can have its value."""
    return int(x) if is_known(x) else x


def chosen(flag: Tensor, a: T, b: T) -> T:
    """`where`, for two like containers of tensors."""
    return trees.refill(a, [where(flag, x, y) for x, y in zip(trees.leaves(a), trees.leaves(b))])


def has_derivative(x: Tensor) -> bool:
    return is_grad_enabled() and x._live()._entry is not None


def with_derivatives_of(value: Tensor, other: Tensor) -> Tensor:
    """The values of one tensor, with the derivatives of another that is close to it."""
    return stop_gradient(value) + (other - stop_gradient(other))

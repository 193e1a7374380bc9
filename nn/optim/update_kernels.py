"""Turns an optimizer's `update` method into one kernel, which eager code compiles and runs in a single pass."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.core.context import followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, is_complex
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace

if TYPE_CHECKING:
    from tapegrad.nn.optim.optimizer import Optimizer

_MOST_BUNDLED = 32  # parameters. More would save little, and the time to compile grows with their number

Settings = dict[str, Any]
"""The settings of one group of parameters, such as its "lr", by name."""


def updated(
    optimizer: Optimizer, xp: Namespace, weight: Array, grad: Array, state: Settings, settings: Settings
) -> Any:
    """The new weight and the new state, which follows the weight's dtype."""
    if is_complex(weight):
        return _updated_by_parts(optimizer, xp, weight, grad, state, settings)
    state = {
        name: xp.astype(x, FLOAT64) + 1 if name == "step" else xp.astype(x, weight.dtype) for name, x in state.items()
    }
    return followed(optimizer.update)(xp, weight, grad, state, settings), state


def _updated_by_parts(
    optimizer: Optimizer, xp: Namespace, weight: Array, grad: Array, state: Settings, settings: Settings
) -> Any:
    """As in PyTorch, the real and imaginary parts of a weight are two weights, and so are those of its state."""

    def of_part(part: Callable[[Array], Array]) -> Any:
        parts = {name: x if name == "step" else part(xp.astype(x, weight.dtype)) for name, x in state.items()}
        return updated(optimizer, xp, part(weight), part(grad), parts, settings)

    (real, of_real), (imag, of_imag) = of_part(xp.real), of_part(xp.imag)
    return xp.complex(real, imag), {
        name: x if name == "step" else xp.complex(x, of_imag[name]) for name, x in of_real.items()
    }


def updated_by_name(
    optimizer: Optimizer, xp: Namespace, weight: Array, grad: Array, state: Settings, settings: Settings
) -> Any:
    """`updated` as one op, such as `Adam_update`, so that a traced graph shows it as one equation."""

    def kernel(xp: Namespace, weight: Array, grad: Array, *values: Array) -> tuple[Array, ...]:
        new, changed = updated(optimizer, xp, weight, grad, dict(zip(state, values)), settings)
        return new, *[changed[name] for name in state]

    op = types.SimpleNamespace(name=f"{type(optimizer).__name__}_update", forward=kernel)
    new, *values = xp.run(op, weight, grad, *state.values())
    return new, dict(zip(state, values))


@functools.cache
def _as_kernel(kind: Any, names: tuple[str, ...], counts: tuple[tuple[str, int], ...]) -> Callable[..., Any]:
    """`updated` as a function of the weight, its gradient, the settings' numbers and the state, all in a row.

    Its results leave out the count of steps, which has another shape.
    """

    def kernel(xp: Namespace, weight: Array, grad: Array, *rest: Any) -> tuple[Array, ...]:
        values = iter(rest)
        settings = {key: next(values) if count == 1 else [*itertools.islice(values, count)] for key, count in counts}
        new, state = updated(object.__new__(kind), xp, weight, grad, dict(zip(names, values)), settings)
        return (new, *[state[name] for name in names if name != "step"])

    return kernel


@functools.cache
def with_state_first(kernel: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any]:
    """The same kernel as a function of the weight, its state, its gradient and the numbers. It returns the step too."""

    def reordered(xp: Namespace, weight: Array, *rest: Any) -> tuple[Array, ...]:
        state = rest[: len(names)]
        results = iter(kernel(xp, weight, *rest[len(names) :], *state))
        return (next(results), *[x + 1 if name == "step" else next(results) for name, x in zip(names, state)])

    return reordered


def bundles_on_gpu(parameters: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """The real parameters on the GPU that have gradients, in lists that are each updated by one compiled graph.

    Next to a trainable parameter that has no gradient they go alone, or each choice of experts would be compiled.
    """
    suited = [x for x in parameters if type(x._data) in DEVICE_ARRAYS and x._base is None and not is_complex(x._data)]
    for start in range(0, len(suited), _MOST_BUNDLED):
        bundle = [x for x in suited[start : start + _MOST_BUNDLED] if x._grad is not None or x.requires_grad]
        ready = [x for x in bundle if x._grad is not None]
        yield from [ready] if ready and len(ready) == len(bundle) else [[x] for x in ready]


@functools.lru_cache(64)
def prepared_kernel(kind: Any, names: tuple[str, ...], *settings: tuple[str, Any]) -> tuple[Any, list[Any]]:
    """The kernel for an optimizer class with these state names, and its settings as the numbers to pass to it."""
    parts = {key: x if type(x) is tuple else (x,) for key, x in settings}
    counts = tuple([(key, len(part)) for key, part in parts.items()])
    return _as_kernel(kind, names, counts), [x for part in parts.values() for x in part]

"""What the distributions do with their parameters before they compute, and how they draw random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ShapeLike
from tapegrad.autograd.ops.random import rand
from tapegrad.autograd.ops.settings import as_shape, broadcasts_to
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.operands import as_tensor, is_number, namespace, roaming
from tapegrad.autograd.scipy.special.formulas import cast, float_dtype
from tapegrad.backends.arrays.dtypes import FLOAT64, Shape
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes


class Named:
    """A distribution, which can say what it lacks."""

    name: str

    def __repr__(self) -> str:
        return f"tapegrad.scipy.stats.{self.name}"

    if not TYPE_CHECKING:

        def __getattr__(self, attribute: str) -> Any:
            if attribute.startswith("_") or attribute == "name":
                raise AttributeError(attribute)
            methods = ", ".join(x for x in dir(type(self)) if x[0] != "_" and callable(getattr(type(self), x)))
            raise AttributeError(f"tapegrad.scipy.stats.{self.name} has no {attribute!r}; it has {methods}")


def as_parameter(x: Any) -> Any:
    """A number stays one, so that it yields to the dtype of the others."""
    return x if is_number(x) else as_tensor(x)


class Floats:
    """Arguments as tensors of one float dtype, which is float64 if it `widens`. `xp` records formulas on them."""

    def __init__(self, arguments: Sequence[Any], widens: bool = False) -> None:
        arguments = list(map(as_parameter, arguments))
        devices = [x.device for x in arguments if isinstance(x, Tensor) and not x._roams]
        self.xp, self.dtype = TensorNamespace(namespace(*devices[:1])), float_dtype(arguments)
        working = FLOAT64 if widens else self.dtype
        self.each: list[Any] = [
            roaming(cast(self.xp, x, working)) if is_number(x) else as_tensor(x, working) for x in arguments
        ]

    def result(self, x: Tensor) -> Tensor:
        """`x` in the dtype that the arguments promote to."""
        return as_tensor(x, self.dtype)

    def whole_result(self, x: Tensor) -> Tensor:
        """Like `result`, but in the shape that all the parameters broadcast to."""
        shape = broadcast_shapes(*[each.shape for each in self.each])
        return self.result(x + self.xp.full(shape, 0, x.dtype))


def refuse_seed(caller: str, keyword: str, seed: object) -> None:
    if seed is not None:
        raise TypeError(f"{caller}: {keyword}= is not supported; seed the draws with tg.manual_seed")


def draw_shape(caller: str, size: ShapeLike | None, random_state: object, shapes: Sequence[Shape] = ()) -> Shape:
    """The shape of the draws for parameters of these shapes."""
    refuse_seed(caller, "random_state", random_state)
    if size is None:
        return broadcast_shapes(*shapes)
    shape = as_shape(caller, (size,))
    if not all(broadcasts_to(x, shape) for x in shapes):
        raise ValueError(f"{caller}: size is {shape}, to which parameters of shapes {list(shapes)} do not broadcast")
    return shape


def uniform_draws(shape: Shape, like: Tensor) -> Tensor:
    """In float64, and never 0, whose quantile may be infinite."""
    return rand(shape, dtype=FLOAT64, device=like.device).clip(2.0**-54, None)

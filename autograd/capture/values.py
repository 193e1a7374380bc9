"""The kinds of value that interpreted code holds, besides real objects and the stand-ins of `jit/`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop.pandas_labels import is_pandas
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.sparse_kinds import Sparse
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.compiler.ir.symbols import Symbol

MISSING: Any = object()
"""What a place holds if it is empty."""

ATOMS = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    np.generic,
    np.dtype,
    np.ufunc,
    type(...),
    type(NotImplemented),
)
"""Values that never change, and hold nothing that does."""


def is_a(x: Any, kinds: Any) -> bool:
    """`isinstance`, but a stand-in cannot pass for what it stands for."""
    return issubclass(type(x), kinds)


def is_traced(x: Any) -> bool:
    """Whether its values are known only once the program runs. A `Live` number is known before that."""
    return is_a(x, (Tensor, Proxy, Symbol, Batched, Sparse)) and not is_a(x, Live)


def is_labelled(x: Any) -> bool:
    """Whether it is one of pandas's tables or xarray's, which are guarded by their values, as arrays are."""
    xarray = sys.modules.get("xarray")
    return is_pandas(x) or (xarray is not None and is_a(x, xarray.DataArray))


@dataclass(eq=False)
class Late:
    """The result of `function(*args, **kwargs)`, which the launcher computes after the program.

    If a trace turns out to need it, it is computed before the program instead. Then it has a `variable` and a `value`.
    """

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    site: Any = None  # of a call that may have effects
    after: list[Late] = field(default_factory=list)  # the calls that may change what this one reads
    refusal: Exception | None = None  # why it could not be compiled
    is_in_order: bool = False  # whether it is made at its own turn, and not just when its value is used
    variable: str = ""
    value: Any = None

    def parts(self) -> Iterator[Any]:
        """Itself and all that it is computed from, apart from what is known already."""
        yield self
        for x in () if self.variable else leaves([self.function, self.args, self.kwargs, self.after]):
            yield from x.parts() if type(x) is Late else [x]


@dataclass(eq=False)
class Moment:
    """A tensor, and a copy of it as it was when a late call was given it."""

    tensor: Tensor
    copy: Tensor


@dataclass(eq=False)
class Unknown:
    """Stands in a variable whose value after a compiled loop or branch was not kept. Reading it calls `give_up`."""

    give_up: Callable[[], Any]


class Maybe(NamedTuple):
    """Stands in a variable that holds `value` if the traced bool `is_set` is true, and otherwise None."""

    is_set: Any
    value: Any


class Method:
    """Calls a method of its first argument, which may be an array or a stand-in for one."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, holder: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(holder, self.__name__)(*args, **kwargs)


def leaves(x: Any) -> list[Any]:
    """As in `trees`, but it takes slices apart too, and no stand-in passes for a list."""
    if type(x) is slice:
        return [x.start, x.stop, x.step]
    pairs = None if is_a(x, Proxy) else trees.children(x)
    return [x] if pairs is None else [leaf for _, item in pairs for leaf in leaves(item)]

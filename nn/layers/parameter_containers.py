"""Modules that hold parameters: in a list, or under names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, cast, overload

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.nn.layers.containers import check_key
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter


class _Parameters(Module):
    """Its parameters are its attributes, in order."""

    def _entries(self) -> dict[str, Parameter]:
        """`functional_call` puts plain tensors in their places."""
        entries = {name: x for name, x in vars(self).items() if isinstance(x, Tensor) and name not in self._buffers}
        return cast(dict[str, Parameter], entries)

    def _put(self, name: str, value: ArrayLike) -> None:
        if value is None or isinstance(value, Module):
            raise TypeError(
                f"{type(self).__name__}: expected a parameter or an array, but got a {type(value).__name__}; "
                "modules go in an nn.ModuleList or nn.ModuleDict"
            )
        setattr(self, name, value if isinstance(value, Parameter) else Parameter(value))

    def __len__(self) -> int:
        return len(self._entries())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"a {type(self).__name__} cannot be called; index it, or loop over it")

    def extra_repr(self) -> str:
        return ", ".join(f"{name}: {x.shape}" for name, x in self._entries().items())


class ParameterList(_Parameters):
    """A list of parameters that is itself a module. Other tensors and arrays are made parameters.

    >>> list(nn.ParameterList(tg.ones(n) for n in (2, 3)).state_dict())
    ['0', '1']
    """

    def __init__(self, values: Iterable[ArrayLike] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def append(self, value: ArrayLike) -> Self:
        """Adds a parameter at the end."""
        self._put(str(len(self)), value)
        return self

    def extend(self, values: Iterable[ArrayLike]) -> Self:
        """Adds several parameters at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList: expected a list of parameters, but got one tensor; put it in a list")
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._entries().values())

    @overload
    def __getitem__(self, index: int) -> Parameter: ...
    @overload
    def __getitem__(self, index: slice) -> ParameterList: ...
    def __getitem__(self, index: int | slice) -> Parameter | ParameterList:
        return ParameterList(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int, value: ArrayLike) -> None:
        self._put(list(self._entries())[index], value)


class ParameterDict(_Parameters):
    """A dict of parameters that is itself a module. As in PyTorch, the keys of a plain dict are added in sorted order.

    >>> list(nn.ParameterDict({"weight": tg.ones((2, 3)), "bias": tg.zeros(2)}).state_dict())
    ['bias', 'weight']
    """

    def __init__(self, parameters: Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]] | None = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, parameters: Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]]) -> None:
        """Adds or replaces parameters, from a dict or from pairs."""
        given = dict(parameters)
        for key in sorted(given) if type(parameters) is dict else given:
            self[key] = given[key]

    def keys(self) -> Iterable[str]:
        """The names of the parameters."""
        return self._entries().keys()

    def values(self) -> Iterable[Parameter]:
        """The parameters, without their names."""
        return self._entries().values()

    def items(self) -> Iterable[tuple[str, Parameter]]:
        """Each key with its parameter."""
        return self._entries().items()

    def get(self, key: str, default: Parameter | None = None) -> Parameter | None:
        """The parameter of that name, or else `default`."""
        return self._entries().get(key, default)

    def pop(self, key: str) -> Parameter:
        """Removes a parameter, and returns it."""
        parameter = self[key]
        delattr(self, key)
        return parameter

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __getitem__(self, key: str) -> Parameter:
        return self._entries()[key]

    def __setitem__(self, key: str, value: ArrayLike) -> None:
        check_key(self, key, self._entries())
        self._put(key, value)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

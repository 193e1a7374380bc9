"""Modules that hold other modules: in a sequence, in a list, or under names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, overload

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.nn.module import Module

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # for `default`, which Python's own has only from 3.13

    M = TypeVar("M", bound=Module, default=Any)
else:
    from typing import TypeVar

    M = TypeVar("M")

Layer = Callable[..., Any]
"""A module, or a function of one tensor that stands in for one."""

NamedLayers: TypeAlias = "Mapping[str, Layer] | Iterable[tuple[str, Layer]] | ModuleDict[Any]"


class Function(Module):
    """A plain function, such as `tg.sin`, as a layer."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, input: Any) -> Any:
        return self.function(input)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")


def as_module(caller: str, layer: Any) -> Module:
    """`layer` itself if it is a module, or a module around it if it is a function."""
    if isinstance(layer, Module):
        return layer
    if isinstance(layer, type):
        raise TypeError(f"{caller}: got the class {layer.__name__}; make a layer of it with {layer.__name__}(...)")
    if isinstance(getattr(layer, "__wrapped__", None), Module):
        raise TypeError(f"{caller}: a wrapped module hides its parameters; pass the module, and jit the whole model")
    if not callable(layer):
        remedy = "unpack it with *" if isinstance(layer, (list, tuple, Iterator)) else "use one such as nn.ReLU()"
        raise TypeError(f"{caller}: expected a module or a function, but got a {type(layer).__name__}; {remedy}")
    return Function(layer)


def check_key(container: Module, key: str, keys: Container[str]) -> None:
    """A key becomes an attribute of the container, and a part of the paths in `state_dict`."""
    if not isinstance(key, str) or not key or "." in key or (hasattr(container, key) and key not in keys):
        raise ValueError(
            f"{type(container).__name__}: {key!r} cannot be a key; "
            "use a string without dots that is not a module's own attribute"
        )


class _Container(Module, Generic[M]):
    """Its layers are its attributes, in order."""

    def __setattr__(self, name: str, value: Any) -> None:
        replaces_layer = isinstance(vars(self).get(name), Module) and value is not None
        super().__setattr__(name, as_module(type(self).__name__, value) if replaces_layer else value)

    def _layers(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, Module)}

    def _add(self, name: str, layer: Any) -> None:
        setattr(self, name, as_module(type(self).__name__, layer))

    def __len__(self) -> int:
        return len(self._layers())


class _Sequence(_Container[M]):
    def append(self, layer: Layer) -> Self:
        """Adds a layer at the end."""
        self._add(next(str(i) for i in itertools.count(len(self)) if str(i) not in vars(self)), layer)
        return self

    def extend(self, layers: Iterable[Layer]) -> Self:
        """Adds several layers at the end."""
        for layer in list(layers):
            self.append(layer)
        return self

    __iadd__ = extend

    def insert(self, index: int, layer: Layer) -> Self:
        """Like `list.insert`. The layers are numbered afresh, as they are after `del`."""
        layers: list[Module] = list(self)
        layers.insert(index, as_module(type(self).__name__, layer))
        return self._renumber(layers)

    def _renumber(self, layers: list[Module]) -> Self:
        for name in self._layers():
            delattr(self, name)
        return self.extend(layers)

    def __iter__(self) -> Iterator[M]:
        layers: list[Any] = [x for x in vars(self).values() if isinstance(x, Module)]
        return iter(layers)

    def __setitem__(self, index: int, layer: Layer) -> None:
        self._add(list(self._layers())[index], layer)

    def __delitem__(self, index: int | slice) -> None:
        layers: list[Module] = list(self)
        del layers[index]
        self._renumber(layers)


class Sequential(_Sequence[Any]):
    """Applies modules or functions in order. They are named "0", "1" and so on, or by the keys of a dict.

    >>> model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> model(tg.ones((3, 4))).shape, model[0].weight.shape
    ((3, 1), (8, 4))
    """

    def __init__(self, *layers: Layer | Mapping[str, Layer]) -> None:
        super().__init__()
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], Mapping) else None
        for name, layer in enumerate(layers) if named is None else named.items():
            self._add(str(name), layer)

    def forward(self, input: Any) -> Tensor:
        for layer in self:
            input = layer(input)
        return input

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    def __getitem__(self, index: int | slice) -> Any:
        picked = list(self._layers().items())[index]
        return Sequential(dict(picked)) if isinstance(picked, list) else picked[1]


class ModuleList(_Sequence[M]):
    """A list of modules that is itself a module. A plain list is trained and saved just as well.

    >>> list(nn.ModuleList(nn.Linear(2, 2, bias=False) for _ in range(2)).state_dict())
    ['0.weight', '1.weight']
    """

    @overload
    def __init__(self, modules: Iterable[M] | None = None) -> None: ...
    @overload
    def __init__(self: ModuleList[Any], modules: Iterable[Layer]) -> None: ...
    def __init__(self, modules: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a ModuleList cannot be called; loop over it, or use nn.Sequential")

    @overload
    def __getitem__(self, index: int) -> M: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList[M]: ...
    def __getitem__(self, index: int | slice) -> M | ModuleList[M]:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]


class ModuleDict(_Container[M]):
    """A dict of modules that is itself a module, in the order of insertion.

    >>> heads = nn.ModuleDict({"mean": nn.Linear(4, 1, bias=False)})
    >>> heads["mean"] is heads.mean, list(heads.state_dict())
    (True, ['mean.weight'])
    """

    @overload
    def __init__(self, modules: Mapping[str, M] | Iterable[tuple[str, M]] | None = None) -> None: ...
    @overload
    def __init__(self: ModuleDict[Any], modules: NamedLayers) -> None: ...
    def __init__(self, modules: NamedLayers | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a ModuleDict cannot be called; call one of its modules")

    def update(self, modules: NamedLayers) -> None:
        """Adds or replaces modules, from a dict or from pairs."""
        for key, layer in dict(modules).items():
            self[key] = layer

    def keys(self) -> Iterable[str]:
        """The names of the modules."""
        return self._layers().keys()

    def values(self) -> Iterable[M]:
        """The modules, without their names."""
        return self._layers().values()

    def items(self) -> Iterable[tuple[str, M]]:
        """Each key with its module."""
        return self._layers().items()

    def pop(self, key: str) -> M:
        """Removes a module, and returns it."""
        layer = self[key]
        delattr(self, key)
        return layer

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers())

    def __getitem__(self, key: str) -> M:
        return self._layers()[key]

    def __setitem__(self, key: str, layer: Layer) -> None:
        check_key(self, key, self._layers())
        self._add(key, layer)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

"""What a transform returns: a function that can be copied and pickled along with what it was made from."""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from tapegrad.autograd.recording.short_errors import with_short_errors


class Transformed(functools.partial[Any]):
    """`call`, which is `transform(function, *options)`.

    `copy.deepcopy` leaves a plain function as it is. So with `self.step = tg.jit(self.update)`, a copy of the
    object would go on updating the original.
    """

    __slots__ = ("options", "transform")
    options: tuple[Any, ...]
    transform: Callable[..., Any]
    __wrapped__: Callable[..., Any]

    @classmethod
    def of(cls, call: Callable[..., Any], transform: Callable[..., Any], function: Any, *options: Any) -> Any:
        if isinstance(function, Transformed) and hasattr(function, "around") and not hasattr(call, "around"):
            call = function.around(call, f"{transform.__name__}{options}")  # from `jit`
        if not hasattr(call, "programs"):  # `jit` shortens its errors itself, without the cost of one more call
            call = with_short_errors(call)
        self = cls(functools.update_wrapper(call, function, updated=()))
        functools.update_wrapper(self, call)
        self.__wrapped__, self.transform, self.options = function, transform, options
        return self

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self.transform.__name__}({self.__wrapped__!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        function = copy.deepcopy(self.__wrapped__, memo)
        return self if function is self.__wrapped__ else self.transform(function, *self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        module, path = self.__module__, self._path()
        if path and type(self.__wrapped__) is types.FunctionType:
            # As a decorator, this object took the function's name, by which pickle would look for that.
            self.__wrapped__.__qualname__ = f"{path}.__wrapped__"
        return _restore, (module, path, self.transform, self.__wrapped__, *self.options)

    def _path(self) -> str:
        """The name under which its module holds it, if it was made by a decorator."""
        path = getattr(self, "__qualname__", "")
        while (found := _look_up(self.__module__, path)) is not None and found is not self:
            path += ".__wrapped__"
        return "" if found is None else path


def _look_up(module: str, path: str) -> Any:
    return functools.reduce(lambda x, name: getattr(x, name, None), path.split("."), sys.modules.get(module))


def _restore(module: str, path: str, transform: Callable[..., Any], function: Any, *options: Any) -> Any:
    """Unpickles a transformed function.

    It takes the one of that name in this process, which may have compiled already, or else makes a new one.
    """
    found = _look_up(module, path)
    return found if getattr(found, "__wrapped__", None) is function else transform(function, *options)

"""SciPy's functions that are written for the Array API. Given tensors they only apply our ops, so they are compiled."""

from __future__ import annotations

import functools
import inspect
import os
import types
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.values import is_a, leaves
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_MODULES = (
    *("scipy.constants", "scipy.fft", "scipy.integrate", "scipy.optimize", "scipy.signal", "scipy.spatial.transform"),
    *("scipy.special", "scipy.stats", "scipy._lib._bunch"),  # the last has the attributes of results, such as `.pvalue`
)
_FOR_GENERATORS = {"rng", "qrng", "random_state", "seed"}


def _is_scipys(thing: Any) -> bool:
    return purity.module_of(thing).startswith(_MODULES)


def _holds_tensor(x: Any) -> bool:
    """Whether it is a tensor, or an object of SciPy's around one, as a `Rotation` is."""
    if not _is_scipys(type(x)):
        return is_a(x, Tensor)
    return any(map(_holds_tensor, [*getattr(x, "__dict__", {}).values(), *(x if is_a(x, tuple) else ())]))


def _may_draw(function: Any, given: list[Any]) -> bool:
    """Whether it takes a generator, or an option that may hold one, as `method=PermutationMethod()` does."""
    parameters = inspect.signature(function).parameters
    takes_one = any(parameters[name].default is None for name in _FOR_GENERATORS & parameters.keys())
    return takes_one or "rvs" in parameters or any(_is_scipys(type(x)) and not _holds_tensor(x) for x in given)


def is_generic(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not os.environ.get("SCIPY_ARRAY_API") or not _is_scipys(function):
        return False
    receiver, given = purity.receiver_of(function), leaves((args, kwargs))
    if receiver is not None and not is_a(receiver, type):
        is_computed = _holds_tensor(receiver) and function.__name__ != "__setitem__"
    elif is_a(function, type) or hasattr(function, "__wrapped__") or hasattr(function, "__code__"):
        is_computed = any(map(_holds_tensor, given))
    else:  # a ufunc, or an object that can be called
        is_computed = _holds_tensor(function)
    return is_computed and not _may_draw(function, given)


def call(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """SciPy has code with no branches for arrays whose values it cannot read. So at first the trace guesses none."""
    if type(function) is types.MethodType and not is_a(function.__self__, type):
        function, args = function.__func__, (function.__self__, *args)
    trace = interpreter.trace

    @functools.wraps(function, updated=())
    def attempted(*args: Any, **kwargs: Any) -> Any:
        if current_trace() is None:
            return function(*args, **kwargs)
        guesses, had_refused, trace.guesses = trace.guesses, trace.draft.has_refused, None
        try:
            return function(*args, **kwargs)
        except TraceError:
            if current_trace() is not trace:  # a loop or a branch cannot guess
                raise
        finally:
            trace.guesses, trace.draft.has_refused = guesses, had_refused
        return function(*args, **kwargs)

    return interpreter.call_pure(attempted, args, kwargs)

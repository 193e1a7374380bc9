"""Lets a function that was written for SciPy keep its gradients, while a solver calls it.

Such a function uses `np.array([...])`, `math.sin`, or `np.zeros` and then writes. Elsewhere those refuse a tensor that
has a gradient. Here ours stand in for them: the interpreter asks at each call, and eager code runs a copy of the
function that finds them under the usual names.
"""

from __future__ import annotations

import dis
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.capture.flow.runs import has_runs
from tapegrad.autograd.capture.language.python_arithmetic import NUMPY_NAMES
from tapegrad.autograd.capture.language.syntax import nested_code
from tapegrad.autograd.capture.values import is_a, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.ops import creation
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.operands import roaming
from tapegrad.autograd.recording.weak import strong, weak
from tapegrad.backends.arrays.threads import mode_variable

Function = Callable[..., Any]

SUBSTITUTING = mode_variable("substituting", False)

_MATH = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot erf erfc degrees radians"
_MATH_NAMES = {getattr(math, name): NUMPY_NAMES.get(name, name) for name in (*_MATH.split(), *NUMPY_NAMES, "copysign")}
_CONVERTERS = np.array, np.asarray
_MAKERS = {np.zeros: creation.zeros, np.empty: creation.zeros, np.ones: creation.ones}
_REPLACED = {id(x) for x in (*_MATH_NAMES, *_CONVERTERS, *_MAKERS)}


def substitute_for(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function | None:
    """What to call in its place, if anything."""
    if function is float and len(args) == 1 and is_a(args[0], Tensor):  # eager code needs that name to be a type
        return functools.partial(_of_numbers, "copy")
    if id(function) not in _REPLACED or not args or kwargs.keys() - {"dtype"}:
        return None
    if function in _MATH_NAMES:
        has_tensor = any(is_a(x, Tensor) for x in args)
        return functools.partial(_of_numbers, _MATH_NAMES[function]) if has_tensor else None
    if len(args) > 2:
        return None
    if function in _MAKERS:
        is_inexact = np.dtype(args[1] if args[1:] else kwargs.get("dtype")).kind in "fc"
        return functools.partial(_made, _MAKERS[function]) if is_inexact else None
    has_tensor = has_runs(args[0]) or any(is_a(x, Tensor) for x in leaves(args[0]))
    return FUNCTIONS[function.__name__] if has_tensor else None


def _made(make: Function, shape: Any, dtype: Any = None) -> Tensor:
    return roaming(make(shape, np.dtype(dtype)))


def _of_numbers(name: str, *args: Any) -> Tensor:
    """A function of `math`, on tensors.

    It gives NaN where `math` would raise, so that a solver can back away from a step that has left the function's
    domain.
    """
    first, *others = (FUNCTIONS["asarray"](x, np.float64).reshape(()) for x in args)
    if name == "log" and others:
        result = FUNCTIONS[name](first) / FUNCTIONS[name](*others)
    elif name == "hypot":
        result = functools.reduce(FUNCTIONS[name], others, abs(first))
    else:
        result = FUNCTIONS[name](first, *others)
    return weak(strong(result))


def with_substitutes(x: Any) -> Any:
    """For eager code. A function of the user's is copied, and so are those that it calls by name."""
    kind = type(x)
    if id(x) in _REPLACED:
        return lambda *args, **kwargs: (substitute_for(x, args, kwargs) or x)(*args, **kwargs)
    if x is np or x is math:
        return _Module(x)
    if kind is functools.partial:
        return functools.partial(with_substitutes(x.func), *x.args, **x.keywords)
    if kind is types.MethodType:
        return types.MethodType(with_substitutes(x.__func__), x.__self__)
    if kind is not types.FunctionType or vars(x) or not is_users(x) or not _only_reads(x.__code__):
        return x

    def copied(*args: Any, **kwargs: Any) -> Any:
        """The copy is made late, since a function may close over itself."""
        cells = tuple(map(_with_substituted_contents, x.__closure__ or ()))
        copy = types.FunctionType(x.__code__, _Globals(x.__globals__), None, x.__defaults__, cells)
        copy.__kwdefaults__ = x.__kwdefaults__
        return copy(*args, **kwargs)

    return functools.wraps(x)(copied)


def _with_substituted_contents(cell: types.CellType) -> types.CellType:
    try:
        contents = cell.cell_contents
    except ValueError:
        return cell
    return cell if (new := with_substitutes(contents)) is contents else types.CellType(new)


@functools.lru_cache(256)
def _only_reads(code: types.CodeType) -> bool:
    """Whether it leaves its global variables alone. A copy would change its own."""
    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    return not any(x.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or x.argval in ("globals", "eval") for x in steps)


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: real[name] for name in ("__name__", "__package__", "__builtins__") if name in real})
        self._real = real

    def __missing__(self, name: str) -> Any:
        return with_substitutes(self._real[name])


class _Module:
    def __init__(self, real: types.ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return with_substitutes(getattr(self._real, name))

"""Shuffles of traced arrays, and draws whose parameters are traced. The generator is called with neither."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.language import brackets, operations, traced_numbers
from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


_PARAMETERS = {"normal": ("loc", "scale"), "uniform": ("low", "high"), "gauss": ("mu", "sigma")}


def shuffle(interpreter: Interpreter, function: Any, x: Any) -> Any:
    """NumPy's, on an array of the function's own. A permutation takes the same random numbers."""
    permutation = getattr(getattr(function, "__self__", None), "permutation", None)
    if permutation is None or not (type(x) is Plain or (type(x) is np.ndarray and x not in interpreter.outside)):
        return NotImplemented
    interpreter.statement = None
    brackets.put(
        interpreter, x, ..., brackets.get(interpreter, x, interpreter.effects.call(permutation, (len(x),), {}))
    )
    return None


def scaled_draw(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A normal or uniform draw with traced parameters is a standard one, scaled and shifted."""
    name = getattr(function, "__name__", "")
    if name not in _PARAMETERS or not purity.module_of(function).startswith(("numpy", "random")):
        return NotImplemented
    given = dict(zip((*_PARAMETERS[name], "size"), args)) | kwargs
    shift, scale = (given.pop(key, default) for key, default in zip(_PARAMETERS[name], (0.0, 1.0)))
    shift, scale = (traced_numbers.as_array(x) if is_a(x, Tensor) else x for x in (shift, scale))
    if name == "uniform":
        scale = operations.binary(interpreter, ast.Sub, scale, shift)
    if shape := np.broadcast_shapes(np.shape(shift), np.shape(scale)):
        given.setdefault("size", shape)
    standard = interpreter.effects.call(function, (0.0, 1.0), given)
    return operations.binary(interpreter, ast.Add, shift, operations.binary(interpreter, ast.Mult, scale, standard))

"""Numbers and arrays that Python computes from unknown lengths, such as `math.sqrt(len(x))` or `np.arange(len(x))`.

`jit` leaves those to its launcher. A file has none, so here the launcher's expressions become equations. Where that
cannot be done, the lengths are built in.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.capture.state.recipes import called
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.changing_sizes import Sizes, is_fixed
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.lengths import Length

_NAME = re.compile(r"\b[nv]\d+\b")
_ABOUT_TYPES = re.compile(r"type\(\w+\) is |\w+\.shape == ")
_WHOLE: dict[type, Callable[..., Any]] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_WHOLE |= {ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_OPERATORS: dict[type, Callable[..., Any]] = {**_WHOLE, ast.Div: operator.truediv, ast.Pow: operator.pow}
_CREATING = (np.arange, np.zeros, np.ones, np.full, np.eye, np.linspace, np.tri)
_OF_FLOATS = (math.sqrt, math.log, math.log2, math.log10, math.exp, math.sin, math.cos)


class NoFormula(Exception):
    """An expression cannot be written as equations."""


class Formulas(Script):
    """The launcher's code, which is never run as a whole."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self._sizes = sizes
        self._expressions: dict[str, str] = {}

    def let(self, expression: str) -> str:
        variable = super().let(expression)
        if variable != expression:
            self._expressions[variable] = expression
        return variable

    def guard(self, condition: str, cause: str, once: Any = None) -> None:
        if self._sizes.lengths and not _ABOUT_TYPES.match(condition):
            self.build_in(condition)

    def _unknown(self, name: str) -> Length:
        return self._sizes.make({(int(name[1:]),): 1})

    def unknowns_in(self, expression: str) -> list[Length]:
        found = []
        for name in dict.fromkeys(_NAME.findall(re.sub(r"'[^']*'", "", expression))):
            found += [self._unknown(name)] if name[0] == "n" else self.unknowns_in(self._expressions.get(name, ""))
        return found

    def build_in(self, expression: str) -> None:
        for length in self.unknowns_in(expression):
            operator.index(length)

    def value(self, expression: str) -> Any:
        """What it is for the lengths that are being traced."""
        for name in _NAME.findall(expression):
            if name[0] == "n" and name[1:].isdigit() and int(name[1:]) < len(self._sizes.values):
                self.names[name] = self._sizes.values[int(name[1:])]
            elif name in self._expressions and name not in self.names:
                self.names[name] = self.value(self._expressions[name])
        return eval(expression, self.names)

    def traced(self, expression: str) -> Any:
        """A tensor or a length for what depends on lengths, and else the plain value."""
        return self._traced(ast.parse(expression, mode="eval").body)

    def _traced(self, node: ast.expr) -> Any:
        if not self.unknowns_in(text := ast.unparse(node)):
            return self.value(text)
        match node:
            case ast.Name(name):
                return self._unknown(name) if name[0] == "n" else self.traced(self._expressions[name])
            case ast.Tuple(items):
                return tuple(map(self._traced, items))
            case ast.Call(function, [ast.Starred(items)], []):
                return self._call(self._traced(function), self._traced(items), {})
            case ast.Call(function, args, []):
                return self._call(self._traced(function), tuple(map(self._traced, args)), {})
            case ast.BinOp(a, op, b) if type(op) in _OPERATORS:
                return self._call(_OPERATORS[type(op)], (self._traced(a), self._traced(b)), {})
            case ast.UnaryOp(ast.USub(), a):
                return -self._traced(a)
        raise NoFormula

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function is called:
            return self._call(*args)
        if function in _WHOLE.values() and all(map(is_fixed, args)):
            return function(*args)
        if function in _CREATING and function.__name__ in FUNCTIONS:
            if function is not np.arange or not all(map(is_fixed, args)):
                kwargs = kwargs if "dtype" in kwargs or len(args) > 1 else {"dtype": FLOAT64}
            return FUNCTIONS[function.__name__](*args, **kwargs)
        if kwargs or not all(isinstance(x, (Tensor, Length, int, float, np.number)) for x in args):
            raise NoFormula
        if function in (np.int64, int, float, np.float64, np.float32) and len(args) == 1:
            return self.as_tensor(args[0]).astype(function)
        if function in (math.floor, math.ceil):
            return FUNCTIONS[function.__name__](self.as_tensor(args[0])).astype(int)
        if (
            function in _OPERATORS.values()
            or isinstance(function, np.ufunc)
            or (function in _OF_FLOATS and not args[1:])
        ):
            is_real = function in (operator.truediv, *_OF_FLOATS) or any(isinstance(x, float) for x in args)
            tensors = [self.as_tensor(x).astype(FLOAT64) if is_real else self.as_tensor(x) for x in args]
            if function in _OPERATORS.values() or function.__name__ in FUNCTIONS:
                return (function if function in _OPERATORS.values() else FUNCTIONS[function.__name__])(*tensors)
        raise NoFormula

    def as_tensor(self, x: Any) -> Tensor:
        return x if isinstance(x, Tensor) else wrap(self._sizes.trace.xp.asarray(x))

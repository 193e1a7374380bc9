"""Calls the C loop behind one of NumPy's or SciPy's ufuncs, which gives eager code's results to the bit.

That matters for eigenvectors and singular vectors, since rounding decides their signs. Each array's first axis is the
one that the loop runs along.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from tapegrad.backends.arrays.cpython import ufunc_loop
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import copy_matrix
from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Address, Function, Index, Pointer
from tapegrad.backends.compiler.cpu.native import c_function


def _table(function: Function, words: Sequence[Index]) -> Pointer:
    table = function.stack(INT64, len(words))
    for place, word in enumerate(words):
        table[place] = word
    return table


def _call(function: Function, ufunc: np.ufunc, arrays: Sequence[Item]) -> None:
    call_loop(function, ufunc_loop(ufunc, [x.dtype for x in arrays]), arrays, ufunc.signature or "")


def call_loop(function: Function, loop: tuple[int, int], arrays: Sequence[Item], signature: str = "") -> None:
    """The loop takes addresses, lengths and strides, as "Generalized universal function API" in NumPy's manual says."""
    code, data = map(Address, loop)
    names = re.findall(r"\w+", signature)
    lengths = dict(zip(names, [length for x in arrays for length in x.shape[1:]], strict=True))
    strides = [[stride * x.dtype.itemsize for stride in x.strides] for x in arrays]
    tables: list[Sequence[Index]] = [
        [x.start.address() for x in arrays],
        [arrays[0].shape[0], *lengths.values()],
        [*(each[0] for each in strides), *(stride for each in strides for stride in each[1:])],
    ]
    function.call(function.constant(code, INT64), [*(_table(function, words) for words in tables), data])


def emit_ufunc(function: Function, *arguments: Item | np.ufunc) -> None:
    """The arguments are the operands, the results and the ufunc."""
    *arrays, ufunc = arguments
    _call(function, ufunc, arrays)  # type: ignore[arg-type]


def _decompose(function: Function, ufunc: np.ufunc, *arrays: Item) -> None:
    """Where it fails, the first result starts with NaN.

    A loop that cannot get its workspace writes nothing, and may set an exception. The check will find that for itself.
    """
    first = arrays[ufunc.nin].start
    first[0] = math.nan
    _call(function, ufunc, arrays)

    def clear_exception() -> None:
        state = function.call(c_function(function, "PyGILState_Ensure"), [], INT32)
        function.call(c_function(function, "PyErr_Clear"), [])
        function.call(c_function(function, "PyGILState_Release"), [state])

    function.branch(first[0].ne(first[0]), clear_exception)


def emit_decomposition(function: Function, *arguments: Item | np.ufunc) -> None:
    """The arguments are a stack of matrices, the results and a ufunc of `numpy.linalg`."""
    *arrays, ufunc = arguments
    _decompose(function, ufunc, *arrays)  # type: ignore[arg-type]


def emit_qr(function: Function, a: Item, q: Item, r: Item, scales: Item, reflect: np.ufunc, expand: np.ufunc) -> None:
    """`r` has the shape of `a`, and keeps the reflections below its diagonal."""
    for i in function.range(0, a.shape[0]):
        copy_matrix(function, a.item(i), r.item(i))
    _decompose(function, reflect, r, scales)
    _decompose(function, expand, r, scales, q)

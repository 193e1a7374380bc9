"""The primitives of the graph, each with the rule that gives the types of its results.

A rule takes the types of the inputs, then the settings, then the regions. It raises if they do not fit together.
No other code works out a result's type: the tracer and the checker ask here, and lowering reads it from the graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType, Shape, as_dtype, complex_dtype, real_dtype
from tapegrad.backends.arrays.namespace import LOGICAL, REDUCTIONS, UFUNCS, Window, window_layout
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.graph import BRANCH, COMPOSITE, LOOP, Count, Graph, Looping, Type
from tapegrad.backends.compiler.ir.indices import Index, selected_shape
from tapegrad.backends.compiler.ir.lengths import as_length, broadcast_shapes, surely_equal

Types = tuple[Type, ...]


def infer(primitive: str, inputs: Types, settings: tuple[Any, ...], regions: tuple[Graph, ...] = ()) -> Types:
    results = TYPE_RULES[primitive](inputs, *settings, *regions)
    return (results,) if isinstance(results, Type) else results


@functools.cache
def loop_dtypes(ufunc: str, kinds: tuple[Any, ...]) -> tuple[DType, ...]:
    """The dtypes in which NumPy takes each operand, then that of the result. `int` and `float` stand for numbers."""
    return tuple(map(as_dtype, getattr(np, ufunc).resolve_dtypes((*kinds, None))))


def _ufunc_dtype(name: str, inputs: Types) -> DType:
    """The graph has no promotion: the tracer has cast the operands."""
    given = tuple([x.dtype for x in inputs])
    *wanted, result = loop_dtypes(name, given)
    if tuple(wanted) != given:
        raise TypeError(f"{name} takes {' and '.join(map(str, wanted))}")
    return result


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise TypeError(message)


def _check_broadcast(shape: Shape, wanted: Shape) -> None:
    extra = len(wanted) - len(shape)
    if extra < 0 or any(have not in (1, want) for have, want in zip(shape, wanted[extra:])):
        raise ValueError(f"shape {shape} cannot be broadcast to {wanted}")


def _joint_shape(inputs: Types) -> Shape:
    longest = max([x.shape for x in inputs], key=len)
    if all(
        surely_equal(x.shape, longest[len(longest) - len(x.shape) :]) for x in inputs
    ):  # the usual case, which is quick to see
        return longest
    return broadcast_shapes(*(x.shape for x in inputs))


def _same(inputs: Types, *settings: Any) -> Type:
    return inputs[0]


# Elementwise


def _ufunc(name: str, inputs: Types) -> Type:
    return Type(_joint_shape(inputs), _ufunc_dtype(name, inputs))


def _where(inputs: Types) -> Type:
    condition, a, b = inputs
    _require(condition.dtype == BOOL and a.dtype == b.dtype, "where takes bool, and two arrays of one dtype")
    return Type(_joint_shape(inputs), a.dtype)


# Reductions and products


def _reduction(name: str, inputs: Types, axes: Shape, keepdims: bool) -> Type:
    ((shape, dtype),) = inputs
    # NumPy knows which dtypes widen, and refuses the greatest of no elements.
    sample = getattr(NUMPY, name)(np.zeros([int(length > 0) for length in shape], dtype), axes, True)
    return Type(tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes), sample.dtype)


def _place_of_extreme(name: str, inputs: Types, axis: int) -> Type:
    return Type(_reduction(name, inputs, (axis,), False).shape, INT64)


def _complex(inputs: Types) -> Type:
    real, imag = inputs
    _require(
        real.dtype == imag.dtype and real.dtype.kind == "f", "the parts of a complex array are floats of one dtype"
    )
    return Type(broadcast_shapes(real.shape, imag.shape), complex_dtype(real.dtype))


def _running_total(inputs: Types, axis: int) -> Type:
    return Type(inputs[0].shape, np.zeros(1, inputs[0].dtype).cumsum().dtype)


def _matmul(inputs: Types) -> Type:
    (a, _), (b, _) = inputs
    if not a or not b or a[-1] != b[-min(len(b), 2)]:
        raise ValueError(f"shapes {a} and {b} are not aligned")
    batch = a[:-2] if a[:-2] == b[:-2] else broadcast_shapes(a[:-2], b[:-2])
    return Type((*batch, *a[-2:-1], *b[-1:] * (len(b) > 1)), _ufunc_dtype("matmul", inputs))


def _linalg(inputs: Types, name: str) -> Types:
    """Tries it on tiny identity matrices, whose sides are in the same order as the real ones."""
    if name == "cofactors":  # which would load SciPy
        return inputs
    sides = sorted({0, *(side for x in inputs for side in x.shape[-2:])})
    samples = NUMPY.linalg(name, *(np.eye(*[sides.index(n) for n in x.shape[-2:]], dtype=x.dtype) for x in inputs))
    return tuple(Type((*inputs[0].shape[:-2], *[sides[n] for n in x.shape]), x.dtype) for x in samples)


# Rearranging, reading and writing


def _reshape(inputs: Types, shape: Shape) -> Type:
    result = Type(tuple(map(as_length, shape)), inputs[0].dtype)
    if result.size != inputs[0].size:
        raise ValueError(f"cannot reshape {inputs[0].shape} to {shape}")
    return result


def _transpose(inputs: Types, axes: Shape) -> Type:
    return Type(tuple([inputs[0].shape[axis] for axis in axes]), inputs[0].dtype)


def _broadcast_to(inputs: Types, shape: Shape) -> Type:
    _check_broadcast(inputs[0].shape, shape)
    return Type(tuple(map(as_length, shape)), inputs[0].dtype)


def _windows(inputs: Types, windows: Sequence[Window]) -> Type:
    ((shape, dtype),) = inputs
    return Type(window_layout(shape, (0,) * len(shape), windows)[0], dtype)


def _concatenate(inputs: Types, axis: int) -> Type:
    first = inputs[0].shape
    before, after = first[:axis], first[axis + 1 :]
    if any((*x[:axis], len(x), *x[axis + 1 :]) != (*before, len(first), *after) for x, _ in inputs):
        raise ValueError("the shapes differ outside the joined axis")
    return Type((*before, sum(x.shape[axis] for x in inputs), *after), np.result_type(*{x.dtype for x in inputs}))


def _getitem(inputs: Types, index: Index) -> Type:
    x, *arrays = inputs
    return Type(selected_shape(x.shape, index, [array.shape for array in arrays]), x.dtype)


def _update(inputs: Types, index: Index) -> Type:
    x, value, *arrays = inputs
    _require(value.dtype == x.dtype, "a write takes a value of the array's dtype")
    _check_broadcast(value.shape, selected_shape(x.shape, index, [array.shape for array in arrays]))
    return x


# Regions


def _composite(inputs: Types, name: str, arguments: tuple[Any, ...], kernel: Graph) -> Types:
    _require(inputs == tuple([x.type for x in kernel.inputs]), f"the kernel of {name} takes other types")
    return tuple([x.type for x in kernel.results])


def _loop(inputs: Types, looping: Looping, body: Graph) -> Types:
    start, count = looping.first_carry, looping.carries
    carries, scanned = inputs[start : start + count], inputs[start + count :]
    position, *taken = [x.type for x in body.inputs]
    given = tuple([x.type for x in body.results])
    _require({position, *inputs[:start]} == {Type((), INT64)}, "a position and a count are one int64 each")
    _require(tuple(taken[:count]) == given[:count] == carries, "a carry must keep its type")
    _require(tuple(map(looping.stack_type, taken[count:])) == scanned, "a scanned array has a row for each position")
    if looping.count is Count.WHILE:
        _require(carries[:1] == (Type((), BOOL),), "the first carry must say whether to go on")
        _require(not scanned and not looping.reverse, "a loop that may stop at any time scans nothing, and counts up")
    return (*carries, *map(looping.stack_type, given[count:]))


def _branch(inputs: Types, if_true: Graph, if_false: Graph) -> Types:
    types = tuple([x.type for x in if_true.results])
    _require(inputs == (Type((), BOOL),), "a branch takes one bool")
    _require(not if_true.inputs and not if_false.inputs, "the sides of a branch capture what they read")
    _require(types == tuple([x.type for x in if_false.results]), "the sides of a branch must give the same types")
    return types


TYPE_RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_ufunc, name) for name in UFUNCS if name not in LOGICAL},
    **{name: functools.partial(_reduction, name) for name in REDUCTIONS},
    **dict.fromkeys(["asarray", "later", "expect_no_nan", "fail_if", "special", "check_range", "horner"], _same),
    "arange": lambda inputs, count: Type((as_length(count),), INT64),
    "astype": lambda inputs, dtype: Type(inputs[0].shape, dtype),
    "where": _where,
    **dict.fromkeys(["real", "imag"], lambda inputs: Type(inputs[0].shape, real_dtype(inputs[0].dtype))),
    "conjugate": _same,
    "complex": _complex,
    "argmax": functools.partial(_place_of_extreme, "max"),
    "argmin": functools.partial(_place_of_extreme, "min"),
    "argsort": lambda inputs, axis: Type(inputs[0].shape, INT64),
    "cumsum": _running_total,
    "cumprod": _running_total,
    "matmul": _matmul,
    "linalg": _linalg,
    "routine": lambda inputs, routine, *settings: tuple([Type(*x) for x in routine.types(*inputs, *settings)]),
    "host_call": lambda inputs, function, *results: results,
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast_to": _broadcast_to,
    "windows": _windows,
    "add_windows": lambda inputs, shape, windows: Type(shape, inputs[0].dtype),
    "concatenate": _concatenate,
    "getitem": _getitem,
    "setitem": _update,
    "add_at": _update,
    COMPOSITE: _composite,
    LOOP: _loop,
    BRANCH: _branch,
}

"""Tensor's operators and methods: which function `x * y`, `x[i]`, `x.T` or `x.sum()` calls.

The ops are built on the class Tensor, so its body cannot name them. They are given to it here, once all of them
exist. A method is the function itself, with the tensor as its first argument: `Tensor.__mul__` is `multiply`.

After changing a table, run `python tools/write_stubs.py`, which tells editors and type checkers about it.
"""

from typing import Any

from tapegrad.autograd import display
from tapegrad.autograd.core import grads
from tapegrad.autograd.core.backward import backward
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.display import printing
from tapegrad.autograd.interop import (
    conversions,
    dlpack,
    einops_backend,
    namespace_protocol,
    numpy_protocols,
    pickling,
)
from tapegrad.autograd.interop.pytorch import torch_arithmetic, torch_shapes, torch_spellings
from tapegrad.autograd.interop.pytorch.torch_calls import accepting_torch
from tapegrad.autograd.ops import (
    activations,
    arithmetic,
    arranging,
    casting,
    complex_parts,
    diagonals,
    dispersion,
    elementary,
    factors,
    indexing,
    joining,
    logic,
    products,
    reductions,
    rounding,
    scans,
    selecting,
    shapes,
    shifting,
    sorting,
    special,
    synonyms,
    trigonometry,
)
from tapegrad.autograd.ops.elementwise import reflected
from tapegrad.autograd.ops.linalg import tensor_products
from tapegrad.autograd.ops.updates import in_place
from tapegrad.autograd.recording import hooks, operands, views

# Python calls `__mul__` for `x * y`, `__rmul__` for `2 * x`, and `__imul__` for `x *= y`.
OPERATORS: dict[str, Any] = {
    "__add__": arithmetic.add,
    "__radd__": reflected(arithmetic.add),
    "__iadd__": in_place(arithmetic.add),
    "__sub__": arithmetic.subtract,
    "__rsub__": reflected(arithmetic.subtract),
    "__isub__": in_place(arithmetic.subtract),
    "__mul__": arithmetic.multiply,
    "__rmul__": reflected(arithmetic.multiply),
    "__imul__": in_place(arithmetic.multiply),
    "__truediv__": arithmetic.divide,
    "__rtruediv__": reflected(arithmetic.divide),
    "__itruediv__": in_place(arithmetic.divide),
    "__floordiv__": arithmetic.floor_divide,
    "__rfloordiv__": reflected(arithmetic.floor_divide),
    "__ifloordiv__": in_place(arithmetic.floor_divide),
    "__mod__": arithmetic.remainder,
    "__rmod__": reflected(arithmetic.remainder),
    "__imod__": in_place(arithmetic.remainder),
    "__pow__": arithmetic.power,
    "__rpow__": reflected(arithmetic.power),
    "__ipow__": in_place(arithmetic.power),
    "__matmul__": products.matmul,
    "__rmatmul__": products.reflected_matmul,
    "__imatmul__": in_place(products.matmul),
    "__divmod__": rounding.divmod,
    "__rdivmod__": rounding.reflected_divmod,
    "__neg__": arithmetic.negative,
    "__pos__": casting.positive,
    "__abs__": elementary.absolute,
    # Comparisons and logic
    "__eq__": logic.equality,
    "__ne__": logic.inequality,
    "__lt__": logic.less,
    "__le__": logic.less_equal,
    "__gt__": logic.greater,
    "__ge__": logic.greater_equal,
    "__and__": logic.bitwise_and,
    "__rand__": reflected(logic.bitwise_and),
    "__iand__": in_place(logic.bitwise_and),
    "__or__": logic.bitwise_or,
    "__ror__": reflected(logic.bitwise_or),
    "__ior__": in_place(logic.bitwise_or),
    "__xor__": logic.bitwise_xor,
    "__rxor__": reflected(logic.bitwise_xor),
    "__ixor__": in_place(logic.bitwise_xor),
    "__lshift__": shifting.left_shift,
    "__rlshift__": shifting.reflected_left_shift,
    "__ilshift__": in_place(shifting.left_shift),
    "__rshift__": shifting.right_shift,
    "__rrshift__": shifting.reflected_right_shift,
    "__irshift__": in_place(shifting.right_shift),
    "__invert__": logic.invert,
    # Indexing
    "__getitem__": indexing.getitem,
    "__setitem__": indexing.setitem,
    "__iter__": indexing.iterate,
    "__contains__": indexing.contains,
    # Python's conversions
    "__bool__": conversions.to_bool,
    "__int__": conversions.to_int,
    "__round__": conversions.rounded,
    "__index__": conversions.to_index,
    "__float__": conversions.to_float,
    "__complex__": conversions.to_complex,
    "__array__": conversions.to_array,
    "__format__": printing.formatted,
    "__repr__": printing.as_text,
}

PROPERTIES: dict[str, Any] = {
    "data": property(views.get_data, views.set_data),
    "T": property(shapes.transpose, doc="A view with the axes in reverse order."),
    "mT": property(shapes.matrix_transpose),
    "real": property(complex_parts.real, complex_parts.set_real),
    "imag": property(complex_parts.imag, complex_parts.set_imag),
}

METHODS: dict[str, Any] = {
    # Gradients
    "backward": backward,
    "register_hook": hooks.register_hook,
    # Copies and conversions
    "item": conversions.item,
    "numpy": conversions.numpy,
    "tolist": conversions.tolist,
    "astype": casting.astype,
    "copy": casting.copy,
    "to": casting.to,
    "to_device": namespace_protocol.to_device,
    "conj": synonyms.conj,
    "conjugate": complex_parts.conjugate,
    "angle": complex_parts.angle,
    "to_numpy": numpy_protocols.to_numpy,
    # Shapes
    "flatten": torch_shapes.flatten_method,
    "ravel": shapes.ravel,
    "reshape": shapes.reshape,
    "squeeze": shapes.squeeze,
    "swapaxes": shapes.swapaxes,
    "transpose": shapes.transpose,
    "repeat": accepting_torch(arranging.repeat, "x.repeat"),
    # Reductions
    "all": reductions.all,
    "any": reductions.any,
    "argmax": reductions.argmax,
    "argmin": reductions.argmin,
    "logsumexp": reductions.logsumexp,
    "max": reductions.max,
    "mean": reductions.mean,
    "min": reductions.min,
    "std": dispersion.std,
    "sum": reductions.sum,
    "var": dispersion.var,
    "prod": factors.prod,
    "cumprod": scans.cumprod,
    "cumsum": scans.cumsum,
    # Matrices
    "matmul": products.matmul,
    "dot": tensor_products.dot,
    "diagonal": diagonals.diagonal,
    "trace": diagonals.trace,
    # Selecting and sorting
    "choose": selecting.choose,
    "take": selecting.take,
    "compress": selecting.compress_by,
    "nonzero": torch_spellings.FUNCTIONS["nonzero"],
    "argpartition": sorting.argpartition,
    "argsort": sorting.argsort,
    "searchsorted": sorting.searchsorted,
    # Writing in place
    "copy_": indexing.copy_,
    "fill": indexing.fill,
    "fill_": indexing.fill_,
    "zero_": indexing.zero_,
    "put": selecting.put,
    "partition": sorting.partition_in_place,
    "sort": accepting_torch(sorting.sort_in_place, "x.sort"),
    # Arithmetic
    "add": torch_arithmetic.add,  # it also takes `alpha`
    "divide": arithmetic.divide,
    "floor_divide": arithmetic.floor_divide,
    "maximum": arithmetic.maximum,
    "minimum": arithmetic.minimum,
    "multiply": arithmetic.multiply,
    "negative": arithmetic.negative,
    "power": arithmetic.power,
    "remainder": arithmetic.remainder,
    "subtract": arithmetic.subtract,
    # Comparisons and logic
    "bitwise_and": logic.bitwise_and,
    "bitwise_or": logic.bitwise_or,
    "bitwise_xor": logic.bitwise_xor,
    "equal": logic.equal,
    "greater": logic.greater,
    "greater_equal": logic.greater_equal,
    "invert": logic.invert,
    "isfinite": logic.isfinite,
    "isinf": logic.isinf,
    "isnan": logic.isnan,
    "less": logic.less,
    "less_equal": logic.less_equal,
    "logical_and": logic.logical_and,
    "logical_not": logic.logical_not,
    "logical_or": logic.logical_or,
    "logical_xor": logic.logical_xor,
    "not_equal": logic.not_equal,
    # Elementary functions
    "abs": elementary.abs,
    "absolute": elementary.absolute,
    "cbrt": elementary.cbrt,
    "clip": elementary.clip,
    "copysign": elementary.copysign,
    "exp": elementary.exp,
    "exp2": elementary.exp2,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log10": elementary.log10,
    "log1p": elementary.log1p,
    "log2": elementary.log2,
    "logaddexp": elementary.logaddexp,
    "logaddexp2": elementary.logaddexp2,
    "reciprocal": elementary.reciprocal,
    "sign": elementary.sign,
    "sqrt": elementary.sqrt,
    "square": elementary.square,
    # Trigonometry
    "arccos": trigonometry.arccos,
    "arccosh": trigonometry.arccosh,
    "arcsin": trigonometry.arcsin,
    "arcsinh": trigonometry.arcsinh,
    "arctan": trigonometry.arctan,
    "arctan2": trigonometry.arctan2,
    "arctanh": trigonometry.arctanh,
    "cos": trigonometry.cos,
    "cosh": trigonometry.cosh,
    "deg2rad": trigonometry.deg2rad,
    "hypot": trigonometry.hypot,
    "rad2deg": trigonometry.rad2deg,
    "sin": trigonometry.sin,
    "sinc": trigonometry.sinc,
    "sinh": trigonometry.sinh,
    "tan": trigonometry.tan,
    "tanh": trigonometry.tanh,
    # Rounding
    "ceil": rounding.ceil,
    "floor": rounding.floor,
    "fmod": rounding.fmod,
    "heaviside": rounding.heaviside,
    "rint": rounding.rint,
    "round": rounding.round,
    "trunc": rounding.trunc,
    # Special functions
    "digamma": special.digamma,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "gamma": special.gamma,
    "gammaln": special.gammaln,
    "log_ndtr": special.log_ndtr,
    "logit": special.logit,
    "ndtr": special.ndtr,
    "ndtri": special.ndtri,
    "xlog1py": special.xlog1py,
    "xlogy": special.xlogy,
    # Activations
    "gelu": activations.gelu,
    "leaky_relu": activations.leaky_relu,
    "log_softmax": activations.log_softmax,
    "relu": activations.relu,
    "sigmoid": activations.sigmoid,
    "softmax": activations.softmax,
    "softplus": activations.softplus,
}

# What other libraries look for on an array.
PROTOCOLS: dict[str, Any] = {
    "__array_ufunc__": numpy_protocols.array_ufunc,
    "__array_function__": numpy_protocols.array_function,
    "__array_namespace__": property(namespace_protocol.namespace_getter),
    "_mask": property(numpy_protocols.refuse_mask),
    "__pandas_priority__": 5000,  # higher than a DataFrame's, so that `series * tensor` comes to `__rmul__`
    "__dlpack__": dlpack.export,
    "__dlpack_device__": dlpack.export_device,
    "_repr_html_": display.notebook_view,
    "__reduce__": pickling.reduce,
    "__setstate__": pickling.set_role,
}

# What Tensor's own code needs of the layers above it.
HELPERS: dict[str, Any] = {
    "_new_array": staticmethod(operands.array_for_new_tensor),
    "_as_gradient": staticmethod(grads.as_gradient),
    "_stack": staticmethod(joining.stack),
}

for _table in (HELPERS, OPERATORS, PROPERTIES, METHODS, PROTOCOLS, torch_spellings.METHODS, torch_spellings.PROPERTIES):
    for _name, _member in _table.items():
        setattr(Tensor, _name, _member)

einops_backend.EinopsWatcher().start()

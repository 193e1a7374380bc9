"""The table of PyTorch's spellings. docs/pytorch.md explains the rule behind it.

After changing it, run `python tools/write_stubs.py`, which tells editors and type checkers about it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop import numpy_protocols
from tapegrad.autograd.interop.pytorch import (
    shared_calls,
    torch_arithmetic,
    torch_calls,
    torch_indexing,
    torch_sampling,
    torch_shapes,
    torch_statistics,
    torch_tensors,
)
from tapegrad.autograd.ops import (
    activations,
    arithmetic,
    arranging,
    casting,
    complex_parts,
    counting,
    diagonals,
    elementary,
    logic,
    rounding,
    sampled,
    shapes,
    special,
    statistics,
    synonyms,
    trigonometry,
)
from tapegrad.autograd.ops.linalg import determinants, solving, tensor_products
from tapegrad.autograd.ops.random import Generator, initial_seed
from tapegrad.autograd.ops.updates import overwrite
from tapegrad.autograd.recording.grad_modes import inference_mode, set_grad_enabled
from tapegrad.autograd.recording.roles import check_changes
from tapegrad.backends.arrays.switch import Device, use
from tapegrad.backends.arrays.threads import get_num_threads, set_num_threads

Table = dict[str, Any]


def _from(module: object, names: str) -> Table:
    return {name: getattr(module, name) for name in names.split()}


def _in_place(name: str, compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A method such as `x.add_(y)`, which writes what `compute` gives over the tensor, and returns the tensor."""

    @functools.wraps(compute)
    def update(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        tensor = self._live()
        check_changes(name, tensor)
        tensor._check_writable()
        overwrite(name, tensor, compute(tensor, *args, **kwargs))
        return self

    update.__name__, update.__doc__ = name, f"In place: {compute.__doc__}"
    return update


# Both `tg.name(x, ...)` and `x.name(...)`.
_BOTH: Table = {
    **_from(torch_shapes, "chunk diag_embed narrow numel permute repeat_interleave t unbind unflatten unsqueeze"),
    **_from(torch_statistics, "allclose dist kthvalue norm topk unique"),
    **_from(torch_indexing, "argwhere gather index_add index_copy index_select masked_fill masked_select"),
    **_from(torch_indexing, "scatter scatter_add scatter_reduce take_along_dim"),
    "tensor_split": torch_shapes.tensor_split,
    **_from(torch_arithmetic, "addcdiv addcmul addmm baddbmm bmm clamp clamp_max clamp_min div lerp mm mv rsqrt sub"),
    **_from(torch_sampling, "bernoulli multinomial"),
    **_from(torch_tensors, "is_complex is_floating_point"),
    "clone": casting.copy,
    "det": determinants.det,
    "slogdet": determinants.slogdet,
    "inverse": solving.inv,
    "index_fill": torch_indexing.index_copy,
    "lgamma": special.gammaln,
    "movedim": shapes.moveaxis,
    "mul": arithmetic.multiply,
    "neg": arithmetic.negative,
    "eq": logic.equal,
    "ne": logic.not_equal,
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
}

DTYPES: Table = {"bool": np.bool_, "int": np.int32, "long": np.int64, "short": np.int16}
DTYPES |= {"float": np.float32, "double": np.float64, "cfloat": np.complex64, "cdouble": np.complex128}

# Only `tg.name`.
FUNCTIONS: Table = {
    **_BOTH,
    **DTYPES,
    **_from(torch_shapes, "cat flatten"),
    **_from(torch_statistics, "bucketize cdist isin std_mean var_mean"),
    **_from(torch_sampling, "normal randint_like"),
    **_from(torch_tensors, "as_tensor from_numpy is_tensor polar view_as_complex view_as_real"),
    **{f"{x}Tensor": torch_tensors.Maker(DTYPES[x.lower()]) for x in ("Bool", "Int", "Long", "Float", "Double")},
    "ByteTensor": torch_tensors.Maker(np.uint8),
    **_from(np, "dtype finfo iinfo"),
    **_from(torch_tensors, "set_float32_matmul_precision use_deterministic_algorithms"),
    "broadcast_tensors": shapes.broadcast_arrays,
    "initial_seed": initial_seed,
    "set_default_device": use,
    "nonzero": torch_calls.accepting_torch(numpy_protocols.nonzero, "nonzero"),
    "detach": Tensor.detach,
    "complex": complex_parts.from_parts,
    "device": Device,
    "Generator": Generator,
    "Size": tuple,
    "inference_mode": inference_mode,
    "set_grad_enabled": set_grad_enabled,
    "get_num_threads": get_num_threads,
    "set_num_threads": set_num_threads,
}

# Only `x.name(...)`.
METHODS: Table = {
    **_BOTH,
    **_from(torch_shapes, "contiguous dim expand expand_as flip is_contiguous select split tile unfold view_as"),
    **_from(torch_tensors, "cpu cuda detach_ element_size pin_memory retain_grad type_as"),
    **_from(torch_tensors, "new new_full new_ones new_tensor new_zeros"),
    **{name: torch_tensors.cast_to(dtype) for name, dtype in (DTYPES | {"byte": np.uint8}).items()},
    **_from(synonyms, "acos amax amin asin atan atan2 pow"),
    **_from(diagonals, "diag tril triu"),
    **_from(statistics, "count_nonzero quantile"),
    **{f"{name}_": torch_shapes.refusing_new_shape(name) for name in ("squeeze", "t", "transpose", "unsqueeze")},
    "fill_diagonal_": torch_indexing.fill_diagonal_,
    "bincount": counting.bincount,
    "broadcast_to": shapes.broadcast_to,
    "diff": sampled.diff,
    "isclose": logic.isclose,
    "median": torch_statistics.median_method,
    "nan_to_num": elementary.nan_to_num,
    "ndimension": torch_shapes.dim,
    "nelement": torch_shapes.numel,
    "new_empty": torch_tensors.new_zeros,
    "outer": tensor_products.outer,
    "reshape_as": torch_shapes.view_as,
    "roll": arranging.roll,
    "type": torch_tensors.with_type,
    "view": shapes.reshape,
    "where": torch_indexing.where_method,
}

# `x.name_(...)`, with what it writes over the tensor.
IN_PLACE: Table = {
    **{name: _BOTH[name] for name in ("sub", "mul", "div", "neg", "addcmul", "addcdiv", "lerp", "rsqrt")},
    **{name: _BOTH[name] for name in ("clamp", "clamp_min", "clamp_max", "masked_fill")},
    **{
        name: _BOTH[name]
        for name in ("scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy", "index_fill")
    },
    **_from(elementary, "abs clip exp log reciprocal sign sqrt square"),
    **_from(rounding, "ceil floor round"),
    **_from(activations, "relu sigmoid"),
    **_from(diagonals, "tril triu"),
    "add": torch_arithmetic.add,
    "pow": arithmetic.power,
    "tanh": trigonometry.tanh,
    "bernoulli": torch_sampling.bernoulli_like,
    "exponential": torch_sampling.exponential_like,
    "normal": torch_sampling.normal_like,
    "random": torch_sampling.randint_like,
    "uniform": torch_sampling.uniform_like,
}
METHODS |= {f"{name}_": _in_place(f"{name}_", compute) for name, compute in IN_PLACE.items()}

PROPERTIES: Table = {"grad_fn": property(torch_tensors.grad_fn), "is_cuda": property(torch_tensors.is_cuda)}

# NumPy's names, called with one of PyTorch's keywords.
torch_calls.FORMS |= {
    **_from(torch_statistics, "argsort max median min sort std var"),
    **_from(torch_shapes, "split squeeze transpose"),
    **_from(torch_tensors, "arange full"),
    "nonzero": torch_indexing.nonzero,
    "x.sort": torch_statistics.sort,
}

# NumPy's names, called in a way that may be PyTorch's.
_DIVISOR = shared_calls.always("write dim= or unbiased=True to divide by n - 1, or axis= or ddof=0 to divide by n")
_ORDER = shared_calls.always("write dim= for the values and their indices, or axis= for what NumPy does")
torch_calls.JUDGES |= {
    "max": shared_calls.extreme(arithmetic.maximum),
    "min": shared_calls.extreme(arithmetic.minimum),
    "std": _DIVISOR,
    "var": _DIVISOR,
    "sort": _ORDER,
    "x.sort": _ORDER,
    "median": shared_calls.always("write dim= or x.median() for the lower middle value, or axis= for NumPy's"),
    "split": shared_calls.always("write dim= to give the lengths of the parts, or axis= to give their number"),
    "nonzero": shared_calls.always("write as_tuple=False for a row for each element, or True for a vector per axis"),
    "meshgrid": shared_calls.meshgrid,
    "transpose": shared_calls.transpose,
    "x.repeat": shared_calls.repeat,
}

LACKING = {
    **dict.fromkeys(("half", "float16", "bfloat16", "autocast", "amp"), "its floats are float32 and float64"),
    "compile": "put tg.jit around the whole training step",
    "func": "grad, vmap, jacrev and the other transforms are in tapegrad itself",
    "accelerator": 'use device = "cuda" if tg.cuda.is_available() else "cpu"',
    "set_printoptions": "tensors follow np.set_printoptions",
    "testing": "use np.testing.assert_allclose, or tg.allclose",
    "special": "use tapegrad.scipy.special",
}
"""Names that `tg` does not have, with what to do instead."""

"""The methods that the Array API standard asks of an array, beyond those that NumPy's arrays have always had."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import Proxy

_PLAIN = (np.ndarray, np.generic)


def namespace_getter(x: Tensor | Proxy) -> Callable[..., ModuleType]:
    """`x.__array_namespace__()` gives the functions of the Array API standard, for tensors.

    >>> x = Tensor([3.0, 4.0])
    >>> x.__array_namespace__().linalg.vector_norm(x)
    Tensor(5.)
    """
    # Two libraries do better with NumPy's namespace, whose functions hand a tensor over to ours. The protocol has no
    # way to say so, which leaves only a look at who is asking.
    caller = sys._getframe(1)
    module, numpys = caller.f_globals.get("__name__", ""), None if isinstance(x, Tensor) else np
    if module == "xarray.core.indexing":  # given any namespace, it writes `a[[0, 1], [0, 2]] = v` to other cells
        raise AttributeError("__array_namespace__")
    if module.startswith("xarray."):  # it needs much that the standard lacks
        numpys = np
    elif "array_api_compat" in module and caller.f_code.co_name == "array_namespace":
        # It serves SciPy and scikit-learn, and refuses operands with different namespaces, as in xlogy(array, tensor).
        kinds = [each.__class__ for each in caller.f_locals["xs"]]
        is_ours = any(issubclass(kind, Tensor) for kind in kinds) and not any(
            issubclass(kind, _PLAIN) for kind in kinds
        )
        numpys = None if is_ours else caller.f_globals["array_namespace"](np.empty(0))
    return functools.partial(_namespace, numpys)


def _namespace(numpys: ModuleType | None, /, *, api_version: str | None = None) -> ModuleType:
    if numpys is not None:
        return numpys
    from tapegrad.autograd.interop import array_api
    from tapegrad.autograd.interop.array_api.inspection import VERSIONS

    if api_version is not None and api_version not in VERSIONS:
        raise ValueError(f"__array_namespace__: there is no version {api_version!r}; use one of {', '.join(VERSIONS)}")
    return array_api


def to_device(x: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """`x.to(device)`, under the name that the Array API standard gives it."""
    if stream is not None:
        raise ValueError("to_device: stream= is not supported; leave it out")
    return x.to(device=device)


Proxy.__array_namespace__ = property(namespace_getter)  # type: ignore[attr-defined]

"""Makes a layer compute its weight from other tensors before each call, so as to control its size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.linalg.norms import vector_norm
from tapegrad.autograd.ops.random import randn
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.feature_norm import normalize
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter

M = TypeVar("M", bound=Module)


def _weight(caller: str, module: Module, name: str, dim: int | None) -> Parameter:
    weight = vars(module).get(name)
    if not isinstance(weight, Parameter):
        raise ValueError(f"{caller}: {type(module).__name__} has no parameter {name!r}; apply it once, to one layer")
    if dim is not None and not -weight.ndim <= dim < weight.ndim:
        raise ValueError(f"{caller}: dim is {dim}, but {name} has shape {weight.shape}")
    return weight


def _lengths(weight: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return vector_norm(weight)
    return vector_norm(weight, axis=tuple(i for i in range(weight.ndim) if i != dim), keepdims=True)


@dataclass
class _Rescaling:
    name: str
    dim: int | None

    def __call__(self, module: Module, args: Any) -> None:
        length, direction = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        setattr(module, self.name, direction * (length / _lengths(direction, self.dim)))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Trains a weight as a length `weight_g` and a direction `weight_v`, for each slice along `dim`.

    With a `dim` of None or -1, there is one length for the whole weight. It changes the layer, and returns it.

    >>> list(nn.utils.weight_norm(nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_g', 'weight_v']
    """
    weight = _weight("weight_norm", module, name, dim)
    dim = None if dim is None or dim == -1 else dim % weight.ndim
    delattr(module, name)
    setattr(module, f"{name}_g", Parameter(_lengths(weight.detach(), dim)))
    setattr(module, f"{name}_v", Parameter(weight.detach()))
    setattr(module, name, weight.detach().copy())
    module.register_forward_pre_hook(_Rescaling(name, dim))
    return module


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return moveaxis(weight, dim, 0).reshape(weight.shape[dim], -1)


@dataclass
class _PowerIteration:
    name: str
    dim: int
    rounds: int
    eps: float

    def __call__(self, module: Module, args: Any) -> None:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = _as_matrix(weight, self.dim)
        with no_grad():
            for _ in range(self.rounds if module.training else 0):
                v[...] = normalize(u @ matrix, dim=0, eps=self.eps)
                u[...] = normalize(matrix @ v, dim=0, eps=self.eps)
        # `setattr` would read the old value, at first a view of the weight, which `jit` refuses beside the weight.
        vars(module)[self.name] = weight / (u.copy() @ (matrix @ v.copy()))


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divides a weight by its largest singular value, of which each call in training refines an estimate.

    The matrix has a row for each slice along `dim`, by default the outputs. It changes the layer, and returns it.

    >>> list(nn.utils.spectral_norm(nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_orig', 'weight_u', 'weight_v']
    """
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    weight = _weight("spectral_norm", module, name, dim)
    rounds = as_count("spectral_norm", "n_power_iterations", n_power_iterations)
    delattr(module, name)
    setattr(module, f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that starting values can still be written to it
    for part, length in zip("uv", _as_matrix(weight, dim).shape):
        start = randn(length, dtype=weight.dtype, device=weight.device)
        module.register_buffer(f"{name}_{part}", normalize(start, dim=0, eps=eps))
    module.register_forward_pre_hook(_PowerIteration(name, dim, rounds, eps))
    return module

"""Copies tensors to and from other array libraries, through the DLPack protocol."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.leaving import known_values, leave_tape
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of, resolve

_HOST_MEMORY = (1, 3)  # DLPack's codes for ordinary and for pinned memory


def from_dlpack(x: Any) -> Tensor:
    """A copy of another library's array, such as a PyTorch tensor, on the same device.

    >>> tg.from_dlpack(np.arange(3))
    Tensor([0, 1, 2])
    """
    if not hasattr(x, "__dlpack_device__"):
        raise TypeError(f"from_dlpack: a {type(x).__name__} does not support DLPack; use Tensor(data)")
    xp = resolve("cpu" if x.__dlpack_device__()[0] in _HOST_MEMORY else "cuda")
    lent = xp.from_dlpack(x)
    tensor = Tensor(lent, device=xp.device)
    if xp is not NUMPY:
        xp.wait()  # the copy is only queued, and the other library may free or change its memory once `lent` is gone
    return tensor


def export(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    """Hands the values to another library. They are a copy, since that library could write to them."""
    if copy is False:
        raise BufferError("a tensor does not share its memory; export it with a copy")
    array = self.numpy() if self.device == NUMPY.device else known_values(self, "DLPack").copy()
    leave_tape(self, "exporting through DLPack")
    return array.__dlpack__(**options)


def export_device(self: Tensor) -> tuple[int, int]:
    """DLPack's code for the kind of device that holds the values, and that device's number."""
    return namespace_of(known_values(self, "DLPack")).full((1,), 0, self.dtype).__dlpack_device__()

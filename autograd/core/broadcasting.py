"""Broadcasting repeats an operand's elements, so their gradient is the sum over the repeats."""

from __future__ import annotations

from tapegrad.autograd.core.entry import Entry
from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace, real_part
from tapegrad.backends.compiler.ir.lengths import shape_cache


@shape_cache(1024)
def _stretched_axes(shape: Shape, broadcast: Shape) -> tuple[Shape, bool]:
    """The axes that broadcasting added or stretched, and whether `shape` has any of them."""
    extra = len(broadcast) - len(shape)
    stretched = [extra + axis for axis, length in enumerate(shape) if length != broadcast[extra + axis]]
    return (*range(extra), *stretched), bool(stretched)


def unbroadcast(xp: Namespace, share: Array, parent: Entry, dtype: DType | None = None) -> Array:
    """Gives a share the shape of its operand, and undoes promotion to a wider dtype too."""
    shape, dtype = parent.shape, dtype or parent.dtype
    if len(share.shape) != len(shape) or share.shape != shape:
        axes, keeps_axes = _stretched_axes(shape, share.shape)
        share = xp.sum(share, axes, False)
        if keeps_axes:
            share = xp.reshape(share, shape)
    if share.dtype == dtype:
        return share
    return xp.astype(share if dtype.kind == "c" else real_part(xp, share), dtype)

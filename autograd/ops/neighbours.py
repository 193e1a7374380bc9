"""`nextafter`, the neighbour of a float."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.arithmetic import add
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.shapes import broadcast_arrays
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.routines import Routine

_NEXTAFTER = Routine("nextafter", lambda a, b: (np.nextafter(a, b),), lambda a, b: [(a.shape, a.dtype)])


NEXTAFTER = define("nextafter", lambda xp, a, b: xp.routine(_NEXTAFTER, (a, b))[0], [lambda xp, g, out, a, b: g, None])


@function
def nextafter(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The float that comes next after `a`, in the direction of `b`. Its slope by `a` counts as 1."""
    with np.errstate(all="ignore"):
        dtype = as_float_tensor(add(a, b)).dtype
    return apply(NEXTAFTER, *broadcast_arrays(as_tensor(a, dtype), as_tensor(b, dtype)))

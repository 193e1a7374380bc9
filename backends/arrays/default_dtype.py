"""The dtype that floats have when nobody names one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tapegrad.backends.arrays.dtypes import COMPLEX, FLOAT32, FLOAT64, SUPPORTED, DType, as_dtype

UNCHOSEN = np.dtype("float64", copy=True)
"""It equals float64. Being another object, it also says that nobody has asked for layers in float64."""

# `apply` looks at these two for each operand anyway. They change with the default, so that it needs no other test.
UNUSUAL_DTYPES = set(COMPLEX)
"""Those of the operands that `apply` hands to its seam, for an op that could make floats of integers."""
NUMBER_TYPES: list[type] = [float, int, bool, np.float64]
"""The numbers that elementwise kernels take as they are."""


@dataclass(slots=True)
class _Default:
    choice: DType = UNCHOSEN
    of_tensors: DType = FLOAT64
    of_layers: DType = FLOAT32

    def choose(self, choice: DType) -> None:
        self.choice, self.of_tensors = choice, as_dtype(choice)
        self.of_layers = FLOAT32 if choice is UNCHOSEN else choice
        whole = {dtype for dtype in SUPPORTED if dtype.kind in "biu"}
        (UNUSUAL_DTYPES.update if choice is FLOAT32 else UNUSUAL_DTYPES.difference_update)(whole)
        NUMBER_TYPES[3:] = [] if choice is FLOAT32 else [np.float64]


DEFAULT = _Default()

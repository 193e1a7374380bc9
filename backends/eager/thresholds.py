"""From what size, and in what way, eager code compiles an op's kernels."""

from __future__ import annotations

import enum
import sys

from tapegrad.backends.arrays.namespace import COMPARISONS, LOGICAL

# In place of the number of axes in a kernel's rows:
NAMED = -1  # those in its first argument that is a tuple, if they are the last
WHOLE = -2  # it mixes rows, as a convolution does
PRODUCT = -3  # it is one matrix product
POWER = -4  # it is elementwise, and its last argument is an exponent
CHANNELS = -5  # like WHOLE, if its first argument that is a tuple names all the axes of images but their channels

MOST_BUILT_IN = 4
"""A row or a window this short is built into the code, which would otherwise leave most of a vector empty."""


class Fusion(enum.Enum):
    """The least number of elements at which compiling pays, and the axes of a row."""

    MANY_PASSES = 16, 0  # elementwise, and NumPy takes many calls or slow ones
    ELEMENTS = 2048, 0
    POWER = 2048, POWER
    ONE_PASS = 8192, 0  # one quick primitive, so only threads and short rows gain
    BOOLEANS = 1 << 18, 0
    ROWS = 256, NAMED
    FEATURES = 1, NAMED  # NumPy takes many calls
    PRODUCT = 64, PRODUCT
    CHANNELS = 1 << 16, CHANNELS
    WINDOWS = 1, WHOLE  # NumPy takes dozens of calls
    WHOLE = 1024, WHOLE  # from here on, this name means the member
    NEVER = sys.maxsize, 0


BY_NAME = {
    "power": Fusion.POWER,
    **dict.fromkeys(["add", "subtract", "multiply", "negative", "astype", *COMPARISONS], Fusion.ONE_PASS),
    **dict.fromkeys([*LOGICAL, *LOGICAL.values()], Fusion.BOOLEANS),
    **dict.fromkeys(["sigmoid", "softplus", "gelu", "logaddexp", "logaddexp2", "log_ndtr"], Fusion.MANY_PASSES),
    **dict.fromkeys(["floor_divide", "remainder", "gammaln", "digamma", "polygamma"], Fusion.MANY_PASSES),
}
"""The elementwise functions for which it is not `ELEMENTS`."""


def repays_compiling(rows: int, width: int) -> bool:
    """For one pass NumPy does well on long rows, unless there are many."""
    return width <= (1 << 16 if rows * width >= 1 << 19 else 1 << 13)

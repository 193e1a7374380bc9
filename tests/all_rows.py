"""The whole op table. Each of these files adds its rows when it is imported."""

import layer_rows  # noqa: F401
import linalg_rows  # noqa: F401
import numpy_rows  # noqa: F401
from op_table import ROWS

__all__ = ["ROWS"]

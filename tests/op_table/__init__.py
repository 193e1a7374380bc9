"""The whole op table. Each of these files adds its rows when it is imported."""

from op_table import layer_rows, linalg_rows, numpy_rows  # noqa: F401
from op_table.core_rows import ROWS

__all__ = ["ROWS"]

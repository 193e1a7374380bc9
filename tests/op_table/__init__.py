"""The whole op table. Each file of this folder adds its rows when it is imported."""

import importlib
import pkgutil

from op_table.core_rows import ROWS

for _file in pkgutil.iter_modules(__path__):
    importlib.import_module(f"op_table.{_file.name}")

__all__ = ["ROWS"]

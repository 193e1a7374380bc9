"""SciPy's functions for tensors, under SciPy's names. Each module loads on first use."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapegrad.scipy import fft, integrate, linalg, optimize, signal, sparse, special, stats

__all__ = ["fft", "integrate", "linalg", "optimize", "signal", "sparse", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module 'tapegrad.scipy' has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__

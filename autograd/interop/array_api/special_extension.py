"""`xp.special`, where SciPy looks for a library's own special functions before it would convert to NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.interop.scipy_ufuncs import special_name
from tapegrad.autograd.ops.publish import FUNCTIONS


class Special:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        import scipy.special

        listed = special_name(name)
        if listed is None or not hasattr(scipy.special, name):
            raise AttributeError(f"tapegrad has no special function {name!r}")
        return FUNCTIONS[listed]

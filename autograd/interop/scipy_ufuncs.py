"""Finds our version of a ufunc of `scipy.special`. Most of them load only when they are first asked for."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tapegrad.autograd.ops.publish import FUNCTIONS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def special_name(name: str) -> str | None:
    """The name under which `FUNCTIONS` lists our version of `scipy.special.name`, if there is one."""
    importlib.import_module("tapegrad.autograd.scipy.special")
    return next((listed for listed in (f"scipy.special.{name}", name) if listed in FUNCTIONS), None)


def name_of_ufunc(ufunc: np.ufunc, operands: Sequence[ArrayLike]) -> str:
    """For a ufunc whose own name is not listed. Complex operands are left to SciPy, since ours take none."""
    name = ufunc.__name__
    is_scipys = getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc
    return (is_scipys and not any(map(np.iscomplexobj, operands)) and special_name(name)) or name

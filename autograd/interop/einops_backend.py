"""Lets einops take tensors, whether it is imported before tapegrad or after, and without loading it ourselves."""

from __future__ import annotations

import sys
from typing import Any

from tapegrad.autograd.core.tensor import Tensor


class EinopsWatcher:
    """Python asks each finder in `sys.meta_path` about each import. This one finds nothing, and only waits for einops.

    einops looks for backends among the subclasses of its own, so ours can be defined only once that is there.
    """

    def __init__(self) -> None:
        self._backend: type | None = None  # a class that nothing holds would be collected

    def find_spec(self, *request: Any) -> None:
        base = getattr(sys.modules.get("einops._backends"), "NumpyBackend", None)
        if self._backend is None and base is not None:
            # That backend only calls NumPy's functions, which hand a tensor over to ours.
            members = {"framework_name": "tapegrad", "is_appropriate_type": lambda _, x: isinstance(x, Tensor)}
            self._backend = type("TapegradBackend", (base,), members)

    def start(self) -> None:
        self.find_spec()
        sys.meta_path.insert(0, self)

"""Says in which layer of a model an error happened, since its traceback leaves out tapegrad's own frames."""

from __future__ import annotations

import contextlib
from typing import Any

from tapegrad.autograd.jit.watch import guards_itself
from tapegrad.autograd.recording.short_errors import hide_our_frames

_START = "This happened in layer "


@guards_itself
def note_failure(module: Any, error: Exception) -> None:
    """Adds the path of the layer that failed to an error.

    Each module that the error leaves calls this, so the path is from the outermost one.
    """
    layer = vars(error).setdefault("_layer", id(module))  # the layer itself would be pickled along with the error
    with contextlib.suppress(ValueError):  # a module that holds itself has no paths
        for path, inner in module.named_modules():
            if path and id(inner) == layer:
                error.__notes__ = [x for x in getattr(error, "__notes__", ()) if not x.startswith(_START)]
                error.add_note(f"{_START}{path} ({type(inner).__name__}) of {type(module).__name__}")
    hide_our_frames(error)

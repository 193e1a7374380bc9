"""Types for annotating code that uses tapegrad."""

from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike, ShapeLike

__all__ = ["ArrayLike", "Axis", "DTypeLike", "ShapeLike"]

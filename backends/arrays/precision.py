"""Whether compiled float32 matrix products on the GPU may round their operands to TF32."""

from __future__ import annotations

_tf32 = False


def allow_tf32(allowed: bool = True) -> None:
    """Trades precision for speed in large float32 products under `jit` on the GPU: 10 bits of mantissa, not 23."""
    global _tf32
    _tf32 = bool(allowed)


def tf32_is_allowed() -> bool:
    return _tf32

"""`scipy.signal` for tensors."""

__all__: list[str] = []

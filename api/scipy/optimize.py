"""`scipy.optimize` for tensors."""

__all__: list[str] = []

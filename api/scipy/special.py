"""`scipy.special` for tensors."""

__all__: list[str] = []

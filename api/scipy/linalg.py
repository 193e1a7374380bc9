"""`scipy.linalg` for tensors."""

__all__: list[str] = []

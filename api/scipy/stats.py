"""`scipy.stats` for tensors."""

__all__: list[str] = []

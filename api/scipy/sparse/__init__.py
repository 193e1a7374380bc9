"""`scipy.sparse` for tensors."""

__all__: list[str] = []

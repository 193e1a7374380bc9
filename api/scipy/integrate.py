"""`scipy.integrate` for tensors."""

__all__: list[str] = []

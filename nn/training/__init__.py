"""The training loop, its data and its history."""

__all__: list[str] = []

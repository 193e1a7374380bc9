"""A table of a model."""

__all__: list[str] = []

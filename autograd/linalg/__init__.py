"""`tg.linalg`: NumPy's linear algebra, on stacks of matrices."""

__all__: list[str] = []

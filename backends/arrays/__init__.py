"""The primitives, and what computes them on NumPy arrays, CuPy arrays and batches."""

"""Sparse arrays whose values are a tensor, their products, and solvers for them."""

"""`scipy.linalg`: solvers, factors and functions of matrices."""

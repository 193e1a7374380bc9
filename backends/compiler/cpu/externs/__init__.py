"""The native code of externs: factorisations, sorts, and calls to LAPACK and NumPy."""

"""Compiled kernels for eager code. It stands above the compiler."""

"""The ops, by family. Each file holds the forward kernels, their rules and the public functions."""

# ruff: noqa: F401
from tapegrad.autograd.ops import (
    activations,
    aliases,
    arithmetic,
    arranging,
    diagonals,
    factors,
    indexing,
    joining,
    logic,
    maths,
    products,
    reductions,
    rounding,
    sampled,
    scans,
    selecting,
    shapes,
    sorting,
    special,
    statistics,
    trigonometry,
    windows,
)

"""The ops, by family. Each file holds the forward kernels, their rules and the public functions."""

# ruff: noqa: F401
from tapegrad.autograd.ops import (
    activations,
    arithmetic,
    arranging,
    diagonals,
    elementary,
    factors,
    indexing,
    joining,
    logic,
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
    synonyms,
    trigonometry,
    windows,
)

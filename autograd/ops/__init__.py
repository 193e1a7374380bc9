"""The ops, by family. Each file holds the forward kernels, their rules and the public functions."""

from tapegrad.autograd.ops import (
    activations,
    arithmetic,
    indexing,
    joining,
    logic,
    maths,
    products,
    reductions,
    shapes,
    windows,
)

__all__ = [
    "activations",
    "arithmetic",
    "indexing",
    "joining",
    "logic",
    "maths",
    "products",
    "reductions",
    "shapes",
    "windows",
]

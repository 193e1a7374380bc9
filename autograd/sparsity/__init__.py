"""Sparse Jacobians and Hessians: `dependence` finds the pattern, and `colouring` the few passes that fill it."""

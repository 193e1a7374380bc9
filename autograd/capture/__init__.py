"""Runs the user's Python while `jit` traces it, and sees every load, store, call, loop and branch.

`language/` interprets a function's syntax tree, and `calls/` decides which further functions to go into. `state/` makes
guards of what is read from outside, and effects of what is changed. `flow/` hands loops and branches on traced values
to `autograd/control/`. `interpreter` ties these together. Eager code never comes here.
"""

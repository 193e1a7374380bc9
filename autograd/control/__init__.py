"""Loops and branches that `jit` keeps whole.

`counted` and `conditional` have the public functions, which are plain Python in eager code. Under `jit` they go on to
`traced_loop` and `traced_branch`, which trace a `body` once, and put one op on the tape for all its passes.
Python's own loops and branches come here too, by way of `autograd/capture/`.
"""

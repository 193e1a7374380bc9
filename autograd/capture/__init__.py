"""Runs the user's Python while `jit` traces it, and sees every load, store, call, loop and branch.

`statements` and `evaluation` interpret a function's syntax tree. What they read from outside becomes a guard or an
input (`outside`), what they change becomes an effect (`effects`), and loops and branches on traced values go to
`autograd/control/` (`looping`, `branching`). `interpreter` ties these together. Eager code never comes here.
"""

"""The three forms that a program takes on its way to native code, and the tracer that makes the first.

They are the typed `graph` of equations, the `nodes` that it is lowered to, and the `kernels` that those are fused into.
"""

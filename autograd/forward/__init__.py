"""Forward mode: tangents go along the tape, oldest entry first.

`sweep` is that pass. No op has a rule of its own for it: `pushing` gets an entry's tangent from the op's kernel or
from its gradient rules. `follower` runs the sweep close behind eager code, so that the tape stays short.
`curvature` adds second derivatives, for the Laplacian.
"""

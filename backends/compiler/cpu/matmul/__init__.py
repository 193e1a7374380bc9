"""Generates blocked matrix products, for `jit` and for eager code.

Any length or stride may be known when the code is generated, or be given when it runs. What is known is built into
the code. Read the files in this order:

| file | holds |
| --- | --- |
| `problem.py` | the description of a product, or of a block of one |
| `blocking.py` | the loops that cut it into blocks which stay in the caches |
| `panels.py` | the copy that makes a block of B contiguous |
| `fetching.py` | the requests that bring the next block from memory in good time |
| `register_tile.py` | the innermost loop, which keeps a tile of C in registers |
| `images.py` | the choice of code for a kernel, and the loops around a convolution's product |
| `filters.py` | a convolution that transposes its filters a block at a time |
| `winograd.py` | a 3 x 3 convolution with fewer multiplications |
| `window_axes.py` | the order of axes that those two need |
| `eager_call.py` | the call that hands eager code's lengths and strides to a few shared compilations |
"""

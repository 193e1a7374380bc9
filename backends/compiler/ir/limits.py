"""How long a program may be. Loops are unrolled, so an endless one must be stopped before it fills the memory."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.symbols import TraceError

MOST_NODES = 500_000
MOST_PRIMITIVES_PER_NODE = 4  # a trace has more, since views, constants and repeated work make no nodes


def too_long() -> TraceError:
    return TraceError(
        f"the function comes to more than {MOST_NODES:,} operations, since loops are unrolled; "
        "compile the body of the loop, or work on whole arrays"
    )

"""What a jitted function runs."""

from __future__ import annotations

import itertools
from typing import Any

from tapegrad.autograd.display.text import Table, counted, html_text
from tapegrad.backends.compiler.lowering.lower import lower


def _ops(kernel: Any) -> str:
    """The ops of a kernel, in order, with a count for each run of the same one."""
    runs = [(op, len(list(run))) for op, run in itertools.groupby(str(kernel).partition("]")[2].split())]
    words = " ".join(op if count == 1 else f"{op}×{count}" for op, count in runs)
    return words or ("copy" if kernel.kind == "loop" else "")


class Explanation(Table):
    """A table of a program's kernels. `graph` is the text of the equations from which they were made."""

    def __init__(self, program: Any) -> None:
        kernels, self.graph = program.plan.kernels, str(program.graph)
        rows = [[str(i), x.kind, " × ".join(map(str, x.shape)) or "1", _ops(x)] for i, x in enumerate(kernels, 1)]
        primitives = sum(bool(node.inputs) and node.op != "result" for node in lower(program.graph).nodes())
        written = sum(place is not None for place in program.graph.replaces)
        footer = (
            f"{counted(primitives, 'primitive')} in {counted(len(kernels), 'kernel')}; "
            f"reads {counted(len(program.graph.inputs), 'input')} and updates {written} of them"
        )
        super().__init__(["#", "kernel", "loops", "fused ops"], rows, footer, numeric=["#"])

    def __repr__(self) -> str:
        return f"{self.graph}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        program = f"<details><summary>The program before fusion</summary><pre>{html_text(self.graph)}</pre></details>"
        return super()._repr_html_() + program

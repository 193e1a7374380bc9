"""What a jitted function runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from tapegrad.autograd.display.text import Table, counted, html_text
from tapegrad.backends.compiler.ir.nodes import CONTROL
from tapegrad.backends.compiler.lowering.lower import lower

_ELSE = "else"


def _ops(kernel: Any) -> str:
    """The ops of a kernel, in order, with a count for each run of the same one."""
    runs = [(op, len(list(run))) for op, run in itertools.groupby(str(kernel).partition("]")[2].split())]
    words = " ".join(op if count == 1 else f"{op}×{count}" for op, count in runs)
    return words or ("copy" if kernel.kind == "loop" else "")


def _length(x: int) -> str:
    return f"({x!r})" if " " in repr(x) else repr(x)


def _rows(plan: Any, indent: str = "") -> Iterator[list[str]]:
    """A row for each kernel. Those in a loop or a branch follow it, further in, and `else` starts the second side."""
    for kernel in plan.kernels:
        loops = str(kernel.passes or "") if kernel.regions else " × ".join(map(_length, kernel.shape)) or "1"
        yield [indent + kernel.kind, loops, _ops(kernel)]
        for side, region in enumerate(kernel.regions):
            yield from [[indent + _ELSE, "", ""]] * side
            yield from _rows(region, indent + "  ")


def _primitives(graph: Any) -> int:
    computed = [node for node in graph.nodes() if node.inputs and node.op not in ("result", "claim")]
    inner = (region for node in computed if node.op in CONTROL for region in node.detail.regions)
    return len(computed) + sum(map(_primitives, inner))


class Explanation(Table):
    """A table of a program's kernels. `graph` is the text of the equations from which they were made."""

    def __init__(self, program: Any) -> None:
        kernels, self.graph, numbers = list(program.plan.all_kernels()), str(program.graph), itertools.count(1)
        self.notes = "\n".join(program.notes)
        rows = [["" if row[0].endswith(_ELSE) else str(next(numbers)), *row] for row in _rows(program.plan)]
        primitives = _primitives(lower(program.graph))
        written = sum(place is not None for place in program.graph.replaces)
        footer = (
            f"{counted(primitives, 'primitive')} in {counted(len(kernels), 'kernel')}; "
            f"reads {counted(len(program.graph.inputs), 'input')} and updates {written} of them"
        )
        super().__init__(["#", "kernel", "loops", "fused ops"], rows, footer, numeric=["#"])

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.graph, super().__repr__(), self.notes]))

    def _repr_html_(self) -> str:
        program = f"<details><summary>The program before fusion</summary><pre>{html_text(self.graph)}</pre></details>"
        return super()._repr_html_() + (f"<pre>{html_text(self.notes)}</pre>" if self.notes else "") + program

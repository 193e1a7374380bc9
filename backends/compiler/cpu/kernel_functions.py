"""Writes a kernel as a native function, which finds its arrays through a table of addresses."""

from __future__ import annotations

from tapegrad.backends.compiler.cpu.externs.items import emit_extern
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64, Function, Module, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.matmul.blocking import emit_matmul
from tapegrad.backends.compiler.ir.kernels import Kernel


def define_kernel(module: Module, kernel: Kernel, is_hasty: bool = False) -> str:
    """Writes a kernel as a function of the slots' addresses and of a (slot, byte offset) per access."""
    dtypes = [x.buffer.dtype if x.buffer else BYTE for x in kernel.accesses]

    def body(function: Function, slots: Pointer, places: Pointer) -> None:
        function.is_hasty = is_hasty and not kernel.shape
        pointers = [(slots[places[2 * i]] + places[2 * i + 1]).pointer(dtype) for i, dtype in enumerate(dtypes)]
        {"loop": emit_loop, "matmul": emit_matmul, "extern": emit_extern}[kernel.kind](function, kernel, pointers)

    layouts = [(dtype, *x[2:], x.buffer is None) for dtype, x in zip(dtypes, kernel.accesses)]
    # Constants go in by their text, since 0.0 == -0.0.
    steps = [step._replace(detail=repr(step.detail)) if step.op == "constant" else step for step in kernel.steps]
    routine = kernel.kind, kernel.function, kernel.shapes
    return module.define(body, INT64, INT64, key=(*routine, kernel.shape, kernel.reduced, *layouts, *steps))

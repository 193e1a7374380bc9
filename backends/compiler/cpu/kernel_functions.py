"""Writes a kernel as a native function, which finds its arrays through a table of addresses."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tapegrad.backends.compiler.cpu.externs.items import emit_extern
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64, Function, Module, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.matmul.images import emit_matmul
from tapegrad.backends.compiler.ir.kernels import Kernel, Step


def define_kernel(module: Module, kernel: Kernel, is_hasty: bool = False) -> str:
    """Writes a kernel as a function of the slots' addresses and of a (slot, byte offset) per access."""

    def body(function: Function, slots: Pointer, places: Pointer) -> None:
        function.is_hasty = is_hasty and not kernel.shape
        emit = {"loop": emit_loop, "matmul": emit_matmul, "extern": emit_extern}[kernel.kind]
        emit(function, kernel, accessed(kernel, slots, places))

    return module.define(body, INT64, INT64, key=description(kernel))


def accessed(kernel: Kernel, slots: Pointer, places: Pointer) -> list[Pointer]:
    """Where each access starts."""
    dtypes = [x.buffer.dtype if x.buffer else BYTE for x in kernel.accesses]
    return [(slots[places[2 * i]] + places[2 * i + 1]).pointer(dtype) for i, dtype in enumerate(dtypes)]


def description(kernel: Kernel) -> Hashable:
    """All that the kernel's code depends on."""
    layouts = [(x.buffer and x.buffer.dtype.char, *x[2:]) for x in kernel.accesses]
    routine = kernel.kind, kernel.function, kernel.shapes
    return *routine, kernel.shape, kernel.reduced, *layouts, steps_as_key(kernel.steps)


def steps_as_key(steps: Sequence[Step]) -> Hashable:
    """Constants go in by their text, since 0.0 == -0.0."""
    return tuple([(step.dtype, repr(step.detail)) if step.op == "constant" else step for step in steps])

"""Compiles a plan of open kernels. Threads share each kernel in turn, and wait for each other in between."""

from __future__ import annotations

import functools
from typing import Any

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu.division import axes_to_divide, divide, is_columns, redirect_to_partial_results
from tapegrad.backends.compiler.cpu.layout import place_of
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, Function, Pointer
from tapegrad.backends.compiler.cpu.open_kernels import Load, Words, compile_open, emit_open, open_cycles
from tapegrad.backends.compiler.cpu.phases import PER_THREAD
from tapegrad.backends.compiler.cpu.pool import MOST_THREADS
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.cpu.unfolding import read_through_copies
from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel, Plan
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.passes.arena import place_temporaries


class OpenPlan:
    """Formulas for the `stages` and the `work` that `jobs.load` takes, and for `arena_bytes`.

    The stages point into what is in `keeps`.
    """

    def __init__(self, plan: Plan, most_threads: int, load: Load) -> None:
        kernels = [x.coalesced() if x.kind == "loop" else x for x in read_through_copies(plan)]
        costs = list(map(open_cycles, kernels))
        self.work = sum(costs)
        threads = _threads_for(self.work, min(most_threads, MOST_THREADS))
        phases = []
        for kernel, cost in zip(kernels, costs):
            phases += _shared(kernel, threads if has_unknown(cost) else _threads_for(cost, threads))
        offsets, self.arena_bytes = place_temporaries([(parts, {}) for parts in phases])
        buffers = {x.buffer for kernel in kernels for x in kernel.accesses if x.buffer}
        self.keeps: list[Any] = [x.data for x in buffers if x.data is not None]

        def call(part: Kernel) -> tuple[int, list[int]]:
            places = [place_of(x, len(plan.slots), offsets) for x in part.accesses]
            address, words, library = compile_open(functools.partial(_emit, part, places), load)
            self.keeps.append(library)
            return address, words

        self.stages = [[[call(part)] for part in parts] for parts in phases]


def _threads_for(work: int, most: int) -> int:
    """All of them or a power of two, since each number of threads takes a plan of its own."""
    threads = 1
    while threads < most and work >= min(2 * threads, most) * PER_THREAD:
        threads = min(2 * threads, most)
    return threads


def _shared(kernel: Kernel, threads: int) -> list[list[Kernel]]:
    """Each thread's part of the kernel, and then of any that merge their results."""
    axes = axes_to_divide(kernel, threads) if threads > 1 else []
    if not axes:
        return [[kernel]]
    # A part of an unknown length needs no code of its own.
    axis = next((axis for axis in axes if has_unknown(kernel.shape[axis])), axes[0])
    is_along_vectors = is_columns(kernel, axis) or len(kernel.shape) == 1
    parts = divide(kernel, axis, threads, host().vector_bytes // 4 if is_along_vectors else 1)
    merges = redirect_to_partial_results(kernel, parts) if axis in kernel.reduced else ()
    return [parts, *([merge] for merge in merges)]


def _emit(kernel: Kernel, places: list[tuple[int, int]], function: Function, slots: Pointer, words: Words) -> None:
    pointers = [
        (slots[words.always(slot)] + words.always(offset)).pointer(_dtype(x.buffer))
        for x, (slot, offset) in zip(kernel.accesses, places)
    ]
    emit_open(function, kernel, pointers, words)


def _dtype(buffer: Buffer | None) -> DType:
    return buffer.dtype if buffer else BYTE

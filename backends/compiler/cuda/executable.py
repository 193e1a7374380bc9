"""A plan, compiled for the GPU and replayed as a CUDA graph."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Container
from typing import Any

import cupy
import numpy as np

from tapegrad.backends.arrays.cpython import has_one_holder
from tapegrad.backends.arrays.dtypes import UINT64
from tapegrad.backends.arrays.precision import tf32_is_allowed
from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.cublas import Blas
from tapegrad.backends.compiler.cuda.outline import Decision
from tapegrad.backends.compiler.cuda.replay import Replay, read_word, upload
from tapegrad.backends.compiler.cuda.source import OPTIONS
from tapegrad.backends.compiler.cuda.translation import CudaProgram, Launch
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.plan import MISFIT, Plan

_MOST_GRAPHS = 4


@functools.cache
def _capture_stream() -> Any:
    """The default stream cannot be captured."""
    return cupy.cuda.Stream(non_blocking=True)


@functools.cache
def _blas() -> Blas:
    return Blas(cupy, _capture_stream())


class Executable:
    """It is used as the CPU's `Executable` is. A number that is only read may be given as a host scalar.

    The `volatile` slots hold another array on each call. The others may too, but where cuBLAS reads or
    writes one, a new address means capturing the graph again.
    """

    def __init__(self, plan: Plan, volatile: Container[int] = ()) -> None:
        self.slots = plan.slots
        self.program = program = CudaProgram(plan, volatile)
        module = cupy.RawModule(code=program.source, options=OPTIONS)
        self._functions = {x.name: module.get_function(x.name) for x in program.launches}
        self.arena_bytes, self.nbytes = program.size, program.size + plan.nbytes
        self._arena = cupy.empty(max(program.size, 1), np.uint8)
        for buffer in program.constants:
            self._arena[program.offsets[buffer] :][: buffer.nbytes].set(buffer.data.view(np.uint8))

        self._words = np.zeros(program.host_words, UINT64)
        self._table = cupy.empty(program.words, UINT64)
        self._is_stale = True
        self._seen: list[Callable[[], Any]] = [object] * len(plan.slots)
        self._written = [i for i, slot in enumerate(plan.slots) if slot.written]
        self._misfits: set[int] = set()

        self._products = program.products
        self._baked = sorted(
            {x.storage for each in self._products for x in each.accesses if isinstance(x.storage, int)}
        )
        self._graphs: dict[tuple[Any, ...], list[Any]] = {}

    def run(self, items: tuple[Any, ...]) -> int:
        self._misfits = {i for i in self._written if not has_one_holder(items, i)}
        self._bind(items)
        if self._misfits:
            return MISFIT
        self._replay()
        return 0

    def _bind(self, items: tuple[Any, ...]) -> None:
        for i in [i for i, seen in enumerate(self._seen) if seen() is not items[i]]:
            item, (shape, dtype, written) = items[i], self.slots[i]
            if type(item) is np.ndarray and not item.shape:
                item = item[()]
            if type(item) is cupy.ndarray:
                if (
                    (item.shape, item.dtype) != (shape, dtype)
                    or not item.flags.c_contiguous
                    or (written and item.base is not None)
                ):
                    self._misfits.add(i)
                    continue
                address, self._seen[i] = item.data.ptr, weakref.ref(item)
            elif not shape and not written and isinstance(item, (float, np.generic)) and np.result_type(item) == dtype:
                cell = len(self.slots) + i
                self._words[cell : cell + 1].view(dtype)[0] = item
                address, self._seen[i], self._is_stale = self._table.data.ptr + 8 * cell, _returning(item), True
            else:
                self._misfits.add(i)
                continue
            if self._words[i] != address:
                self._words[i], self._is_stale = address, True

    def conform(
        self, status: int, items: tuple[Any, ...], unread: frozenset[int] = frozenset()
    ) -> tuple[Any, ...] | None:
        fitting = list(items)
        for i in self._misfits:
            shape, dtype, _ = self.slots[i]
            if i not in unread and (
                type(items[i]) is not cupy.ndarray or (items[i].shape, items[i].dtype) != (shape, dtype)
            ):
                return None
            fitting[i] = cupy.empty(shape, dtype) if i in unread else items[i].copy(order="C")
        return tuple(fitting)

    def finish(self, status: int, items: tuple[Any, ...]) -> None:
        self._bind(items)
        self._replay()

    def _replay(self) -> None:
        if self._is_stale:
            upload(self._words, self._table.data.ptr)
            self._is_stale = False
        key = (tf32_is_allowed(), *self._words[self._baked].tolist()) if self._products else (False,)
        segments = self._graphs.get(key)
        if segments is None:
            if all(tf32 != tf32_is_allowed() for tf32, *_ in self._graphs):
                self._warm_up(_capture_stream())
            segments = self._graphs[key] = self._capture(self.program.steps)
            if len(self._graphs) > _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
        Replay(self.program, self._address).run(segments)

    def _address(self, access: Access) -> int:
        """Only the GPU knows where a slot of a loop lies just now."""
        slot, offset = self.program.place(access)
        if slot is None:
            return offset + self._arena.data.ptr
        return offset + (
            int(self._words[slot]) if slot < len(self.slots) else read_word(self._table.data.ptr + 8 * slot)
        )

    def _capture(self, all_steps: list[Any]) -> list[Any]:
        """A graph for each run of steps that needs nothing of the host, and the other steps as they are."""
        stream = _capture_stream()
        segments: list[Any] = []
        for on_device, steps in itertools.groupby(all_steps, _is_on_device):
            if not on_device:
                segments += [
                    x._replace(regions=tuple(map(self._capture, x.regions))) if isinstance(x, Decision) else x
                    for x in steps
                ]
                continue
            with stream:
                stream.begin_capture()
                try:
                    for step in steps:
                        if isinstance(step, Launch):
                            self._functions[step.name]((step.blocks,), (launches.THREADS,), (self._table, self._arena))
                        else:
                            _blas().multiply(step, [self._address(x) for x in step.accesses], tf32_is_allowed())
                finally:
                    segments.append(stream.end_capture())
        return segments

    def _warm_up(self, stream: Any) -> None:
        """cuBLAS sets itself up on first use, which cannot be captured. These results go to scratch memory."""
        if self._products:
            blas = _blas()
            scratch = cupy.empty(
                max(x.accesses[2].buffer.nbytes for x in self._products if x.accesses[2].buffer), np.uint8
            )
            cupy.cuda.get_current_stream().synchronize()  # whoever had the scratch memory is done with it
            for kernel in self._products:
                blas.multiply(kernel, [*map(self._address, kernel.accesses[:2]), scratch.data.ptr], tf32_is_allowed())
            stream.synchronize()


def _is_on_device(step: Any) -> bool:
    return isinstance(step, Launch) or (isinstance(step, Kernel) and not step.on_host)


def _returning(number: Any) -> Callable[[], Any]:
    return lambda: number

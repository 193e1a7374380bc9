"""A plan, compiled for the GPU and replayed as a CUDA graph."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any

import cupy
import numpy as np

from tapegrad.backends.arrays.cpython import has_one_holder
from tapegrad.backends.arrays.dtypes import UINT64, Shape
from tapegrad.backends.arrays.precision import tf32_is_allowed
from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.cublas import Blas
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
        self._functions = {x.name: module.get_function(x.name) for x in program.steps if isinstance(x, Launch)}
        self.arena_bytes, self.nbytes = program.size, program.size + plan.nbytes
        self._arena = cupy.empty(max(program.size, 1), np.uint8)
        for buffer in program.constants:
            self._arena[program.offsets[buffer] :][: buffer.nbytes].set(buffer.data.view(np.uint8))
        self._flags = self._bytes(Access(program.flags, 0, ()), ())

        # An address for each slot, then a cell for each, in case it is given a host scalar.
        self._words = np.zeros(2 * len(plan.slots) + 1, UINT64)
        self._table = cupy.empty(len(self._words), UINT64)
        self._is_stale = True
        self._seen: list[Callable[[], Any]] = [object] * len(plan.slots)
        self._written = [i for i, slot in enumerate(plan.slots) if slot.written]
        self._misfits: set[int] = set()

        self._products = [x for x in program.steps if isinstance(x, Kernel) and x.kind == "matmul"]
        self._baked = sorted(
            {x.storage for each in self._products for x in each.accesses if isinstance(x.storage, int)}
        )
        self._graphs: dict[tuple[Any, ...], list[Any]] = {}

    def run(self, items: tuple[Any, ...]) -> int:
        self._misfits = {i for i in self._written if not has_one_holder(items, i)}
        self._bind(items)
        if self._misfits:
            return MISFIT
        self._replay(items)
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
        self._replay(items)

    def _replay(self, items: tuple[Any, ...]) -> None:
        if self._is_stale:
            runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
            # From memory that is not pinned, the bytes have been taken by the time that the call returns.
            runtime.memcpyAsync(
                self._table.data.ptr,
                self._words.ctypes.data,
                self._words.nbytes,
                runtime.memcpyHostToDevice,
                stream.ptr,
            )
            self._is_stale = False
        key = (tf32_is_allowed(), *self._words[self._baked].tolist()) if self._products else (False,)
        segments = self._graphs.get(key)
        if segments is None:
            segments = self._graphs[key] = self._capture()
            if len(self._graphs) > _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
        for segment in segments:
            if isinstance(segment, Kernel):
                self._call_host(segment, items)
            else:
                segment.launch()
        if self.program.checks:
            self._report(items)

    def _address(self, access: Access) -> int:
        slot, offset = self.program.place(access)
        return offset + (self._arena.data.ptr if slot is None else int(self._words[slot]))

    def _capture(self) -> list[Any]:
        """A graph for each run of steps between host calls, and those calls."""
        stream = _capture_stream()
        segments: list[Any] = []
        if all(tf32 != tf32_is_allowed() for tf32, *_ in self._graphs):
            self._warm_up(stream)
        for on_host, steps in itertools.groupby(self.program.steps, lambda x: isinstance(x, Kernel) and x.on_host):
            if on_host:
                segments += steps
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

    def _report(self, items: tuple[Any, ...]) -> None:
        """Waits for the program, and raises the error of the first check that failed."""
        for kernel in itertools.compress(self.program.checks, self._flags.get()):
            kernel.function(*self._fetch(kernel, items)[1:])

    def _fetch(self, kernel: Kernel, items: tuple[Any, ...]) -> list[np.ndarray]:
        """A host kernel's operands, on the host."""
        return [self._read(x, shape, items) for x, shape in zip(kernel.accesses, kernel.shapes) if not x.writes]

    def _bytes(self, access: Access, items: Sequence[Any]) -> Any:
        buffer = access.buffer
        assert buffer is not None
        if buffer.slot is None:
            return self._arena[self.program.offsets[buffer] :][: buffer.nbytes]
        return cupy.asarray(items[buffer.slot]).reshape(-1).view(np.uint8)

    def _read(self, access: Access, shape: Shape, items: Sequence[Any]) -> np.ndarray:
        assert access.buffer is not None
        dtype = access.buffer.dtype
        strides = [stride * dtype.itemsize for stride in access.strides]
        return np.ndarray(shape, dtype, self._bytes(access, items).get(), access.offset * dtype.itemsize, strides)

    def _call_host(self, kernel: Kernel, items: tuple[Any, ...]) -> None:
        operands = self._fetch(kernel, items)
        for target, result in zip(kernel.accesses[len(operands) :], kernel.call(operands)):
            assert target.buffer is not None
            self._bytes(target, items).set(np.ascontiguousarray(result, target.buffer.dtype).reshape(-1).view(np.uint8))


def _returning(number: Any) -> Callable[[], Any]:
    return lambda: number

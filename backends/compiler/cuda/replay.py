"""One run of a captured program, as the host sees it: launching graphs, and doing what the GPU cannot between them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cupy
import numpy as np

from tapegrad.backends.arrays.dtypes import UINT64, Shape
from tapegrad.backends.compiler.cuda.outline import Decision, Growing, Report
from tapegrad.backends.compiler.cuda.translation import CudaProgram
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.ir.nodes import span

MOST_QUEUED_WORK = 10**10
"""The points that loops may queue before the host waits for them. Ctrl-C cannot stop what has been queued."""

_LEAST_STACK_BYTES = 1 << 16


def upload(array: np.ndarray, address: int) -> None:
    """From memory that is not pinned, the bytes have been taken by the time that the call returns."""
    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
    runtime.memcpyAsync(address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice, stream.ptr)


def _download(address: int, count: int, dtype: Any) -> np.ndarray:
    runtime, stream, array = cupy.cuda.runtime, cupy.cuda.get_current_stream(), np.empty(count, dtype)
    runtime.memcpyAsync(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost, stream.ptr)
    stream.synchronize()
    return array


class Replay:
    """`address` says where an access starts. It may have to wait for the GPU."""

    def __init__(self, program: CudaProgram, address: Callable[[Access], int]) -> None:
        self._program, self._address = program, address
        self._stacks: dict[Growing, Any] = {}
        self._queued = 0

    def run(self, segments: Iterable[Any]) -> None:
        try:
            self._run(segments)
        finally:
            self._stacks.clear()  # since a traceback may keep this object

    def _run(self, segments: Iterable[Any]) -> None:
        for segment in segments:
            if isinstance(segment, Kernel):
                self._call_host(segment)
            elif isinstance(segment, Report):
                self._report()
            elif not isinstance(segment, Decision):
                segment.launch()
            elif segment.passes:
                self._loop(segment, segment.passes.count)
            else:
                self._run(segment.regions[0 if self._ask(segment.subject) else 1])

    def _loop(self, loop: Decision, count: int | Count) -> None:
        passes: Iterable[int]
        if count is Count.WHILE:
            passes = itertools.takewhile(lambda _: self._ask(loop.subject), itertools.count())
        else:
            passes = range(count if isinstance(count, int) else self._ask(loop.subject))
        for done in passes:
            for stack in loop.stacks:
                self._make_room(stack, len(passes) if isinstance(passes, range) else done + 1, done)
            self._run(loop.regions[0])
            self._queued += loop.work
            if self._queued > MOST_QUEUED_WORK:
                cupy.cuda.get_current_stream().synchronize()
                self._report()

    def _make_room(self, stack: Growing, rows: int, done: int) -> None:
        """Lets a stack hold so many rows, and keeps the first `done`. It serves again if its loop runs again."""
        memory, nbytes, used = self._stacks.get(stack), rows * stack.row_bytes, done * stack.row_bytes
        if memory is None or memory.size < nbytes:
            self._stacks[stack] = cupy.empty(max(nbytes, used + used // 2, _LEAST_STACK_BYTES), np.uint8)
            if memory is not None and used:
                self._stacks[stack][:used] = memory[:used]
        if self._stacks[stack] is not memory or not done:
            upload(np.array([self._stacks[stack].data.ptr], UINT64), self._address(stack.cell))

    def _ask(self, access: Access) -> Any:
        """One number. It may come from a safe index that stood in for a bad one, so the checks come first."""
        self._report()
        return self._read(access._replace(strides=()), ()).item()

    def _report(self) -> None:
        """Raises the error of the check that failed first, if any has."""
        self._queued, checks = 0, self._program.checks
        if checks:
            times = self._read(Access(self._program.flags, 0, (1,)), (len(checks),))
            for failed in sorted(times.nonzero()[0], key=times.__getitem__):
                checks[failed].function(*self._operands(checks[failed])[1:])

    def _read(self, access: Access, shape: Shape) -> np.ndarray:
        assert access.buffer is not None
        dtype, (low, high) = access.buffer.dtype, span(shape, access.strides, 0)
        if 0 in shape:
            return np.empty(shape, dtype)
        memory = _download(self._address(access) + low * dtype.itemsize, high - low, dtype)
        strides: Sequence[int] = [stride * dtype.itemsize for stride in access.strides]
        return np.ndarray(shape, dtype, memory, -low * dtype.itemsize, strides)

    def _operands(self, kernel: Kernel) -> list[np.ndarray]:
        return [self._read(x, shape) for x, shape in zip(kernel.accesses, kernel.shapes) if not x.writes]

    def _call_host(self, kernel: Kernel) -> None:
        operands = self._operands(kernel)
        for target, result in zip(kernel.accesses[len(operands) :], kernel.call(operands)):
            assert target.buffer is not None
            # It is copied, since the function's own array might be pinned, and its size is checked by the reshape.
            if (array := np.array(result, target.buffer.dtype, order="C").reshape(target.buffer.size)).size:
                upload(array, self._address(target))


def read_word(address: int) -> int:
    return int(_download(address, 1, UINT64)[0])

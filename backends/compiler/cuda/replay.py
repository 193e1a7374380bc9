"""One run of a captured program, as the host sees it: launching graphs, and doing what they cannot between them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cupy
import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, UINT64, Array, DType, Shape
from tapegrad.backends.compiler.cuda import capturing
from tapegrad.backends.compiler.cuda.capturing import Loaded, Repeat, Segment
from tapegrad.backends.compiler.cuda.outline import Decision, Growing, Report
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.ir.nodes import span

_LEAST_STACK_BYTES = 1 << 16
_FLAGS_FOR_A_REPORT = 100  # A loop that goes by a flag might never end after a bad index.


def _upload(array: np.ndarray, address: int) -> None:
    """From memory that is not pinned, the bytes have been taken by the time that the call returns."""
    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
    runtime.memcpyAsync(address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice, stream.ptr)


def _download(address: int, count: int, dtype: DType) -> np.ndarray:
    runtime, stream, array = cupy.cuda.runtime, cupy.cuda.get_current_stream(), np.empty(count, dtype)
    runtime.memcpyAsync(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost, stream.ptr)
    stream.synchronize()
    return array


class Replay:
    """Unless the program `may_fail`, the host does not ask how its checks went."""

    def __init__(self, loaded: Loaded, may_fail: bool) -> None:
        self._loaded, self._checks = loaded, loaded.program.checks if may_fail else []
        self._stacks: dict[Growing, Array] = {}
        self._queued = self._flags_read = 0

    def run(self, segments: Iterable[Segment]) -> None:
        try:
            self._run(segments)
        finally:
            self._stacks.clear()  # since a traceback may keep this object

    def _run(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            if isinstance(segment, Kernel):
                self._call(segment)
            elif isinstance(segment, Report):
                self._report()
            elif isinstance(segment, Repeat):
                self._loop(segment)
            elif isinstance(segment, Decision):
                self._run(segment.regions[0 if self._flag(segment.subject) else 1])
                self._queued += segment.work
            else:
                segment.launch()

    def _loop(self, repeat: Repeat) -> None:
        loop, bundle, size = repeat
        assert loop.passes is not None
        count, stride = loop.passes.count, loop.stride or 1
        if count is Count.WHILE:
            done = 0
            while (loop.stride and not done) or self._flag(loop.subject, stride):
                self._make_room(loop.stacks, done + stride, done)
                self._queue(loop.regions[0], loop.work)
                done += stride
            return
        if not isinstance(count, int):
            self._report()  # The count may come from a safe index that stood in for a bad one.
            count = max(self._number(loop.subject), 0)
        self._make_room(loop.stacks if count else (), count, 0)
        runs = -(-count // stride)
        bundles, rest = divmod(runs, size) if bundle else (0, runs)
        for _ in range(bundles):
            self._queue([bundle], size * loop.work)
        for _ in range(rest):
            self._queue(loop.regions[0], loop.work)

    def _queue(self, segments: Iterable[Segment], work: int) -> None:
        self._run(segments)
        self._queued += work
        if self._queued > capturing.MOST_QUEUED_WORK:
            self._queued = 0
            if not self._checks:
                cupy.cuda.get_current_stream().synchronize()
            self._report()

    def _make_room(self, stacks: Iterable[Growing], rows: int, done: int) -> None:
        """Lets each stack hold so many rows, and keeps the first `done`. It serves again if its loop runs again."""
        for stack in stacks:
            memory, nbytes, used = self._stacks.get(stack), rows * stack.row_bytes, done * stack.row_bytes
            if memory is None or memory.size < nbytes:
                self._stacks[stack] = cupy.empty(max(nbytes, used + used // 2, _LEAST_STACK_BYTES), np.uint8)
                if memory is not None and used:
                    self._stacks[stack][:used] = memory[:used]
            if self._stacks[stack] is not memory or not done:
                _upload(np.array([self._stacks[stack].data.ptr], UINT64), self._address(stack.cell))

    def _flag(self, access: Access, passes: int = 1) -> bool:
        """`passes` says for how many flags this one stands, since a kernel has read the others."""
        if flag := bool(self._number(access)):
            self._flags_read += passes
        if self._flags_read >= _FLAGS_FOR_A_REPORT:
            self._flags_read = 0
            self._report()
        return flag

    def _number(self, access: Access) -> int:
        assert access.buffer is not None
        self._queued = 0
        return _download(self._address(access), 1, access.buffer.dtype).item()

    def _report(self) -> None:
        """Raises the error of the check that failed first, if any has."""
        if checks := self._checks:
            times = _download(self._loaded.flags_address, len(checks), self._loaded.program.flags.dtype).tolist()
            for _, failed in sorted([(time, i) for i, time in enumerate(times) if time]):
                checks[failed].function(*self._operands(checks[failed])[1:])

    def _address(self, access: Access) -> int:
        """Only the GPU knows where a slot of a loop lies just now."""
        word, offset = self._loaded.place(access)
        return offset if word is None else offset + _download(word, 1, INT64).item()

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

    def _call(self, kernel: Kernel) -> None:
        if getattr(kernel.function, "takes_gpu_arrays", False):
            self._call_cupy(kernel)
        else:
            self._call_numpy(kernel)

    def _call_numpy(self, kernel: Kernel) -> None:
        operands = self._operands(kernel)
        for target, result in zip(kernel.accesses[len(operands) :], kernel.call(operands)):
            assert target.buffer is not None
            # It is copied, since the function's own array might be pinned, and its size is checked by the reshape.
            if (array := np.array(result, target.buffer.dtype, order="C").reshape(target.buffer.size)).size:
                _upload(array, self._address(target))

    def _call_cupy(self, kernel: Kernel) -> None:
        operands = [self._view(x, shape) for x, shape in zip(kernel.accesses, kernel.shapes) if not x.writes]
        for target, result in zip(kernel.accesses[len(operands) :], kernel.call(operands)):
            assert target.buffer is not None
            size = target.buffer.size
            self._view(target._replace(strides=(1,)), (size,))[...] = result.reshape(size)

    def _view(self, access: Access, shape: Shape) -> Array:
        """The elements where they lie, as an array that does not keep them alive."""
        assert access.buffer is not None
        dtype, (low, high) = access.buffer.dtype, span(shape, access.strides, 0)
        if 0 in shape:
            return cupy.empty(shape, dtype)
        start, nbytes = self._address(access) + low * dtype.itemsize, (high - low) * dtype.itemsize
        pointer = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(start, nbytes, None), -low * dtype.itemsize)
        return cupy.ndarray(shape, dtype, pointer, tuple([stride * dtype.itemsize for stride in access.strides]))

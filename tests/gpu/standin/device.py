"""The state of the pretended GPU: its memory, its streams, and counts of what it has been asked to do."""

import bisect
import collections
import weakref

import numpy as np

_GRANULE = 512  # bytes, as in CuPy's pool


class OutOfMemoryError(MemoryError):
    pass


class Device:
    def __init__(self):
        self.counts = collections.Counter()  # eager, kernel, gemm, graph, capture, upload, download and wait
        self.allocations_left = None  # before memory runs out
        self.backwards = False  # the order in which threads and blocks run
        self.status, self.driver, self.capability = 0, 13000, "90"
        self.missing = ()  # of the libraries "nvrtc", "cublas" and "cusolver"
        self.shared = []  # memory that the GPU reads where it lies: pinned, or another library's
        self._queued = []  # reads of it that may not have happened yet, and what they should find
        self.streams = []  # the innermost `with stream` is last
        self.capturing = None
        self._starts, self._stops = [], {}

    def outside_capture(self, action):
        if self.capturing is not None:
            raise RuntimeError(f"{action} while a graph is being captured")

    def count(self, action):
        self.outside_capture(action)
        self.counts[action] += 1
        if action == "wait" and self._queued:
            queued, self._queued = self._queued, []
            if any(memory.tobytes() != before for memory, before in queued):
                raise RuntimeError("memory changed while a copy of it was still queued")

    def queue_read(self, memory):
        """The GPU may read shared memory at any time until the next wait, so it must stay as it is."""
        if any(np.may_share_memory(memory, each) for each in self.shared):
            self._queued.append((memory, memory.tobytes()))

    def load(self, library):
        if library in self.missing:
            raise ImportError(f"lib{library}.so.13: cannot open shared object file: No such file or directory")

    def allocate(self, shape, dtype):
        """Fresh memory holds NaN, -1 or true."""
        self.outside_capture("allocation")
        if self.allocations_left is not None:
            if self.allocations_left <= 0:
                raise OutOfMemoryError("Out of memory allocating 512 bytes")
            self.allocations_left -= 1
        nbytes = np.broadcast_to(np.zeros((), dtype), shape).nbytes
        memory = np.full(-(-max(nbytes, 1) // _GRANULE) * _GRANULE, 1 if np.dtype(dtype).kind == "b" else 255, np.uint8)
        start = memory.ctypes.data
        if start not in self._stops:
            bisect.insort(self._starts, start)
        self._stops[start] = start + nbytes, weakref.ref(memory)
        return np.ndarray(shape, dtype, memory)

    def check_inside(self, address, nbytes):
        """Raises unless these bytes lie within one allocation that is still alive."""
        for start in reversed(self._starts[: bisect.bisect(self._starts, address)]):
            stop, memory = self._stops[start]
            if memory() is not None:
                if address + nbytes <= stop:
                    return
                break
        raise RuntimeError("cudaErrorIllegalAddress")

    def submit(self, stream, kind, work):
        """Runs `work` now, or adds it to the graph that `stream` is capturing."""
        if self.capturing is not None and stream is self.capturing:
            stream.nodes.append((kind, work))
        else:
            self.count(kind)
            work()


DEVICE = Device()

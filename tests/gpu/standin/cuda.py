"""Streams, graphs and raw kernels. A kernel's source is compiled by g++ and runs with a fiber for each thread."""

import ctypes
import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gpu.standin.arrays import ndarray
from gpu.standin.device import DEVICE

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
_HERE = Path(__file__).parent
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
_CHECKS = "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow"
_FAULTS = {1: "only some threads of a block reached a barrier", 2: "a kernel did arithmetic that C leaves undefined"}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


def getDeviceCount():
    if DEVICE.status:
        raise CUDARuntimeError(DEVICE.status)
    return 1


def driverGetVersion():
    return DEVICE.driver


def getSupportedArchs():
    DEVICE.load("nvrtc")
    return 75, 80, 90, 120


class Device:
    compute_capability = property(lambda self: DEVICE.capability)


def is_memory_pinned(data):
    return any(low <= data < high for low, high in map(np.lib.array_utils.byte_bounds, DEVICE.shared))


def memcpyAsync(dst, src, size, kind, stream):
    """What comes to the host is there only once the stream has been waited for."""
    assert kind in (HOST_TO_DEVICE, DEVICE_TO_HOST) and stream == get_current_stream().ptr
    DEVICE.check_inside(dst if kind == HOST_TO_DEVICE else src, size)
    DEVICE.count("upload" if kind == HOST_TO_DEVICE else "download")
    if kind == HOST_TO_DEVICE:
        ctypes.memmove(dst, src, size)
    else:
        get_current_stream().downloads.append((dst, ctypes.string_at(src, size), size))


class UnownedMemory:
    def __init__(self, ptr, size, owner):
        DEVICE.check_inside(ptr, size)
        self._bytes = (ctypes.c_char * size).from_address(ptr)


class MemoryPointer:
    def __init__(self, mem, offset):
        self._place = mem._bytes, offset


class Graph:
    """It holds its work's addresses and numbers as they were at capture, and keeps no array alive."""

    def __init__(self, nodes):
        self._nodes = nodes

    def launch(self, stream=None):
        assert stream in (None, get_current_stream())
        DEVICE.count("graph")
        for kind, work in self._nodes:
            DEVICE.count(kind)
            work()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else len(STREAMS)
        self.downloads = []
        STREAMS.append(self)

    def __enter__(self):
        DEVICE.streams.append(self)
        return self

    def __exit__(self, *args):
        DEVICE.streams.pop()

    def begin_capture(self):
        if not self.ptr:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        DEVICE.count("capture")
        DEVICE.capturing, self.nodes = self, []

    def end_capture(self):
        assert DEVICE.capturing is self
        DEVICE.capturing = None
        return Graph(self.nodes)

    def synchronize(self):
        DEVICE.count("wait")
        while self.downloads:
            ctypes.memmove(*self.downloads.pop(0))


STREAMS = []
Stream(null=True)


def get_current_stream():
    return DEVICE.streams[-1] if DEVICE.streams else STREAMS[0]


def _build(source, *flags, mode=ctypes.RTLD_LOCAL):
    if sys.platform != "linux":
        pytest.skip("running CUDA source on the CPU needs Linux's fibers and linker")
    with tempfile.NamedTemporaryFile(suffix=f".{abs(hash(source))}.so") as file:
        command = ["g++", *_FLAGS, "-x", "c++", "-", *flags, "-o", file.name]
        try:
            done = subprocess.run(command, input=source, capture_output=True, text=True)
        except FileNotFoundError:
            pytest.skip("running CUDA source on the CPU needs g++")
        assert not done.returncode, done.stderr[:3000]
        return ctypes.CDLL(file.name, mode)


@functools.cache
def _runtime():
    return _build((_HERE / "runtime.cpp").read_text(), "-O1", mode=ctypes.RTLD_GLOBAL)


@functools.cache
def _library(code):
    _runtime()
    code = re.sub(r"(const float v\d+ = )(.*);", r"\1flushed(\2);", code)
    return _build((_HERE / "prelude.h").read_text() + code, "-O0", _CHECKS, "-nostdlib", "-Wl,-Bsymbolic")


class RawModule:
    def __init__(self, code=None, *, options=()):
        assert type(options) is tuple
        self._code = code

    def get_function(self, name):
        DEVICE.outside_capture("loading a kernel")
        getattr(_library(self._code), name)

        def kernel(grid, block, args):
            (blocks,), (threads,) = grid, block
            assert type(blocks) is int and 0 < blocks < 2**31 and 0 < threads <= 1024
            assert [type(x) for x in args] == [ndarray] * 2, "the runtime passes two pointers"
            spans = [(x.data.ptr, x.nbytes) for x in args]
            work = functools.partial(_run, self._code, name, blocks, threads, spans)
            DEVICE.submit(get_current_stream(), "kernel", work)

        return kernel


def _run(code, name, blocks, threads, spans):
    for span in spans:
        DEVICE.check_inside(*span)
    run_kernel(code, name, blocks, threads, [address for address, _ in spans])


def run_kernel(code, name, blocks, threads, addresses):
    function, pointers = getattr(_library(code), name), map(ctypes.c_void_p, addresses)
    if fault := _runtime().standin_launch(function, blocks, threads, DEVICE.backwards, *pointers):
        raise RuntimeError(_FAULTS[fault])

"""cuBLAS's C interface, as ctypes would reach it. Matrices are raw pointers, in column-major order."""

import ctypes
import functools

import numpy as np
from gpu.standin.cuda import STREAMS
from gpu.standin.device import DEVICE

_SUCCESS, _INVALID_VALUE, _TF32_MATH = 0, 7, 3


def _value(argument, kind):
    """ctypes passes a bare int as 32 bits, and would silently cut a pointer or a stride."""
    if kind is ctypes.c_int and type(argument) is int:
        assert -(2**31) <= argument < 2**31
        return argument
    assert type(argument) is kind, f"expected {kind.__name__}, but got {argument!r}"
    return argument.value


def _matrices(address, dtype, rows, columns, leading, apart, count):
    size = np.dtype(dtype).itemsize
    nbytes = size * ((count - 1) * apart + (columns - 1) * leading + rows)
    DEVICE.check_inside(address, nbytes)
    memory = (ctypes.c_char * nbytes).from_address(address)
    return np.ndarray((count, rows, columns), dtype, memory, 0, (apart * size, size, leading * size))


class Library:
    def __init__(self):
        self._stream, self._has_workspace, self._mode, self._warm = STREAMS[0], False, 0, set()

    def cublasCreate_v2(self, handle):
        DEVICE.outside_capture("cublasCreate")
        handle._obj.value = id(self)
        return _SUCCESS

    def cublasSetStream_v2(self, handle, stream):
        self._stream, self._has_workspace = STREAMS[_value(stream, ctypes.c_void_p) or 0], False
        return _SUCCESS

    def cublasSetWorkspace_v2(self, handle, workspace, nbytes):
        DEVICE.check_inside(_value(workspace, ctypes.c_void_p), _value(nbytes, ctypes.c_size_t))
        self._has_workspace = True
        return _SUCCESS

    def cublasSetMathMode(self, handle, mode):
        self._mode = _value(mode, ctypes.c_int)
        return _SUCCESS

    def _gemm(self, number, is_batched, handle, *arguments):
        assert _value(handle, ctypes.c_void_p) == id(self)
        given = iter(arguments)

        def take(kind=ctypes.c_int):
            return _value(next(given), kind)

        def matrix(rows, columns):
            address, leading, apart = take(ctypes.c_void_p), take(), take(ctypes.c_longlong) if is_batched else 0
            return address, number, rows, columns, leading, apart

        flip_a, flip_b, m, n, k = (take() for _ in range(5))
        alpha = _value(next(given)._obj, number)
        a, b = matrix(*((k, m) if flip_a else (m, k))), matrix(*((n, k) if flip_b else (k, n)))
        beta, c = _value(next(given)._obj, number), matrix(m, n)
        count = take() if is_batched else 1
        assert next(given, None) is None and {flip_a, flip_b} <= {0, 1}
        if any(leading < max(1, rows) for _, _, rows, _, leading, _ in (a, b, c)):
            return _INVALID_VALUE
        kind = (number, self._mode, flip_a, flip_b, m, n, k, count)
        if not self._has_workspace or kind not in self._warm:
            DEVICE.outside_capture("cuBLAS's set-up")
        self._warm.add(kind)
        rounds = self._mode == _TF32_MATH and number is ctypes.c_float

        def work():
            left, right, out = (_matrices(*x, count) for x in (a, b, c))
            assert not np.may_share_memory(out, left) and not np.may_share_memory(out, right)
            if rounds:
                left, right = ((x.view("u4") & 0xFFFFE000).view("f4") for x in (left, right))
            with np.errstate(all="ignore"):
                product = (left.mT if flip_a else left) @ (right.mT if flip_b else right)
                out[...] = alpha * product + (beta * out if beta else 0)

        DEVICE.submit(self._stream, "gemm", work)
        return _SUCCESS

    cublasSgemm_v2 = functools.partialmethod(_gemm, ctypes.c_float, False)
    cublasDgemm_v2 = functools.partialmethod(_gemm, ctypes.c_double, False)
    cublasSgemmStridedBatched = functools.partialmethod(_gemm, ctypes.c_float, True)
    cublasDgemmStridedBatched = functools.partialmethod(_gemm, ctypes.c_double, True)

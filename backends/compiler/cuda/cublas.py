"""Matrix products through cuBLAS itself, since CuPy's wrappers refuse to run while a graph is captured."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapegrad.backends.compiler.ir.kernels import Kernel

_WORKSPACE_BYTES = 32 << 20
_DEFAULT_MATH, _TF32_MATH = 0, 3
_LARGEST_INT = 2**31 - 1


class Layout(NamedTuple):
    """A stack of matrices as cuBLAS takes it."""

    transposed: bool  # whether its columns are contiguous, not its rows
    leading: int  # the distance between those
    apart: int  # the distance between matrices


def gemm_layout(kernel: Kernel, place: int) -> Layout | None:
    """The layout of A, B or C in a "matmul" kernel, or None if cuBLAS has no way to say it."""
    axes = [(-3, -1), (-1, -2), (-3, -2)][place]
    strides = kernel.accesses[place].strides
    (rows, columns), (row, column) = ([values[axis] for axis in axes] for values in (kernel.shape, strides))
    batch = list(zip(kernel.shape[:-3], strides))
    apart = batch[-1][1] if batch else 0
    if apart < 0 or any(outer != length * inner for (_, outer), (length, inner) in zip(batch, batch[1:])):  # noqa: RUF007
        return None
    if column == 1 and columns <= row <= _LARGEST_INT:
        return Layout(False, row, apart)
    return Layout(True, column, apart) if row == 1 and rows <= column <= _LARGEST_INT else None


def load_library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


class Blas:
    """A cuBLAS handle of our own, tied to one stream."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        self._library, self._handle = load_library(), ctypes.c_void_p()
        self._check("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetStream_v2", ctypes.c_void_p(stream.ptr))
        # After the stream, which resets it. Without one, cuBLAS would allocate during a capture.
        self._workspace = cupy.empty(_WORKSPACE_BYTES, "uint8")
        self._call(
            "cublasSetWorkspace_v2", ctypes.c_void_p(self._workspace.data.ptr), ctypes.c_size_t(_WORKSPACE_BYTES)
        )

    def _check(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise RuntimeError(f"{name} failed with cuBLAS status {status}")

    def _call(self, name: str, *arguments: Any) -> None:
        self._check(name, self._handle, *arguments)

    def multiply(self, kernel: Kernel, addresses: Sequence[int], tf32: bool) -> None:
        """Queues C = A B. cuBLAS counts in columns, so it is asked for Cᵀ = Bᵀ Aᵀ."""
        buffer, (rows, columns, inner) = kernel.accesses[0].buffer, kernel.shape[-3:]
        a, b, c = (gemm_layout(kernel, place) for place in range(3))
        assert buffer and a and b and c
        count = kernel.points // (rows * columns * inner)
        letter, number = ("S", ctypes.c_float) if buffer.dtype.itemsize == 4 else ("D", ctypes.c_double)

        def matrix(layout: Layout, address: int) -> list[Any]:
            return [ctypes.c_void_p(address), layout.leading, *[ctypes.c_longlong(layout.apart)] * (count > 1)]

        self._call("cublasSetMathMode", _TF32_MATH if tf32 else _DEFAULT_MATH)
        self._call(
            f"cublas{letter}gemmStridedBatched" if count > 1 else f"cublas{letter}gemm_v2",
            *(int(b.transposed), int(a.transposed), columns, rows, inner),
            *(ctypes.byref(number(1)), *matrix(b, addresses[1]), *matrix(a, addresses[0])),
            *(ctypes.byref(number(0)), *matrix(c, addresses[2]), *[count] * (count > 1)),
        )

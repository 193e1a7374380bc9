"""Finds out whether CuPy can run on this machine, and if not, what the user can do about it."""

from __future__ import annotations

from types import ModuleType

_INSTALL = 'pip install "cupy-cuda13x[ctk]" (or cupy-cuda12x, if nvidia-smi shows CUDA 12)'
_NO_DRIVER, _NO_DEVICE = 35, 100  # CUDA's error codes


def gpu_problem() -> str | None:
    """Why the GPU cannot be used, with the remedy, or None if it can."""
    try:
        import cupy
    except Exception as error:
        is_absent = isinstance(error, ImportError) and error.name == "cupy"
        return f"CuPy {'is not installed' if is_absent else f'does not load ({error})'}; run {_INSTALL}"
    try:
        if problem := _driver_problem(cupy) or _card_problem(cupy):
            return problem
        _try_the_libraries(cupy)
    except MemoryError:
        return "its memory is full; nvidia-smi shows which programs hold it"
    except Exception as error:  # each library fails in its own way
        first_line = str(error).strip().partition("\n")[0]
        return f"CuPy cannot use the CUDA toolkit ({first_line}); run {_INSTALL}"
    return None


def _driver_problem(cupy: ModuleType) -> str | None:
    runtime = cupy.cuda.runtime
    try:
        status = 0 if runtime.getDeviceCount() else _NO_DEVICE
    except runtime.CUDARuntimeError as error:
        status = error.status
    if status == _NO_DRIVER and runtime.driverGetVersion() == 0:
        return f"there is no NVIDIA driver; install one, check it with nvidia-smi, then {_INSTALL}"
    if status == _NO_DRIVER:
        return f"the NVIDIA driver is older than this CuPy needs; update it, or {_INSTALL}"
    if status == _NO_DEVICE:
        return "the driver finds no device; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    return f"CUDA does not start (error {status}); check nvidia-smi, then {_INSTALL}" if status else None


def _card_problem(cupy: ModuleType) -> str | None:
    card, oldest = int(cupy.cuda.Device().compute_capability), min(cupy.cuda.nvrtc.getSupportedArchs())
    if card >= oldest:
        return None
    return (
        f"the card has compute capability {card / 10}, and this CuPy's compiler needs {oldest / 10}; "
        'for cards from 5.0 on, uninstall CuPy and run pip install "cupy-cuda12x[ctk]"'
    )


def _try_the_libraries(cupy: ModuleType) -> None:
    """CuPy loads its compiler, headers, cuBLAS and cuSOLVER on first use, so only using them shows a missing one."""
    matrix = cupy.full((2, 2), 1.0) + 1
    cupy.linalg.qr(cupy.matmul(matrix, matrix))[1].sum().get()

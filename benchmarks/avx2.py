"""Holds the engines to AVX2, as on most laptops, when the processor has AVX-512 too."""

from __future__ import annotations

import os
import re

UNHELD = ("ONNX Runtime", "older JAX")
"""These engines have no setting for it."""


def hold_peers() -> None:
    """For the processes that start from now on, since the libraries read these when they load."""
    os.environ.update(
        ATEN_CPU_CAPABILITY="avx2",
        ONEDNN_MAX_CPU_ISA="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
        OPENBLAS_CORETYPE="Haswell",
        NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR",
        XLA_FLAGS="--xla_cpu_max_isa=AVX2",
    )


def hold_tapegrad() -> None:
    """For this process, before it compiles anything. It then sees a processor that lacks AVX-512."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if re.match("avx512|avx10|evex", name)})
    llvm.get_host_cpu_features = lambda: features

"""The processor that code is generated for, and the LLVM calls that produce the code."""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import numpy as np


@dataclass(frozen=True)
class Target:
    """A processor, by LLVM's names for it. `features` reads like "+avx2,+fma,-avx512f"."""

    triple: str
    cpu: str
    features: str = field(repr=False)

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @functools.cached_property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    def lanes(self, dtype: np.dtype[Any]) -> int:
        """How many elements of `dtype` fill a vector register."""
        return self.vector_bytes // dtype.itemsize

    def machine(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=self.features, opt=1, jit=True
        )


@functools.cache
def host() -> Target:
    """The processor that this process runs on."""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class Library:
    """LLVM IR compiled into this process. The code is freed with this object.

    Only LLVM's back end runs. The generators write loops that are already vectorised and
    hoisted, so the optimizer would add compile time and little else.
    """

    def __init__(self, source: str, target: Target) -> None:
        # A context of its own, or LLVM would keep every constant it ever saw.
        context = llvm.create_context()
        module = llvm.parse_assembly(source, context)
        module.triple = target.triple
        self._engine = llvm.create_mcjit_compiler(module, target.machine())
        self._engine.finalize_object()
        weakref.finalize(self, _close, self._engine, context).atexit = False

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _close(engine: Any, context: Any) -> None:
    engine.close()  # first, since its module lives in the context
    context.close()

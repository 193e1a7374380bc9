"""The processor that code is generated for, and the LLVM calls that produce the code."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.cpu import disk_cache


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


_generator = functools.cache(Target.machine)  # one that has generated code holds most of a megabyte of tables
_LOADER_BYTES = 48 << 10


def declaration(symbol: str) -> str:
    """The IR for a symbol that `Library` will give an address."""
    return f"@{symbol} = external global [0 x i8]"


class Library:
    """LLVM IR compiled into this process. The code, which takes about `nbytes`, is freed with this object.

    `symbols` has the name that stands in the source for each address.

    Only LLVM's back end runs. The generators write loops that are already vectorised and
    hoisted, so the optimizer would add compile time and little else.
    """

    def __init__(self, source: str, target: Target, symbols: Mapping[int, str]) -> None:
        with state_lock:  # a fork must wait, or its child would find LLVM locked for good
            code = _kept_or_compiled(source, target)
            # The engine only links. It finishes when it is asked for a function, whereas `finalize_object` would
            # first compile these declarations, which takes longer than all the rest.
            declarations = llvm.parse_assembly("\n".join(map(declaration, symbols.values())))
            declarations.triple = target.triple
            self._engine = llvm.create_mcjit_compiler(declarations, Target(target.triple, "", "").machine())
            for address, name in symbols.items():
                self._engine.add_global_mapping(declarations.get_global_variable(name), address)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self.nbytes = _LOADER_BYTES + 2 * len(code)  # the file, and what is loaded from it
        weakref.finalize(self, self._engine.close).atexit = False

    def address(self, name: str) -> int:
        with state_lock:
            return int(self._engine.get_function_address(name))


def _kept_or_compiled(source: str, target: Target) -> bytes:
    if (toolchain := _toolchain()) is None:
        return _object_code(source, target)
    key = disk_cache.key_of(toolchain, target.triple, target.cpu, target.features, source)
    if (code := disk_cache.load(key)) is None:
        disk_cache.store(key, code := _object_code(source, target))
    return code


@functools.cache
def _toolchain() -> str | None:
    """What else decides the machine code: the build of LLVM, and this file, which has all that we ask of it."""
    try:
        with open(__file__, "rb") as file:
            settings = file.read()
    except OSError:  # as in a frozen program
        return None
    return disk_cache.key_of(llvmlite.__version__, llvm.llvm_version_info, llvm.package_format, settings)


def _object_code(source: str, target: Target) -> bytes:
    # A context of its own, or LLVM would keep every constant it ever saw.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        generator = _generator(target)
        module.triple, module.data_layout = target.triple, str(generator.target_data)
        return generator.emit_object(module)

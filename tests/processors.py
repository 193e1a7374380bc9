"""The processors that generated code is tested for: those whose code runs here, and those that it only compiles for."""

import llvmlite.binding as llvm
import pytest

from tapegrad.backends.compiler.cpu.target import Target, host

_AVX2 = "haswell", "+avx,+avx2,+fma"

TARGETS = {"host": host()}
if host().triple.startswith("x86_64"):
    TARGETS["sse2"] = Target(host().triple, "x86-64", "")
    if host().has("avx512f"):
        TARGETS["avx2"] = Target(host().triple, *_AVX2)

OTHERS = [
    Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
    Target("x86_64-unknown-linux-gnu", *_AVX2),
    Target("x86_64-unknown-linux-gnu", "x86-64", ""),
]
every_other_processor = pytest.mark.parametrize("other", OTHERS, ids=lambda other: other.cpu)


def assembly(module):
    """Raises unless the module is valid."""
    parsed = llvm.parse_assembly(str(module))
    parsed.triple = module.target.triple
    parsed.verify()
    return module.target.machine().emit_assembly(parsed)

"""Hands a plan to the code generator for a device, which loads only when it is needed."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from tapegrad.backends.compiler.plan import Plan


def compile_plan(plan: Plan, device: str, volatile: Container[int] = ()) -> Any:
    """An `Executable`. The `volatile` slots hold another array on each call."""
    if device == "cuda":
        from tapegrad.backends.compiler.cuda import executable as cuda

        return cuda.Executable(plan, volatile)
    from tapegrad.backends.compiler.cpu import executable as cpu

    return cpu.Executable(plan)

"""The primitives that the CPU computes by externs, where the GPU calls NumPy."""

from __future__ import annotations

from tapegrad.backends.compiler.lowering.walker import Rule

CPU_RULES: dict[str, Rule] = {}

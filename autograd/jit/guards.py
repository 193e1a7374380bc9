"""Writes the guards that can be known only once a trace has ended: those on the state and hooks that it met."""

from __future__ import annotations

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.reach import Reach
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.hooks import HOOKED
from tapegrad.backends.compiler.ir.symbols import TraceError


def guard_state(trace: Trace, reach: Reach) -> None:
    script, library = trace.script, Reach(reach.snapshot)
    for holder, name in trace.library_state:
        path = f"{type(holder).__name__}.{name}"
        library.escape(library.attribute(holder, name, path), path)
    library.finish()
    reach.snapshot.write_guards()
    # The program checks the shapes of its own inputs, but Python code may have asked for another tensor's.
    for key, (tensor, path) in reach.tensors.items():
        if key not in trace.sources and tensor._base is None:
            data = script.let(f"{script.constant(tensor)}._data")
            condition = f"{data}.shape == {tensor.shape} and {data}.dtype == {script.constant(tensor.dtype)}"
            script.guard(condition, f"the shape or dtype of `{path}`")


def _has_hooks(*tensors: Tensor) -> bool:
    return any(hooks_of(x._entry) for x in tensors if x._entry and x._entry.op is None)


def guard_hooks(trace: Trace) -> None:
    script, sources = trace.script, trace.sources.values()
    if _has_hooks(*(x.original for x in sources), *(x.stand_in for x in sources)):
        raise TraceError("a leaf tensor has a hook, which compiled code would not call; remove it, or run without jit")
    tensors = ", ".join(x.variable for x in sources)
    script.guard(f"not {script.constant(HOOKED)} or not {script.constant(_has_hooks)}({tensors})", "a hook")

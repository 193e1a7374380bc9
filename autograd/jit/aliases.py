"""Guards against tensors that are the same object, or views of one, on some calls but not on others."""

from __future__ import annotations

from collections import Counter

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.jit.trace import Source
from tapegrad.autograd.recording.views import root
from tapegrad.backends.compiler.ir.symbols import TraceError


def _overlap(tensors: list[Tensor], written: list[bool]) -> bool:
    """Whether a tensor that is written is a view of the same base as another."""
    roots = [id(root(x)) for x in tensors]
    if len(set(roots)) == len(roots):
        return False
    counts = Counter(roots)
    return any(is_written and counts[place] > 1 for place, is_written in zip(roots, written))


def guard_aliases(script: Script, sources: list[Source]) -> None:
    """The trace holds only for calls whose tensors are related to each other as this call's were."""
    cause = "which arguments share memory"
    passed = [source.variable for source in sources if not source.is_captured]
    captured = frozenset(source.original for source in sources if source.is_captured)
    for variable in passed if captured else ():
        script.guard(f"{variable} not in {script.constant(captured)}", cause)
    if len(passed) > 1:
        distinct = f"len({{{', '.join(f'id({x})' for x in passed)}}}) == {len(passed)}"
        script.guard(" is not ".join(passed) if len(passed) == 2 else distinct, cause)

    written = [source.is_written for source in sources]
    if _overlap([source.original for source in sources], written):
        raise TraceError("it writes to a tensor while another view of it is passed in; pass the base, or a .copy()")
    if any(is_written and not source.is_captured for source, is_written in zip(sources, written)):
        everything = ", ".join(source.variable for source in sources)
        script.guard(f"not {script.constant(_overlap)}([{everything}], {script.constant(written)})", cause)
    elif any(written):
        bases = script.constant(frozenset(id(root(x.original)) for x in sources if x.is_written))
        for variable in passed:
            script.guard(f"{variable}._base is None or id({script.constant(root)}({variable})) not in {bases}", cause)

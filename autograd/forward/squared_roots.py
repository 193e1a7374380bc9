"""Takes `abs(x) ** 2`, a squared norm and their like in one step, so that their second derivatives are right at 0.

The root has a kink there, and its tangent of 0 has lost the direction. Its gradient rule can make up for that, but only
if it sees the square's rule run before it (see `ops/squares.py`). So the ops from the one to the other are transposed
together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.control.inner_tape import pulled_back
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.recording.joint import JointOp, Take

_ROOTS = ("absolute", "distances", "hypot", "norm", "std")
_SCALINGS = {"astype": 1, "divide": 1, "negative": 1, "reshape": 1, "multiply": 2}  # how many operands may be the root
_MOST_SCALINGS = 3


def scaled_roots(entries: Sequence[Entry]) -> dict[Entry | None, int]:
    """Those that are a root or a multiple of one, each with the number of ops since the root."""
    found: dict[Entry | None, int] = {}
    for entry in entries:
        name = entry.op.name if entry.op else ""
        if name in _ROOTS:
            found[entry] = 0
        elif found and name in _SCALINGS:
            steps = [found[x] for x in entry.parents[: _SCALINGS[name]] if x in found]
            if len(steps) == 1 and steps[0] < _MOST_SCALINGS:
                found[entry] = steps[0] + 1
    return found


def squares_in(entries: Sequence[Entry]) -> dict[Entry, Entry]:
    """For each square of a root, an entry that has the same result and starts from the root's operands."""
    roots = scaled_roots(entries)
    return {x: _in_one_step(x, roots) for x in entries if roots and _is_square(x, roots)}


def _is_square(entry: Entry, roots: dict[Entry | None, int]) -> bool:
    name = entry.op.name if entry.op else ""
    if name == "power" and entry.parents[0] in roots:
        return not isinstance(exponent := entry.args[1], (int, float)) or exponent > 1
    return name in ("square", "multiply") and all(x in roots for x in entry.parents)


def _in_one_step(square: Entry, roots: dict[Entry | None, int]) -> Entry:
    inside = [square]
    for entry in inside:
        if roots.get(entry) != 0:
            inside += [x for x in dict.fromkeys(entry.parents) if x and x in roots and x not in inside]
    inside.sort(key=lambda entry: entry.number)
    starts = list(dict.fromkeys(x for entry in inside for x in entry.parents if x and x not in inside))
    step = new_entry(square.shape, square.dtype, _Stretch(inside, len(starts)), starts)
    step.number = inside[0].number
    step.attached = square.attached
    return step


class _Stretch(JointOp):
    """A stretch of the tape, whose last entry is its result."""

    def __init__(self, entries: list[Entry], operands: int) -> None:
        super().__init__("squared root", operands, 1, entries)

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        starts: list[Any] = [entry.parents[i] for i in wanted]
        found = pulled_back([(self.inner_entries[-1], gradients[0])], starts, self.inner_entries)
        return {i: share for i, share in zip(wanted, found) if share is not None}

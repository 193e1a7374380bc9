"""Reverse-mode differentiation: replays the tape, newest entry first.

An entry is newer than all that it was computed from. So by the time it is reached, every branch that
used its result has added its share, and its gradient is complete.
"""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import numpy as np

from tapegrad.autograd.core.entry import RELEASED, WALKED, Entry
from tapegrad.autograd.core.fast_paths import ScalarEntry, replay_run
from tapegrad.autograd.core.op import Kind
from tapegrad.autograd.recording import anomalies
from tapegrad.autograd.recording.hooks import HOOKED
from tapegrad.autograd.recording.masks import Partial, add_selected, fit
from tapegrad.autograd.recording.usage import QUESTIONS, answer_questions
from tapegrad.backends.arrays.batches import BATCHING, batched
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.eager.dispatch import fused

_SELECTION = Kind.SELECTION


@np.errstate(all="ignore")  # rules also run on elements that the user's `where` left out
def replay(
    xp: Any,
    seeds: dict[Entry, Array],
    deliver: Callable[[Entry, Array], None],
    release: bool,
    only: set[Entry] | None = None,
) -> None:
    """Sends the gradients in `seeds` back, and calls `deliver(entry, gradient)` as each is complete.

    Rules compute with the namespace `xp`. If `only` is given, gradients go to no other entries.
    Leaves are delivered last, so a pass that fails adds nothing to any of them.
    """
    if QUESTIONS[xp.records]:
        answer_questions(seeds, xp.records, only)
    totals, checks = dict(seeds), anomalies.is_on()
    is_plain = only is None and not checks and not HOOKED
    queue: list[tuple[int, Entry]] = []
    for entry in seeds:
        if entry.op:
            heappush(queue, (-entry.number, entry))
    while queue:
        entry = heappop(queue)[1]
        gradient, selected, op = totals.pop(entry), None, entry.op
        assert op is not None
        if is_plain and isinstance(entry, ScalarEntry) and replay_run(entry, gradient, queue, totals, release):
            continue  # that was this same loop, unrolled for a run of scalars or of small arrays
        if type(gradient) is Partial:
            gradient, selected = gradient.value, gradient.selected
        if HOOKED and getattr(entry, "hooks", None):
            gradient, selected = _through_hooks(xp, entry, gradient), None
        deliver(entry, gradient)

        if only is not None and only.isdisjoint(entry.parents):
            continue
        if entry.state == RELEASED:
            raise entry.refusal()
        if DEVICE_ARRAYS or BATCHING:
            plain = namespace_of(gradient._data if xp.records else gradient)
            plain = batched(plain) if getattr(entry, "levels", ()) else plain
            xp = type(xp)(plain) if xp.records else plain
        out, args = xp.recall(entry) if xp.records else (entry.out, entry.args)
        is_large = xp is NUMPY and gradient.size >= op.least_fused
        for parent, rule in zip(entry.parents, op.rules):
            if parent is None or rule is None or (only is not None and parent not in only):
                continue
            total = totals.get(parent)
            if total is None and parent.op:
                heappush(queue, (-parent.number, parent))
            share = fused(rule, (gradient, out, *args), op.row_axes) if is_large else rule(xp, gradient, out, *args)
            if selected is None and op.kind is not _SELECTION:
                if share.shape != parent.shape or share.dtype is not parent.dtype or BATCHING:
                    share = fit(xp, share, parent)
                totals[parent] = share if total is None else total + share
            else:
                totals[parent] = add_selected(xp, total, share, selected, entry, rule, parent)
            if checks:
                anomalies.check_share(entry, gradient, total, totals[parent])
        share = total = None  # so that the totals alone hold these arrays, and may be changed in place
        if release:
            entry.state = WALKED
            if entry.holds_arrays:
                entry.release()

    if HOOKED:
        totals = {
            leaf: _through_hooks(xp, leaf, total.value if type(total) is Partial else total)
            for leaf, total in totals.items()
        }
    for leaf, total in totals.items():
        deliver(leaf, total.value if type(total) is Partial else total)


def _through_hooks(xp: Any, entry: Entry, gradient: Array) -> Array:
    for hook in list(getattr(entry, "hooks", {}).values()):
        gradient = hook(gradient, xp.records)
    return gradient

"""Reverse-mode differentiation: replays the tape, newest entry first.

An entry is newer than all that it was computed from. So by the time it is reached, every branch that
used its result has added its share, and its gradient is complete.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import float64

from tapegrad.autograd.core.broadcasting import unbroadcast
from tapegrad.autograd.core.context import RECORDING
from tapegrad.autograd.core.entry import RELEASED, WALKED, Entry
from tapegrad.autograd.core.grads import add_to_leaf, keep_gradient, seed_for
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.backward_seam import Seam, look_ahead
from tapegrad.autograd.recording.paths import Path
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def backward(
    self: Tensor, gradient: ArrayLike | None = None, retain_graph: bool = False, create_graph: bool = False
) -> None:
    """Computes the gradient of this tensor with respect to all that it was computed from.

    A tensor of several elements needs `gradient`, of its shape, to weight them. The arrays that
    the tape saved are freed unless `retain_graph` is set. With `create_graph`, the backward pass
    is itself recorded, so that the gradients can be differentiated.
    """
    if create_graph and not RECORDING.get():
        with Setting(RECORDING, True):
            return backward(self, gradient, retain_graph, create_graph)
    entry, seed = seed_for("backward", self, gradient, create_graph)
    leaves = replay({entry: seed}, release=not (retain_graph or create_graph))
    for leaf, total in leaves.items():  # they come last, so a pass that fails adds nothing to any of them
        add_to_leaf(leaf, total)


@np.errstate(all="ignore")  # rules also run on elements that the user's `where` left out
def replay(seeds: dict[Entry, Array], release: bool, path: Path | None = None) -> dict[Entry, Array]:
    """Sends the gradients in `seeds` back along the tape, and returns those of the leaves.

    `release` frees each entry's arrays after its turn. A `path` skips the entries that lead to no wanted gradient.
    The plain case is a NumPy gradient, for an entry with nothing attached. The `Seam` helps with any other.
    """
    seam, plain_types = Seam(), look_ahead(seeds, path)
    totals = dict(seeds)
    queue: list[tuple[int, Entry]] = []  # a heap, with the newest in front
    for entry in seeds:
        if entry.op:
            heappush(queue, (-entry.number, entry))
    while queue:
        # 1. Take the newest entry. Its gradient is complete.
        entry = heappop(queue)[1]
        gradient, parents = totals.pop(entry), entry.parents
        op: Any = entry.op
        is_plain = type(gradient) in plain_types and entry.attached is None and not op.selects
        if not is_plain:
            gradient = seam.arrive(entry, gradient, path)
        if path is None:
            keep_gradient(entry, gradient)
        elif not (parents := path.visit(entry, gradient)):
            continue
        if entry.state == RELEASED:
            raise entry.refusal()

        # 2. Ask each operand's rule for its share, and add that to the operand's total.
        if is_plain:
            xp, out, args = NUMPY, entry.out, entry.args
            rules = op.whole_rules if entry.shape and gradient.size >= op.least_fused else op.rules
        else:
            rules, parents, xp, gradient, out, args = seam.rules(entry, gradient, parents, totals)
        for i in op.places:
            if op.has_rule[i] and (parent := parents[i]):
                share = rules[i](xp, gradient, out, *args)
                is_first = parent not in totals
                if is_plain:
                    if type(share) is float64 and parent.dtype is FLOAT64:
                        pass  # one number, so nothing was broadcast
                    elif share.shape != parent.shape or share.dtype is not parent.dtype:
                        share = unbroadcast(xp, share, parent)
                    totals[parent] = share if is_first else totals[parent] + share
                else:
                    totals[parent] = seam.add(totals.get(parent), share, entry, i)
                if is_first and parent.op:  # a leaf has no rules, so it is never queued
                    heappush(queue, (-parent.number, parent))

        # 3. Let go of what is no longer needed.
        share = None  # a later rule may change a total in place, but only if nothing else holds it
        if release:
            entry.state = WALKED
            if entry.holds_arrays:
                entry.release()
    for leaf, total in totals.items():  # every other entry has been taken out
        if type(total) not in plain_types or leaf.attached:
            totals[leaf] = seam.arrive(leaf, total, path)
    return totals

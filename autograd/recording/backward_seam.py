"""The backward pass's seam: what it does for an entry that is not plain.

Hooks, masks, checkpoints, batches, devices, traces, higher derivatives and `detect_anomaly` all attach here.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.broadcasting import unbroadcast
from tapegrad.autograd.core.context import current_context, current_trace
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.grads import is_one_gradient
from tapegrad.autograd.core.op import Rule
from tapegrad.autograd.core.several import Gradients
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording import anomalies
from tapegrad.autograd.recording.attachments import restore
from tapegrad.autograd.recording.batching import JOIN, sum_over_examples
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.joint import JointOp, expecting_no_nan
from tapegrad.autograd.recording.masks import Partial, add_selected, add_totals
from tapegrad.autograd.recording.paths import Path
from tapegrad.autograd.recording.shared_weights import summing_examples
from tapegrad.autograd.recording.usage import ANY_SEED, QUESTIONS, answer_questions
from tapegrad.backends.arrays.batches import batched
from tapegrad.backends.arrays.dtypes import NUMPY_TYPES, Array
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of


def look_ahead(seeds: dict[Entry, Array], path: Path | None) -> frozenset[type]:
    """Starts a pass, and returns the types of gradient that need not take the seam."""
    if QUESTIONS[False] or QUESTIONS[True]:
        first = next(iter(seeds.values()), None)
        records = isinstance(first.value if type(first) is Partial else first, Tensor)
        seeds = dict.fromkeys(seeds, ANY_SEED) if path and path.is_inner else seeds
        answer_questions(seeds, records, path.entries if path else None)
    return frozenset() if anomalies.witness in current_context().witnesses else NUMPY_TYPES


class Seam:
    """For each entry that is not plain, `replay` calls `arrive`, then `rules`, and then `add` for each share."""

    __slots__ = ("__weakref__", "_checked", "_selected", "_xp")
    _selected: Array  # the mask of the gradient that arrived last, or None if all of it is in use
    _checked: Any  # that gradient, under `detect_anomaly`

    def arrive(self, entry: Entry, total: Any, path: Path | None) -> Array:
        """The entry's gradient, from the total of its shares."""
        gradient, self._selected = total, None  # once the last mask is let go of, it may be changed in place
        if follower := current_context().follower:
            follower.wait_for(self, 0)  # a pass that is recorded makes entries, which would set it going
        if type(total) is Partial:
            gradient, self._selected = total.value, total.selected
        if entry.attached and (hooks := entry.attached.hooks):
            for hook in list(hooks.values()):
                gradient, self._selected = hook(gradient), None
        if path is not None and path.is_inner:
            path.masks[entry] = self._selected
        elif (
            (entry.op is None or (path and entry in path.found))
            and (trace := current_trace())
            and trace.care.is_lacking
        ):
            gradient = expecting_no_nan(gradient)
        return gradient

    def rules(
        self, entry: Entry, gradient: Any, parents: Sequence[Entry | None], totals: dict[Entry, Any]
    ) -> tuple[Sequence[Rule | None], Sequence[Entry | None], Any, Any, Any, Sequence[Any]]:
        """The entry's rules, the parents that get a share, and the `xp`, gradient, result and arguments for them."""
        op: Any = entry.op
        if isinstance(op, JointOp):
            self._checked = (
                getattr(gradient, "each", None) if anomalies.witness in current_context().witnesses else None
            )
            return *op.as_rules(entry, gradient, parents, totals), None, None, None, ()
        sample = gradient
        if type(gradient) is Gradients:
            gradient = gradient.each
            sample = min((x for x in gradient if x is not None), key=is_one_gradient)  # a batch, if any of them is
        records = isinstance(sample, Tensor)
        xp = namespace_of(sample._data if records else sample)
        if entry.attached:
            restore(entry)
            xp = batched(xp) if entry.attached.levels or op is JOIN else xp
        self._checked = gradient if anomalies.witness in current_context().witnesses else None
        if records:
            xp = self._xp = TensorNamespace.over(xp)
            out, args = xp.recall(entry)
            return self._among_examples(op.rules, entry), parents, xp, gradient, out, args
        self._xp, out, args = xp, entry.out, entry.args
        if entry.attached and entry.attached.recipe:
            entry.attached.recipe.drop(entry)  # even if the graph is retained, as it is by `tg.grad`
        is_small = xp is NUMPY and sample.size < op.least_fused
        return self._among_examples(op.rules if is_small else op.whole_rules, entry), parents, xp, gradient, out, args

    def _among_examples(self, rules: Sequence[Rule | None], entry: Entry) -> Sequence[Rule | None]:
        is_batch = entry.attached and entry.attached.levels
        return summing_examples(rules, entry) if is_batch and self._selected is None else rules

    def add(self, total: Any, share: Any, entry: Entry, place: int) -> Any:
        """`total + share` for the operand at `place`. A total of None is 0."""
        op: Any = entry.op
        parent = entry.parents[place]
        assert parent is not None
        if type(share) is Gradients:
            if self._selected is not None and isinstance(parent.op, JointOp):
                share = Gradients(tuple([x if x is None else Partial(x, self._selected) for x in share.each]))
            return share if total is None else total + share
        if isinstance(op, JointOp):
            new = add_totals(total, share)
        elif op.selects or self._selected is not None:
            new = add_selected(self._xp, total, share, self._selected, entry, op.rules[place], parent)
        else:
            share = sum_over_examples(self._xp, share, parent)
            if len(share.shape) != len(parent.shape) or share.shape != parent.shape or share.dtype is not parent.dtype:
                share = unbroadcast(self._xp, share, parent)
            new = share if total is None else total + share
        if self._checked is not None:
            anomalies.check_share(entry, self._checked, total, new)
        return new

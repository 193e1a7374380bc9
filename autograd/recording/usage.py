"""Which elements of a result a backward pass uses, for rules that have no slope for some of them.

A gradient of 0 does not show that an element is unused. In V diag(log w) Vᵀ at the identity, the eigenvectors V get
zeros, and yet they decide the answer. An element is unused only if its gradient would be 0 at every point nearby:
no index selects it, or it is multiplied by a 0 that stays one. That is read from the ops that follow it on the tape,
before the pass frees them.

A mask of None stands for all elements. It is the safe answer, and the one for any op that is not understood here.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Iterable
from threading import get_ident
from typing import Any

from tapegrad.autograd.core.entry import RELEASED, Entry, history
from tapegrad.autograd.core.op import Kind
from tapegrad.autograd.recording.attachments import hooks_of, restore
from tapegrad.autograd.recording.masks import add_share
from tapegrad.backends.arrays.batches import batched
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.switch import namespace_of

_REACH = 10  # ops: so that a whole network after a decomposition is not gone through twice
_PRODUCTS = ("multiply", "matmul")
_SUMS = ("sum", "mean")
CHOICES = ("maximum", "minimum", "relu", "max", "min")  # their rules give 0 to what was not chosen
_MOVES = (Kind.VIEW, Kind.SELECTION)

QUESTIONS: dict[bool, set[weakref.ref[Question]]] = {False: set(), True: set()}
"""By whether a backward pass is recorded, those that it must answer. While there are none, it does not look ahead."""

ANY_SEED = object()
"""Stands for a seed that a larger pass has computed, whose zeros therefore say nothing."""


class Question:
    """A setting of an op whose rule needs to know which elements of its result are used."""

    __slots__ = ("__weakref__", "answers", "in_plain_passes", "number", "xp")

    def __init__(self) -> None:
        self.answers: dict[int, Array] = {}  # by thread

    def ask(self, entry: Entry, data: Array, in_plain_passes: bool) -> None:
        """`entry` and `data` are the result's. Unless `in_plain_passes`, only the passes that are recorded answer."""
        self.number, self.xp, self.in_plain_passes = entry.number, namespace_of(data), in_plain_passes
        for records in (True, False) if self.in_plain_passes else (True,):
            QUESTIONS[records].add(weakref.ref(self, QUESTIONS[records].discard))

    def used(self) -> Array:
        """The mask for the pass that is running."""
        return self.answers.pop(get_ident(), None)


def answer_questions(seeds: dict[Entry, Any], records: bool, only: set[Entry] | None) -> None:
    """Looks ahead for a backward pass that starts from the gradients in `seeds`."""
    alive = filter(None, [reference() for reference in tuple(QUESTIONS[records])])
    asked = {question.number: question for question in alive}
    if not asked:
        return
    entries = history(seeds, since=min(asked))
    users = defaultdict(list)
    for entry in entries:
        for i in _operands(entry):
            users[entry.parents[i]].append((entry, i))
    for entry in entries:
        if (question := asked.get(entry.number)) and (only is None or not only.isdisjoint(entry.parents)):
            xp = batched(question.xp)  # any op within reach may have saved a batch, even an older one
            question.answers[get_ident()] = _Survey(xp, seeds, users, entry).used(entry)


def _operands(entry: Entry) -> Iterable[int]:
    """The positions of those that get a gradient."""
    return [i for i, parent in enumerate(entry.parents) if parent and entry.op and entry.op.rules[i]]


class _Survey:
    """The masks of the entries that are within reach of `source`."""

    def __init__(self, xp: Namespace, seeds: dict[Entry, Any], users: dict[Any, list[tuple[Any, int]]], source: Entry):
        self.xp, self.seeds, self.users = xp, seeds, users
        self._used: dict[Entry, Array] = {}
        self._varying: dict[Entry, Array] = {}
        near = newest = {source}
        for _ in range(_REACH):  # `to` leads to another device
            newest = {user for entry in newest for user, _ in users[entry] if user.op.name != "to"} - near
            near |= newest
        for entry in sorted(near, key=lambda entry: -entry.number):
            self._used[entry] = self._find_used(entry)

    def used(self, entry: Entry) -> Array:
        return self._used.get(entry)

    def _find_used(self, entry: Entry) -> Array:
        total = None
        if hooks_of(entry):
            return None
        if (seed := self.seeds.get(entry)) is not None:
            if seed is ANY_SEED or getattr(seed, "requires_grad", False) or not entry.shape:
                return None
            total = getattr(seed, "_data", seed) != 0
        for user, i in self.users[entry]:
            if user.state == RELEASED or (share := self._used_by(user, i)) is None:
                return None
            total = add_share(self.xp, total, False, share, entry, BOOL)
        return total

    def _used_by(self, user: Entry, i: int) -> Any:
        """The share of one op in the mask of its operand. Where it can, the op's own rule moves the mask."""
        restore(user)
        xp, used, op, operand = self.xp, self.used(user), user.op, user.parents[i]
        assert op is not None and operand is not None
        rule: Any = op.rules[i]
        if op.kind is Kind.SELECTION or (op.kind is Kind.VIEW and used is not None):
            return rule(xp, self._filled(used, user), user.out, *user.args)
        if op.name in _PRODUCTS and (used is not None or self._nonzero(user, 1 - i) is not None):
            factors = [operand, operand]  # the rule reads only the shape of its own
            factors[1 - i] = self._counts(self._nonzero(user, 1 - i), user.args[1 - i])
            return rule(xp, self._counts(used, user), None, *factors) != 0
        if op.name in CHOICES or (op.name in _SUMS and used is not None):
            return rule(xp, self._counts(used, user), user.out, *user.args) != 0
        if used is None or op.kind is Kind.ELEMENTWISE:
            return used
        return xp.broadcast_to(xp.sum(used, tuple(range(used.ndim)), False) > 0, operand.shape)

    def _filled(self, mask: Array, like: Any, value: bool = True) -> Array:
        shape = getattr(like, "shape", ())
        return self.xp.broadcast_to(self.xp.full((), value, BOOL) if mask is None else mask, shape)

    def _counts(self, mask: Array, like: Any) -> Array:
        """A mask as ones and zeros, which no sum or product can cancel."""
        return self.xp.astype(self._filled(mask, like), FLOAT32)

    def _nonzero(self, product: Entry, i: int, reach: int = _REACH) -> Array:
        """Which elements of a factor are not 0, here or nearby."""
        value, parent = product.args[i], product.parents[i]
        if not hasattr(value, "shape"):
            return None if value else self._filled(None, value, False)
        if parent is None:
            return value != 0
        return None if (varying := self._varies(parent, reach)) is None else varying | (value != 0)

    def _varies(self, entry: Entry, reach: int) -> Array:
        """Which elements are not constant nearby."""
        if not reach or entry.op is None or entry.state == RELEASED:
            return None
        if entry not in self._varying:
            self._varying[entry] = self._find_varying(entry, reach - 1)
        return self._varying[entry]

    def _find_varying(self, entry: Any, reach: int) -> Array:
        restore(entry)
        xp, op = self.xp, entry.op
        is_elementwise = op.kind is Kind.ELEMENTWISE
        if not (is_elementwise or op.kind in _MOVES or op.name in (*_PRODUCTS, *_SUMS)):
            return None
        masks = {i: self._varies(entry.parents[i], reach) for i in _operands(entry)}
        if op.kind in _MOVES:
            return self._moved(entry, masks)
        total = self._filled(None, entry, False)
        for i, mask in masks.items():
            parent = entry.parents[i]
            if op.name in _PRODUCTS and (mask is not None or self._nonzero(entry, 1 - i, reach) is not None):
                factors = [self._counts(mask, parent)] * 2
                factors[1 - i] = self._counts(self._nonzero(entry, 1 - i, reach), entry.args[1 - i])
                mask = op.forward(xp, *factors) != 0
            elif op.name in CHOICES:
                is_chosen = op.rules[i](xp, self._counts(None, entry), entry.out, *entry.args) != 0
                mask = is_chosen & self._filled(mask, parent)
            elif mask is None:
                return None
            elif op.name in _SUMS:
                mask = op.forward(xp, self._counts(mask, parent), *entry.args[1:]) != 0
            total = total | mask
        return total

    def _moved(self, entry: Any, masks: dict[int, Array]) -> Array:
        """The mask of the result of an op that only moves elements, found by moving its operands' masks."""
        op = entry.op
        if len(masks) == op.arity and all(mask is None for mask in masks.values()):
            return None
        args = list(entry.args or [None] * op.arity)
        shapes = {i: shape for i, _, shape, *_ in entry.constants or ()}
        for i, rule in enumerate(op.rules):
            if i in masks:
                args[i] = self._filled(masks[i], entry.parents[i])
            elif rule:
                args[i] = self.xp.full(shapes.get(i, ()), False, BOOL)
        if op.name in ("setitem", "add_at"):
            args[-1] = False  # they may not reuse the memory of a mask
        return op.forward(self.xp, *args)

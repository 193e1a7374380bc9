"""The tape inside a traced body, and how it is linked to the tape around it.

The tape inside is of one pass. It starts at a `Boundary`, and the gradient's own body replays it as far as that.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.entry import Entry, early_number, history, new_entry
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.joint import JointOp, Sweeping, Take
from tapegrad.autograd.recording.masks import Partial, add_totals
from tapegrad.autograd.recording.paths import Path
from tapegrad.backends.arrays.batches import Batched, whole
from tapegrad.backends.arrays.dtypes import BOOL, Array
from tapegrad.backends.compiler.ir.graph import Type, Variable
from tapegrad.backends.compiler.ir.lengths import same_shape
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_SMALL_SHARE = 8  # a read is small if it takes at most one element in so many


class Passage(enum.Enum):
    """How a value gets into a body."""

    CARRY = "from the pass before"
    ROW = "as a row of a scanned array"
    SHARED = "the same in every pass"


class Link(NamedTuple):
    """An entry at which the tape inside starts, with its array, and the entry outside that it stands for, if any.

    With a `place`, the outer entry is that of a loop, and the link stands for the stack that is that result of it.
    """

    inner: Entry
    data: Array
    passage: Passage
    outer: Entry | None
    place: int | None = None


class Boundary(JointOp):
    """The op of the entries at which the tape inside starts, apart from leaves."""

    def __init__(self) -> None:
        super().__init__("input", 0, 0)
        self.passages: dict[Entry, Passage] = {}
        self.reached: set[Entry] = set()  # by a call of `backward` inside

    def tensor(self, data: Array, is_recorded: bool, passage: Passage) -> Tensor:
        tensor = wrap(data)
        if is_recorded:
            entry = new_entry(data.shape, data.dtype, self)
            entry.number, self.passages[entry] = early_number(), passage
            if type(data) is Batched:
                entry.attachments().levels = data.levels
            tensor._attach(entry)
        return tensor

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        self.reached.add(entry)
        return {}

    def check_gradient(self, outputs: list[Entry], inputs: list[Entry], imported: set[Entry]) -> None:
        """One value that comes in may have been computed from another, by a path that cannot be seen from inside."""
        starts = [x for x in inputs if x in imported or self.passages.get(x) is Passage.CARRY]
        for other in (x for x in history(outputs) if x in self.passages) if starts else ():
            if any(x is not other and (x in imported or self.passages[other] is Passage.CARRY) for x in starts):
                raise TraceError(
                    "inside a loop or a branch, tg.autograd.grad cannot follow a history that was recorded before; "
                    "use tg.grad, or .detach() the other tensors that come in"
                )


class InnerTape:
    """`ends` has the entry of each of the body's results, or None, and then those that are `stacked`.

    `carried` gives, for the number of each link that is a carry, the place of the result that it gets in the next pass.
    A set of links is an int, with a bit for each.
    """

    def __init__(self, links: Sequence[Link], ends: Sequence[Entry | None], carried: dict[int, int]) -> None:
        self.links, self.carried = links, carried
        self.entries = history(filter(None, ends))
        sources: dict[Entry | None, int] = {link.inner: 1 << i for i, link in enumerate(links)}
        for entry in [x for x in self.entries if x not in sources]:
            sources[entry] = functools.reduce(operator.or_, [sources.get(x, 0) for x in entry.parents], 0)
        self.stacked = [links[i] for i in carried] + self._small_reads(sources)
        """What a loop's gradient takes from each of its passes, and so what a second derivative passes through."""
        self.ends = [*ends, *(x.inner for x in self.stacked)]
        self.sources = [sources.get(end, 0) for end in self.ends]
        """For each result, the links that it is computed from in the same pass."""
        self.active = self.following(i for i, link in enumerate(links) if link.outer)
        self._check_backward_calls()

    def _small_reads(self, sources: dict[Entry | None, int]) -> list[Link]:
        """The reads by index of a little of a large carry. Their gradients would otherwise each be of its full size."""
        found = []
        for entry in self.entries:
            if entry.op is GETITEM and (array := entry.parents[0]) and not hooks_of(entry):
                carries = [self.links[i] for i in self.carried if sources[entry] >> i & 1]
                like = next((whole(x.data) for x in carries if same_shape(x.inner.shape, array.shape)), None)
                if like is not None and math.prod(array.shape) >= _SMALL_SHARE * math.prod(entry.shape):
                    data = Symbol(like.xp, Variable(Type(entry.shape, entry.dtype)))
                    found.append(Link(entry, data, Passage.ROW, None))
        return found

    def following(self, numbers: Iterable[int]) -> int:
        """These links, and the carries that depend on them after any number of passes."""
        found = sum(1 << i for i in set(numbers))
        while more := [i for i, place in self.carried.items() if self.sources[place] & found and not found >> i & 1]:
            found |= sum(1 << i for i in more)
        return found

    def leading_to(self, places: Iterable[int]) -> int:
        """The links on which these results depend, after any number of passes."""
        found, pending = 0, list(places)
        while pending:
            new = self.sources[pending.pop()] & ~found
            found |= new
            pending += [place for i, place in self.carried.items() if new >> i & 1]
        return found

    def _check_backward_calls(self) -> None:
        """Eager code would send the gradient on. If the tensor came in from a body around this one, that will see."""
        for i, link in enumerate(self.links):
            if isinstance(link.inner.op, Boundary) and link.inner in link.inner.op.reached and self.active >> i & 1:
                is_renewed = i in self.carried and self.sources[self.carried[i]] & self.active
                if is_renewed or not (link.outer and isinstance(link.outer.op, Boundary)):
                    raise TraceError(
                        "a backward pass inside a loop or a branch would have to leave it, through the carry or a "
                        "tensor that was computed outside; .detach() that, or call backward outside"
                    )
                link.outer.op.reached.add(link.outer)


def pulled_back(
    seeds: Iterable[tuple[Entry | None, Any]], starts: Sequence[Entry], between: Sequence[Entry]
) -> list[Any]:
    """The gradient at each of `starts`, or None, given those of some entries `between`. Any may have a mask."""
    totals: dict[Entry, Any] = {}
    for entry, seed in seeds:
        if entry is not None and seed is not None:
            totals[entry] = add_totals(totals.get(entry), seed)
    path = Path(list(totals), starts, between)
    leaves = replay({entry: total for entry, total in totals.items() if entry in path.entries}, False, path)
    found = path.found | leaves
    return [found[x] if path.masks.get(x) is None else Partial(found[x], path.masks[x]) for x in starts]


class Packer(NamedTuple):
    """Turns a gradient into the tensors that a loop or a branch passes along, and back.

    That is its value, which is a tensor already if the pass `records`, and in a careful trace its mask.
    """

    records: bool
    is_careful: bool

    def pack(self, gradient: Any, like: Array = None) -> list[Tensor]:
        """A gradient of None becomes zeros of the shape of `like`."""
        total = gradient if type(gradient) is Partial else Partial(gradient)
        value = like.xp.full(like.shape, 0, like.dtype) if gradient is None else total.value
        tensor = value._live() if isinstance(value, Tensor) else wrap(value)
        if not self.is_careful:
            return [tensor]
        if total.selected is None:
            return [tensor, wrap(tensor._data.xp.full(tensor.shape, gradient is not None, BOOL))]
        return [tensor, wrap(total.selected.xp.broadcast_to(total.selected, tensor.shape))]

    def unpack(self, parts: Iterator[Tensor]) -> Any:
        """Takes the next one or two tensors."""
        tensor = next(parts)._live()
        value = tensor if self.records else tensor._data
        return Partial(value, next(parts)._live()._data) if self.is_careful else value


class TangentPacker:
    """A `Packer` for forward mode, in which what a sweep carries for one entry may have several parts."""

    def __init__(self, sweep: Sweeping, is_careful: bool) -> None:
        self._sweep, self._packer = sweep, Packer(sweep.records, is_careful)
        self.width = sweep.width * (1 + is_careful)

    def pack(self, carried: Any, like: Array) -> list[Tensor]:
        parts = [None] * self._sweep.width if carried is None else self._sweep.parts(carried)
        return [x for part in parts for x in self._packer.pack(part, like)]

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        return self._sweep.whole(self._packer.unpack(tensors) for _ in range(self._sweep.width))


def is_recorded(gradient: Any) -> bool:
    return isinstance(gradient.value if type(gradient) is Partial else gradient, Tensor)

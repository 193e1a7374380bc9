"""A compiled loop or branch gives copies, where eager code may give another name for an array that is there already.

After `if c: v = -v`, the new `v` may be the old one. The same goes for a list or a dict. That matters only if one of
the two is written to, and the other is used afterwards. So each such pair is linked, and the uses and writes of both
are timed. If it does happen, the function is traced again without compiling that loop or branch.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tapegrad.autograd.capture.flow.forms import Form, is_dataclass, items_of, parts_of
from tapegrad.autograd.capture.state.places import Region
from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.roles import is_scalar
from tapegrad.autograd.recording.views import root

REASON = "an array that has two names is written to; use a .copy() for one"

Path = frozenset[tuple[int, int]]
"""The sides that some code is on, each as the number of a branch, and 0 or 1."""


@dataclass(eq=False)
class Memory:
    """A list, a dict, a dataclass, or all views of one array."""

    owner: Any
    uses: dict[Path, int] = field(default_factory=dict)  # the time of the last
    writes: list[tuple[Path, int]] = field(default_factory=list)
    copies: list[Link] = field(default_factory=list)
    sources: list[Link] = field(default_factory=list)
    refusal: Exception | None = None  # for any further use


Memories = list[Memory | None]


@dataclass(eq=False)
class Link:
    """From `time` on, eager code may have the `source` where the trace has the `copy`."""

    copy: Memory
    source: Memory
    site: Any
    path: Path
    time: int
    is_shared: bool  # whether the source is surely used again
    held_until: int = 0  # when the copy is last used, if that is in a later pass of a loop
    is_refused: bool = False

    def last_use(self, of_each: dict[Memory, int]) -> int:
        """When the copy was last used. A copy that one pass hands to the next is in use until the loop ends."""
        return self.held_until or of_each.get(self.copy, 0)

    def can_meet(self, path: Path) -> bool:
        return not any((branch, 1 - side) in path for branch, side in self.path)


class Aliases:
    def __init__(self, is_lasting: Callable[[Any], bool]) -> None:
        """`is_lasting(owner)` says whether an array outlives the call."""
        self.links: list[Link] = []
        self._is_lasting, self._clock = is_lasting, itertools.count(1)
        self._memories: dict[int, Memory] = {}
        self._last_seen: dict[int, tuple[Tensor, Any, Memory, Path, int]] = {}
        self._path: Path = frozenset()

    def now(self) -> int:
        return next(self._clock)

    @contextlib.contextmanager
    def on_sides(self, branch: int, *sides: int) -> Iterator[None]:
        """What is on both sides at once is the branch's own bookkeeping, which meets neither."""
        before = self._path
        self._path = before - {(branch, 0), (branch, 1)} | {(branch, side) for side in sides}
        try:
            yield
        finally:
            self._path = before

    def memory(self, x: Any) -> Memory | None:
        """None if `x` can never be written to."""
        tensor = x._tensor if type(x) is Plain else x
        if (owner := _owner(x)) is None or (is_a(tensor, Tensor) and not tensor.shape and is_scalar(tensor)):
            return None
        return self._memories.setdefault(id(owner), Memory(owner))

    def memories(self, values: Iterable[tuple[Form, Any]]) -> Memories:
        """The memory of each array and container inside these values."""
        return [self.memory(part) for form, x in values for _, part in parts_of(form, x)]

    def link(self, copies: Memories, sources: Memories, site: Any, time: int, are_shared: Iterable[bool]) -> None:
        for copy, source, is_shared in zip(copies, sources, are_shared):
            if copy is not None and source is not None:
                link = Link(copy, source, site, self._path, time, is_shared or self._is_lasting(source.owner))
                for links in (self.links, source.copies, copy.sources):
                    links.append(link)

    def hold(self, sources: Memories, site: Any) -> None:
        """For arrays of which a list has been given copies, which are used to the end."""
        first = len(self.links)
        self.link([Memory(None) for _ in sources], sources, site, self.now(), itertools.repeat(False))
        for link in self.links[first:]:
            link.held_until = sys.maxsize

    def forbid_writes(self, site: Any, x: Any) -> Any:
        """Notes that `x` is a copy of something unknown, so that a write to it is noticed. Returns `x`."""
        if not self._is_lasting(x):
            self.link([self.memory(x)], [Memory(None)], site, self.now(), [True])
            for part in items_of(x):
                self.forbid_writes(site, part)
        return x

    def forbid_use(self, x: Tensor, refusal: Exception) -> None:
        owner = _owner(x)
        if self._is_lasting(owner):
            raise refusal
        self._memories.setdefault(id(owner), Memory(owner)).refusal = refusal

    def note_comparison(self, a: Any, b: Any) -> None:
        """For `a is b`, which a copy would get wrong."""
        pair = [self._memories.get(id(_owner(x))) for x in (a, b)]
        if pair[0] is not pair[1] and overlapping(pair, 0)[0]:
            self.needs_itself(a)
            self.needs_itself(b)

    def needs_itself(self, x: Any) -> None:
        """For what a copy cannot stand in for, such as a parameter's `.grad`."""
        for link in getattr(self._memories.get(id(_owner(x))), "sources", ()):
            link.is_refused = True

    def forget_since(self, count: int) -> None:
        """Drops all but the first links, since the code that made them is traced again."""
        while len(self.links) > count:
            link = self.links.pop()
            link.source.copies.pop()
            link.copy.sources.pop()

    def note_use(self, x: Any, live: Tensor | None = None, is_write: bool = False) -> None:
        """`live` is the tensor that ops get for `x`. A write to it shows later, as another array in it."""
        if self._memories and (memory := self._memories.get(id(_owner(x)))):
            if memory.refusal:
                raise memory.refusal
            memory.uses[self._path] = time = self.now()
            if is_write:
                memory.writes.append((self._path, time))
            if live is not None:
                live = root(live)
                self._note_write(id(live))
                self._last_seen[id(live)] = live, live._data, memory, self._path, time

    def _note_write(self, key: int) -> None:
        if key in self._last_seen:
            tensor, data, memory, path, time = self._last_seen.pop(key)
            if tensor._data is not data:
                memory.writes.append((path, time))

    def end_pass(self, first: int, handed_on: int, body: Any, region: Region, is_own: Callable[[Any], bool]) -> None:
        """The links from `first` on were made in a loop, so what comes before them also comes after.

        Those from `handed_on` on are for the next pass.
        """
        imported = {id(_owner(x.outer)) for x in body.imports.values()}
        for x in body.imports.values():
            if x.is_written:
                self.note_use(x.outer, is_write=True)
        for place, _ in region.after.values():
            self.note_use(place.holder, is_write=True)
        for link in self.links[first:]:
            owner = link.source.owner
            is_python = is_a(owner, (np.ndarray, list, dict)) or is_dataclass(owner)
            link.is_shared |= id(owner) in imported or (is_python and not is_own(owner))
        for link in self.links[handed_on:]:
            link.held_until = self.now()

    def broken(self) -> list[Any]:
        """The sites at which a copy would not do."""
        for key in list(self._last_seen):
            self._note_write(key)
        written = _with_sources(x for x in self._memories.values() if x.writes)
        last_use: dict[Memory, int] = {}  # of it, or of any copy
        ends = [(x, time) for x in self._memories.values() for time in x.uses.values()]
        for memory, time in sorted([*ends, *((x.source, x.held_until) for x in self.links)], key=lambda x: -x[1]):
            last_use |= dict.fromkeys(_with_sources([memory], last_use), time)

        def is_broken(link: Link) -> bool:
            source, end = link.source, max(last_use.get(link.copy, 0), link.held_until)
            if any(link.time < time < end and link.can_meet(path) for path, time in source.writes):
                return True
            if link.copy not in written:
                return False
            older = [(x.path, x.last_use(last_use)) for x in source.copies if x.time < link.time]
            uses = [*source.uses.items(), *older]
            return link.is_shared or any(link.time < time and link.can_meet(path) for path, time in uses)

        return [link.site for link in self.links if link.is_refused or is_broken(link)]


def _owner(x: Any) -> Any:
    """The object that stands for all views of an array, and for its stand-ins."""
    x = x._tensor if type(x) is Plain else x
    if is_a(x, Tensor):
        trace = current_trace()
        return trace.original(x) if trace else root(x)
    if is_a(x, (list, dict)) or is_dataclass(x):
        return x
    return (x.base if isinstance(x.base, np.ndarray) else x) if type(x) is np.ndarray else None


def _with_sources(memories: Iterable[Memory], known: Any = (), since: int = 0) -> set[Memory]:
    """These, and all that they may be by the links made `since` a time, but for the `known` ones."""
    found: set[Memory] = set()
    waiting = list(memories)
    while waiting:
        if (memory := waiting.pop()) not in found and memory not in known:
            found.add(memory)
            waiting += [link.source for link in memory.sources if link.time > since]
    return found


def overlapping(memories: Memories, since: int) -> list[bool]:
    """For each, whether it may be the same as one of the others, by the links made `since` a time."""
    each = [_with_sources([x] if x else [], since=since) for x in memories]
    return [any(a is not b and not a.isdisjoint(b) for b in each) for a in each]

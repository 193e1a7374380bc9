"""Sorts the values into groups that open and close: modules, loops, and stretches of a long run of ops."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.calls import Call, Item, Path
from tapegrad.autograd.display.folding import pattern, repeats, unit_name
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value
from tapegrad.autograd.display.text import counted

_MOST_OPS, _MOST_MODULES, _MOST_LEAVES = 30, 110, 16  # side by side in one group
_FEWEST_IN_A_LOOP = 12  # ops
_STRETCH = 10
_FIRST_BOXES = 24  # about how many the page starts with
_AT_EACH_END = 2000  # ops. Groups that lie wholly between cannot be opened


@dataclass(eq=False)
class Group:
    title: str
    members: list[Member]
    call: Call | None = None
    is_sealed: bool = False

    @property
    def is_module(self) -> bool:
        return bool(self.call and self.call.kind)

    @property
    def is_single(self) -> bool:
        """Whether it is a layer that makes one op, and so says as much when it is closed."""
        return self.is_module and len(self.ops) == 1

    @functools.cached_property
    def ops(self) -> list[Entry]:
        return [x for x in values_in(self) if isinstance(x, Entry) and x.op]


Member = Group | Value


def values_in(member: Member) -> Iterator[Value]:
    if isinstance(member, Group):
        for inner in member.members:
            yield from values_in(inner)
    else:
        yield member


def _in_stretches(members: Sequence[Member], noun: str, most: int, first: int = 1) -> list[Member]:
    """No more than `most`, by taking them in tens, or hundreds, and so on."""
    if len(members) <= most:
        return list(members)
    step = _STRETCH
    while len(members) > step * min(most, _MOST_OPS):
        step *= _STRETCH
    parts = {first + i: members[i : i + step] for i in range(0, len(members), step)}
    return [
        Group(f"{noun} {i:,} to {i + len(part) - 1:,}", _in_stretches(part, noun, _STRETCH, i))
        for i, part in parts.items()
    ]


def _member(item: Item) -> Member:
    return Group(item.title, _members(item.items), item) if isinstance(item, Call) else item


def _members(items: Sequence[Item]) -> list[Member]:
    """An eager loop leaves no note on the tape, but it repeats itself."""
    most = _MOST_MODULES if any(isinstance(x, Call) for x in items) else _MOST_OPS
    if len(items) <= most:
        return list(map(_member, items))
    found: list[Member] = []
    patterns, at = list(map(pattern, items)), 0
    while at < len(items):
        period, count = repeats(patterns, at)
        if period * count < _FEWEST_IN_A_LOOP:
            period = count = 1
        passes = [list(map(_member, items[at + i * period : at + (i + 1) * period])) for i in range(count)]
        each = [Group(f"pass {i:,}", x) if period > 1 else x[0] for i, x in enumerate(passes, 1)]
        title = f"{unit_name(items[at : at + period])} × {count:,}"
        found += [Group(title, _in_stretches(each, "passes", _MOST_LEAVES))] if count > 1 else each
        at += period * count
    return _in_stretches(found, "parts", most)


def shared_start(paths: Sequence[tuple[Group, ...]]) -> tuple[Group, ...]:
    return tuple(groups[0] for groups in zip(*paths) if len(set(groups)) == 1)


class Outline:
    """`homes` has the groups that each member lies in, from the `root` inwards. `groups` has that of each call."""

    def __init__(self, reading: Reading) -> None:
        self.root = Group("", _members(reading.items))
        self.homes: dict[Member, tuple[Group, ...]] = {}
        self._settle(self.root, ())
        self._add_leaves(reading)
        self._settle(self.root, ())
        self.groups = {x.call: x for x in self.homes if isinstance(x, Group) and x.call}
        middle = set(self.root.ops[_AT_EACH_END:-_AT_EACH_END])
        for group in (x for x in self.homes if middle and isinstance(x, Group)):
            group.is_sealed = bool(group.ops) and middle.issuperset(group.ops)

    def _settle(self, member: Member, path: tuple[Group, ...]) -> None:
        self.homes[member] = path
        if isinstance(member, Group):
            for inner in member.members:
                self._settle(inner, (*path, member))

    def _add_leaves(self, reading: Reading) -> None:
        """Each goes in the innermost group that has all its uses. But the program's few inputs stay outside."""

        def is_input(x: Value) -> bool:
            if isinstance(x, Given) and not x.name and reading.roles.get(x) not in ("ids", "labels"):
                return bool(x.shape) and not any(y and y.op for y in reading.uses[x][0][0].parents)
            return not reading.is_parameter(x)

        leaves = [x for x in dict.fromkeys([*reading.uses, *reading.outputs]) if x not in self.homes]
        inputs = set(filter(is_input, leaves))
        inputs = inputs if len(inputs) <= _MOST_LEAVES else set()
        found: dict[Group, list[Member]] = defaultdict(list)
        for x in leaves:
            path = () if x in inputs else shared_start([self.homes[use] for use, _ in reading.uses[x]])
            found[path[-1] if path else self.root].append(x)
        for group, own in found.items():
            if len(own) > _MOST_LEAVES + len(group.members):
                own = [Group(counted(len(own), "input"), _in_stretches(own, "inputs", _MOST_LEAVES))]
            group.members[:0] = own

    def shown(self, member: Member) -> Member:
        """Itself, or the sealed group that it lies in."""
        return next((group for group in self.homes[member] if group.is_sealed), member)

    def first_open(self, chosen: Sequence[Path]) -> list[Group]:
        """The user's choice. Or else a group that has most of the graph, and others level by level while they fit."""
        if chosen:
            return [x for path in chosen for x in (*self.homes[self.groups[path[-1]]], self.groups[path[-1]])]
        opened, newest, boxes = [], [self.root], 0
        while newest:
            opened += newest
            boxes += sum(len(x.members) for x in newest)
            newest = [
                x for group in newest for x in group.members if isinstance(x, Group) and x.ops and not x.is_single
            ]
            if boxes + sum(len(x.members) for x in newest) > _FIRST_BOXES:
                newest = [x for x in newest if 2 * len(x.ops) > len(self.root.ops)]
        return opened

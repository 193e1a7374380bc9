"""Decides which ops a picture shows one by one, and which it folds into a single box.

A fold is always a run of consecutive ops, so folding cannot make a cycle.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapegrad.autograd.display.calls import Call, Item, Path, ops_in
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value, op_name
from tapegrad.autograd.display.text import counted

_LONGEST_PERIOD = 32
_FEWEST_REPEATS = 3
_ROOM_WHEN_OPEN = 4  # times the limit, before the middle is cut out of what the user has asked to see
_MOST_LEAVES = 6  # that feed one box of a graph that is too large


@dataclass(eq=False)
class Box:
    """One value or, with a `title`, a fold of several. `around` has the calls whose frames enclose it."""

    values: list[Value]
    around: tuple[Call, ...] = ()
    title: str = ""
    subtitle: str = ""
    kind: str = "module"  # of a fold; or else "repeat" or "gap"
    absorbed: list[Value] = field(default_factory=list)  # the parameters and constants inside a fold


def pattern(item: Item) -> int:
    if isinstance(item, Call):
        return hash((item.kind, item.name, *map(pattern, item.items)))
    return hash((op_name(item), item.shape, *(x and x.shape for x in item.parents)))


def repeats(patterns: Sequence[int], start: int) -> tuple[int, int]:
    """The period and the count of the longest repetition that begins at `start`."""
    best = 1, 1
    for period in range(1, _LONGEST_PERIOD + 1):
        end = start + period
        while end < len(patterns) and patterns[end] == patterns[end - period]:
            end += 1
        count = (end - start) // period
        if count >= _FEWEST_REPEATS and period * count > best[0] * best[1] + period:
            best = period, count
    return best


def unit_name(unit: Sequence[Item]) -> str:
    """Such as "Block" or "(multiply, add)"."""
    names = [x.name if isinstance(x, Call) else op_name(x) for x in unit]
    return names[0] if len(names) == 1 else f"({', '.join(names if len(names) < 5 else [*names[:2], '…', names[-1]])})"


def _repeat_box(items: Sequence[Item], period: int, around: tuple[Call, ...]) -> Box:
    paths = [x.path for x in items if isinstance(x, Call) and x.path]
    span = " … ".join(dict.fromkeys(paths[:1] + paths[-1:]))
    return Box([*ops_in(items)], around, f"{unit_name(items[:period])} × {len(items) // period:,}", span, "repeat")


class Opening(NamedTuple):
    """Which calls are open: those under `depth`, those that `lead` to a `chosen` one, and `inner` levels of that."""

    depth: int
    chosen: Collection[Call] = ()
    leading: Collection[Call] = ()
    inner: int = 0

    def opens(self, call: Call, around: tuple[Call, ...]) -> bool:
        nearest = around[max(len(around) - self.inner, 0) :]
        return len(around) < self.depth or call in self.leading or any(x in self.chosen for x in nearest)


def _boxes(items: Sequence[Item], around: tuple[Call, ...], opening: Opening, fold: str) -> Iterator[Box]:
    """`fold` says which repetitions are folded: "none", those of "modules", or "all"."""
    patterns, at = [id(x) if x in opening.leading else pattern(x) for x in items], 0
    has_calls = any(isinstance(x, Call) for x in items)
    while at < len(items):
        period, count = repeats(patterns, at) if fold == "all" or (fold == "modules" and has_calls) else (1, 1)
        unit, run = items[at : at + period], items[at : at + period * count]
        at += len(run)
        if count > 1 and fold == "modules" and not any(isinstance(x, Call) for x in unit):
            yield from _boxes(run, around, opening, "none")
        elif count > 1 and period == 1 and isinstance(unit[0], Call) and not opening.opens(unit[0], around):
            yield _repeat_box(run, period, around)
        elif count > 1:  # the first stands as an example of the rest
            yield from _boxes(unit, around, opening, fold)
            yield _repeat_box(run[period:], period, around)
        elif not isinstance(item := unit[0], Call):
            yield Box([item], around)
        elif not opening.opens(item, around):
            yield Box([*ops_in([item])], around, item.name, item.path)
        else:
            yield from _boxes(item.items, (*around, item), opening, fold)


def _shared_calls(boxes: Sequence[Box]) -> tuple[Call, ...]:
    return tuple(calls[0] for calls in zip(*(box.around for box in boxes)) if len(set(calls)) == 1)


def _with_leaves(reading: Reading, boxes: list[Box], is_tight: bool) -> list[Box]:
    """Adds the inputs, parameters and constants, or puts them inside the folds that use them."""
    home = {value: box for box in boxes for value in box.values}
    fed = {home[use] for x in home for use, _ in reading.uses[x] if home[use] is not home[x]}
    leaves: dict[Box | None, list[Box]] = defaultdict(list)  # by the first box that uses them
    for box in boxes:
        box.absorbed = []
    for x in dict.fromkeys([*reading.uses, *reading.outputs]):
        if x in home:
            continue
        users = list(dict.fromkeys(home[use] for use, _ in reading.uses[x]))
        is_own = reading.is_parameter(x) or (isinstance(x, Given) and not x.name)
        # Unnamed data is a module's own, such as a dropout mask, unless it is the input or a loss's target.
        is_input = isinstance(x, Given) and bool(x.shape) and (users[0] not in fed or not users[0].around)
        is_input = is_input or reading.roles.get(x) in ("ids", "labels")
        if is_own and users and all(box.title for box in users) and not is_input:
            for box in users:
                box.absorbed.append(x)
        else:
            is_inside = is_own and not (is_input and users[0] not in fed)
            leaves[users[0] if users else None].append(Box([x], _shared_calls(users) if is_inside else ()))
            if not is_own or is_input:
                fed.update(users)
    for user, group in leaves.items():
        if is_tight and len(group) > _MOST_LEAVES:
            rest = group if user and user.title else group[_MOST_LEAVES // 2 :]
            title = counted(len(rest), "input" if rest is group else "more input")
            group[-len(rest) :] = [Box([box.values[0] for box in rest], _shared_calls(rest), title, kind="gap")]
    return [box for group in leaves.values() for box in group] + boxes


def _cut(boxes: list[Box], keep: int) -> list[Box]:
    """Leaves out the middle."""
    head, tail = keep // 3, keep - keep // 3
    middle = boxes[head:-tail]
    if len(middle) < 2:
        return boxes
    ops = [x for box in middle for x in box.values]
    common = Counter(op_name(x) for x in ops if not isinstance(x, Given)).most_common(3)
    gap = Box(ops, _shared_calls(middle), f"{counted(len(ops), 'op')} left out", kind="gap")
    gap.subtitle = ", ".join(f"{count:,} {name}" for name, count in common)
    return [*boxes[:head], gap, *boxes[-tail:]]


def arrange(reading: Reading, depth: int | None, limit: int | None, paths: Sequence[Path]) -> tuple[list[Box], str]:
    """The boxes to draw, and a note on what had to go so that there are about `limit` at most."""
    items, deepest = reading.items, max(map(len, reading.around.values()), default=0)
    if paths:
        chosen, leading = {path[-1] for path in paths}, {call for path in paths for call in path}
        openings = [Opening(depth or 0, chosen, leading, inner) for inner in range(deepest, -1, -1)]
    else:
        openings = [Opening(x) for x in (range(deepest, 0, -1) if depth is None and deepest else [depth or 0])]
    boxes = _with_leaves(reading, list(_boxes(items, (), openings[0], "modules" if limit else "none")), is_tight=False)
    if limit is None or len(boxes) <= limit:
        return boxes, ""

    for opening in openings:
        ops = list(_boxes(items, (), opening, "all"))
        if len(boxes := _with_leaves(reading, ops, is_tight=True)) <= limit:
            break
    keep, most = max(limit // 4, 1), limit * (_ROOM_WHEN_OPEN if paths else 1)
    while len(boxes) > most and keep:
        boxes, keep = _with_leaves(reading, _cut(ops, keep), is_tight=True), keep * 2 // 3
    total, remedy = len(reading.around), "raise limit= or use tg.explore"
    shown = sum(not box.title and box.values[0] in reading.around for box in boxes)
    return boxes, f"{total - shown:,} of {counted(total, 'op')} are folded to fit; {remedy} to see more"

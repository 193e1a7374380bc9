"""Decides which ops a picture shows one by one, and which it folds into a single box.

A fold is always a run of consecutive ops, so folding cannot make a cycle.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.calls import Call, ops_in
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value, op_name
from tapegrad.autograd.display.text import counted

_LONGEST_PERIOD = 32
_FEWEST_REPEATS = 3
_MOST_LEAVES = 6  # that feed one box of a graph that is too large

Item = Call | Entry


@dataclass(eq=False)
class Box:
    """One value or, with a `title`, a fold of several. `around` has the calls whose frames enclose it."""

    values: list[Value]
    around: tuple[Call, ...] = ()
    title: str = ""
    subtitle: str = ""
    kind: str = "module"  # of a fold; or else "repeat" or "gap"
    absorbed: list[Value] = field(default_factory=list)  # the parameters and constants inside a fold


def _pattern(item: Item) -> int:
    if isinstance(item, Call):
        return hash((item.kind, *map(_pattern, item.items)))
    return hash((op_name(item), item.shape, *(x and x.shape for x in item.parents)))


def _repeats(patterns: Sequence[int], start: int) -> tuple[int, int]:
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


def _repeat_box(items: Sequence[Item], period: int, around: tuple[Call, ...]) -> Box:
    names = [x.kind.__name__ if isinstance(x, Call) else op_name(x) for x in items[:period]]
    unit = names[0] if period == 1 else f"({', '.join(names if period < 5 else [*names[:2], '…', names[-1]])})"
    paths = [x.path for x in items if isinstance(x, Call) and x.path]
    span = " … ".join(dict.fromkeys(paths[:1] + paths[-1:]))
    return Box([*ops_in(items)], around, f"{unit} × {len(items) // period:,}", span, "repeat")


def _boxes(items: Sequence[Item], around: tuple[Call, ...], depth: int, fold: str) -> Iterator[Box]:
    """`fold` says which repetitions are folded: "none", those of "modules", or "all"."""
    patterns, at = list(map(_pattern, items)), 0
    has_calls = any(isinstance(x, Call) for x in items)
    while at < len(items):
        period, count = _repeats(patterns, at) if fold == "all" or (fold == "modules" and has_calls) else (1, 1)
        unit, run = items[at : at + period], items[at : at + period * count]
        at += len(run)
        if count > 1 and fold == "modules" and not any(isinstance(x, Call) for x in unit):
            yield from _boxes(run, around, depth, "none")
        elif count > 1 and len(around) >= depth and period == 1 and isinstance(unit[0], Call):
            yield _repeat_box(run, period, around)
        elif count > 1:  # the first stands as an example of the rest
            yield from _boxes(unit, around, depth, fold)
            yield _repeat_box(run[period:], period, around)
        elif not isinstance(item := unit[0], Call):
            yield Box([item], around)
        elif len(around) >= depth:
            yield Box([*ops_in([item])], around, item.kind.__name__, item.path)
        else:
            yield from _boxes(item.items, (*around, item), depth, fold)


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


def arrange(reading: Reading, depth: int | None, limit: int | None) -> tuple[list[Box], str]:
    """The boxes to draw, and a note on what had to go so that there are about `limit` at most."""
    items, deepest = reading.nesting.items, max(map(len, reading.nesting.around.values()), default=0)
    first = deepest if depth is None else depth
    boxes = _with_leaves(reading, list(_boxes(items, (), first, "modules" if limit else "none")), is_tight=False)
    if limit is None or len(boxes) <= limit:
        return boxes, ""

    for level in range(first, 0, -1) if depth is None and first else [first]:
        ops = list(_boxes(items, (), level, "all"))
        if len(boxes := _with_leaves(reading, ops, is_tight=True)) <= limit:
            break
    keep = max(limit // 4, 1)
    while len(boxes) > limit and keep:
        boxes, keep = _with_leaves(reading, _cut(ops, keep), is_tight=True), keep * 2 // 3
    total = len(reading.nesting.around)
    shown = sum(not box.title and box.values[0] in reading.nesting.around for box in boxes)
    return boxes, f"{total - shown:,} of {counted(total, 'op')} are folded to fit; raise limit= to see more"

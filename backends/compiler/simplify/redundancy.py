"""Stops a loop or a branch from carrying, scanning, stacking or returning what can be had without it."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import BRANCH, GROWING, LOOP, Constant, Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.simplify.editing import Loop, Sources, alias, emit, is_view, region, rewrite


def remove_redundancy(graph: Graph) -> Graph:
    return rewrite(graph, lambda x, sources: _thin_branch(x) if x.primitive == BRANCH else _thin_loop(x, sources))


def _thin_branch(equation: Equation) -> list[Equation] | None:
    """Drops a branch's results that are the same on both sides, or the same as another result."""
    kept: dict[tuple[Operand, Operand], Variable] = {}
    aliases = []
    for x, if_true, if_false in zip(equation.results, *[side.results for side in equation.regions]):
        same = if_true if if_true is if_false else kept.setdefault((if_true, if_false), x)
        if same is not x:
            aliases.append(alias(x, same))
    if not aliases:
        return None
    sides = [region((), side.equations, [pair[i] for pair in kept]) for i, side in enumerate(equation.regions)]
    return [Equation(BRANCH, equation.inputs, list(kept.values()), (), tuple(sides)), *aliases]


def _thin_loop(equation: Equation, sources: Sources) -> list[Equation] | None:
    loop = Loop.of(equation)
    before, after = [*_hoist_views(loop), *_thin_carries(loop)], _thin_stacks(loop, equation.regions[0])
    inside = _thin_scans(loop, sources)
    loop.body[:0] = inside
    return [*before, loop.equation(), *after] if before or inside or after else None


def _is_outside(x: Operand, body: Graph) -> bool:
    return isinstance(x, Constant) or x in body.captures


def _hoist_views(loop: Loop) -> list[Equation]:
    """A view of what does not change, such as a transposed weight, goes in front, for the other rules to see."""
    changing: set[Operand] = {loop.position, *[x.current for x in loop.carries], *[x.row for x in loop.scans]}
    body, loop.body, views = loop.body, [], []
    for equation in body:
        if is_view(equation) and equation.inputs[0] not in changing:
            views.append(equation)
        else:
            loop.body.append(equation)
            changing.update(equation.results)
    return views


def _thin_carries(loop: Loop) -> list[Equation]:
    """Drops the carries that never change, since they get their current or first value again.

    The body captures them.
    """
    steady = [x for x in loop.carries if x.next in (x.current, x.first) and x is not loop.flag]
    loop.carries = [x for x in loop.carries if x not in steady]
    return [alias(name, x.first) for x in steady for name in (x.current, x.last)]


def _thin_stacks(loop: Loop, body: Graph) -> list[Equation]:
    """Drops the stacks whose rows are in a scanned array or another stack already, or are the same in every pass."""
    arrays = {row: array for array, row in loop.scans}
    stacks, loop.stacks, after = loop.stacks, [], []
    for stack in stacks:
        array, row = stack
        if row in arrays:
            after.append(alias(array, arrays[row]))
        elif _is_outside(row, body) and GROWING not in array.type.shape:
            after.append(Equation("broadcast_to", (row,), (array,), (array.type.shape,)))
        else:
            arrays[row] = array
            loop.stacks.append(stack)
    return after


def _thin_scans(loop: Loop, sources: Sources) -> list[Equation]:
    """An array may be scanned twice, or have the same row at every position."""
    rows: dict[Operand, Variable] = {}
    inside: list[Equation] = []
    scans, loop.scans = loop.scans, []
    for scan in scans:
        if same := rows.get(scan.array) or _only_row(scan.array, sources.get(scan.array), inside):
            inside.append(alias(scan.row, same))
        else:
            rows[scan.array] = scan.row
            loop.scans.append(scan)
    return inside


def _only_row(array: Operand, source: Equation | None, equations: list[Equation]) -> Operand | None:
    """The row that `array` repeats, if the equation that made it shows that it repeats one."""
    if source and source.primitive == LOOP:
        rows = [x.row for x in Loop.of(source).stacks if x.array is array]
        return rows[0] if rows and _is_outside(rows[0], source.regions[0]) else None
    if not source or source.primitive != "broadcast_to" or GROWING in array.type.shape:
        return None
    (x,), row_shape = source.inputs, array.type.shape[1:]
    if len(x.type.shape) > len(row_shape):
        if x.type.shape[0] != 1:
            return None
        x = emit(equations, "getitem", [x], (0,))
    return x if x.type.shape == row_shape else emit(equations, "broadcast_to", [x], row_shape)

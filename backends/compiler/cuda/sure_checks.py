"""Finds out, before a program runs, that none of its checks can fail, so that the host need not wait to hear of them.

Most checks are of labels and indices that come straight from the inputs, whose ranges are known. From those follows a
range for each integer in the program.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tapegrad.backends.arrays import known_ranges
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.known_ranges import Range
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan
from tapegrad.backends.compiler.lowering.bounds import result_ends, widest_ends
from tapegrad.backends.compiler.lowering.primitive_rules import NumPyCall

_EXACT_IN_ANY_FLOAT = 2048

_Ranges = dict[Buffer | int | None, Range | None]  # for each storage; None if nothing is known


def _hull(first: Range | None, second: Range | None) -> Range | None:
    return first and second and (min(first[0], second[0]), max(first[1], second[1]))


def _of_access(kernel: Kernel, access: Access, ranges: _Ranges) -> Range | None:
    buffer = access.buffer
    if buffer is None:
        low, high = kernel.span(access)
        return None if access.scattered else (low, high - 1)
    if buffer.data is not None and buffer.dtype.kind in "iu" and buffer.size:
        return int(buffer.data.min()), int(buffer.data.max())
    return ranges.get(access.storage) or widest_ends(buffer.dtype)


def _written(kernel: Kernel, ranges: _Ranges) -> Iterator[tuple[Access, Range | None]]:
    """What a loop writes through each of its accesses."""
    values: list[Range | None] = []
    for op, dtype, operands, detail in kernel.steps:
        found, given = None, [values[i] for i in operands]
        if op in ("set", "add_to", "sum", "prod", "max", "min"):
            yield kernel.accesses[detail], given[0] if op in ("set", "max", "min") else None
        elif dtype.kind in "iub" and op == "constant":
            found = int(detail), int(detail)
        elif op == "load":
            found = _of_access(kernel, kernel.accesses[detail], ranges)
        elif dtype.kind == "f" and op == "cast":  # as of labels for a binary loss
            found = given[0] if given[0] and max(map(abs, given[0])) <= _EXACT_IN_ANY_FLOAT else None
        elif dtype.kind in "iu" and all(given):
            found = result_ends(op, dtype, given)  # type: ignore[arg-type]
        values.append(found or widest_ends(dtype))


def _called(kernel: Kernel) -> list[tuple[Access, Range | None]]:
    """What any other kernel writes."""
    function, found = kernel.function, None
    if isinstance(function, NumPyCall) and function.name == "argsort":
        found = 0, kernel.shapes[0][function.settings[0]] - 1
    return [(x, found) for x in kernel.accesses if x.writes]


def _all_pass(plan: Plan, given: dict[int, Range | None]) -> bool:
    """`given` is for the slots. An entry of `ranges` covers all that has been in that memory so far."""
    ranges: _Ranges = {i: None if slot.written else given.get(i) for i, slot in enumerate(plan.slots)}
    for kernel in plan.kernels:
        if kernel.kind == "check":
            function = kernel.function
            if not isinstance(function, NumPyCall) or function.name != "check_range":
                return False
            found, (low, high, _) = _of_access(kernel, kernel.accesses[1], ranges), function.settings
            if not found or not low <= found[0] <= found[1] <= high:
                return False
        if kernel.regions and not _all_pass_inside(kernel, ranges):
            return False
        for access, found in list(_written(kernel, ranges)) if kernel.kind == "loop" else _called(kernel):
            ranges[access.storage] = _hull(ranges.get(access.storage, found), found)
    return True


def _all_pass_inside(kernel: Kernel, ranges: _Ranges) -> bool:
    passes = kernel.passes
    changing = {0, *passes.moves, *passes.growing} if passes else ()
    given = {
        i: _of_access(kernel, x, ranges)
        for i, x in enumerate(kernel.accesses)
        if x.buffer and not x.writes and i not in changing
    }
    if passes and isinstance(passes.count, int):
        given[0] = 0, passes.count - 1
    return all(_all_pass(region, given) for region in kernel.regions)


class SureChecks:
    """It keeps the widest ranges of the inputs for which the checks are known to pass."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        written = {x.storage for kernel in plan.kernels for x in kernel.accesses if x.writes}
        inputs = [i for i, slot in enumerate(plan.slots) if slot.dtype.kind in "iu" and i not in written]
        self._inputs = inputs if _all_pass(plan, dict.fromkeys(inputs, (0, 0))) else None
        for slot in inputs if self._inputs else ():  # Those that do not matter are left out.
            others = [i for i in self._inputs or () if i != slot]
            self._inputs = others if _all_pass(plan, dict.fromkeys(others, (0, 0))) else self._inputs
        self._safe: list[Range | None] = [(0, 0)] * len(self._inputs or ())
        self._unsafe: list[Range | None] = []

    def will_pass(self, items: Sequence[Array]) -> bool:
        if self._inputs is None:
            return False
        ranges = [_range_of(items[slot]) for slot in self._inputs]
        if ranges == self._safe:
            return True
        ranges = list(map(_hull, ranges, self._safe))
        if ranges != self._safe:
            if ranges == self._unsafe or not _all_pass(self._plan, dict(zip(self._inputs, ranges))):
                self._unsafe = ranges
                return False
            self._safe = ranges
        return True


def _range_of(item: Array) -> Range | None:
    is_on_host = not hasattr(item, "get")  # then it is one number
    return (int(item), int(item)) if is_on_host else known_ranges.range_of(item)

"""A plan, compiled for the GPU and replayed as a CUDA graph."""

from __future__ import annotations

import weakref
from collections.abc import Container

import cupy

from tapegrad.backends.arrays import known_ranges
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.precision import tf32_is_allowed
from tapegrad.backends.compiler.cuda.capturing import Loaded, Segment
from tapegrad.backends.compiler.cuda.outline import Report
from tapegrad.backends.compiler.cuda.replay import Replay
from tapegrad.backends.compiler.cuda.sure_checks import SureChecks
from tapegrad.backends.compiler.cuda.translation import CudaProgram
from tapegrad.backends.compiler.plan import MISFIT, Plan

_CALLS_TO_REPAY = 50  # a capture takes about as long as copying cuBLAS's operands in so many calls


class Executable:
    """It is used as the CPU's `Executable` is. A number that is only read may be given as a host scalar.

    The `volatile` slots hold another array on each call, so cuBLAS works on copies of them. If it reads or writes any
    other slot, a new array there means capturing the graph again. A slot where that keeps happening becomes volatile,
    as a weight does that an eager optimizer replaces.
    """

    def __init__(self, plan: Plan, volatile: Container[int] = ()) -> None:
        self.slots, self._plan = plan.slots, plan
        self._load({i for i in range(len(plan.slots)) if i in volatile})
        self._sure_checks = SureChecks(plan) if self.program.checks else None
        self._written_integers = [i for i, slot in enumerate(plan.slots) if slot.written and slot.dtype.kind in "iu"]
        self._misfits: list[int] = []
        self._calls = 0

    def _load(self, volatile: set[int]) -> None:
        program = CudaProgram(self._plan, volatile)
        self._loaded = Loaded(program, self.slots)
        self.program, self._table, self._volatile = program, self._loaded.table, volatile
        self.arena_bytes, self.nbytes = program.size, program.size + self._plan.nbytes
        self._built_in = {x.storage for each in program.products for x in each.accesses if isinstance(x.storage, int)}
        self._captured_with: dict[int, weakref.ref[Array]] = {}  # the array in each of those slots
        self._moves: dict[int, int] = {}  # the call in which it last changed
        self._segments: list[Segment] = []
        self._only_graph: cupy.cuda.Graph | None = None
        self._tf32: bool | None = None  # as it was at the capture. None calls for a new one
        self._may_have_moved = True

    def run(self, items: tuple[Array, ...]) -> int:
        if self._bind(items, False):
            return MISFIT
        self._replay(items)
        return 0

    def _bind(self, items: tuple[Array, ...], is_trusted: bool) -> list[int]:
        self._misfits = self._table.bind(items, is_trusted)
        if not self._built_in.isdisjoint(self._table.changed):
            self._may_have_moved = True
        return self._misfits

    def conform(
        self, status: int, items: tuple[Array, ...], unread: frozenset[int] = frozenset()
    ) -> tuple[Array, ...] | None:
        fitting = list(items)
        for i in self._misfits:
            shape, dtype, _ = self.slots[i]
            if i not in unread and (
                type(items[i]) is not cupy.ndarray or (items[i].shape, items[i].dtype) != (shape, dtype)
            ):
                return None
            fitting[i] = cupy.empty(shape, dtype) if i in unread else items[i].copy(order="C")
        return tuple(fitting)

    def finish(self, status: int, items: tuple[Array, ...]) -> None:
        self._bind(items, True)
        self._replay(items)

    def _replay(self, items: tuple[Array, ...]) -> None:
        self._calls += 1
        if self._may_have_moved:
            self._follow_moves(items)
        if self._tf32 is not tf32_is_allowed():
            self._capture()
        for i in self._written_integers:
            known_ranges.forget(items[i])
        may_fail = self._sure_checks is not None and not self._sure_checks.will_pass(items)
        self._table.send(stream := cupy.cuda.get_current_stream())
        if self._only_graph is None or may_fail:
            Replay(self._loaded, may_fail).run(self._segments)
        else:
            self._only_graph.launch(stream)

    def _follow_moves(self, items: tuple[Array, ...]) -> None:
        """It goes by the arrays and not by their addresses, which would depend on what else CuPy's pool has served."""
        moved = [i for i, array in self._captured_with.items() if array() is not items[i]]
        if any(self._calls - self._moves[i] < _CALLS_TO_REPAY for i in moved if i in self._moves):
            self._load(self._volatile.union(moved))
            self._table.bind(items, True)
        elif moved:
            self._tf32 = None
            self._moves |= dict.fromkeys(moved, self._calls)
        self._captured_with = {i: weakref.ref(items[i]) for i in self._built_in}
        self._may_have_moved = False

    def _capture(self) -> None:
        self._segments = self._loaded.capture(tf32 := tf32_is_allowed())
        work = [x for x in self._segments if not isinstance(x, Report)]
        self._only_graph = work[0] if [type(x) for x in work] == [cupy.cuda.Graph] else None
        self._tf32 = tf32

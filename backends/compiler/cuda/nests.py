"""A loop or a branch, with all that it holds, as C's own `for` and `if` around a run of kernels.

Every thread follows the same path, and keeps the positions and the addresses of the rows in variables of its own.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.cuda.adapt import as_loop, is_loop
from tapegrad.backends.compiler.cuda.failures import Failures
from tapegrad.backends.compiler.cuda.rebinding import Rebinder, copy_at_once, row_pitches, whole
from tapegrad.backends.compiler.cuda.splitting import in_order_of_writes
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan
from tapegrad.backends.compiler.ir.nodes import Passes

MOST_KERNELS = 400  # in a nest: the compiler's time grows faster than a function's length


class Code(NamedTuple):
    """A line of C for every thread, in which `{0}` stands for the address of the first access, and so on."""

    line: str
    accesses: Sequence[Access] = ()


def can_nest(kernel: Kernel) -> bool:
    """Whether it needs nothing of the host. Only the host can stop a loop with no fixed count, so none is inside."""
    inner = [x for region in kernel.regions for x in region.all_kernels()]
    return len(inner) <= MOST_KERNELS and all(
        is_loop(x) or x.kind in ("check", "branch") or _is_fixed(x) for x in inner
    )


def _is_fixed(kernel: Kernel) -> bool:
    return kernel.passes is not None and isinstance(kernel.passes.count, int) and not kernel.passes.growing


class Nest:
    """`parts` is the code in order. A loop expects the variables `done`, `stop` and `total`, which count its passes.

    The stacks that the outermost loop makes grow are found through the `cells`, one for each of their slots.
    """

    def __init__(self, kernel: Kernel, cells: Mapping[int, Access], rebind: Rebinder, failures: Failures) -> None:
        self.parts: list[Kernel | Code] = []
        self.runs: dict[Kernel, int] = {}  # how often each may run in one pass of the outermost loop
        self.variables: dict[Buffer, str] = {}  # C for the address of each buffer that has no fixed one
        self.temporaries: dict[Buffer, None] = {}  # that nothing outside uses
        self.rows: set[Buffer] = set()  # of the stacks of the outermost loop
        self.uncut: list[Access] = []  # conditions, and the stacks of inner loops
        self._same: dict[Hashable, Hashable] = {}  # storages that change places with each other
        self._outermost, self._cells, self._rebind, self._failures = kernel, cells, rebind, failures
        self.saves_a_wait = kernel.passes is not None and kernel.passes.count is Count.WHILE  # of the host, for a flag
        self._add(kernel, 1)

    def memory(self, access: Access) -> Hashable:
        """What identifies the memory that it may touch."""
        storage: Hashable = access.storage
        while storage in self._same:
            storage = self._same[storage]
        return storage

    def changes_places(self, storage: Hashable) -> bool:
        return storage in self._same or storage in self._same.values()

    def _add(self, kernel: Kernel, runs: int) -> None:
        if kernel.passes:
            self._loop(kernel, kernel.passes, runs)
        elif kernel.regions:
            self._branch(kernel, runs)
        elif kernel.kind == "check":
            for each in self._failures.watch(kernel):
                self._add(each, runs)
        else:
            loops = [x for wave in in_order_of_writes(as_loop(kernel)) for x in wave]
            self.parts += loops
            self.runs |= dict.fromkeys(loops, runs)

    def _region(self, region: Plan, slots: Mapping[int, Access], runs: int) -> None:
        buffers = (x.buffer for kernel in region.kernels for x in kernel.accesses)
        self.temporaries |= dict.fromkeys(x for x in buffers if x and x.is_temporary)
        for kernel in self._rebind(region.kernels, slots):
            self._add(kernel, runs)

    def _test(self, condition: Access) -> str:
        """A variable for it. No thread may change the condition before all have read it."""
        name = f"test{len(self.parts)}"
        self.parts += [Code(f"const bool {name} = *(bool*)({{0}});", [condition]), Code("__syncthreads();")]
        self.uncut.append(condition._replace(strides=(), writes=False))
        return name

    def _branch(self, kernel: Kernel, runs: int) -> None:
        self.saves_a_wait = True
        for opening, side in zip([f"if ({self._test(kernel.accesses[0])}) {{{{", "}} else {{"], kernel.regions):
            self.parts.append(Code(opening))
            self._region(side, dict(enumerate(kernel.accesses)), runs)
        self.parts.append(Code("}}"))

    def _loop(self, kernel: Kernel, passes: Passes, runs: int) -> None:
        (body,), outer, pitches = kernel.regions, kernel.accesses, row_pitches(kernel)
        is_inner, position = kernel is not self._outermost, f"position{len(self.parts)}"
        names = {slot: f"at{len(self.parts)}_{slot}" for slot in [*pitches, *passes.moves]}
        own = {i: Buffer(math.prod(body.slots[i].shape), body.slots[i].dtype) for i in names} | {0: Buffer(1, INT64)}
        self.variables |= {buffer: names.get(slot, f"(char*)&{position}") for slot, buffer in own.items()}
        slots = dict(enumerate(outer)) | {slot: whole(buffer) for slot, buffer in own.items()}
        for slot, source in passes.moves.items():
            self._unite(slots[slot], outer[slot])
            self._unite(slots[slot], outer[source])

        self.parts.append(Code("{{"))
        if is_inner:
            self.parts.append(Code(f"const long long done = 0, total = {passes.count}LL, stop = total;"))
            self.uncut += [outer[slot] for slot in pitches]
        else:
            self.rows = {own[slot] for slot in pitches}
        self.parts += [Code(f"char* {names[slot]} = (char*)({{0}});", [outer[slot]]) for slot in passes.moves]
        for slot in pitches:
            start = "*(word*)({0})" if slot in passes.growing else "{0}"
            holder = outer[slot] if is_inner else self._cells.get(slot, outer[slot])
            self.parts.append(Code(f"char* {names[slot]}_first = (char*)({start});", [holder]))

        self.parts.append(Code("for (long long made = done; made < stop; made++) {{"))
        if passes.count is Count.WHILE:
            self.parts.append(Code(f"if (!{self._test(outer[1])}) break;"))
        self.parts.append(Code(f"long long {position} = {'total - 1 - made' if passes.reverse else 'made'};"))
        for slot, pitch in pitches.items():
            self.parts.append(Code(f"char* {names[slot]} = {names[slot]}_first + {position} * {pitch}LL;"))
        inside = runs * passes.count if is_inner and isinstance(passes.count, int) else runs
        if any(x.kind == "check" for x in body.all_kernels()):
            self._add(self._failures.tick(), inside)
        self._region(body, slots, inside)
        self.parts += [Code(f"char* moved{slot} = {names[source]};") for slot, source in passes.moves.items()]
        self.parts += [*(Code(f"{names[slot]} = moved{slot};") for slot in passes.moves), Code("}}")]
        for copy in copy_at_once((slots[i], outer[i]) for i in passes.carries if i in passes.moves):
            self._add(copy, runs * is_inner)
        self.parts.append(Code("}}"))

    def _unite(self, a: Access, b: Access) -> None:
        if self.memory(a) != self.memory(b):
            self._same[self.memory(a)] = self.memory(b)

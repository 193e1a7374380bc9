"""Writes the launcher's code that puts a call on the tape, if the call's results have a history.

Most calls are one op. But where one result is computed from another, the gradient must be seen to pass through the
first. So the results are taken in rounds, and each round is an op whose operands may be results of earlier rounds.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.control.inner_tape import pulled_back
from tapegrad.autograd.control.keeping import Cost, cheapest_to_keep
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.entry import FRESH, Entry, new_entry
from tapegrad.autograd.jit.call import CallOp
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.recording.attachments import hooks_of, levels_of
from tapegrad.autograd.recording.errors import UsersOp
from tapegrad.autograd.recording.joint import JointOp
from tapegrad.backends.arrays.batches import as_batch, whole
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.costs import cycles, memory_cycles
from tapegrad.backends.compiler.ir.graph import GROWING, Operand, Type, Variable
from tapegrad.backends.compiler.ir.lengths import value_of
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_PER_ARRAY = 1500  # cycles, for Python to allocate one more result and to pass it on


class ExportedTape:
    """`known` has the launcher's expression for each entry that exists before the call.

    `output(variable)` asks the program for a variable's values, and gives their expression.
    """

    def __init__(self, trace: Trace, known: dict[Entry, str], output: Callable[[Variable], str]) -> None:
        self._trace, self._script, self._names, self._output = trace, trace.script, known, output
        self._ends: dict[Entry, tuple[Array, str]] = {}  # each with its result, and the expression for that
        self._lines: list[str] = []

    def name(self, entry: Entry | None, data: Array, expression: str) -> str:
        """The expression for the real entry that stands for this one, whose result is `data`."""
        if entry is None:
            return "None"
        if entry not in self._names and entry.state == FRESH:
            self._refuse_hooks([entry])
            name = self._names[entry] = f"entry{len(self._names)}"
            if entry.op:
                self._ends[entry] = data, expression
            else:
                self._lines.append(f"{name} = new_entry({entry.shape}, {self._script.constant(entry.dtype)})")
        return self._name(entry)

    def _name(self, entry: Entry) -> str:
        """An entry that a backward pass inside has been through is the same on every call: it lets nothing pass."""
        if entry not in self._names:
            released = new_entry(tuple(map(value_of, entry.shape)), entry.dtype, entry.op and _Spent(entry.op.name))
            released.release()
            self._names[entry] = self._script.constant(released)
        return self._names[entry]

    def lines(self) -> list[str]:
        """The statements that make all the entries. This comes after the last call of `name`."""
        calls = [CallOp(self._trace, *self._cut(ends)) for ends in self._rounds()]
        if calls:
            self._trace.has_calls = True
            self._choose_what_to_keep(calls)
        for op in calls:
            arrays = [self._output(x) for x in op.kept]
            floats, sizes = _listed(x._variable for x in op.floats), tuple(self._trace.sizes.lengths)
            saved = f"({_listed(arrays)}, {floats}, {self._trace.levels.variable}, {sizes})"
            parents, results = _listed(map(self._name, op.starts)), _listed(self._ends[x][1] for x in op.ends)
            names = _listed(map(self._name, op.ends))
            self._lines.append(f"{names} = {self._script.constant(op)}.record({parents}, {results}, {saved})")
        return self._lines

    def _is_inner(self, entry: Entry) -> bool:
        return entry not in self._names and entry.state == FRESH

    def _cut(self, ends: list[Entry]) -> tuple[list[Entry], list[Entry], list[Entry]]:
        """The entries at which the history of these results leaves the op, the results, and the entries between."""
        inner, pending = dict.fromkeys(ends), list(ends)
        starts: dict[Entry, None] = {}
        while pending:
            for parent in filter(None, pending.pop().parents):
                if not self._is_inner(parent):
                    starts[parent] = None
                elif parent not in inner:
                    inner[parent] = None
                    pending.append(parent)
        self._refuse_hooks([*starts, *_nested(inner)])
        return list(starts), ends, sorted(inner, key=lambda entry: entry.number)

    def _rounds(self) -> list[list[Entry]]:
        depths: dict[Entry | None, int] = {}  # the longest chain of results that leads to each entry, and includes it
        rounds: dict[int, list[Entry]] = {}
        for entry in self._cut(list(self._ends))[2]:
            depths[entry] = max([depths.get(x, 0) for x in entry.parents], default=0) + (entry in self._ends)
            if entry in self._ends:
                rounds.setdefault(depths[entry], []).append(entry)
        return [rounds[depth] for depth in sorted(rounds)]

    @staticmethod
    def _refuse_hooks(entries: Iterable[Entry]) -> None:
        if any(map(hooks_of, entries)):
            raise TraceError("it returns a tensor whose history has a hook; call backward inside the function")

    def _choose_what_to_keep(self, calls: list[CallOp]) -> None:
        draft = self._trace.draft
        equations, inputs = [*draft.past, *draft.equations], set(draft.inputs)
        # A rehearsal gives a checkpoint's entries symbols that this program does not have, so it comes second.
        needs = [_variables_held(op) for op in calls]
        for op, variables in zip(calls, needs):
            nested = _with_recomputed(_nested(op.inner_entries))
            op.floats = list({id(x): x for entry in nested for x in _held(entry) if isinstance(x, Live)}.values())
            if any(isinstance(entry.op, UsersOp) for entry in nested):  # its rule may close over any of them
                op.floats = self._trace.floats
            op.has_control = any(isinstance(entry.op, JointOp) for entry in nested)
            if op.has_control:
                if current_context().follower is None:  # forward mode repeats a loop instead, and stacks nothing
                    self._rehearse(op)
                variables += [x for y in op.inner_entries if isinstance(y.op, JointOp) for x in y.op.variables_read()]

        returned = {whole(data).variable for data, _ in self._ends.values()}

        def cost(x: Operand) -> Cost:
            if x in returned or (x in inputs and not self._trace.is_transient(x)):
                return lambda: 0
            return lambda: math.inf if GROWING in x.type.shape else _PER_ARRAY + memory_cycles(x.type)

        needed = [x for each in needs for x in each]
        sources, between = ancestry(needed, equations, inputs.__contains__)
        costs = {x: cost(x) for x in (*sources, *(x for equation in between for x in equation.results))}
        kept = cheapest_to_keep(needed, between, costs, lambda x: lambda: cycles(x), draft) | inputs  # type: ignore[arg-type]
        for op, each in zip(calls, needs):
            op.kept = ancestry(each, between, kept.__contains__)[0]

    def _rehearse(self, op: CallOp) -> None:
        """Traces a backward pass and sets it aside, since that makes each loop stack what its gradient needs."""
        seeds = []
        for end in op.ends:
            like = whole(self._ends[end][0])
            seeds.append((end, as_batch(Symbol(like.xp, Variable(Type(like.shape, like.dtype))), levels_of(end))))
        # If it fails, so will the real one, which is the time to say so.
        with self._trace.draft.aside(), contextlib.suppress(Exception):
            pulled_back(seeds, op.starts, op.inner_entries)


class _Spent(JointOp):
    """Has only an op's name. The op itself might keep a whole trace alive."""

    def __init__(self, name: str) -> None:
        super().__init__(name, 0, 0)


def _listed(expressions: Iterable[str]) -> str:
    return f"({''.join(f'{x}, ' for x in expressions)})"


def _nested(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and those inside their loops and branches."""
    for entry in entries:
        yield entry
        if isinstance(entry.op, JointOp):
            yield from _nested(entry.op.inner_entries)


def _held(entry: Entry) -> list[Any]:
    """All that the entry's rules are given, or that `checkpoint` would compute that from."""
    recipe = entry.attached and entry.attached.recipe
    return trees.leaves([list(entry.args), entry.out, getattr(recipe, "args", ())])


def _with_recomputed(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, and those that `checkpoint` would compute again for them, which may be another round's."""
    found = list(entries)
    seen = set(found)
    for entry in found:
        for x in getattr(entry.attached and entry.attached.recipe, "args", ()):
            if isinstance(x, Entry) and x not in seen:
                seen.add(x)
                found.append(x)
    return found


def _variables_held(op: CallOp) -> list[Operand]:
    """The variables that a backward pass through the op may read, apart from those of its loops and branches."""
    arrays = [whole(x) for entry in _with_recomputed(op.inner_entries) for x in _held(entry)]
    return [x.variable for x in arrays if type(x) is Symbol]

"""The trace of a loop's body, or of one side of a branch.

It runs once, on symbols of its own. Each tensor from outside gets a stand-in when it is first touched, as in `jit`
itself. Afterwards the stand-ins show which tensors the body writes, and a loop carries those along with the user's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.control.inner_tape import Boundary, Link, Passage
from tapegrad.autograd.core.context import RECORDING, attaching, current_context, current_trace
from tapegrad.autograd.core.entry import Entry, early_number, new_entry
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.interfaces import Line
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.views import View, root, tied
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.backends.arrays.batches import Level, as_batch, whole
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.ir.graph import Equation, Operand, Type, Variable
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_UNREAD: Any = object()


def levels(x: Tensor) -> tuple[Level, ...]:
    return getattr(x._data, "levels", ())


@dataclass
class Lessons:
    """What one trace of a body has shown, for the next to start from. Tensors from outside go by their ids."""

    recorded: dict[int, Tensor] = field(default_factory=dict)  # they have no history at first, but are given one
    tied: dict[int, Tensor] = field(default_factory=dict)  # they are written, so their views must follow them
    grads: dict[int, Tensor] = field(default_factory=dict)  # for a leaf, a tensor that holds its `.grad`
    originals: dict[int, Tensor] = field(default_factory=dict)  # and the one it copies, unless `.grad` is set anew


@dataclass(eq=False)
class Import:
    """A tensor from outside, and its stand-in's array and entry as they began."""

    outer: Tensor
    stand_in: Tensor
    data: Array
    entry: Entry | None

    @property
    def is_written(self) -> bool:
        return self.stand_in._data is not self.data or self.stand_in._entry is not self.entry

    @property
    def is_leaf(self) -> bool:
        return self.entry is not None and self.entry.op is None

    def commit(self, final: Tensor) -> None:
        """Gives the tensor what it holds after the loop or branch."""
        self.outer._take(final._data)
        if RECORDING.get() and not self.is_leaf:
            self.outer._attach(final._entry)


class _Leaf(Tensor):
    """The stand-in for a leaf. It fetches `.grad` from outside only if the body reads that before setting it."""

    __slots__ = ("body", "first_grad", "last_grad", "outside")
    body: Body
    outside: Tensor
    first_grad: Any
    last_grad: Any

    @property
    def _grad(self) -> Array:
        if self.last_grad is _UNREAD:
            holder = self.body.grad_holder(self.outside)
            self.first_grad = self.last_grad = None if holder is None else self.body.adopt(holder)
        return self.last_grad

    @_grad.setter
    def _grad(self, grad: Array) -> None:
        self.last_grad = grad

    def _peek_grad(self) -> Array:
        return self.last_grad


class Body:
    """The body of a gradient follows an `earlier` one, whose tape it replays and whose variables it may read.

    Such bodies make a `family`, oldest first. `residuals.py` works out where the variables that one reads come from.
    """

    def __init__(self, lessons: Lessons, earlier: Body | None = None) -> None:
        outer = current_trace()
        assert outer is not None
        self.outer, self.xp, self.draft, self.care = outer, outer.xp, outer.xp.draft, outer.care
        self.made_in = outer.made_in
        self.lessons, self.earlier, self._lanes = lessons, earlier, current_context().lanes
        self.family: list[Body] = earlier.family if earlier else []
        self.family.append(self)
        self.equations: list[Equation] = []
        self.imports: dict[int, Import] = {}
        self.boundary = Boundary()
        self.recomputed: set[int] = set()  # the ids of the equations that are under a checkpoint
        self.position: Variable | None = None
        self.kept: dict[Variable, Variable] = {}  # for some of its variables, the one outside that has their values
        self.equation: Any = None  # the loop or branch, once that is in the graph
        self.region: Any = None
        self._adopted: dict[int, tuple[Tensor, Tensor]] = {}
        self._outers: dict[int, Tensor] = {}  # for each stand-in

    # What the tape needs of a trace

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with self.draft.inside(self), attaching(trace=self, witnesses=(), lanes=self._lanes):
            yield

    @contextlib.contextmanager
    def recomputing(self) -> Iterator[None]:
        start = len(self.equations)
        yield
        self.recomputed.update(map(id, self.equations[start:]))

    def owns(self, variable: Any) -> bool:
        home = self.draft.homes.get(variable)
        return home is not None and home.family is self.family

    def owner_of(self, tensor: Tensor) -> Any:
        return self if self.owns(getattr(whole(tensor._data), "variable", None)) else self.outer.owner_of(tensor)

    def adopt(self, tensor: Tensor) -> Tensor:
        self.draft.interruptions += 1
        live = tensor
        if not self.owns(getattr(whole(root(tensor)._data), "variable", None)):
            if id(tensor) not in self._adopted:
                with self.outer.entered():
                    outer = self.outer.adopt(tensor)
                self._adopted[id(tensor)] = tensor, self._stand_in(outer)
            live = self._adopted[id(tensor)][1]
        self.note_use(tensor, live)
        return live

    def note_use(self, tensor: Tensor, live: Tensor) -> None:
        self.outer.note_use(tensor, live)

    def forbid_use(self, tensor: Tensor, refusal: Exception) -> None:
        self.outer.forbid_use(tensor, refusal)

    def original(self, tensor: Tensor) -> Tensor:
        return self.outer.original(self._outers.get(id(root(tensor)), tensor))

    def follow(self, function: Callable[..., Any], is_body: bool = False) -> Any:
        return self.outer.follow(function, is_body)

    def callers_globals(self) -> dict[str, Any]:
        return self.outer.callers_globals()

    def running_line(self) -> Line | None:
        return self.outer.running_line()

    def field(self, record: Any, name: str) -> Any:
        return self.outer.field(record, name)

    def guess(self, x: Symbol) -> Any:
        return None

    def ask(self, function: Callable[..., Any], operands: Any) -> Any:
        return None

    def as_plain(self, tensor: Tensor) -> Any:
        return self.outer.as_plain(tensor)

    def is_plain(self, array: Array) -> bool:
        return self.outer.is_plain(array)

    def settings(self, holder: Any, name: str) -> Any:
        return self.outer.settings(holder, name)

    def depend_on(self, holder: Any, name: str) -> None:
        self.outer.depend_on(holder, name)

    def check_gradient(self, outputs: list[Entry], inputs: list[Entry]) -> None:
        self.boundary.check_gradient(outputs, inputs, {x.entry for x in self.imports.values() if x.entry})

    # Inputs

    def new_symbol(self, xp: Namespace, kind: Type) -> Symbol:
        """A variable of this body that no equation gives. `xp` is the tracer of its device."""
        variable = Variable(kind)
        self.draft.homes[variable] = self
        return Symbol(xp, variable)

    def new_input(self, like: Tensor, is_recorded: bool, passage: Passage) -> Tensor:
        """A tensor like one from outside, but for its values and its history."""
        symbol = whole(like._data)
        tensor = self.boundary.tensor(
            as_batch(self.new_symbol(symbol.xp, symbol.variable.type), levels(like)), is_recorded, passage
        )
        tensor._roams = like._is_roaming()
        return weak(tensor) if type(like) is Weak else tensor

    def _stand_in(self, outer: Tensor) -> Tensor:
        if id(outer) in self.imports:
            return self.imports[id(outer)].stand_in
        if isinstance(outer, View) and id(outer._root) in self.lessons.tied and not outer._is_own_leaf():
            with self.entered(), Setting(RECORDING, outer._recorded):
                return tied(outer._op, self.adopt(outer._base), outer._argument)
        entry = outer._entry
        is_leaf = entry is not None and entry.op is None
        stand_in = self.new_input(
            outer, not is_leaf and (entry is not None or id(outer) in self.lessons.recorded), Passage.SHARED
        )
        if is_leaf:
            stand_in = self._as_leaf(stand_in._data, outer)
        stand_in._role, stand_in._name = outer._role, outer._name
        self.imports[id(outer)] = Import(outer, stand_in, stand_in._data, stand_in._entry)
        self._outers[id(stand_in)] = outer
        variable = whole(stand_in._data).variable
        self.draft.sources[variable] = Equation("asarray", (self.draft.variable(whole(outer._data)),), (variable,))
        return stand_in

    def _as_leaf(self, data: Array, outer: Tensor) -> Tensor:
        leaf = object.__new__(_Leaf)
        leaf.body, leaf.outside, leaf.first_grad, leaf.last_grad = self, outer, _UNREAD, _UNREAD
        leaf._data, leaf._name, leaf._origin, leaf._roams = data, None, None, False
        entry = new_entry(data.shape, data.dtype)
        entry.number = early_number()
        leaf._attach(entry)
        return leaf

    # Writes

    def grad_holder(self, outer: Tensor) -> Tensor | None:
        """A tensor outside that has a leaf's gradient. The body reads and writes it as it would any other."""
        if id(outer) not in self.lessons.grads:
            with self.outer.entered():
                if (grad := outer.grad) is None:
                    return None
                self.lessons.grads[id(outer)], self.lessons.originals[id(outer)] = grad.copy(), grad
        return self.lessons.grads[id(outer)]

    def adds_or_drops_a_grad(self) -> bool:
        """Whether a leaf's `.grad` is None before the body or after it, but not both."""
        leaves = [x.stand_in for x in self.imports.values() if type(x.stand_in) is _Leaf]
        changed = [x for x in leaves if x.last_grad is not x.first_grad]
        with self.outer.entered():
            return any((x.last_grad is None) != (x.outside.grad is None) for x in changed)

    def finish(self, surely_runs: bool) -> bool:
        """Ends the body's trace, after the user's code has run. Returns whether that must be traced again."""
        if any(map(hooks_of, [*self.boundary.passages, *(x.entry for x in self.imports.values() if x.entry)])):
            raise TraceError(
                "a loop or a branch puts a hook on a tensor that comes from outside it or from the pass before; "
                "put it on one that is computed inside, such as a .copy()"
            )
        is_stale = False
        for leaf in [x.stand_in for x in self.imports.values()]:
            if type(leaf) is _Leaf and leaf.last_grad is not leaf.first_grad:
                is_stale |= self._write_grad(leaf, surely_runs)
        written = [x for x in self.imports.values() if x.is_written]
        for key, original in self.lessons.originals.items():
            both = [self.imports.get(id(x)) for x in (original, self.lessons.grads[key])]
            if all(both) and any(x in written for x in both):
                raise TraceError("a loop or a branch writes to a .grad that it also has under another name; use one")
        written_roots = {id(root(x.outer)) for x in written}
        for x in self.imports.values():
            if isinstance(x.outer, View) and id(x.outer._root) in written_roots and not x.outer._is_own_leaf():
                self.lessons.tied[id(x.outer._root)], is_stale = x.outer._root, True
        for x in written:
            now = x.stand_in._entry
            if x.is_leaf != (now is not None and now.op is None) or (x.is_leaf and now is not x.entry):
                raise TraceError("a loop or a branch sets requires_grad of a tensor from outside; do that before it")
            if self.position is not None and self.draft.was_known(whole(x.data).variable):
                raise TraceError("a loop needs the values of a tensor that it also writes to, so they are not known")
        return is_stale

    def _write_grad(self, leaf: _Leaf, surely_runs: bool) -> bool:
        """Makes the new `.grad` a write to its holder. One that is None on some passes only is zeros on those."""
        outer, grad = leaf.outside, leaf.last_grad
        if grad is not None and outer._entry is not None and hooks_of(outer._entry):
            raise TraceError("a leaf tensor has a hook, which a backward pass inside a loop or a branch would not call")
        is_new = id(outer) not in self.lessons.grads
        if is_new and grad is None and (surely_runs or self.grad_holder(outer) is None):
            return False
        if is_new and ((surely_runs and leaf.first_grad is _UNREAD) or self.grad_holder(outer) is None):
            with self.outer.entered():
                self.lessons.grads[id(outer)] = wrap(zeros_like(outer._data))
        holder = self.adopt(self.lessons.grads[id(outer)])
        self.lessons.originals.pop(id(outer), None)
        new = (
            wrap(zeros_like(holder._data)) if grad is None else grad._live() if isinstance(grad, Tensor) else wrap(grad)
        )
        holder._data, holder._entry = new._data, new._entry
        return is_new and leaf.first_grad is None and self.position is not None

    def commit_grads(self, surely_runs: bool) -> None:
        """Sets `.grad` on the leaves outside, once the tensors that the body wrote have their new values."""
        for x in self.imports.values():
            leaf, holder = x.stand_in, self.lessons.grads.get(id(x.outer))
            if type(leaf) is _Leaf and leaf.last_grad is None and surely_runs:
                x.outer._grad = None
            elif holder is not None and id(holder) in self.imports and self.imports[id(holder)].is_written:
                if (original := self.lessons.originals.get(id(x.outer))) is None:
                    x.outer._grad = holder
                else:
                    original._data, original._entry = holder._data, holder._entry

    def variables_around(self) -> list[Operand]:
        """The variables outside from which a gradient's body gets what it reads of this body and of earlier ones."""
        return [*self.equation.uses(), *self.kept.values(), *(self.earlier.variables_around() if self.earlier else ())]

    def let_go(self) -> None:
        """Drops the body's tensors. The body lasts as long as the trace, and `vmap` would take them to have leaked."""
        self.imports, self._adopted, self._outers, self.lessons = {}, {}, {}, Lessons()

    def links(self, skipped: Sequence[Import] = ()) -> list[Link]:
        """The links of the tensors that the body took from outside. The gradient of each is a sum over the passes."""
        imports = [x for x in self.imports.values() if x.entry is not None and x not in skipped]
        return [Link(x.entry, x.data, Passage.SHARED, x.outer._entry) for x in imports if x.entry]


def zeros_like(x: Array) -> Symbol:
    return x.xp.full(x.shape, 0, x.dtype)

"""One run of a function on symbols.

Every tensor from outside, be it an argument or a weight that the code reaches, gets a symbolic
stand-in when it is first touched. The real tensors are left alone. Afterwards, what has happened to
the stand-ins says which of them the compiled program must write.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import RECORDING, Context, attaching
from tapegrad.autograd.core.entry import RELEASED, Entry, early_number, history, new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.arguments import Arguments, Settings, as_setting
from tapegrad.autograd.jit.changing_sizes import Sizes
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.levels import Levels, levels_now
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.recording.interfaces import Care, Line
from tapegrad.autograd.recording.roles import MADE, RESULT, Role
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.views import View, root, tied
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.backends.arrays.batches import as_batch, levels_in, whole
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT64, INT64, Array, DType, Shape
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.ir.graph import Variable
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.preview import Preview

UNREAD: Any = object()
_FAR = 1 << 60  # so that a leaf is older than every history from outside, which may lead to it


def _refuse_outside() -> Exception:
    return TraceError(
        "a gradient would have to leave the function through a tensor that was computed outside it; "
        "compute that tensor inside, .detach() it, or call backward outside"
    )


_OUTSIDE = Op("outside", lambda xp: None, [])
"""Stands for a history that was recorded before the call. It may lead to any leaf from outside."""


class StandIn(Tensor):
    """The symbolic tensor that stands for one from outside.

    Its `.grad` becomes an input of the program only if the function reads it before setting it.
    """

    __slots__ = ("_trace", "current_grad", "source")
    current_grad: Array
    source: Source
    _trace: Trace  # `trace` is a method of every tensor

    @property
    def _grad(self) -> Array:
        if self.current_grad is UNREAD:
            self.current_grad = self.source.grad = self._trace.read_grad(self.source)
        return self.current_grad

    @_grad.setter
    def _grad(self, grad: Array) -> None:
        self.current_grad = grad

    def _peek_grad(self) -> Array:
        return self.current_grad

    @property
    def _role(self) -> Role:
        """The original's. Whatever is passed in its place must have the same one, once the function has asked."""
        source, script = self.source, self._trace.script
        role = source.original._role
        if not source.is_captured and not source.is_role_guarded:
            source.is_role_guarded = True
            alike = (MADE, RESULT) if self.shape and role in (MADE, RESULT) else (role,)
            condition = f"{source.variable}._role in {script.constant(alike)}"
            script.guard(condition, f"whether {source.path} changes in place")
        return role

    @_role.setter
    def _role(self, role: Role) -> None:
        self.source.original._role = role


@dataclass(eq=False)
class Source:
    """A tensor from outside, and its stand-in as it began."""

    original: Tensor
    variable: str  # what the launcher calls it
    path: str
    is_captured: bool  # the same object on every call, as an argument need not be
    stand_in: StandIn
    symbol: Symbol
    slot: int
    entry: Entry | None
    grad: Any = UNREAD
    is_role_guarded: bool = False

    @property
    def given(self) -> Tensor:
        """What the function gets. A loop's carry that stands for a Python number must go on doing so."""
        return weak(wrap(self.stand_in._data, self.entry)) if type(self.original) is Weak else self.stand_in

    @property
    def is_written(self) -> bool:
        return whole(self.stand_in._data).variable is not self.symbol.variable


class Trace:
    """If it `is_careful`, masks pass through loops and branches; see `recording/joint.py`.

    If the results have a history, the trace `has_calls`, and lives on: `compile_backward` resumes it for each kind of
    backward pass.
    """

    is_for_a_file = False  # if so, no other program can take over when a guess is wrong or a length has changed

    def __init__(
        self,
        name: str = "",
        is_careful: bool = False,
        compile_backward: Any = None,
        seen: dict[Hashable, list[int]] | None = None,
    ) -> None:
        self.name, self.compile_backward, self.has_calls = name, compile_backward, False
        self.draft = Preview()
        self.xp, self.sizes = Tracer(self.draft), Sizes(self, seen)
        self.draft.settled = self.sizes.settled
        self.sources: dict[int, Source] = {}
        self.forget_call(is_careful)

    def forget_call(self, is_careful: bool = False) -> None:
        """Lets go of the tensors of one call, and of the launcher's code for them."""
        for source in self.sources.values():  # each is in a cycle with its stand-in, and so may last a while
            source.original = wrap(source.symbol)
        self.care = Care(is_careful)
        self.script = Script()
        self.levels = Levels(self.script, f"{self.script.constant(levels_now)}()", levels_now())
        self.feeds: list[str] = []  # the launcher's expression for each input of the program
        self.symbols: list[Symbol] = []  # and its symbol
        self.sources = {}
        self.floats: list[Live] = []
        self.library_state: list[tuple[Any, str]] = []
        self.stored: set[Any] = set()  # the keys of the places that the function has stored to
        self.given: dict[int, Any] = {}  # what stands for the caller's NumPy arrays and containers
        self.made_in: dict[int, tuple[Any, Any]] = {}  # each optimizer that the function makes, and the trace or body
        self.interpreter: Any = None  # of the user's Python, which also sets the next two
        self.journal: Any = None
        self.guesses: Any = None
        self._derived: dict[int, tuple[Tensor, Tensor]] = {}
        self._settings: dict[tuple[int, str], Any] = {}
        self._plain: set[int] = set()
        self._leaves: list[Entry] = []

    def resume(self, is_careful: bool) -> None:
        self.forget_call(is_careful)
        self.draft.resume()

    def running(self) -> Setting[Context]:
        """A block in which ops are traced, whatever the caller is in the middle of."""
        return attaching(trace=self, levels={x: [] for x in self.levels.under_way}, witnesses=(), lanes=None)

    def feed(self, expression: str, shape: tuple[int, ...], dtype: DType, device: str | None = None) -> Symbol:
        """A new input of the program. With no device, it is plain data, which starts on the backend in use."""
        symbol = self.xp.on(resolve(device).device).input(shape, dtype)
        self.feeds.append(expression)
        self.symbols.append(symbol)
        if device is None:
            self._plain.add(id(symbol))
        return symbol

    def feed_again(self, expression: str, variable: Variable) -> None:
        """Makes a variable of an earlier program an input of this one."""
        self.draft.inputs.append(variable)
        self.feeds.append(expression)
        self.symbols.append(Symbol(self.xp.on(self.device), variable))

    def is_transient(self, variable: Variable) -> bool:
        """Whether an input's array may have other values after the call: it is the user's own, or is written."""
        symbol = self.symbols[self.draft.inputs.index(variable)]
        is_written = any(x.symbol is symbol and x.is_written for x in self.sources.values())
        return is_written or self.is_plain(symbol)

    def is_plain(self, array: Array) -> bool:
        return id(array) in self._plain

    @property
    def device(self) -> str:
        """Where the whole program runs. Whatever belongs on the other device is copied there or back."""
        return "cuda" if "cuda" in self.draft.tracers else "cpu"

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Makes this the trace that ops go to, even while the body of a loop or a branch is being traced."""
        with self.draft.inside(None), attaching(trace=self, lanes=None):
            yield

    def owner_of(self, tensor: Tensor) -> Trace:
        """The trace in which a symbolic tensor was made."""
        return self

    def check_gradient(self, outputs: list[Entry], inputs: list[Entry]) -> None:
        """Refuses a call of `tg.autograd.grad` if a path from an input to an output might lie outside the trace."""
        if any(x.op is _OUTSIDE for x in inputs) and sum(x.op is _OUTSIDE for x in history(outputs)) > 1:
            raise _refuse_outside()  # one of those tensors may have been computed from the other

    def recomputing(self) -> contextlib.AbstractContextManager[None]:
        """A block that is under `checkpoint`, whose results a loop should therefore not keep."""
        return contextlib.nullcontext()

    def follow(self, function: Any, is_body: bool = False) -> Any:
        """What our own code should call in place of a function of the user's, so that the trace sees into it."""
        return function if self.interpreter is None else self.interpreter.follow(function, is_body)

    def callers_globals(self) -> dict[str, Any]:
        """The globals of the function that the interpreter is in."""
        return {} if self.interpreter is None else self.interpreter.frame.names

    def running_line(self) -> Line | None:
        """Where the interpreter is in the user's code."""
        frame = self.interpreter and self.interpreter.users_frame
        return (frame.code, frame.site) if frame and frame.site else None

    def field(self, record: Any, name: str) -> Any:
        """How our own code reads a field of the user's dataclass, so that the trace sees that."""
        return getattr(record, name, None) if self.interpreter is None else self.interpreter.field(record, name)

    def guess(self, x: Symbol) -> Any:
        """A value for a traced bool or int, which the program will check. It is None if that cannot be done here."""
        return self.guesses and self.guesses.take(x)

    def ask(self, function: Any, operands: Any) -> Any:
        """What a function gives for this call's values of some symbols, or None if that cannot be found here."""
        return self.guesses and (
            self.guesses.ask(function, operands) if all(type(x) is Symbol for x in operands) else None
        )

    def note_store(self, key: Any) -> None:
        self.stored.add(key)
        self.forget_settings()  # it may be one of them

    def forget_settings(self) -> None:
        self._settings.clear()

    def as_plain(self, tensor: Tensor) -> Plain:
        return Plain(tensor._off_tape())

    def adopt(self, tensor: Tensor) -> Tensor:
        """The symbolic tensor to use in place of this one."""
        live = self._adopted(tensor)
        self.note_use(tensor, live)
        return live

    def note_use(self, tensor: Tensor, live: Tensor) -> None:
        if self.interpreter is not None:
            self.interpreter.aliases.note_use(tensor, live)

    def forbid_use(self, tensor: Tensor, refusal: Exception) -> None:
        if self.interpreter is None:
            raise refusal
        self.interpreter.aliases.forbid_use(tensor, refusal)

    def original(self, tensor: Tensor) -> Tensor:
        """One tensor for all that share their memory with this one."""
        source = self.sources.get(id(root(tensor)))
        return root(tensor) if source is None else source.stand_in

    def _adopted(self, tensor: Tensor) -> Tensor:
        self.draft.interruptions += 1  # kernels have no tensors, so any that is being traced has called a user's code
        if type(symbol := whole(tensor._data)) is Symbol:
            if self.draft.homes:
                self.draft.check_outermost(symbol)
            return tensor
        source = self.sources.get(id(tensor))
        if source is None and isinstance(tensor, View) and not tensor._is_own_leaf():
            if id(tensor) not in self._derived:
                with Setting(RECORDING, tensor._recorded):
                    self._derived[id(tensor)] = tensor, tied(tensor._op, tensor._base._live(), tensor._argument)
            return self._derived[id(tensor)][1]
        if source is None:
            source = self._add_source(tensor, self.script.constant(tensor), "a tensor that it uses", is_captured=True)
        elif not source.is_captured:
            source.is_captured = True
            self.script.guard(f"{source.variable} is {self.script.constant(tensor)}", f"the identity of {source.path}")
        return source.given

    def _add_source(
        self, tensor: Tensor, variable: str, path: str, is_captured: bool, shape: Shape | None = None
    ) -> Source:
        stand_in, entry = object.__new__(StandIn), tensor._entry
        levels, array = self.levels.owned(levels_in([tensor._data])), f"{variable}._data"
        if self.levels.own:
            found = f"getattr({array}, 'levels', ())"
            self.script.guard(f"{found} == {self.levels.named(levels)}", f"whether {path} is mapped")
        shape = tensor.shape if shape is None else shape
        symbol = self.feed(
            array + ".value" * bool(levels), whole(tensor._data).shape if levels else shape, tensor.dtype, tensor.device
        )
        stand_in._data = as_batch(symbol, levels)
        stand_in._trace, stand_in.current_grad, stand_in._name = self, UNREAD, tensor.name
        stand_in._origin, stand_in._roams = None, False
        condition, proxy = f"{variable}._entry is None", None
        if entry is not None and entry.op is None:
            condition = f"{variable}._entry is not None and {variable}._entry.op is None"
            if is_captured:
                condition = f"{variable}._entry is {self.script.constant(entry)} or {condition}"
            proxy = new_entry(shape, tensor.dtype)
            proxy.number = early_number() - _FAR
            self._leaves.append(proxy)
        elif entry is not None:
            condition = f"{variable}._entry is not None and {variable}._entry.op is not None"
            proxy = new_entry(shape, tensor.dtype, _OUTSIDE, self._leaves)
            proxy.number, proxy.state = early_number(), RELEASED
            proxy.attachments().refusal, proxy.attachments().levels = _refuse_outside, levels
        self.script.guard(condition, f"requires_grad of {path}")
        stand_in._attach(proxy)
        stand_in.source = Source(tensor, variable, path, is_captured, stand_in, symbol, len(self.feeds) - 1, proxy)
        return self.sources.setdefault(id(tensor), stand_in.source)

    def read_grad(self, source: Source) -> Tensor | None:
        with attaching(trace=None):
            grad = source.original.grad
        return Arguments(self).bind(grad, f"{source.variable}.grad", f"the gradient of {source.path}")

    def bind_tensor(self, tensor: Tensor, variable: str, path: str, likely: Shape = ()) -> Tensor:
        """The stand-in for a tensor that may be another one on each call. Its shape may be known to be `likely`."""
        if type(whole(tensor._data)) is Symbol:
            self.draft.variable(whole(tensor._data))  # it leaked from another trace, which this reports
        earlier = self.sources.get(id(tensor))
        if earlier is not None:
            self.script.guard(f"{variable} is {earlier.variable}", f"the identity of {path}")
            return earlier.given
        self.script.guard(f"isinstance({variable}, {self.script.constant(Tensor)})", f"the type of {path}")
        shape = self.sizes.shape(tensor.shape, f"{variable}._data.shape", path, likely)
        if not tensor.shape and tensor.dtype in (BOOL, INT64, FLOAT64):
            relation = "is" if type(tensor) is Weak else "is not"
            self.script.guard(f"type({variable}) {relation} {self.script.constant(Weak)}", f"the type of {path}")
        return self._add_source(tensor, variable, path, False, shape).given

    def settings(self, holder: Any, name: str) -> Any:
        """A copy of a library object's nested settings, in which every number is read on each call."""
        key = id(holder), name
        if self.interpreter is not None:
            self.interpreter.outside.note_native_read(getattr(holder, name))
        if id(holder) in self.made_in:
            return trees.map_leaves(as_setting, getattr(holder, name))
        if key not in self._settings:
            expression, path = f"{self.script.constant(holder)}.{name}", f"`{type(holder).__name__}.{name}`"
            self._settings[key] = Settings(self).bind(getattr(holder, name), expression, path)
        return self._settings[key]

    def depend_on(self, holder: Any, name: str) -> None:
        """Notes state that a library object may make during the trace, to be guarded as the trace leaves it."""
        self.library_state.append((holder, name))

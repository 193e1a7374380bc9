"""The interpreter of one trace. It holds what the parts share, and lets each call the others."""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import importlib.util
import operator
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.capture.calls import call_rules, natives
from tapegrad.autograd.capture.flow import branching, forms, runs
from tapegrad.autograd.capture.flow.aliasing import Aliases
from tapegrad.autograd.capture.flow.list_buffers import Growth, NeedsBuffer
from tapegrad.autograd.capture.flow.moving_slices import Lines
from tapegrad.autograd.capture.flow.selections import Choice, Selected
from tapegrad.autograd.capture.flow.unsure_gradients import Fork, unsure_sites
from tapegrad.autograd.capture.language import attributes, brackets, iteration, operations
from tapegrad.autograd.capture.language.frames import Frame
from tapegrad.autograd.capture.language.traced_numbers import apparent_type
from tapegrad.autograd.capture.lessons import Lessons, Restart
from tapegrad.autograd.capture.state.arrays import Arrays
from tapegrad.autograd.capture.state.early_calls import EarlyCalls
from tapegrad.autograd.capture.state.effects import Effects
from tapegrad.autograd.capture.state.outside import Outside
from tapegrad.autograd.capture.state.places import Place
from tapegrad.autograd.capture.tracebacks import Stopped
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, Maybe, Unknown, is_a, is_traced, leaves
from tapegrad.autograd.core.context import attaching, current_trace
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop.pytorch.custom_function import FunctionContext
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.guesses import Misjudged
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.refusals import place
from tapegrad.autograd.jit.trace import StandIn, Trace
from tapegrad.autograd.recording.lanes import any_example
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

E = TypeVar("E", bound=BaseException)


class Interpreter:
    def __init__(self, trace: Trace, lessons: Lessons) -> None:
        self.trace, self.lessons = trace, lessons
        self.outside = Outside(self)
        self.early = EarlyCalls(self)
        self.effects, self.arrays, self.aliases = Effects(self), Arrays(self), Aliases(self._outlives_call)
        self.frame = Frame(self, Interpreter.__init__.__code__, {}, {})
        self.users_frame = self.frame  # the innermost that is not in our own library
        self.statement: Any = None  # the last call whose result is not used
        self.made: dict[int, Any] = {}  # the functions that the traced code has defined
        self.iterators: dict[int, Any] = {}  # for each that it has made, the call that did so
        self.surveyed: set[types.CodeType] = set()  # those that code with no source may define
        self.handling: list[BaseException] = []  # the exceptions whose `except` blocks are running
        self.handlers = 0  # how many `try` blocks might catch an exception
        self.cleanups = 0  # how many `finally` blocks and managers of the user's would see one
        self.raised: BaseException | None = None  # the last that a `raise` or an `assert` made
        self.tests = 0  # how often the user's code has asked whether something is true
        self.unrolled = 1  # how many copies the unrolled loops around this code make of it
        self.carries: dict[Any, list[str]] = {}  # the variables that each kept loop has carried
        self.loops: dict[Any, str] = {}  # for `explain`
        self.loop_sites: list[Any] = []  # of the loops that are being kept, from the outermost in
        self.lines = Lines()
        self.forks: dict[Entry, Fork] = {}
        self.compared: dict[Any, set[str]] = {}  # the launcher's variables that each test has looked at
        self.widened: dict[int, tuple[Any, str]] = {}  # the carries that have another type in the first pass
        self.depth = 0  # of interpreted calls
        self.growths: dict[int, Growth] = {}  # for each list that has a buffer for now
        self.choices: dict[int, Choice] = {}  # for each traced mask that has been an index

    @property
    def site(self) -> Any:
        return self.frame.site

    @property
    def is_statement(self) -> bool:
        return self.statement is not None and self.statement is self.frame.site

    # Calls

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call_rules.call(self, function, args, kwargs)

    call_core, call_pure, prepared, as_text = natives.call_core, natives.call_pure, natives.prepared, natives.as_text
    pairs, choose, iterate = brackets.pairs, branching.choose, iteration.iterate

    def call_opaque(self, function: Any, *args: Any) -> Any:
        """An operation on another library's object."""
        self.statement = self.site if function in (setattr, delattr, operator.setitem, operator.delitem) else None
        return self.effects.call(function, args, {})

    def follow(self, function: Any, is_body: bool = False) -> Any:
        """A function for native code to call, which leads back into the interpreter while this trace lasts.

        The body of a `scan` or the like is traced once, however often it runs. So it may change no Python state.
        """
        trace = self.trace

        def followed(*args: Any, **kwargs: Any) -> Any:
            interpreter = trace.interpreter
            if interpreter is None or current_trace() is None:
                return function(*args, **kwargs)
            interpreter.statement, outside = None, interpreter.outside
            for x in args:  # such as an optimizer's state, which only our own code has
                is_state = type(x) is dict and x and all(is_a(item, (Symbol, Batched)) for item in x.values())
                if is_state or type(x) is FunctionContext:
                    outside.born(x)
            if not is_body:
                return interpreter.returned(interpreter.call(function, *args, **kwargs))
            try:
                with outside.region(is_loop=True) as region:
                    interpreter.hand_over(args)
                    result = interpreter.call(function, *args, **kwargs)
                changed = [f"`{place.path}`" for place, new in region.after.values() if new is not place.get()]
                changed += ["a list"] * bool(region.appends)
            except NeedsBuffer:
                changed = ["a list"]
            if changed:
                raise TraceError(
                    f"a loop or a branch changes {changed[0]}, but is traced just once, however often it runs. Use "
                    "Python's own `for` or `if`, or keep the value in the carry, or in a Tensor that you write to"
                )
            return interpreter.returned(result)

        return followed

    def hand_over(self, x: Any, field: pytrees.Field | None = None) -> None:
        """Each pass of a `scan` or the like gets new containers around its tensors, and may change those."""
        if x not in self.outside and any(is_a(y, Tensor) for y in pytrees.leaves(x, pytrees.is_tensor, field)):
            for key, item in (pytrees.parts(x) or {}).items():
                self.outside.born(x)
                self.hand_over(item, pytrees.field_of(x, key, field))

    def field(self, record: Any, name: str) -> Any:
        """A field of a dataclass, for native code. As with an operand, all that it can read through that is guarded."""
        return self.prepared(attributes.get(self, record, name, None), True, keeps_numbers=True, is_trusted=True)

    def returned(self, result: Any) -> Any:
        """A function's result, for native code that has called it."""
        if type(result) is Selected:
            result.choice.give_up()
        if is_a(result, (tuple, list, dict)) and not is_a(result, Proxy):
            now = self.contents(result)
            pairs = trees.children(now)
            parts = [self.returned(x) for _, x in pairs or ()]
            is_same = pairs is None or all(
                a is b for a, b in zip(parts, result.values() if is_a(result, dict) else result)
            )
            return result if is_same else trees.rebuild(type(result), now, parts)
        if (
            type(result) is Late
            and not any(type(x) is Late and x.refusal for x in result.parts())
            and any(is_traced(x) or (not is_a(x, Late) and hasattr(x, "tensor")) for x in result.parts())
        ):
            return result  # such as a string for a log, among the auxiliary results
        return (
            self.prepared(result, True, type(result) is not Plain, is_trusted=True)
            if is_a(result, (Late, Plain, np.ndarray))
            else result
        )

    def imported(self, name: str, names: dict[str, Any], wanted: Any, level: int) -> Any:
        with attaching(trace=None, levels={}):
            module = builtins.__import__(name, names, None, wanted, level)
        full_name = importlib.util.resolve_name("." * level + name, names.get("__package__"))
        self.outside.load(Place(self.outside.note(sys.modules, "sys.modules"), full_name, full_name))
        return self.outside.note(module, name)

    @contextlib.contextmanager
    def trying(self, has_handlers: bool, has_cleanup: bool = False) -> Iterator[None]:
        self.handlers += has_handlers
        self.cleanups += has_cleanup
        try:
            yield
        finally:
            self.handlers -= has_handlers
            self.cleanups -= has_cleanup

    # Values

    def check_type(self, x: Any) -> None:
        """Refuses to let the code see the type of a carry that had another type in the loop's first pass."""
        if id(x) in self.widened:
            raise TraceError(f"`{self.widened[id(x)][1]}` has another type in the first pass")

    def type_of(self, x: Any) -> type:
        self.check_type(x)
        if type(x) is Late:
            is_text = x.function in (str, repr, format) or is_a(getattr(x.function, "__self__", None), str)
            return (
                str
                if is_text
                else self.type_of(found)
                if type(found := self.early.needed(x)) is not Late
                else type(x.value)
            )
        if type(x) is StandIn:
            script, kind = self.trace.script, type(x.source.original)
            script.guard(f"type({x.source.variable}) is {script.constant(kind)}", f"the type of {x.source.path}")
            return kind
        return apparent_type(x)

    def is_same(self, a: Any, b: Any) -> bool:
        """`a is b`."""
        if type(a) is Late or type(b) is Late:
            return a is b or self.decide(self.effects.lazily(operator.is_, a, b))
        for x, other in ((a, b), (b, a)):
            if type(x) is StandIn and is_a(other, Tensor) and other in self.outside:
                script, is_same = self.trace.script, x.source.original is other
                script.guard(
                    f"({x.source.variable} is {script.constant(other)}) is {is_same}",
                    f"the identity of {x.source.path}",
                )
                return is_same
            if type(other) is bool and type(x) is Plain and apparent_type(x) is bool:
                return self.decide(x) is other
        self.aliases.note_comparison(a, b)
        return a is b

    def equals(self, a: Any, b: Any) -> Any:
        return operations.compare(self, ast.Eq, a, b)

    def decide(self, x: Any) -> bool:
        """`bool(x)`, for where a traced bool will not do."""
        return self.guess(operations.truth(self, x), None, TraceError("Python needs a traced value here"))

    def resolved(self, x: Maybe) -> Any:
        """None, or the value. A compiled loop can only take it to be set, and check that."""
        if type(x.is_set) is not bool and self.loop_sites:
            self.expect(x.is_set._tensor, self.loop_sites, "a variable is None in some of its passes")
            return x.value
        return x.value if self.decide(x.is_set) else None

    def line(self) -> str:
        """Where the user's code is."""
        return place(self.users_frame.code, getattr(self.users_frame.site, "lineno", None))

    def guess(self, flag: Any, likely: bool | None, problem: Exception) -> bool:
        """`problem` is why there is a need to guess, and is raised where that cannot be done."""
        if type(flag) is bool:
            return flag
        data = flag._tensor._live()._data
        if current_trace() is not self.trace or type(data) is Batched:
            raise TraceError(str(problem))
        return bool(self.trace.guesses.take(data, likely))

    def contents(self, container: Any, is_exact: bool = False) -> Any:
        """A container with the items that this one has now. If `is_exact`, native code will read the very object."""
        if kind := next(
            (name for name in ("keys", "values", "items") if is_a(container, type(getattr({}, name)()))), ""
        ):
            (mapping,) = gc.get_referents(container)  # a view shows its dict as that is now
            if container in self.outside:
                self.outside.note(mapping, self.outside.path(container))
            return getattr(self.contents(mapping, is_exact), kind)()
        self.note_read(container)
        self.aliases.note_use(container)
        if id(container) in self.effects.changers:
            return self.early.needed(self.effects.lazily(type(container), container))
        if type(container) is list:
            runs.expand(container)
        return container if is_a(container, (tuple, frozenset)) else self.outside.contents(container, is_exact)

    def note_read(self, items: Any) -> None:
        """Notes that the code reads a list's items or length. A loop that appends to it then needs a buffer."""
        for region in self.outside.regions:
            region.inspected.add(id(items))
        if id(items) in self.growths:
            raise TraceError("it reads a list that it appends to, other than by an index or len()")

    def raising(self, error: E) -> E:
        """Notes that the traced code itself raises an error, so that a compiled branch may raise it too."""
        self.raised = error
        return error

    def errors(self) -> tuple[type[Exception], ...]:
        """The kinds of exception that are part of the trace, as Ctrl-C and the interpreter's own signals are not."""
        return (Exception, Stopped, type(self.raised or Exception()))  # type: ignore[return-value]

    def is_growing(self, items: list[Any]) -> bool:
        """Whether a list from outside holds numbers, and has had another length in another trace."""
        if items not in self.outside or self.outside.has_stores(items) or not all(is_a(x, ATOMS) for x in items[-1:]):
            return False
        return self.lessons.has_changed((id(items), list), len(items)) and len(items) > 0

    def has_made(self, function: Any) -> bool:
        """Whether the traced code has defined a function."""
        is_new = getattr(function, "__code__", None) in self.surveyed and function not in self.outside
        return id(function) in self.made or is_new

    def is_lasting(self, x: Any) -> bool:
        """Whether a value means the same outside the loop or the branch that set a variable to it."""
        is_function = is_a(x, (type, types.ModuleType, types.BuiltinFunctionType)) or (
            is_a(x, types.FunctionType) and not self.has_made(x)
        )
        return is_a(x, (*ATOMS, Live)) or x is MISSING or type(x) is Unknown or x in self.outside or is_function

    def check_lasting(self, x: Any) -> None:
        """Refuses a function that the launcher will call, if its closure holds values that only the trace has."""
        cells = x.__closure__ or () if type(x) is types.FunctionType and self.has_made(x) else ()
        held = (
            [
                *(y.cell_contents for y in cells if y != types.CellType() and y not in self.outside),
                *getattr(x, "args", ()),
            ]
            if callable(x)
            else []
        )
        receiver = getattr(x, "__self__", None) if is_a(x, types.MethodType) else None
        if any(is_a(y, (Proxy, Late)) or (is_a(y, Tensor) and y not in self.outside) for y in leaves([held, receiver])):
            raise TraceError(
                f"the function `{getattr(x, '__name__', x)}` holds traced values, so it cannot outlive the trace"
            )

    def _outlives_call(self, owner: Any) -> bool:
        return type(owner) is StandIn or owner in self.outside or id(owner) in self.trace.given

    def built(self, form: forms.Form, tensors: Iterator[Tensor]) -> Any:
        """`forms.build`. It notes that the containers which that makes are new."""
        x = forms.build(form, tensors)
        for part, value in forms.parts_of(form, x):
            if isinstance(part, forms.Nest):
                self.outside.born(value)
        return x

    # Loops and branches

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """A block that traces a loop or a branch, which may have to be traced again, or in another way."""
        draft, frame, site, effects = self.trace.draft, self.frame, self.site, self.effects
        flags, handling, links = (draft.has_refused, draft.has_failed), len(self.handling), len(self.aliases.links)
        calls = len(effects.log.calls) if effects.log else 0
        try:
            yield
        except BaseException:
            del self.handling[handling:]
            self.aliases.forget_since(links)
            if effects.log:
                del effects.log.calls[calls:]
            raise
        finally:
            (draft.has_refused, draft.has_failed), self.frame, frame.site = flags, frame, site

    def before_backward(self, output: Any) -> None:
        if self.forks and is_a(output, Tensor) and output._entry:
            for site in unsure_sites(output._entry, self.forks):
                self.reconsider([site], "a parameter gets a gradient on one side only")

    def reconsider(self, sites: Sequence[Any], reason: str) -> NoReturn:
        """Traces again without compiling what is at these sites. For a loop it first tries a pass by itself."""
        loops = {x for x in sites if isinstance(x, (ast.For, ast.While))} - self.lessons.peeled
        self.lessons.plain |= dict.fromkeys(set(sites) - loops, reason)
        self.lessons.peeled |= loops
        raise Restart

    def give_up(self, site: Any, reason: str) -> NoReturn:
        """Traces again, without compiling the loop or the branch at a site."""
        if site in self.lessons.plain:
            raise TraceError(reason)
        self.lessons.plain[site] = reason
        raise Restart

    def expect(self, holds: Tensor, sites: Sequence[Any], reason: str) -> None:
        """Has the program check something. If that fails, it is traced again without compiling the last of `sites`."""
        plain, last = self.lessons.plain, sites[-1:]

        def complain() -> None:
            if not last:
                raise TraceError(f"jit: {reason}; compute it outside")
            plain[last[0]] = reason
            raise Misjudged

        failed = any_example(~strong(holds))._data
        failed.xp.fail_if(failed, complain)

    def unknown(self, site: Any, reason: str) -> Unknown:
        return Unknown(lambda: self.give_up(site, reason))

    @contextlib.contextmanager
    def unrolling(self, passes: int) -> Iterator[None]:
        before = self.unrolled
        self.unrolled *= max(passes, 1)
        try:
            yield
        finally:
            self.unrolled = before

    @contextlib.contextmanager
    def keeping(self, site: Any) -> Iterator[None]:
        """A kept loop makes one copy of its body."""
        before = self.unrolled, self.loop_sites
        self.unrolled, self.loop_sites = 1, [*self.loop_sites, site]
        try:
            yield
        finally:
            self.unrolled, self.loop_sites = before

    def report(self, frame: Frame, site: Any, reason: str, peeled: int = 0) -> None:
        """Notes what became of a loop of the user's. With no reason, it was kept."""
        if not frame.is_library:
            first = f", after its first {'pass' if peeled == 1 else f'{peeled} passes'}" if peeled else ""
            outcome = f"unrolled, since {reason.partition('; ')[0]}" if reason else f"kept{first}"
            self.loops[site] = f"the loop at {place(frame.code, site.lineno)}, was {outcome}"

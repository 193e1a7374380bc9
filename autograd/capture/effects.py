"""What a call does besides its arithmetic: stores, prints, and calls of code that is not known to be pure.

The launcher does each again on every call. Most come *late*, after the program, with that call's values and in order.
A call whose result the program needs, such as a draw of NumPy's random numbers, comes *early*, before the program.
"""

from __future__ import annotations

import functools
import io
import itertools
import operator
import os
import sys
import types
import warnings
from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture import draws, purity
from tapegrad.autograd.capture.callbacks import Reach, changed_variable, with_values
from tapegrad.autograd.capture.lessons import Fatal, Restart, learn
from tapegrad.autograd.capture.logs import Log
from tapegrad.autograd.capture.places import Place, Variable, attributes_of
from tapegrad.autograd.capture.recipes import called
from tapegrad.autograd.capture.selections import Selected
from tapegrad.autograd.capture.traced_numbers import as_number
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, Moment, is_a, is_traced, leaves
from tapegrad.autograd.core.context import attaching, current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.arguments import Arguments
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.journal import Failure, unchanged
from tapegrad.autograd.jit.origins import is_ours
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.script import is_value
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


_FUNCTIONS = (types.FunctionType, np.ufunc)
_MOST_ITEMS = 100_000
_GETTERS = (getattr, operator.getitem, dict.get)  # they give an object that others may hold too


def name_of(function: Any) -> str:
    if type(function) is Late:
        return str(function.args[-1]) if function.function is getattr else "a computed function"
    return str(getattr(function, "__name__", type(function).__name__))


class Effects:
    """`steps` are the late calls, in order."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._trace, self._outside = interpreter, interpreter.trace, interpreter.outside
        self.steps: list[Late] = []
        self.reports: list[Late] = []  # those among them that only print or log
        self.changers: dict[int, list[Late]] = {}  # for an object, the late calls that may change it
        self.log: Log | None = None  # of the outermost loop or branch that is being traced
        self._twins: dict[int, list[int]] = {}  # the inputs that get the same table of draws as another
        self._samples: dict[Any, Any] = {}  # for each site, what its last early call gave
        self._movable: list[Late] = []  # those that could come early, and must if a later call does
        self._unmovable: dict[Hashable, Late] = {}  # for a path or a stream, the last that has to come late
        self._freezing: set[int] = set()  # a function may be in its own closure
        self._occurrences: Counter[Any] = Counter()
        self._readers: list[tuple[str, dict[int, Any]]] = []

    @property
    def has_early_calls(self) -> bool:
        return bool(self._occurrences)

    @property
    def _is_inside(self) -> bool:
        return bool(self._outside.regions) or current_trace() is not self._trace

    def store(self, place: Place, value: Any) -> None:
        if self._is_inside:
            raise TraceError(
                f"it changes `{place.path}`; keep the value in the carry, or in a Tensor that you write to"
            )
        arguments = (place.holder, place.name, *[value] * (value is not MISSING))
        self.steps.append(Late(place.setter(value), arguments, {}, is_in_order=True))

    def lazily(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A pure call that cannot be made yet. If it reads outside state, it must see that as it is at this point."""
        known = [x.value for x in args if type(x) is Late and x.variable]
        uses_up = any(is_a(x, Iterator) or (function in (list, tuple) and not purity.is_pure(type(x))) for x in known)
        if uses_up and function not in (getattr, hasattr, operator.is_, bool):
            self._interpreter.statement = None
            return self.call(function, args, kwargs)
        read = [
            x
            for x in leaves_within(self._outside, (getattr(function, "__self__", None), args, kwargs))
            if x in self._outside
        ]
        for x in read:
            self._interpreter.note_read(x)
        late = Late(function, self._frozen(args), self._frozen(kwargs))
        late.after = [step for x in read for step in self.changers.get(id(x), ())]
        late.is_in_order = any(not is_a(x, Tensor) and not is_value(x) and not callable(x) for x in read)
        if late.is_in_order and not self._outside.regions:
            self.steps.append(late)
        elif self._interpreter.handlers and not late.is_in_order and any(type(x) is Late for x in args):
            parts = list(late.parts())[1:]  # it is made now if it can be, for an `except` to see what it raises
            if all(x.variable if type(x) is Late else is_a(x, (*ATOMS, Live)) or x is function for x in parts):
                late.value, expression = self._evaluated(late)
                late.variable = self._trace.script.let(expression)
        return late

    def call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], keeps: bool = False, is_late: bool = False
    ) -> Any:
        """A call that may do anything. It `keeps` its arguments if it is an append, and so gets the very objects."""
        interpreter, site = self._interpreter, self._interpreter.site
        receiver = getattr(function, "__self__", None)
        given = leaves_within(self._outside, (args, {} if function is warnings.warn_explicit else kwargs))
        is_report = purity.is_report(function)
        frozen = args if keeps else self.shown(args) if is_report else self._frozen(args)
        late = Late(function, frozen, self._frozen(kwargs), site, is_in_order=True)
        targets = self._targets(late, is_report)
        late.after = [self._unmovable[x] for x in targets if x in self._unmovable and not is_report]
        can_be_early = not (is_report or is_late) and not any(is_traced(x) or type(x) is Moment for x in late.parts())
        if hidden := self._traced_inside(given):
            late.after.append(Late(function, (hidden,), {}))
        can_be_early &= not late.after
        prefers_early = _is_sampler(function) or not (
            interpreter.is_statement or (purity.is_clock(function) and self._trace.draft.outermost) or self._movable
        )
        if interpreter.handlers and not keeps and not self._is_inside:  # the traced code may catch what it raises
            is_first = not any(x.site and not purity.is_report(x.function) for x in self.steps)
            objects = [x for x in (receiver, *given) if x in self._outside and not is_a(x, types.ModuleType)]
            prefers_early |= is_first and not objects
        is_early = can_be_early and (site in interpreter.lessons.early or prefers_early)
        if self._is_inside:
            return self._inside(late, [receiver, *given], is_early, can_be_early)
        if is_early:
            if (
                any(x.site and not x.variable for x in late.parts() if type(x) is Late and x is not late)
                or self._movable
            ):
                self._move_up(late)
            return self._early(late, [receiver, *given])

        self.steps.append(late)
        if not can_be_early and not keeps:
            self._unmovable |= dict.fromkeys(targets, late)
        (self.reports if is_report else self._movable if can_be_early and not keeps else []).append(late)
        if not is_report:
            for x in [] if is_late else [receiver] if keeps else [receiver, *given]:
                if x in self._outside and not is_a(x, (Tensor, types.ModuleType)) and not callable(x):
                    self.changers.setdefault(id(x), []).append(late)
            if not keeps and any(
                is_a(x, (list, dict, set, np.ndarray)) and x not in self._outside for x in (*args, *kwargs.values())
            ):
                late.function, late.args = unchanged, (function, *late.args)
            if not keeps and any(x in self._outside and purity.is_seen_into(x) for x in given):
                self._readers.append(
                    (name_of(function), {key: x.stand_in._data for key, x in self._trace.sources.items()})
                )
        return None if is_report and name_of(function) != "write" else late

    def _traced_inside(self, objects: list[Any]) -> list[Any]:
        """The traced values in the attributes of new objects, which keep a call from coming early."""
        found, seen, due = [], set(), [x for x in objects if _is_simple_object(x)]
        while due:
            x = due.pop()
            if type(x) is Late or is_traced(x):
                found += [y for y in (x.parts() if type(x) is Late else [x]) if is_traced(y) or type(y) is Moment]
            elif id(x) not in seen and x not in self._outside and _is_simple_object(x):
                seen.add(id(x))
                due += leaves_within(self._outside, [value for _, value in attributes_of(x)])
        return found

    def _targets(self, late: Late, is_report: bool) -> list[Hashable]:
        """The paths and other libraries' objects that a call may write to, or read what an earlier call wrote."""
        function = late.function
        is_method = type(function) is Late and function.function is getattr
        found = [function.args[0] if is_method else purity.receiver_of(function)]
        if not is_report:
            found += [*late.args, *late.kwargs.values()]
        elif function is print:
            found = [late.kwargs.get("file") or sys.stdout]
        paths = [os.fspath(x) for x in found if is_a(x, os.PathLike) or (type(x) is str and ("." in x or os.sep in x))]
        objects = [x for x in found if (type(x) is Late and x.variable) or is_a(x, io.IOBase)]
        return [*paths, *map(id, objects)]

    def _inside(self, late: Late, objects: list[Any], is_early: bool, can_be_early: bool) -> Any:
        """A call in a compiled loop or branch. `objects` are its receiver and what is in its arguments."""
        outside, function, name = self._outside, late.function, name_of(late.function)
        changeable = [
            x for x in objects if x in outside and (is_a(x, (*purity.CONTAINERS, np.ndarray)) or purity.is_seen_into(x))
        ]
        if is_early:
            is_steady = not any(is_a(x, (Late, Tensor)) for x in objects) and not self._movable
            if is_steady and (_is_sampler(function) or not changeable):
                self._check_unused(late, objects)
                result = draws.from_table(self._interpreter, late, self._samples.get(_outline(late)))
                if result is not NotImplemented:
                    return result
            remedy = "use tg.rand or tg.randn" if _is_sampler(function) else "call it before"
            raise TraceError(f"it calls `{name}`, whose result the program must have before it starts; {remedy}")
        is_report, receiver = purity.is_report(function), objects[0]
        is_contained = not can_be_early or (receiver in outside and not is_a(receiver, types.ModuleType))
        has_no_result = self._interpreter.is_statement or (is_report and name != "write")
        if not outside.regions or any(not is_a(x, Tensor) for x in changeable) or not (has_no_result and is_contained):
            raise TraceError(f"it calls `{name}`, which must run in Python; call it before or after")
        self.log = self.log or Log(self._interpreter)
        self.log.note(late, is_report)
        for region in outside.regions:
            region.has_calls = True
        for x in () if is_report else objects:
            if x in outside and not is_a(x, (Tensor, types.ModuleType)) and not callable(x):
                self.changers.setdefault(id(x), []).append(late)
        return None

    def close_log(self) -> None:
        """Is called after a loop or a branch."""
        if self.log and not self._is_inside:
            if self.log.calls:
                step, report = self.log.finish()
                self.steps.append(step)
                self.reports.append(report)
            self.log = None

    def draw_ahead(self, traces: list[draws.Passes]) -> None:
        """Is called after a kept loop whose passes read what the launcher has drawn. All its traces read the same."""
        passes, symbols = traces[-1], self._trace.symbols
        for other in traces[:-1]:
            for slot, twin in zip(*([x.slot for x, _ in draws.each_once(each)] for each in (passes, other))):
                if symbols[slot].variable.type == symbols[twin].variable.type:
                    self._twins.setdefault(slot, []).extend([twin, *self._twins.get(twin, ())])
        if self._outside.regions:
            self._outside.regions[-1].draws.append(passes)
        else:
            self._confirm_guesses()
            script, journal = self._trace.script, self._trace.journal
            before = {x.site: self._occurrences[x.site] for x, _ in draws.each_once(passes)}
            real, expression = self._evaluated(passes)
            try:
                draws.draw_all(journal, real, before)
            except Exception as error:
                raise Fatal(error) from None
            self._occurrences |= draws.Batch(passes, before).after
            self._outside.forget_loads()
            tables = script.let(
                f"{script.constant(draws.draw_all)}({script.constant(journal)}, {expression}, {script.constant(before)})"
            )
            for number, (x, _) in enumerate(draws.each_once(passes)):
                for slot in (x.slot, *self._twins.get(x.slot, ())):
                    self._trace.feeds[slot] = f"{tables}[{number}]"

    def check_readers(self) -> None:
        """A late call that is given a model sees its tensors as the program leaves them."""
        for name, then in self._readers:
            if any(x.is_written and x.stand_in._data is not then.get(key) for key, x in self._trace.sources.items()):
                raise TraceError(
                    f"`{name}` may read tensors that the function writes to afterwards; call it last, or outside"
                )

    def shown(self, x: Any) -> Any:
        """`_frozen`, for a call that only makes text of it, and so may be given copies of new objects."""
        return self._frozen(x, {})

    def _frozen(self, x: Any, copies: dict[int, Any] | None = None) -> Any:
        """An argument as it is now, whatever the traced code does to it later."""
        if copies is not None:
            self._interpreter.check_type(x)
        if is_a(x, Tensor):
            live = x._live()
            return Moment(x, wrap(live._data, live._entry))
        if type(x) is Plain:
            return x.__copy__()
        if type(x) is Selected:
            return self.lazily(operator.getitem, x.rows, slice(as_number(x.choice.count)))
        self._interpreter.note_read(x)
        if is_a(x, Proxy) or x in self._outside:
            return x
        pairs = trees.children(x)
        if pairs is not None:
            return trees.rebuild(type(x), x, [self._frozen(item, copies) for _, item in pairs])
        if type(x) is types.FunctionType and id(x) in self._interpreter.made and id(x) not in self._freezing:
            return self._frozen_function(x)
        if is_a(x, Iterator) and copies is None:  # the launcher makes a new one on each call
            items = list(itertools.islice(self._interpreter.iterate(x), _MOST_ITEMS))
            if len(items) == _MOST_ITEMS:
                raise TraceError("another library is given an iterator with no end in sight; make that call outside")
            return Late(iter, (self._frozen(items),), {})
        if type(x) in (Counter, defaultdict, deque):
            made = x.copy()
            for key, item in x.items() if is_a(x, dict) else enumerate(x):
                made[key] = self._frozen(item, copies)
            return made
        if copies is not None and _is_simple_object(x):
            if id(x) not in copies:
                made = copies[id(x)] = (
                    types.SimpleNamespace() if type(x) is types.SimpleNamespace else object.__new__(type(x))
                )
                for name, item in attributes_of(x):
                    object.__setattr__(made, name, self._frozen(item, copies))
            return copies[id(x)]
        self._interpreter.aliases.note_use(x)
        return x.copy() if type(x) in (np.ndarray, set) else x

    def _frozen_function(self, function: Any) -> Any:
        """A callback that the traced code has defined. The launcher gives it each call's values of its variables."""
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        values = {
            name: value
            for name, cell in cells
            if cell not in self._outside and (value := self._outside.load(Variable(cell, name))) is not MISSING
        }
        if not values and not function.__defaults__:
            return function
        if name := changed_variable(function, {k: None if x in self._outside else x for k, x in values.items()}):
            raise TraceError(
                f"another library calls `{function.__name__}`, which changes `{name}`; make that call outside"
            )
        maker = functools.update_wrapper(functools.partial(with_values, function), function, ("__name__",), ())
        self._freezing.add(id(function))
        try:
            return Late(maker, self._frozen((function.__defaults__, values)), {})
        finally:
            self._freezing.discard(id(function))

    # Before the program

    def needed(self, late: Any) -> Any:
        """The value of a late call, or its stand-in. It must then be made before the program."""
        if type(late) is not Late:
            return late
        parts = list(late.parts())
        if any(is_traced(x) or type(x) is Moment for x in parts):
            calls = [x for x in parts if type(x) is Late]
            refusal = next((x.refusal for x in calls if x.refusal), None)
            raise refusal or TraceError(
                f"the result of `{name_of(calls[-1].function)}` depends on traced values, and is known only after the "
                "program has run; it can be printed, stored or returned, but not computed with"
            )
        if any(type(x) is Late and x.site and not x.variable for x in parts):
            self._move_up(late)
        if not late.variable:
            value, expression = self._evaluated(late)
            late.value, late.variable = value, self._trace.script.let(expression)
        return self._bound(late)

    def tail(self, late: Late) -> list[Any] | None:
        """The items of `log[-10:]`, for a list from outside that this call has only appended to."""
        log, key = late.args if late.function is operator.getitem else (None, None)
        is_tail = type(key) is slice and type(key.start) is int and key.start < 0 and key.stop is key.step is None
        if not (is_tail and type(log) is list and late.after and all(x.function == log.append for x in late.after)):
            return None
        if not all(is_a(x, ATOMS) for x in leaves(log[key])):
            return None
        new = [x.args[0] for x in late.after]
        start = key.start + len(new)
        old = self.needed(Late(operator.getitem, (log, slice(start, None)), {})) if start < 0 else []
        return [*self._interpreter.iterate(old), *new][key.start :]

    def _move_up(self, late: Late) -> None:
        sites = {x.site for x in (*late.parts(), *self._movable) if type(x) is Late and x.site}
        learn(
            self._interpreter.lessons.early,
            sites,
            f"`{name_of(late.function)}` would have to run both before and after the program; call it outside",
        )

    def _early(self, late: Late, objects: list[Any]) -> Any:
        self._check_unused(late, objects)
        outline, is_fresh = _outline(late), _is_sampler(late.function)
        self._run_early(late)
        self._samples[outline] = late.value
        return self._bound(late, is_fresh)

    def _check_unused(self, late: Late, objects: list[Any]) -> None:
        name = name_of(late.function)
        self._check_reach(name, [late.function, *(x.value if type(x) is Late else x for x in objects)])
        for x in [*objects, *(part for chain in objects if is_a(chain, ChainMap) for part in chain.maps)]:
            is_reread = (
                is_a(x, purity.CONTAINERS) and id(x) in self._outside.was_read and not _is_sampler(late.function)
            )
            if x in self._outside and (is_reread or self._outside.has_stores(x) or id(x) in self.changers):
                raise TraceError(
                    f"`{name}` must run before the program, but the function has already used `{self._outside.path(x)}`; "
                    "call it outside, and pass in what it gives"
                )

    def _confirm_guesses(self) -> None:
        """Comes before what cannot be undone."""
        self._trace.guesses.confirm()
        if self._trace.guesses.is_unsure:
            raise Restart

    def _check_reach(self, name: str, objects: list[Any]) -> None:
        """The user's code that an early call runs would not see what this call has stored or trained."""
        reach = Reach(objects)
        if not reach.names:
            return
        changed = [
            place.path
            for place in self._outside.stored_places()
            if id(place.holder) in reach.objects and (type(place) is Variable or place.name in reach.names)
        ]
        written = {id(x.original): x.path for x in self._trace.sources.values() if x.is_written}
        for x in reach.objects.values() if written else ():
            is_model = is_a(x, Watched) and hasattr(x, "parameters")
            with attaching(trace=None, levels={}):
                changed += [self._outside.path(x) for y in (x.parameters() if is_model else [x]) if id(y) in written]
        if changed:
            raise TraceError(
                f"`{name}` must run before the program, but may read `{changed[0]}`, which the function has changed; "
                "call it first, or outside"
            )

    def _run_early(self, late: Late) -> None:
        name, script, journal = name_of(late.function), self._trace.script, self._trace.journal
        self._confirm_guesses()
        self._occurrences[late.site] += 1
        key = late.site, self._occurrences[late.site]
        if any(
            is_a(x, (list, dict, set, np.ndarray)) and x not in self._outside
            for x in (*late.args, *late.kwargs.values())
        ):
            late.function, late.args = unchanged, (late.function, *late.args)
        call, expression = self._evaluated((late.function, late.args, late.kwargs))
        with attaching(trace=None, levels={}):
            late.value = journal.call(key, *call)
        self._outside.forget_loads()
        late.variable = script.let(f"{script.constant(journal)}.call({script.constant(key)}, *{expression})")
        if type(late.value) is Failure:
            script.guard(
                f"type(getattr({late.variable}, 'error', None)) is {script.constant(type(late.value.error))}",
                f"what `{name}` raises",
            )
            raise late.value.error
        script.guard(f"type({late.variable}) is not {script.constant(Failure)}", f"what `{name}` raises")

    def _bound(self, late: Late, is_fresh: bool = False) -> Any:
        """What the traced code gets for a value that the launcher has before the program runs."""
        value, path = late.value, f"{name_of(late.args[0] if late.function is unchanged else late.function)}(...)"
        is_array = type(value) is np.ndarray and value.dtype in SUPPORTED
        if is_array and is_fresh:  # nobody else has it, so the function may write to it
            return Arguments(self._trace).bind(value, late.variable, f"`{path}`")
        is_data = all(is_a(x, (*ATOMS, Tensor, np.ndarray)) for x in leaves(value))
        if is_data and (is_array or type(value) in (int, float, list, dict, tuple) or is_a(value, (np.number, Tensor))):
            is_shared = late.function in _GETTERS and type(late.args[-1]) is not slice
            if not is_shared or not is_a(value, (list, dict, Tensor)):
                return self._outside.as_input(value, late.variable, path)
        if is_data or purity.is_seen_into(value) or is_a(value, (*purity.CONTAINERS, tuple, type, *_FUNCTIONS)):
            return self._outside.admit(value, late.variable, (late.site or late.variable, "result"), path)
        return late  # another library's object, of which the launcher may get a new one on each call

    def _evaluated(self, x: Any) -> tuple[Any, str]:
        """The value that something has in this call, and the launcher's expression for it."""
        script = self._trace.script
        if is_a(x, Live):
            return x._value, x._variable
        if type(x) is Late:
            if x.variable:
                return x.value, x.variable
            if any(self._outside.has_stores(y) for y in x.args if y in self._outside):
                raise TraceError(
                    f"`{name_of(x.function)}` needs a container that the function has changed; call it first"
                )
            (function, args, kwargs), call = self._evaluated((x.function, x.args, x.kwargs))
            try:
                return function(*args, **kwargs), f"{script.constant(called)}(*{call})"
            except Exception as error:  # which the traced code may catch
                self.steps[:] = [step for step in self.steps if step is not x]
                condition = f"{script.constant(_error_from)}(*{call}) is {script.constant(type(error))}"
                script.guard(condition, f"what `{name_of(x.function)}` raises")
                raise
        pairs = None if x in self._outside else trees.children(x)
        if type(x) is slice:
            bounds, expression = self._evaluated((x.start, x.stop, x.step))
            return slice(*bounds), f"slice(*{expression})"
        if pairs is not None:
            items = [self._evaluated(item) for _, item in pairs]
            listed, keys = f"({''.join(f'{item}, ' for _, item in items)})", list(x) if is_a(x, dict) else None
            if type(x) is not tuple:
                listed = (
                    f"{script.constant(trees.rebuild)}({script.constant(type(x))}, {script.constant(keys)}, {listed})"
                    if x or keys is None
                    else "{}"
                )
            return trees.rebuild(type(x), x, [value for value, _ in items]), listed
        self._interpreter.check_lasting(x)
        return x, script.constant(x)


def _is_sampler(function: Any) -> bool:
    """It may be a method of a generator that the function has made."""
    if type(function) is Late and function.function is getattr and type(holder := function.args[0]) is Late:
        function = getattr(holder.value, function.args[1], None)
    return purity.is_sampler(function)


def _error_from(*call: Any) -> type[Exception] | None:
    try:
        called(*call)
    except Exception as error:
        return type(error)
    return None


def _is_simple_object(x: Any) -> bool:
    """Whether it is no more than its attributes."""
    is_plain = type(x).__new__ is object.__new__ and not hasattr(x.__class__, "__del__") and not is_ours(type(x))
    return type(x) is types.SimpleNamespace or (is_plain and purity.is_seen_into(x) and not is_a(x, Watched))


def _outline(late: Late) -> Any:
    """Two calls with one outline are taken to give the same kind of value."""
    parts = leaves((late.args, late.kwargs))
    return late.site, *(x if type(x) in (int, str) else getattr(x, "shape", None) for x in parts if type(x) is not Late)


def leaves_within(outside: Any, x: Any) -> list[Any]:
    """`leaves`, but a container from outside counts as one."""
    pairs = None if is_a(x, Proxy) or (x in outside and not is_a(x, tuple)) else trees.children(x)
    return (
        leaves(x)
        if type(x) is slice
        else [x]
        if pairs is None
        else [y for _, item in pairs for y in leaves_within(outside, item)]
    )

"""Calls whose results the program needs, such as draws of NumPy's random numbers. The launcher makes them first."""

from __future__ import annotations

import operator
import types
from collections import ChainMap, Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.calls.called_back import Reach
from tapegrad.autograd.capture.flow import draws
from tapegrad.autograd.capture.lessons import Fatal, Restart, learn
from tapegrad.autograd.capture.state.places import Variable
from tapegrad.autograd.capture.state.recipes import called
from tapegrad.autograd.capture.values import ATOMS, Late, Moment, is_a, is_traced, leaves
from tapegrad.autograd.core.context import attaching
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.arguments import Arguments
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.journal import Failure, unchanged
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.scipy_callers import scipy_remedy_for
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


_FUNCTIONS = (types.FunctionType, np.ufunc)
_GETTERS = (getattr, operator.getitem, dict.get)  # they give an object that others may hold too


class EarlyCalls:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._trace, self._outside = interpreter, interpreter.trace, interpreter.outside
        self.movable: list[Late] = []  # late calls that could come early, and must if a later call does
        self._twins: dict[int, list[int]] = {}  # the inputs that get the same table of draws as another
        self._samples: dict[Any, Any] = {}  # for each site, what its last early call gave
        self._occurrences: Counter[Any] = Counter()

    @property
    def has_any(self) -> bool:
        return bool(self._occurrences)

    def needed(self, late: Any) -> Any:
        """The value of a late call, or its stand-in. It must then be made before the program."""
        if type(late) is not Late:
            return late
        parts = list(late.parts())
        if any(is_traced(x) or type(x) is Moment for x in parts):
            calls = [x for x in parts if type(x) is Late]
            refusal = next((x.refusal for x in calls if x.refusal), None)
            remedy = scipy_remedy_for([x.function for x in calls])
            raise refusal or TraceError(
                f"the result of `{name_of(calls[-1].function)}` depends on traced values, and is known only after the "
                "program has run; it can be printed, stored or returned, but not computed with"
                + (remedy and f"; {remedy}")
            )
        if any(type(x) is Late and x.site and not x.variable for x in parts):
            self.move_up(late)
        if not late.variable:
            value, expression = self.evaluated(late)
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

    def move_up(self, late: Late) -> None:
        sites = {x.site for x in (*late.parts(), *self.movable) if type(x) is Late and x.site}
        learn(
            self._interpreter.lessons.early,
            sites,
            f"`{name_of(late.function)}` would have to run both before and after the program; call it outside",
        )

    def call(self, late: Late, objects: list[Any]) -> Any:
        self.check_unused(late, objects)
        outline, is_fresh = _outline(late), is_sampler(late.function)
        self._run_early(late)
        self._samples[outline] = late.value
        return self._bound(late, is_fresh)

    def from_table(self, late: Late, objects: list[Any]) -> Any:
        """The result of a call inside a kept loop, read from a table.

        It is NotImplemented if the results of all passes cannot be had at once.
        """
        self.check_unused(late, objects)
        return draws.from_table(self._interpreter, late, self._samples.get(_outline(late)))

    def check_unused(self, late: Late, objects: list[Any]) -> None:
        name = name_of(late.function)
        self._check_reach(name, [late.function, *(x.value if type(x) is Late else x for x in objects)])
        for x in [*objects, *(part for chain in objects if is_a(chain, ChainMap) for part in chain.maps)]:
            is_reread = is_a(x, purity.CONTAINERS) and id(x) in self._outside.was_read and not is_sampler(late.function)
            if x in self._outside and (
                is_reread or self._outside.has_stores(x) or id(x) in self._interpreter.effects.changers
            ):
                raise TraceError(
                    f"`{name}` must run before the program, but the function has already used "
                    f"`{self._outside.path(x)}`; call it outside, and pass in what it gives"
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
        key = late.site, operator.index(self._occurrences[late.site])
        if any(
            is_a(x, (list, dict, set, np.ndarray)) and x not in self._outside
            for x in (*late.args, *late.kwargs.values())
        ):
            late.function, late.args = unchanged, (late.function, *late.args)
        call, expression = self.evaluated((late.function, late.args, late.kwargs))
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

    def evaluated(self, x: Any) -> tuple[Any, str]:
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
            (function, args, kwargs), call = self.evaluated((x.function, x.args, x.kwargs))
            try:
                return function(*args, **kwargs), f"{script.constant(called)}(*{call})"
            except Exception as error:  # which the traced code may catch
                steps = self._interpreter.effects.steps
                steps[:] = [step for step in steps if step is not x]
                condition = f"{script.constant(_error_from)}(*{call}) is {script.constant(type(error))}"
                script.guard(condition, f"what `{name_of(x.function)}` raises")
                raise
        pairs = None if x in self._outside else trees.children(x)
        if type(x) is slice:
            bounds, expression = self.evaluated((x.start, x.stop, x.step))
            return slice(*bounds), f"slice(*{expression})"
        if pairs is not None:
            items = [self.evaluated(item) for _, item in pairs]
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

    def draw_ahead(self, traces: list[draws.Passes]) -> None:
        """Has the launcher make the draws for all passes of a kept loop.

        Every trace of that loop reads the same draws.
        """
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
            before = {x.site: operator.index(self._occurrences[x.site]) for x, _ in draws.each_once(passes)}
            real, expression = self.evaluated(passes)
            try:
                draws.draw_all(journal, real, before)
            except Exception as error:
                raise Fatal(error) from None
            self._occurrences |= draws.Batch(passes, before).after
            self._outside.forget_loads()
            draw_all, journal_name, counts = map(script.constant, (draws.draw_all, journal, before))
            tables = script.let(f"{draw_all}({journal_name}, {expression}, {counts})")
            for number, (x, _) in enumerate(draws.each_once(passes)):
                for slot in (x.slot, *self._twins.get(x.slot, ())):
                    self._trace.feeds[slot] = f"{tables}[{number}]"


def name_of(function: Any) -> str:
    if type(function) is Late:
        return str(function.args[-1]) if function.function is getattr else "a computed function"
    return str(getattr(function, "__name__", type(function).__name__))


def is_sampler(function: Any) -> bool:
    """Whether a function draws random numbers. It may be a method of a generator that the traced code made."""
    if type(function) is Late and function.function is getattr and type(holder := function.args[0]) is Late:
        function = getattr(holder.value, function.args[1], None)
    return purity.is_sampler(function)


def _error_from(*call: Any) -> type[Exception] | None:
    try:
        called(*call)
    except Exception as error:
        return type(error)
    return None


def _outline(late: Late) -> Any:
    """Two calls with one outline are taken to give the same kind of value."""
    parts = leaves((late.args, late.kwargs))
    return late.site, *(x if type(x) in (int, str) else getattr(x, "shape", None) for x in parts if type(x) is not Late)

"""What a call does besides its arithmetic: stores, prints, and calls of code that is not known to be pure.

The launcher does each again on every call. Most come *late*, after the program, with that call's values and in order.
A call whose result the program needs, such as a draw of NumPy's random numbers, comes *early*, before the program
(`early_calls.py`).
"""

from __future__ import annotations

import io
import operator
import os
import sys
import types
import warnings
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow.logs import Log
from tapegrad.autograd.capture.state.early_calls import is_sampler, name_of
from tapegrad.autograd.capture.state.freezing import Freezer, is_simple_object, leaves_within
from tapegrad.autograd.capture.state.places import Place, attributes_of
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, Moment, is_a, is_traced
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.journal import unchanged
from tapegrad.autograd.jit.script import is_value
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


class Effects:
    """`steps` are the late calls, in order."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._trace, self._outside = interpreter, interpreter.trace, interpreter.outside
        self.freezer = Freezer(interpreter)
        self.steps: list[Late] = []
        self.reports: list[Late] = []  # those among them that only print or log
        self.changers: dict[int, list[Late]] = {}  # for an object, the late calls that may change it
        self.log: Log | None = None  # of the outermost loop or branch that is being traced
        self._unmovable: dict[Hashable, Late] = {}  # for a path or a stream, the last that has to come late
        self._readers: list[tuple[str, dict[int, Any]]] = []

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
        """Puts off a pure call whose arguments are not known yet.

        If it reads outside state, it must see that as it is at this point.
        """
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
        late = Late(function, self.freezer.frozen(args), self.freezer.frozen(kwargs))
        late.after = [step for x in read for step in self.changers.get(id(x), ())]
        late.is_in_order = any(not is_a(x, Tensor) and not is_value(x) and not callable(x) for x in read)
        if late.is_in_order and not self._outside.regions:
            self.steps.append(late)
        elif self._interpreter.handlers and not late.is_in_order and any(type(x) is Late for x in args):
            parts = list(late.parts())[1:]  # it is made now if it can be, for an `except` to see what it raises
            if all(x.variable if type(x) is Late else is_a(x, (*ATOMS, Live)) or x is function for x in parts):
                late.value, expression = self._interpreter.early.evaluated(late)
                late.variable = self._trace.script.let(expression)
        return late

    def call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], keeps: bool = False, is_late: bool = False
    ) -> Any:
        """A call that may do anything. It `keeps` its arguments if it is an append, and so gets the very objects."""
        interpreter, site, early = self._interpreter, self._interpreter.site, self._interpreter.early
        receiver = getattr(function, "__self__", None)
        given = leaves_within(self._outside, (args, {} if function is warnings.warn_explicit else kwargs))
        is_report = purity.is_report(function)
        frozen = args if keeps else self.freezer.shown(args) if is_report else self.freezer.frozen(args)
        late = Late(function, frozen, self.freezer.frozen(kwargs), site, is_in_order=True)
        targets = self._targets(late, is_report)
        late.after = [self._unmovable[x] for x in targets if x in self._unmovable and not is_report]
        can_be_early = not (is_report or is_late) and not any(is_traced(x) or type(x) is Moment for x in late.parts())
        if hidden := self._traced_inside(given):
            late.after.append(Late(function, (hidden,), {}))
        can_be_early &= not late.after
        prefers_early = is_sampler(function) or not (
            interpreter.is_statement or (purity.is_clock(function) and self._trace.draft.outermost) or early.movable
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
                or early.movable
            ):
                early.move_up(late)
            return early.call(late, [receiver, *given])

        self.steps.append(late)
        if not can_be_early and not keeps:
            self._unmovable |= dict.fromkeys(targets, late)
        (self.reports if is_report else early.movable if can_be_early and not keeps else []).append(late)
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

    def is_written_late(self, thing: Any) -> bool:
        """Whether a call that has to come after the program may change an object."""
        return id(thing) in self.changers or id(thing) in self._unmovable

    def _traced_inside(self, objects: list[Any]) -> list[Any]:
        """The traced values in the attributes of new objects, which keep a call from coming early."""
        found, seen, due = [], set(), [x for x in objects if is_simple_object(x)]
        while due:
            x = due.pop()
            if type(x) is Late or is_traced(x):
                found += [y for y in (x.parts() if type(x) is Late else [x]) if is_traced(y) or type(y) is Moment]
            elif id(x) not in seen and x not in self._outside and is_simple_object(x):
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
        early = self._interpreter.early
        changeable = [
            x for x in objects if x in outside and (is_a(x, (*purity.CONTAINERS, np.ndarray)) or purity.is_seen_into(x))
        ]
        if is_early:
            is_steady = not any(is_a(x, (Late, Tensor)) for x in objects) and not early.movable
            if is_steady and (is_sampler(function) or not changeable):
                result = early.from_table(late, objects)
                if result is not NotImplemented:
                    return result
            remedy = "use tg.rand or tg.randn" if is_sampler(function) else "call it before"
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
        """Ends the log of a loop or a branch, so that the launcher makes the prints that it holds."""
        if self.log and not self._is_inside:
            if self.log.calls:
                step, report = self.log.finish()
                self.steps.append(step)
                self.reports.append(report)
            self.log = None

    def check_readers(self) -> None:
        """A late call that is given a model sees its tensors as the program leaves them."""
        for name, then in self._readers:
            if any(x.is_written and x.stand_in._data is not then.get(key) for key, x in self._trace.sources.items()):
                raise TraceError(
                    f"`{name}` may read tensors that the function writes to afterwards; call it last, or outside"
                )

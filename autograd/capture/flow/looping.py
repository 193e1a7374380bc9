"""Python's `for` and `while`: kept as loops of the program where that can be done, and else unrolled."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.branching import choose, finish, unless_left
from tapegrad.autograd.capture.flow.forecast import Forecast
from tapegrad.autograd.capture.flow.kept_loop import KeptLoop, OnlyPython
from tapegrad.autograd.capture.flow.rows import MOST_PEELED, Rows, as_rows
from tapegrad.autograd.capture.flow.runs import Run
from tapegrad.autograd.capture.flow.trials import attempt
from tapegrad.autograd.capture.language.frames import BREAK, CONTINUE, RETURN, Frame
from tapegrad.autograd.capture.language.operations import on_index
from tapegrad.autograd.capture.values import Unknown, is_a
from tapegrad.autograd.jit.changing_sizes import is_fixed
from tapegrad.autograd.jit.floats import Live
from tapegrad.backends.compiler.ir.lengths import has_unknown, surely_equal
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_SHORT = 8  # passes, counting those of the unrolled loops around it
_LEAST_WEIGHTS = 1024  # elements of a tensor that belongs to a model
_MOST_IN_PYTHON = 1000  # passes of a loop that touches no tensor


def _has_ended(frame: Frame) -> bool:
    frame.set(CONTINUE, False)
    return frame.exit(BREAK) is True or frame.exit(RETURN) is True


def run_for(
    interpreter: Interpreter, frame: Frame, site: Any, source: Any, one_pass: Callable[[Any], Iterable[Any]]
) -> Iterator[Any]:
    before = _length(interpreter, source)
    yield from _run_for(interpreter, frame, site, source, one_pass)
    if _length(interpreter, source) != before and site not in interpreter.lessons.plain:
        interpreter.give_up(site, "it appends to the list that it goes through")


def _length(interpreter: Interpreter, x: Any) -> tuple[int, int] | None:
    if type(x) is not list:
        return None
    return sum(item.length if type(item) is Run and not item.is_open else 1 for item in x), len(
        interpreter.effects.changers.get(id(x), ())
    )


def _run_for(
    interpreter: Interpreter, frame: Frame, site: Any, source: Any, one_pass: Callable[[Any], Iterable[Any]]
) -> Iterator[Any]:
    is_plain = frame.is_library or (type(source) is list and site in interpreter.lessons.plain)
    rows = None if is_plain else as_rows(interpreter, source) or (source if type(source) is Rows else None)
    reason = interpreter.lessons.plain.get(site, "it does not go through a range or an array")
    position_lost = interpreter.unknown(site, "the function goes on with an iterator that the loop has left")
    for _ in range(MOST_PEELED + 1) if rows else ():
        assert rows is not None
        start, length = rows.done, rows.length
        if type(start) is Unknown:
            start.give_up()
        if is_fixed(length) and _is_short(interpreter, length, start):
            reason = reason if start else "it is short"
            break
        count = length if length is None or not start else on_index(interpreter, operator.sub, length, start)
        loop = KeptLoop(interpreter, frame, site, count, is_forced=not is_fixed(count) or count > _MOST_IN_PYTHON)

        def kept_pass(position: Any, rows: Rows = rows, start: int = start) -> None:
            finish(one_pass(rows.row(on_index(interpreter, operator.add, position, start) if start else position)))

        problem = attempt(interpreter, site, functools.partial(loop.run, kept_pass), not start)
        if problem is None:
            rows.stop_at(position_lost) if loop.may_stop else rows.exhaust()
            return interpreter.report(frame, site, "", start)
        reason = str(problem)
        if type(length) is Live:
            rows.fix_length()
        elif type(problem) is OnlyPython or site in interpreter.lessons.plain:
            break
        elif length is not None and not is_fixed(length) and interpreter.outside.regions:
            raise problem
        else:
            for item in itertools.islice(rows, 1):
                yield from unless_left(interpreter, frame, functools.partial(one_pass, item))
            if _has_ended(frame):
                return interpreter.report(frame, site, reason)

    interpreter.report(frame, site, reason)
    is_bounded = rows.length is not None if rows else is_a(source, (list, tuple, dict, set))
    passes = operator.index(rows.length) if rows and is_bounded else len(source) if is_bounded else 1
    forecast = Forecast(interpreter, passes - (rows.done if rows and is_bounded else 0))
    with interpreter.unrolling(passes):
        for item in rows or interpreter.iterate(source):
            yield from unless_left(interpreter, frame, functools.partial(one_pass, item))
            if not is_bounded or (site in interpreter.lessons.plain and rows is source):
                for name in (BREAK, RETURN):  # or it would go on for ever, or take too many items
                    frame.set(name, interpreter.guess(frame.exit(name), None, TraceError(reason)))
            if _has_ended(frame):
                break
            if is_bounded:
                forecast.note_pass()
    if rows and any(type(frame.exit(name)) is not bool for name in (BREAK, RETURN)):
        rows.stop_at(position_lost)
    return None


def _is_short(interpreter: Interpreter, length: int, done: int) -> bool:
    """A model's loop over the length of its data is kept even if it is short, since that length tends to change.

    The answer must be the same whether or not the trace knows that it does, or results would differ in their rounding.
    """
    trace = interpreter.trace
    if trace.is_for_a_file and has_unknown(length):
        return False
    has_model = any(x.is_captured and x.original.size >= _LEAST_WEIGHTS for x in trace.sources.values())
    counts = [count for n in trace.sizes.given for count in (n, n - 1)] if has_model else []
    if length - done < 3:
        return True
    if any(surely_equal(length, count) for count in counts):
        return False
    return (length - done) * interpreter.unrolled <= _SHORT and length not in counts


def run_while(
    interpreter: Interpreter, frame: Frame, site: Any, test: Callable[[], Any], one_pass: Callable[[], Iterable[Any]]
) -> Iterator[Any]:
    is_traced = False  # whether the test itself is, and not just a `break`

    def noted_test() -> Any:
        nonlocal is_traced
        is_traced = type(result := test()) is not bool
        return result

    def goes_on() -> Any:
        frame.set(CONTINUE, False)
        return choose(
            interpreter, frame.exit(BREAK), bool, lambda: choose(interpreter, frame.exit(RETURN), bool, noted_test)
        )

    problem: Exception = TraceError("it makes no pass")
    failures = MOST_PEELED + 1 if frame.is_library else 0
    for done in itertools.count():
        due, needs_values = goes_on(), is_traced
        if due is False:
            break
        is_long = type(problem) is OnlyPython and done == _MOST_IN_PYTHON
        if is_long or (failures <= MOST_PEELED and (type(problem) is not OnlyPython or due is not True)):
            loop = KeptLoop(interpreter, frame, site, None, is_forced=is_long or due is not True)
            run = functools.partial(loop.run, lambda position: finish(one_pass()), due, goes_on)
            found = attempt(interpreter, site, run, not done)
            if found is None:
                return interpreter.report(frame, site, "", done)
            problem, failures = found, failures + (type(found) is not OnlyPython or due is not True)
        if due is not True and failures > MOST_PEELED and needs_values:
            raise TraceError(f"a `while` on a traced value cannot be compiled, since {problem}")
        if not interpreter.guess(due, True, problem):
            break
        for name in (BREAK, RETURN):
            frame.set(name, False)
        yield from one_pass()
    return interpreter.report(frame, site, str(problem))

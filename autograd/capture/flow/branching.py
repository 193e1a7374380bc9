"""Python's `if` on a traced value.

Both sides are traced, and become one branch of the program, from which each variable that they set gets its value. If
that cannot be, say because one side prints, the trace guesses which side runs (see `jit/guesses.py`).
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.aliasing import Memory, overlapping
from tapegrad.autograd.capture.flow.forms import (
    UNUSED,
    Fixed,
    Form,
    build,
    joined,
    joined_with_none,
    loosened,
    may_be_none,
    tensors_of,
)
from tapegrad.autograd.capture.flow.raising import compile_raise
from tapegrad.autograd.capture.flow.trials import attempt
from tapegrad.autograd.capture.flow.unsure_gradients import Fork
from tapegrad.autograd.capture.language import operations
from tapegrad.autograd.capture.language.frames import EXITS, RESULT, RETURN, Frame
from tapegrad.autograd.capture.state.places import Place, Variable
from tapegrad.autograd.capture.values import MISSING, Unknown
from tapegrad.autograd.control.traced_branch import trace_branch, trace_if
from tapegrad.autograd.core.context import attaching, current_trace
from tapegrad.autograd.core.entry import Entry, history
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.lanes import Lanes, any_example
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

Side = Callable[[], Iterable[Any]]
"""It runs some statements, and yields what they do."""


def finish(run: Iterable[Any]) -> None:
    for _ in run:
        raise TraceError("a `yield` cannot be part of a compiled loop or branch")


def run_if(
    interpreter: Interpreter, frame: Frame, test: Any, then: Side, otherwise: Side, is_likely: bool
) -> Iterator[Any]:
    """`test` is a bool, or a traced one."""
    if type(test) is not bool:
        site = interpreter.site
        branch = _Branch(interpreter, frame, site, (then, otherwise))
        problem = attempt(interpreter, site, lambda: branch.run(test._tensor))
        if problem is None:
            return
        test = interpreter.guess(test, is_likely if branch.failed_side is None else branch.failed_side == 1, problem)
    yield from then() if test else otherwise()


def choose(interpreter: Interpreter, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`if_true() if test else if_false()`."""
    test, outside = operations.truth(interpreter, test), interpreter.outside
    if type(test) is bool:
        return if_true() if test else if_false()
    place = Variable(outside.born(types.CellType()), "the expression")

    def side(function: Callable[[], Any]) -> Side:
        return lambda: outside.store(place, function()) or ()  # type: ignore[func-returns-value]

    finish(run_if(interpreter, interpreter.frame, test, side(if_true), side(if_false), True))
    return outside.load(place)


def unless_left(interpreter: Interpreter, frame: Frame, rest: Side) -> Iterable[Any]:
    """Runs the rest of a block, unless a `return`, `break` or `continue` has left it."""
    flags = {name: flag for name in EXITS if (flag := frame.exit(name)) is not False}
    if not flags:
        return rest()
    if any(flag is True for flag in flags.values()):
        return ()
    name, flag = flags.popitem()

    def has_left() -> Iterable[Any]:
        frame.set(name, True)
        return ()

    def goes_on() -> Iterable[Any]:
        frame.set(name, False)
        return unless_left(interpreter, frame, rest)

    return run_if(interpreter, frame, flag, has_left, goes_on, False)


class _Branch:
    def __init__(self, interpreter: Interpreter, frame: Frame, site: Any, sides: tuple[Side, Side]) -> None:
        self._interpreter, self._outside, self._frame, self._site, self._sides = (
            interpreter,
            interpreter.outside,
            frame,
            site,
            sides,
        )
        self._stores: list[dict[Hashable, tuple[Place, Any]]] = [{}, {}]
        self._exits: list[set[str]] = [set(), set()]  # the ways in which each side surely leaves
        self._merged: list[tuple[Place, Form | Unknown, list[Any]]] = []
        self._aliases, self._number = interpreter.aliases, interpreter.aliases.now()
        self.failed_side: int | None = None  # one that raises, and so is the less likely
        self._origins: list[list[list[Entry]]] = [[], []]  # the entries outside that each result follows from
        self._sources: list[list[Memory | None]] = [[], []]  # of each result, on each side

    def run(self, flag: Tensor) -> None:
        self._merged, self._exits = [], [set(), set()]  # it is run again if a list needs a buffer
        with self._aliases.on_sides(self._number, 0, 1):
            if type(flag._live()._data) is Batched:
                tensors = self._for_each_example(flag)
            else:
                sides = [lambda: self._trace_side(0), lambda: self._trace_side(1)]
                tensors = trace_branch(flag, sides, lambda kinds, _: kinds, self._results)
        if "raise" not in set.union(*self._exits) and type(flag._live()._data) is not Batched:
            pairs = zip(tensors, zip(*self._origins))
            self._interpreter.forks |= {x._entry: Fork(self._site, list(sides)) for x, sides in pairs if x._entry}
        self._store(iter(tensors))

    def _trace_side(self, number: int) -> list[Tensor]:
        interpreter, exits = self._interpreter, set()
        with self._outside.region() as region, self._aliases.on_sides(self._number, number):
            try:
                finish(self._sides[number]())
                exits = {name for name in EXITS if name in self._frame.cells and self._frame.exit(name) is True}
            except interpreter.errors() as error:
                if not compile_raise(interpreter, error) or ("raise" in self._exits[0] and number):
                    self.failed_side = None if isinstance(error, TraceError) else number
                    raise
                exits = {"raise"}
        body: Any = current_trace()
        if body.adds_or_drops_a_grad():
            raise TraceError("a `.grad` is None on one side of an `if`, and not on the other")
        self._stores[number], self._exits[number] = region.after, exits
        return []

    def _for_each_example(self, flag: Tensor) -> list[Tensor]:
        """Under `vmap` the sides run one after the other, and each example then takes its own side's values."""
        for number, active in enumerate((flag, ~flag)):
            forms: dict[Hashable, Form] = {}
            masked = functools.partial(self._trace_masked, number, active, forms)
            results, stores = iter(trace_if(any_example(active), masked)), self._stores[number]
            values = [(form, build(form, results)) for form in forms.values()]
            stores |= {key: (stores[key][0], x) for key, (_, x) in zip(forms, values)}
            with self._aliases.on_sides(self._number, number):
                self._link(values, self._sources[number], self._aliases.now())
        return [where(flag, a, b) for a, b in zip(self._results(0), self._results(1))]

    def _trace_masked(self, number: int, active: Tensor, forms: dict[Hashable, Form]) -> list[Tensor]:
        """The tensors in all that a side has stored. It fills in their `forms`."""
        with attaching(lanes=Lanes(active)):
            self._trace_side(number)
        forms.clear()
        stores = self._stores[number]
        for key, (place, x) in stores.items():
            form = self._tolerantly(place, functools.partial(self._loosened, x))
            if type(form) is Unknown:
                stores[key] = place, form
            else:
                forms[key] = form
        return self._tensors(number, [(form, stores[key][1]) for key, form in forms.items()])

    def _results(self, number: int) -> list[Tensor]:
        """The tensors that one side returns. It is called for each side, once both have been traced."""
        if not number:
            places = {key: place for stores in self._stores for key, (place, _) in stores.items()}
            for place in places.values():
                values = [self._value(side, place) for side in (0, 1)]
                self._merged.append(
                    (place, self._tolerantly(place, functools.partial(self._form, place, *values)), values)
                )
        return self._tensors(
            number, [(form, x[number]) for _, form, x in self._merged if not isinstance(form, Unknown)]
        )

    def _value(self, side: int, place: Place) -> Any:
        exits, is_variable = self._exits[side], self._frame.cells.get(place.path) is place.holder
        if "raise" in exits or (
            RETURN in exits and is_variable and place.path not in (*EXITS, RESULT) and place.holder not in self._outside
        ):
            return UNUSED
        stores = self._stores[side]
        value = stores[place.key][1] if place.key in stores else self._outside.load(place, is_checked=False)
        is_unset = value is MISSING or type(value) is Unknown
        return UNUSED if is_unset and is_variable and (exits or (place.path == RESULT and value is MISSING)) else value

    def _form(self, place: Place, a: Any, b: Any) -> Form:
        if a is UNUSED or b is UNUSED:
            x = b if a is UNUSED else a
            is_new = any(x is value for stores in self._stores for _, value in stores.values())
            return self._loosened(x) if is_new and x is not MISSING else Fixed(MISSING if x is UNUSED else x)
        is_own = type(place) is Variable and place.holder not in self._outside
        if is_own and self._interpreter.loop_sites and may_be_none(Fixed(a), Fixed(b)):
            return joined_with_none(Fixed(a), Fixed(b), self._loosened, self._interpreter.contents)
        return joined(Fixed(a), Fixed(b), self._interpreter.contents)

    def _loosened(self, x: Any) -> Form:
        return loosened(x, self._interpreter.contents, self._interpreter.is_lasting)

    def _tolerantly(self, place: Place, find: Callable[[], Form]) -> Any:
        """Most variables that cannot be merged are never read again."""
        try:
            return find()
        except TraceError as error:
            reason = f"`{place.path}` {error}".replace(f"`{RESULT}`", "the result")
            if type(place) is not Variable or place.holder in self._outside or place.path in (RESULT, "the expression"):
                raise TraceError(reason) from None
            return self._interpreter.unknown(self._site, reason)

    def _tensors(self, number: int, values: list[tuple[Form, Any]]) -> list[Tensor]:
        self._sources[number] = self._aliases.memories(values)
        with self._aliases.on_sides(self._number, number):
            tensors = [y for form, x in values for y in tensors_of(form, x, self._interpreter.arrays.traced)]
        outer = {x.entry: x.outer._entry for x in getattr(current_trace(), "imports", {}).values() if x.entry}
        self._origins[number] = [
            [outer[y] for y in history([x._entry] if x._entry else []) if y in outer] for x in tensors
        ]
        return tensors

    def _store(self, tensors: Iterator[Tensor]) -> None:
        results = []
        for place, form, _ in self._merged:
            if isinstance(form, Unknown):
                self._outside.store(place, form)
            else:
                results.append((form, self._interpreter.built(form, tensors)))
                self._outside.store(place, results[-1][1])
        time = self._aliases.now()
        for number, sources in enumerate(self._sources):
            with self._aliases.on_sides(self._number, number):
                self._link(results, sources, time)

    def _link(self, results: list[tuple[Form, Any]], sources: list[Memory | None], time: int) -> None:
        self._aliases.link(self._aliases.memories(results), sources, self._site, time, overlapping(sources, time))

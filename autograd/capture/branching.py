"""Python's `if` on a traced value.

Both sides are traced, and become one branch of the program, from which each variable that they set gets its value. If
that cannot be, say because one side prints, the trace guesses which side runs (see `jit/guesses.py`).
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture import aliasing, operations
from tapegrad.autograd.capture.forms import UNUSED, Fixed, Form, build, holes, joined, loosened, tensors_of
from tapegrad.autograd.capture.frames import EXITS, RESULT, RETURN, Frame
from tapegrad.autograd.capture.places import Place, Variable
from tapegrad.autograd.capture.raising import compile_raise
from tapegrad.autograd.capture.values import MISSING, Unknown
from tapegrad.autograd.control.traced_branch import trace_branch, trace_if
from tapegrad.autograd.core.context import attaching, current_trace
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
        problem = interpreter.attempt(
            site, lambda: _Branch(interpreter, frame, site, (then, otherwise)).run(test._tensor)
        )
        if problem is None:
            return
        test = interpreter.guess(test, is_likely, problem)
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

    def run(self, flag: Tensor) -> None:
        if type(flag._live()._data) is Batched:
            tensors = self._for_each_example(flag)
        else:
            sides = [lambda: self._trace_side(0), lambda: self._trace_side(1)]
            tensors = trace_branch(flag, sides, lambda kinds, _: kinds, self._results)
        self._store(iter(tensors))

    def _trace_side(self, number: int) -> list[Tensor]:
        interpreter, exits = self._interpreter, set()
        with self._outside.region() as region:
            try:
                finish(self._sides[number]())
                exits = {name for name in EXITS if name in self._frame.cells and self._frame.exit(name) is True}
            except Exception as error:
                if not compile_raise(interpreter, error) or ("raise" in self._exits[0] and number):
                    raise
                exits = {"raise"}
        if current_trace().lessons.grads:  # type: ignore[union-attr]
            raise TraceError("it changes a `.grad` on one side only")
        self._stores[number], self._exits[number] = region.after, exits
        return []

    def _for_each_example(self, flag: Tensor) -> list[Tensor]:
        """Under `vmap` the sides run one after the other, and each example then takes its own side's values."""
        for number, active in enumerate((flag, ~flag)):
            forms: dict[Hashable, Form] = {}

            def masked(
                number: int = number, active: Tensor = active, forms: dict[Hashable, Form] = forms
            ) -> list[Tensor]:
                with attaching(lanes=Lanes(active)):
                    self._trace_side(number)
                forms.clear()
                for key, (place, x) in self._stores[number].items():
                    if (form := self._tolerantly(place, lambda x=x: self._loosened(x))) and type(form) is not Unknown:  # type: ignore[misc]
                        forms[key] = form
                    else:
                        self._stores[number][key] = place, form
                return [y for key, form in forms.items() for y in self._tensors(form, self._stores[number][key][1])]

            results = iter(trace_if(any_example(active), masked))
            self._stores[number] |= {
                key: (self._stores[number][key][0], build(form, results)) for key, form in forms.items()
            }
        return [where(flag, a, b) for a, b in zip(self._results(0), self._results(1))]

    def _results(self, number: int) -> list[Tensor]:
        """Is called for each side once both have been traced."""
        if not number:
            places = {key: place for stores in self._stores for key, (place, _) in stores.items()}
            for place in places.values():
                values = [self._value(side, place) for side in (0, 1)]
                self._merged.append((place, self._tolerantly(place, lambda v=values: self._form(*v)), values))  # type: ignore[misc]
        return [
            x
            for _, form, values in self._merged
            if type(form) is not Unknown
            for x in self._tensors(form, values[number])
        ]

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

    def _form(self, a: Any, b: Any) -> Form:
        if a is UNUSED or b is UNUSED:
            x = b if a is UNUSED else a
            is_new = any(x is value for stores in self._stores for _, value in stores.values())
            return self._loosened(x) if is_new and x is not MISSING else Fixed(MISSING if x is UNUSED else x)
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

    def _tensors(self, form: Any, x: Any) -> list[Tensor]:
        return tensors_of(form, x, self._interpreter.arrays.traced)

    def _store(self, tensors: Iterator[Tensor]) -> None:
        results, originals, memories = [], [], []
        for place, form, values in self._merged:
            new = form if type(form) is Unknown else self._interpreter.born_within(build(form, tensors))  # type: ignore[arg-type]
            self._outside.store(place, new)
            for (_, result), *sources in zip(*(holes(form, x) for x in (new, *values))) if new is not form else ():  # type: ignore[arg-type]
                results.append(result)
                originals.append(aliasing.references(x for _, x in sources))
                memories += [id(reference()) for reference in originals[-1]]
        repeated = [any(memories.count(id(x())) > 1 for x in each) for each in originals]
        self._stores, self._merged, values, sources = [], [], [], []
        for result, each, is_repeated in zip(results, originals, repeated):
            others = [x for reference in each if (x := reference()) is not None and self._interpreter.is_in_scope(x)]
            if others or is_repeated:
                self._interpreter.aliases.watch(self._site, [result, *others])

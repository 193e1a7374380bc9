"""`jit` itself: keeps the programs of one function, and finds or makes the one that suits a call."""

from __future__ import annotations

import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, Protocol, Self, TypeVar, overload

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_context, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.guesses import Misjudged, Surprise
from tapegrad.autograd.jit.journal import History
from tapegrad.autograd.jit.script import Miss
from tapegrad.autograd.recording.errors import out_of_memory
from tapegrad.autograd.recording.hooks import HOOKED
from tapegrad.autograd.recording.short_errors import ShortErrors, hide_our_frames
from tapegrad.autograd.transforms.transformed import Transformed
from tapegrad.backends.arrays.namespace import UnexpectedNaNError
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.display.explanation import Explanation

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)

MOST_PROGRAMS = 32
MOST_BYTES = 256 << 20  # for the programs besides the one that ran last
_MOST_FOR_ONE_CAUSE = 7  # programs. After so many, each further one must be earned by calls in eager code
_MOST_TRACES_IN_A_CALL = 12

_STOPS = (Surprise, Misjudged, UnexpectedNaNError)  # with these a program gives way to another
_TRANSFORM = "the transform"  # a keyword that no function can have


def _transformed(*args: Any, **kwargs: Any) -> Any:
    """A transform of a jitted function comes as one more argument, so that one cache can hold its programs too."""
    return kwargs[_TRANSFORM](*args, **{name: x for name, x in kwargs.items() if name != _TRANSFORM})


class _Eagerly(NamedTuple):
    """Says that a call has no program, and is to run as eager code. `cause` is what keeps changing."""

    cause: str


def _miss(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Miss:
    return Miss(-1, "")


class _Cache:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.programs: list[Any] = []  # the last one used comes first
        self.traces = 0
        self.clear()

    def clear(self) -> None:
        self.programs.clear()
        self.history = History()
        self.launch: Callable[..., Any] = _miss
        self._causes: Counter[str] = Counter()  # how many programs each has led to
        self._owed, self._owed_for = 0, ""  # the eager calls that come before the next program, and its cause
        self._tries_programs = True

    def call_another(self, args: tuple[Any, ...], kwargs: dict[str, Any], stop: Miss | Exception) -> Any:
        """Finds or makes the program for a call that the last one could not serve. `stop` says why not."""
        journal, traces, nearest = self.history.journal, self.traces, Miss(-1, "the outcome of a branch")
        tried, is_new, defers = self.programs[:1], False, False
        if not self._tries_programs:
            if self._owed:
                return self._eagerly()
            tried, self._tries_programs = [], True
        surprised: list[Any] = []
        try:
            while True:
                if isinstance(stop, Surprise):
                    nearest = Miss(sys.maxsize, f"a traced value that Python needs ({stop.line})")
                    surprised.append(tried[-1])
                    journal.outcomes, tried = stop.outcomes, surprised.copy()
                elif isinstance(stop, Misjudged):
                    self.programs.clear()
                    journal.outcomes = ()
                elif isinstance(stop, UnexpectedNaNError):  # which eager code might not have; see `recording/joint.py`
                    self.programs.clear()
                    self.history.is_careful = True
                elif is_new:
                    raise TraceError(f"jit: {stop.cause} changed while the function was being compiled; call it again")  # type: ignore[union-attr]
                else:
                    nearest = max(nearest, stop)  # type: ignore[type-var, assignment]
                fitting = (
                    x
                    for x in self.programs
                    if x not in tried and x.guesses[: len(journal.outcomes)] == journal.outcomes
                )
                program = min(fitting, key=lambda x: x.is_probe, default=None)
                program = program or next((x for x in tried if x.takes_over()), None)
                is_new = program is None
                if program is None:
                    if self._owed and nearest.cause == self._owed_for and self.traces == traces:
                        if not journal.has_calls:
                            return self._eagerly()
                        # Eager code would make those calls again. So from the next call on, no launcher is tried.
                        defers = True
                    program = self._compile(args, kwargs, nearest, self.traces - traces)
                tried.append(program)
                try:
                    stop = program.launch(args, kwargs)
                except _STOPS as error:
                    stop = error
                    continue
                if type(stop) is not Miss:
                    self._promote(program)
                    if defers:
                        self.launch, self._tries_programs = _miss, False
                    return stop
        finally:
            journal.clear()

    def _eagerly(self) -> _Eagerly:
        self._owed -= 1
        return _Eagerly(self._owed_for)

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], nearest: Miss, so_far: int) -> Any:
        from tapegrad.autograd.jit.program import compile_function  # LLVM loads on first use

        name = getattr(self.function, "__name__", "the function")
        if so_far == _MOST_TRACES_IN_A_CALL:
            raise TraceError(
                f"jit: {name} was compiled {so_far} times in one call, the last because of {nearest.cause}; keep such "
                "values in tensors, with tg.where in place of a mask or a count, or use them outside the loop"
            )
        program = compile_function(_transformed if _TRANSFORM in kwargs else self.function, args, kwargs, self.history)
        self.traces += 1
        self._causes[nearest.cause] += not so_far
        if self._causes[nearest.cause] >= _MOST_FOR_ONE_CAUSE:
            self._owed, self._owed_for = program.eager_calls_to_repay(), nearest.cause
        if not program.is_probe or len(program.guesses) in self.history.lessons.confirmed:
            self._promote(program)
        return program

    def explain(self) -> Explanation:
        """The program that ran last, and the kernels that it was fused into."""
        from tapegrad.autograd.display.explanation import Explanation

        if not self.programs:
            raise RuntimeError("explain: nothing has been compiled yet; call the function once first")
        return Explanation(self.programs[0])

    def _promote(self, program: Any) -> None:
        others = [x for x in self.programs if x is not program][: MOST_PROGRAMS - 1]
        totals = itertools.accumulate(each.nbytes for each in others)
        self.programs[:] = [program, *(each for each, total in zip(others, totals) if total <= MOST_BYTES)]
        self.launch = program.launch


class Jitted(Protocol[P, R]):
    """What `jit` returns, for type checkers: a function with the same parameters and result, which may be a method."""

    __name__: str
    programs: list[Any]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def explain(self) -> Explanation:
        """The program that ran last, and the kernels that it was fused into."""

    def clear_cache(self) -> None:
        """Drops the compiled programs, so that the next call compiles again."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: Jitted[Concatenate[Any, Q], R], instance: object, owner: type, /) -> Jitted[Q, R]: ...


def jit(function: Callable[P, R]) -> Jitted[P, R]:
    """Compiles a function, such as a whole training step, to native code.

    The result is eager code's, to rounding, or else a `TraceError` that says why it cannot be.
    Tensors that the function reaches (weights, gradients, optimizer state) are read and written on
    every call. A length that changes becomes an input. New dtypes or Python values compile it again;
    `.programs` lists the programs that are kept, and `.clear_cache()` drops them.
    `.explain()` shows the last one and its kernels.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> @tg.jit
    ... def step(rate):
    ...     w.grad = None
    ...     (w * w).sum().backward()
    ...     w.data -= rate * w.grad
    >>> step(0.25); step(0.125); w.numpy()
    array([0.375, 0.75 ])
    """
    if not callable(function):
        raise TypeError(f"jit: expected a function, but got a {type(function).__name__}; pass f, not f(x)")
    has_warned = False

    def warn_and_run(cause: str) -> Callable[..., Any]:
        nonlocal has_warned
        if not has_warned:
            warnings.warn(
                f"jit: {getattr(function, '__name__', 'the function')} has been compiled {_MOST_FOR_ONE_CAUSE} times "
                f"because {cause} changed, so some calls will run as eager code. Its .explain() says what is built in",
                stacklevel=3,
            )
        has_warned = True
        return function

    return jit_or_else(function, warn_and_run)


def jit_or_else(function: Callable[P, R], instead: Callable[[str], Callable[..., Any]]) -> Jitted[P, R]:
    """`instead(cause)` gives what to call when something changes so often that compiling does not pay."""
    cache = _Cache(function)

    def jitted(*args: Any, **kwargs: Any) -> Any:
        if current_context().intercepts:
            if _runs_inline():
                return followed(function)(*args, **kwargs)
            if follower := current_context().follower:
                follower.keep_up()
        with state_lock:
            try:
                try:
                    result = cache.launch(args, kwargs)
                    if type(result) is not Miss:
                        return result
                except _STOPS as stop:
                    result = stop
                except BaseException:
                    cache.history.journal.clear()
                    raise
                result = cache.call_another(args, kwargs, result)
            except BaseException as error:
                cache.history.journal.unwind(error)
                if isinstance(error, MemoryError):
                    raise out_of_memory("jit", error) from None
                hide_our_frames(error)
                raise
        if type(result) is not _Eagerly:
            return result
        eager = instead(result.cause)
        with ShortErrors():
            return (_transformed if _TRANSFORM in kwargs else eager)(*args, **kwargs)

    transforms: dict[str, Callable[..., Any]] = {}

    def around(call: Callable[..., Any], name: str) -> Callable[..., Any]:
        """`call` is a transform of this function, such as its `grad`. It is compiled whole, which is quicker."""
        known = transforms.setdefault(name, call)

        def whole(*args: Any, **kwargs: Any) -> Any:
            if all(map(_is_data, (*args, *kwargs.values()))) and not HOOKED and not _runs_inline():
                return jitted(*args, **kwargs, **{_TRANSFORM: known})
            return call(*args, **kwargs)

        vars(whole).update(around=lambda outer, outer_name: around(outer, f"{outer_name} of {name}"))
        return whole

    vars(jitted).update(programs=cache.programs, clear_cache=cache.clear, explain=cache.explain, around=around)
    return Transformed.of(jitted, jit, function)


def _is_data(x: Any) -> bool:
    """Whether `jit` takes an argument as a transform does. It would compile again for each int, say."""
    return isinstance(x, (Tensor, np.ndarray, float)) or all(
        isinstance(y, (Tensor, np.ndarray)) for y in trees.leaves(x)
    )


def _runs_inline() -> bool:
    """Whether a jitted function is just called here, with no program of its own.

    Inside another trace it becomes part of that, and `checkpoint`, `detect_anomaly` and lanes must see each op.
    """
    context = current_context()
    return bool(context.trace or context.witnesses or context.lanes)

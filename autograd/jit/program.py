"""One compiled form of a function: its graph, its native code, and the launcher that calls that."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.jit.attempts import capture
from tapegrad.autograd.jit.backward_trace import trace_backward
from tapegrad.autograd.jit.journal import History
from tapegrad.autograd.jit.launcher import Launcher
from tapegrad.autograd.jit.refusals import place, users_line
from tapegrad.autograd.jit.trace import Trace
from tapegrad.backends.compiler.cpu.resizing.resizable import Resizable
from tapegrad.backends.compiler.cpu.resizing.varying import filled_in
from tapegrad.backends.compiler.garbage import without_collections
from tapegrad.backends.compiler.ir.costs import compiling_cycles, eager_cycles
from tapegrad.backends.compiler.ir.lengths import value_of
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.compiler.targets import compile_plan


class Program:
    """`launch(args, kwargs)` returns the function's result, or a `Miss` if this program does not suit the call.

    `source` is the code of `launch`, `graph` is what it computes, and `nbytes` is about how much memory it holds.
    """

    guesses: tuple[Any, ...] = ()  # the outcomes that it was traced for; see `guesses.py`
    is_probe = False  # whether it only finds the next outcome
    notes: Sequence[str] = ()  # what became of each of Python's loops, and of each length that changes

    def __init__(self, trace: Trace, launcher: Launcher) -> None:
        self.plan, sizes = launcher.plan(), trace.sizes
        self.graph, self.is_resizable = launcher.graph, len(sizes.needs) < len(sizes.lengths)
        holds = sizes.finish()
        if self.is_resizable:
            self.executable: Any = Resizable(self.plan, sizes, holds, launcher.unread)
            if not trace.draft.past and sizes.first_lengths != tuple(map(value_of, sizes.lengths)):
                self.executable.left_out = sizes.first_lengths
        else:
            numbered = filled_in(self.plan) if sizes.lengths else self.plan
            self.executable = compile_plan(numbered, launcher.device, launcher.volatile)
        calls_python = any(x.on_host and x.kind != "check" for x in self.plan.all_kernels())
        self.launch = launcher.define(self.executable, calls_python)
        self.source = trace.script.source
        # The graph and the plan share their constants, but the graph may have more that went unused.
        self._graph_bytes = max(0, trace.draft.nbytes - self.plan.nbytes) + self.is_resizable * self.plan.nbytes
        trace.forget_call()

    def takes_over(self) -> bool:
        """Whether it has just left a call to the program of a fixed shape, which it will not do again."""
        has_left_out = self.is_resizable and self.executable.has_left_out
        if has_left_out:
            self.executable.left_out, self.executable.has_left_out = None, False
        return has_left_out

    def eager_calls_to_repay(self) -> int:
        """About how many calls of the function, without `jit`, take as long as it took to compile."""
        return int(compiling_cycles(self.graph) // max(eager_cycles(self.graph), 1e4))

    @property
    def nbytes(self) -> int:
        return self.executable.nbytes + self._graph_bytes


@without_collections()
def compile_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], history: History) -> Program:
    """Traces and compiles a function for these arguments.

    Lengths that have changed stay unknown if they can. If that fails, the error comes from a trace that knows them.
    """
    traces: list[Trace] = []

    def compiled(seen: dict[Hashable, list[int]] | None) -> Program:
        def new_trace() -> Trace:
            name = getattr(function, "__name__", type(function).__name__)
            traces[:] = [Trace(name, history.is_careful, _compile_backward, seen)]
            return traces[0]

        with _naming_the_line(function):
            trace, launcher, loops = capture(function, args, kwargs, history, new_trace)
            history.is_on_gpu, guesses = launcher.device != "cpu", trace.guesses
            if history.is_on_gpu and trace.sizes.lengths:
                raise TraceError("it runs on the GPU")
            program = Program(trace, launcher)
        program.guesses, program.is_probe = guesses.taken, guesses.is_probe
        program.notes = [*loops, *trace.sizes.describe()]
        return program

    try:
        return compiled(None if history.is_on_gpu or current_context().levels else history.lessons.lengths)
    except Exception as error:
        if not traces or not traces[0].sizes.lengths:
            raise
        traces[0].sizes.finish()
        reason = " ".join(str(error).removeprefix("jit: ").split())
    program = compiled(None)
    program.notes = [*program.notes, f"every length is built in, since {reason}"]
    return program


@without_collections()
def _compile_backward(*request: Any) -> Program:
    return Program(*trace_backward(*request))


@contextlib.contextmanager
def _naming_the_line(function: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # NumPy reports a value that it could not convert in words of its own, which hide the reason.
        refusal = error.__cause__ if isinstance(error, (ValueError, TypeError)) else error
        if not isinstance(refusal, TraceError):
            raise
        line = getattr(refusal, "line", "") or users_line(error.__traceback__) or _definition(function)
        raise TraceError(f"jit: {refusal} ({line})").with_traceback(error.__traceback__) from None


def _definition(function: Any) -> str:
    function = getattr(function, "forward", getattr(function, "func", function))
    code = getattr(inspect.unwrap(function), "__code__", None)
    return place(code) if code else f"in {type(function).__name__}"

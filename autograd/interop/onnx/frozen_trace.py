"""Traces a function as `jit` does, but for a file: all that it reads from outside becomes a constant.

Nothing is run, and no store or write is kept, so the model and the random streams stay as they were.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import pytrees
from tapegrad.autograd.capture.flow.selections import Selected
from tapegrad.autograd.capture.lessons import Fatal
from tapegrad.autograd.capture.state.early_calls import is_sampler, name_of
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop.onnx.conditions import FreeSizes
from tapegrad.autograd.interop.onnx.length_formulas import Formulas, NoFormula
from tapegrad.autograd.interop.onnx.real_parts import in_real_parts
from tapegrad.autograd.interop.onnx.translator import Translator
from tapegrad.autograd.jit.attempts import capture
from tapegrad.autograd.jit.journal import History, Journal, unchanged
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.refusals import Refusal, users_line
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.ops import random
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.autograd.recording.roles import made
from tapegrad.backends.arrays.dtypes import Array, DType, Shape, is_complex
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.draft import Draft
from tapegrad.backends.compiler.ir.graph import Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.ir.lengths import forget_shapes
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.preview import Preview


class Input(NamedTuple):
    """An input of the file. `free` has the number of an unknown length for each axis that is free."""

    name: str
    shape: Shape
    dtype: DType
    free: dict[int, int]
    requires_grad: bool
    device: str | None  # None for a NumPy array


class Output(NamedTuple):
    """If it has `rows`, only so many are in use, as in `x[mask]`."""

    path: tuple[Any, ...]
    variable: Operand
    rows: Operand | None = None


class Given(NamedTuple):
    """What the function has read from outside. The random counter has no `array`."""

    array: np.ndarray | None
    tensor: Tensor | None = None
    is_written: bool = False


@dataclass(eq=False)
class Frozen:
    """The inputs of the `graph` are those of the file, and then the `given` arrays. A trace that failed has an `error`.

    `objects` are those from outside that the function has reached, each with a name.
    """

    sizes: FreeSizes
    objects: list[tuple[Any, str]]
    error: Exception | None = None
    graph: Graph = field(default_factory=lambda: Graph((), (), ()))
    given: list[Given] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    lines: dict[int, tuple[Any, str]] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)  # what a later call of the function might find changed

    def line_of(self, equation: Equation) -> str:
        return next((self.lines[id(x)][1] for x in _marks(equation) if id(x) in self.lines), "")


def _marks(equation: Equation) -> list[Any]:
    """What to know an equation by. A copy of a region has new variables, but the same settings."""
    return [*equation.results[:1], *[equation.settings] * bool(equation.settings)]


class _Draft(Preview):
    def __init__(self, line: Callable[[], str]) -> None:
        super().__init__()
        self._line = line
        self.lines: dict[int, tuple[Any, str]] = {}

    def add(self, equation: Equation, size: int = 1) -> None:
        super().add(equation, size)
        line = self._line()
        for x in _marks(equation):
            self.lines.setdefault(id(x), (x, line))


class _Tracer(Tracer):
    """Forgets what a kernel has asked about lengths, if one of ONNX's operators takes the kernel's place."""

    def __init__(self, draft: Draft, sizes: FreeSizes, opset: int, device: str = "cpu") -> None:
        super().__init__(draft, device)
        self.has_externs = True  # The translator knows their work, whichever device the model is on.
        self._sizes, self._opset = sizes, opset

    def on(self, device: str) -> Tracer:
        return self.draft.tracers.get(device) or _Tracer(self.draft, self._sizes, self._opset, device)

    def run(self, op: Any, *arguments: Any) -> Array:
        conditions, equations = self._sizes.conditions, self.draft.equations
        asked, count = len(conditions), len(equations)
        result = super().run(op, *arguments)
        new = list(conditions)[asked:]
        if not new or len(equations) != count + 1 or any(conditions[key].is_equality for key in new):
            return result
        if Translator(self._opset).has_operator_for(equations[-1], len(self._sizes.lengths)):
            for key in new:
                del conditions[key]
            forget_shapes()  # so that another op asks again
            self.draft.kernels.clear()
        return result


class _Trace(Trace):
    draft: _Draft
    script: Formulas
    sizes: FreeSizes
    is_for_a_file = True

    def __init__(self, name: str, lengths: Sequence[int], opset: int) -> None:
        super().__init__(name, is_careful=True)
        self.draft = _Draft(self.line)
        self.sizes = FreeSizes(self, lengths, self.line)
        self.xp = _Tracer(self.draft, self.sizes, opset)
        self.draft.settled, self.script = self.sizes.settled, Formulas(self.sizes)
        self.outputs: list[Output] = []
        self.objects: list[tuple[Any, str]] = []
        self.doubt = ""  # the line of the first traced value that Python has needed

    def line(self) -> str:
        """A model that is made only of our layers has no line of the user's."""
        is_in_users = self.interpreter and self.interpreter.users_frame.site
        return self.interpreter.line() if is_in_users else f"in {self.name}"

    def feed(self, expression: str, shape: Shape, dtype: DType, device: str | None = None) -> Symbol:
        symbol = super().feed(expression, shape, dtype, device)
        if not self.script.unknowns_in(expression):
            return symbol
        try:
            with self.entered():
                return self.script.as_tensor(self.script.traced(expression)).astype(dtype)._live()._data
        except NoFormula:
            self.script.build_in(expression)
            return symbol


class _Journal(Journal):
    """A journal that refuses other libraries' random draws before they are made, and notes the other calls."""

    def __init__(self, line: Callable[[], str]) -> None:
        super().__init__()
        self._line = line
        self.names: list[str] = []

    def call(self, key: Hashable, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inner = args[0] if function is unchanged else function
        if is_sampler(inner):
            reason = "it draws its numbers in Python; use tg.rand or tg.randn, or pass them in as an input"
            raise Fatal(Refusal(f"`{name_of(inner)}` cannot be exported, since {reason}", self._line()))
        self.names.append(f"what `{name_of(inner)}` returns")
        return super().call(key, function, args, kwargs)


def _outputs(trace: _Trace, x: Any, path: tuple[Any, ...]) -> Iterator[Output]:
    def variable(tensor: Any) -> Variable:
        symbol = as_tensor(tensor)._live()._data
        trace.draft.check_outermost(symbol)
        return trace.draft.variable(symbol)

    if type(x) is Selected:
        yield Output(path, variable(x.rows), variable(x.choice.count))
        return
    if isinstance(x, (tuple, list, dict)) and not issubclass(type(x), Proxy):
        x = trace.interpreter.contents(x)
    else:
        x = trace.interpreter.returned(x)
    if (parts := pytrees.parts(x)) is not None:
        for key, part in parts.items():
            yield from _outputs(trace, part, (*path, key))
    elif pytrees.kind_of(x) != "O":
        yield Output(path, variable(x))
    elif x is not None:
        raise TraceError(
            f"it returns a {type(x).__name__}, which a file cannot give; "
            "return tensors, in tuples, lists, dicts or dataclasses"
        )


def freeze(
    function: Callable[..., Any],
    arguments: Callable[[list[Any]], tuple[Sequence[Any], dict[str, Any]]],
    inputs: Sequence[Input],
    lengths: Sequence[int],
    opset: int,
) -> Frozen:
    """`arguments` makes the function's from a stand-in for each input. `lengths` are examples for the unknown ones."""
    traces: list[_Trace] = []

    def new_trace() -> Trace:
        traces.append(_Trace(getattr(function, "__name__", type(function).__name__), lengths, opset))
        return traces[-1]

    def run() -> None:
        trace, stand_ins = traces[-1], []
        outside, guesses = trace.interpreter.outside, trace.guesses
        for x in inputs:
            shape: list[Any] = [
                trace.sizes.lengths[x.free[axis]] if axis in x.free else n for axis, n in enumerate(x.shape)
            ]
            tensor = made(wrap(trace.feed("None", tuple(shape), x.dtype, x.device)))
            stand_ins.append(Plain(tensor) if x.device is None else tensor.requires_grad_(x.requires_grad))
        args, kwargs = arguments(stand_ins)
        for thing in (function, *pytrees.leaves((args, kwargs), pytrees.is_anything)):
            if not any(thing is x for x in stand_ins):
                outside.note(thing, getattr(thing, "__name__", type(thing).__name__))
        try:
            trace.outputs = list(_outputs(trace, trace.interpreter.call(function, *args, **kwargs), ()))
        finally:
            trace.objects = [(x, outside.paths[key]) for key, x in outside.objects.items()]
            trace.doubt = trace.line() if guesses.is_probe or guesses.taken else ""

    history = History()
    history.journal = journal = _Journal(lambda: traces[-1].line())
    try:
        _, launcher, _ = capture(run, (), {}, history, new_trace)
        frozen = _frozen(traces[-1], launcher.graph, len(inputs))
        frozen.stale += journal.names + ["Python state that the function itself changes"] * bool(
            history.lessons.rebound
        )
        return frozen
    except Exception as error:
        return Frozen(traces[-1].sizes, traces[-1].objects, _with_its_line(error))
    finally:
        journal.unwind(GeneratorExit())
        traces[-1].sizes.finish()
        forget_shapes()


def _frozen(trace: _Trace, graph: Graph, count: int) -> Frozen:
    if trace.doubt:
        barriers = (x for x in graph.equations if x.primitive == "fail_if" and hasattr(x.settings[0], "is_barrier"))
        raise Refusal(
            "Python needs the value of a tensor, for a shape, or for a branch whose sides give different shapes or "
            "objects. A file could hold only one outcome; keep the shapes the same, as tg.where does",
            next((trace.draft.lines[id(x.settings)][1] for x in barriers), trace.doubt),
        )
    if not trace.outputs:
        raise TraceError("it returns no tensor, or always raises an error; return what the file is to compute")
    sources, given = {x.slot: x for x in trace.sources.values()}, []
    results = [x for output in trace.outputs for x in (output.variable, output.rows) if x is not None]
    for slot, variable in list(enumerate(graph.inputs))[count:]:
        if (source := sources.get(slot)) is None:
            value = trace.script.value(trace.feeds[slot])
            array = np.asarray(NUMPY.asarray(value) if type(value) in DEVICE_ARRAYS else value, variable.type.dtype)
            given.append(Given(_in_parts(array)))
        elif source.original is random._counter:
            given.append(Given(None))
        else:
            array = np.asarray(NUMPY.asarray(source.original._data))
            given.append(Given(_in_parts(array), source.original, source.is_written))
    graph = in_real_parts(Graph(graph.inputs, graph.equations, results))
    real = iter(graph.results)
    outputs = [Output(x.path, next(real), x.rows and next(real)) for x in trace.outputs]
    return Frozen(trace.sizes, trace.objects, None, graph, given, outputs, trace.draft.lines)


def _in_parts(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], -1) if is_complex(array) else array


def _with_its_line(error: Exception) -> Exception:
    refusal = error.__cause__ if isinstance(error, (ValueError, TypeError)) else error
    if not isinstance(refusal, TraceError):
        return error
    line = getattr(refusal, "line", "") or users_line(error.__traceback__)
    message = f"onnx.export: {str(refusal).removeprefix('jit: ')}{f' ({line})' * bool(line)}"
    return TraceError(message).with_traceback(error.__traceback__)

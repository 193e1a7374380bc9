"""`tg.onnx.export`: its arguments, the modes and names of a model's modules, and the file."""

from __future__ import annotations

import contextlib
import enum
import importlib.util
import inspect
import numbers
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_ours
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn.files import Path, replacing, resolve_path
from tapegrad.nn.module import Module
from tapegrad.nn.parallel import ranks

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.free_axes import DynamicAxes, Start
    from tapegrad.autograd.interop.onnx.frozen_trace import Frozen, Input
    from tapegrad.autograd.interop.onnx.protobuf import Writer
    from tapegrad.autograd.interop.onnx.size_cases import Coverage

_OLDEST_OPSET, _USUAL_OPSET = 11, 20


class TrainingMode(enum.Enum):
    """The mode in which `export` traces a model's modules. `PRESERVE` leaves each in its own."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


def export(
    model: Callable[..., object],
    args: object = (),
    path: Path | BinaryIO | None = None,
    *,
    kwargs: Mapping[str, object] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    opset_version: int | None = None,
    training: TrainingMode | bool = TrainingMode.EVAL,
    external_data: bool = False,
    f: Path | BinaryIO | None = None,
    export_params: bool = True,
    do_constant_folding: bool = True,
    dynamo: bool = True,
    verbose: bool | None = None,
) -> None:
    """Writes a model or a function as an ONNX file, which other programs can run without tapegrad.

    `args` is an example input, or a tuple of the arguments. Each tensor or array among them becomes an input of the
    file, with its dtype and shape. The batch axis is free; or with `dynamic_axes={"x": {0: "batch", 1: "time"}}`, just
    the axes that are listed. Modules are traced in eval mode, unless `training` says otherwise, and are left as they
    were. Weights go in a second file, `path + ".data"`, if they take 2 GB or `external_data` is set.

    `f` is PyTorch's name for `path`, and the options after it are accepted for PyTorch's sake.

    >>> tg.onnx.export(nn.Linear(3, 2), tg.ones((1, 3), dtype="float32"), "linear.onnx")
    """
    target = _target(path, f)
    if not callable(model):
        raise TypeError(f"onnx.export: expected a model or a function, but got a {type(model).__name__}; pass that")
    if not export_params:
        raise ValueError("onnx.export: export_params=False is not supported; to feed the weights, pass them in args")
    if importlib.util.find_spec("onnx") is None:
        raise ImportError('onnx.export: it needs the onnx package; install that with pip install "tapegrad[onnx]"')
    from tapegrad.autograd.interop.onnx import assembly, free_axes, frozen_trace, protobuf, size_cases

    opset, call = _opset(opset_version), _Call(model, args, kwargs)
    names = _names("input_names", input_names, call.names)
    inputs = [
        frozen_trace.Input(name, x.shape, x.dtype, {}, x.requires_grad, None if is_plain else x.device)
        for name, (x, is_plain) in zip(names, call.examples)
    ]

    with state_lock, _modes(model, training) as set_modes:

        def freeze(inputs: Sequence[Input], lengths: Sequence[int]) -> Frozen:
            trace = frozen_trace.freeze(model, call.with_inputs, inputs, lengths, opset)
            return freeze(inputs, lengths) if set_modes([x for x, _ in trace.objects]) else trace

        if dynamic_axes is None:
            start = free_axes.with_free_batch(freeze, inputs, _is_batch_first(model))
        else:
            start = free_axes.as_declared(freeze, inputs, dynamic_axes)
        coverage = size_cases.cover(lambda lengths: freeze(start.inputs, lengths), start.trace, start.lengths)

        traces = [case.traces[0] for case in coverage.cases]
        graph = assembly.Assembly(start, coverage, opset, _weight_names(model, traces))
        usual = [_joined("output", x.path) for x in start.trace.outputs]
        outputs = dict(zip(_names("output_names", output_names, usual, names), graph.output_dimensions()))
        _name_free_outputs(dynamic_axes or {}, names, outputs)
        writer = protobuf.Writer(graph.main, opset, graph.input_dimensions(), outputs)
        for message in _warnings(start, coverage, [f"`{x.name}`" for x in graph.written if x in writer.live]):
            warnings.warn(message, stacklevel=2)
        if ranks.is_first() or not isinstance(target, str):
            _write(writer, target, external_data or writer.nbytes > protobuf.MOST_BYTES)


# The arguments


def _target(path: Any, f: Any) -> str | BinaryIO:
    if current_trace() is not None:
        raise TraceError("tg.onnx.export would run only once; call it outside the jitted function")
    if (path is None) == (f is None):
        raise TypeError("onnx.export: expected one path; use tg.onnx.export(model, args, 'model.onnx')")
    path = f if path is None else path
    if not hasattr(path, "write"):
        return resolve_path("onnx.export", path)
    if hasattr(path, "encoding"):
        raise TypeError("onnx.export: the file is open for text; open it with 'wb'")
    return path


def _opset(version: int | None) -> int:
    import onnx

    newest = onnx.defs.onnx_opset_version()
    if version is not None and not (isinstance(version, numbers.Integral) and _OLDEST_OPSET <= version <= newest):
        raise ValueError(f"onnx.export: got opset_version={version!r}; use an int from {_OLDEST_OPSET} to {newest}")
    return min(_USUAL_OPSET, newest) if version is None else int(version)


def _joined(stem: str, path: Sequence[Any]) -> str:
    return "_".join(map(str, path if path and isinstance(path[0], str) and stem == "output" else (stem, *path)))


def _names(option: str, given: Sequence[str] | None, usual: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """As in PyTorch, fewer names than there are tensors go to the first ones."""
    names = [given] if isinstance(given, str) else list(given or ())
    is_distinct = len({*names, *taken}) == len(names) + len(taken)
    if len(names) > len(usual) or not is_distinct or not all(isinstance(x, str) and x for x in names):
        raise ValueError(
            f"onnx.export: got {option}={names} for the tensors {list(usual)}; "
            "give at most one name for each, and no name twice among the inputs and outputs"
        )
    for name in usual[len(names) :]:
        while name in (*names, *taken):
            name += "_"
        names.append(name)
    return names


def _name_free_outputs(dynamic_axes: DynamicAxes, inputs: Sequence[str], outputs: dict[str, Any]) -> None:
    from tapegrad.autograd.interop.onnx.free_axes import named_axes

    if unknown := [name for name in dynamic_axes if name not in (*inputs, *outputs)]:
        raise ValueError(
            f"onnx.export: dynamic_axes has {unknown[0]!r}, but the inputs are {list(inputs)} and the outputs "
            f"{list(outputs)}; use those names, or set input_names and output_names"
        )
    for name, shape in outputs.items():
        for axis, label in named_axes(dynamic_axes, name, len(shape)).items():
            shape[axis] = label if shape[axis] is None else shape[axis]


def _is_data(x: Any) -> bool:
    if type(x) is list:
        return bool(leaves := trees.leaves(x)) and all(isinstance(y, numbers.Number) for y in leaves)
    return isinstance(x, (Tensor, np.ndarray)) or (hasattr(type(x), "__array__") and not isinstance(x, np.generic))


class _Call:
    """The example arguments. For each tensor or array among them, there is a name, and one of the `examples`."""

    def __init__(self, model: Any, args: Any, kwargs: Mapping[str, Any] | None) -> None:
        self._args, self._kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
        self.names: list[str] = []
        self.examples: list[tuple[Tensor, bool]] = []  # each with whether it was plain data
        try:
            parameters = inspect.signature(model.forward if isinstance(model, Module) else model).parameters.values()
        except (TypeError, ValueError):
            parameters = {}.values()
        stems = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        for place, x in enumerate(self._args):
            stem = stems[place] if place < len(stems) else f"input_{place}" if self._args[1:] else "input"
            self._mapped(x, (stem,), self._note)
        self._mapped(self._kwargs, (), self._note)

    def _note(self, x: Any, path: tuple[Any, ...]) -> None:
        self.names.append("_".join(map(str, path)))
        self.examples.append((x if isinstance(x, Tensor) else Tensor(x), isinstance(x, np.ndarray)))

    def _mapped(self, x: Any, path: tuple[Any, ...], function: Callable[[Any, tuple[Any, ...]], Any]) -> Any:
        if _is_data(x):
            return function(x, path)
        parts = pytrees.parts(x)
        if parts is None:
            return x
        return pytrees.with_parts(x, {key: self._mapped(part, (*path, key), function) for key, part in parts.items()})

    def with_inputs(self, inputs: list[Any]) -> Any:
        """The positional and the keyword arguments, with these in place of the examples."""
        unused = iter(inputs)
        args = [self._mapped(x, (), lambda x, path: next(unused)) for x in self._args]
        return args, self._mapped(self._kwargs, (), lambda x, path: next(unused))


# The modules


@contextlib.contextmanager
def _modes(model: Any, training: TrainingMode | bool) -> Iterator[Callable[[list[Any]], bool]]:
    """Gives a function that sets the mode of the modules among some objects, and says whether any had another.

    It does not call `train`, in which a module of the user's may change its weights.
    """
    if not isinstance(training, (TrainingMode, bool)):
        raise TypeError(f"onnx.export: got training={training!r}; use a bool, or a tg.onnx.TrainingMode")
    wanted, changed = training in (True, TrainingMode.TRAINING), list[Module]()

    def set_modes(objects: list[Any]) -> bool:
        count = len(changed)
        for root in objects if training is not TrainingMode.PRESERVE else ():
            for module in root.modules() if issubclass(type(root), Module) else ():
                if module.training != wanted and not any(module is x for x in changed[:count]):
                    changed.append(module)
                    module.training = wanted
        return len(changed) > count

    try:
        set_modes([model, getattr(model, "__self__", None)])
        yield set_modes
    finally:
        for module in changed:
            module.training = not wanted


def _is_batch_first(model: Any) -> bool:
    """Whether the batch is the first axis.

    A user's own model may swap the axes for its layers, so only its own `batch_first` counts, and not theirs.
    """
    parts = model.modules() if isinstance(model, Module) and is_ours(type(model)) else [model]
    return all(getattr(x, "batch_first", True) for x in parts)


def _weight_names(model: Any, traces: Sequence[Frozen]) -> dict[int, str]:
    """A tensor's key in `state_dict`. If a function uses several models, each one's own name comes first."""
    objects = {id(x): (x, path) for trace in traces for x, path in trace.objects}
    modules = [(x, path) for x, path in objects.values() if issubclass(type(x), Module)]
    inner = {id(child) for x, _ in modules for child in x.children()}
    roots = [(x, path) for x, path in modules if id(x) not in inner]
    names = {key: path for key, (x, path) in objects.items() if issubclass(type(x), Tensor)}
    for root, path in roots:
        prefix = "" if root is model or not roots[1:] else f"{path}."
        members = [*root.named_buffers(), *reversed(root._state().items())]
        names |= {id(x): prefix + name for name, x in members}
    return names


# The results


def _warnings(start: Start, coverage: Coverage, written: list[str]) -> Iterator[str]:
    if start.warning:
        yield start.warning
    if coverage.missed:
        sizes = " and ".join(f"{name}={n}" for name, n in zip(start.names, coverage.missed[0]))
        lines = {x.line: None for x in start.trace.sizes.conditions.values()}
        yield (
            f"onnx.export: the function does different things at different sizes ({'; '.join(list(lines)[:3])}), "
            f"and the file cannot hold them all. It will stop with an error at {sizes}, among others"
        )
    if stale := list(dict.fromkeys([*written, *start.trace.stale])):
        yield (
            f"onnx.export: a file keeps no state, so each run will see {', '.join(stale[:3])} as it is now. "
            "If it must change, pass it in as an input, and return its new value"
        )


def _write(writer: Writer, target: str | BinaryIO, is_apart: bool) -> None:
    if not isinstance(target, str):
        if is_apart:
            raise ValueError("onnx.export: the weights need a second file beside the model's; pass a path, not a file")
        writer.embed()
        target.write(writer.model.SerializeToString())
        return
    with contextlib.ExitStack() as drafts:  # neither file is replaced until both are whole
        draft = drafts.enter_context(replacing("onnx.export", target))
        if is_apart:
            with open(drafts.enter_context(replacing("onnx.export", f"{target}.data")), "wb") as file:
                writer.write_apart(file, f"{os.path.basename(target)}.data")
        else:
            writer.embed()
        with open(draft, "wb") as file:
            file.write(writer.model.SerializeToString())

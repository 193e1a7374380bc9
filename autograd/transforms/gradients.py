"""The two ways to start a backward pass: `Tensor.backward` and `tg.autograd.grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.context import RECORDING, setting
from tapegrad.autograd.core.entry import Entry, history
from tapegrad.autograd.core.op import OPS, Kind, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.ops.windows import ADD_WINDOWS
from tapegrad.autograd.recording.hooks import Handle, Hooks
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.autograd.recording.roles import made
from tapegrad.backends.arrays.batches import BATCHING, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, LINALG_OPTIONS, Namespace, Window
from tapegrad.backends.arrays.switch import namespace_of


class TensorNamespace(Namespace):
    """The primitives as recorded ops. Rules that compute with it give gradients that can be differentiated."""

    records = True
    concatenate = staticmethod(concatenate)
    run = staticmethod(apply)

    def __init__(self, plain: Namespace) -> None:
        self.plain = plain

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        return functools.partial(apply, OPS[name])

    def getitem(self, x: Tensor, index: tuple[Any, ...]) -> Tensor:
        part = apply(OPS["getitem"], x, index)
        part._data = compact(part._data)  # the tape may save it
        return part

    def special(self, x: Tensor, name: str, *order: int) -> Tensor:
        return apply(OPS[name], x, *order)

    def linalg(self, name: str, *matrices: Tensor) -> tuple[Tensor, ...]:
        results = FUNCTIONS[f"linalg.{name}"](*matrices, **LINALG_OPTIONS.get(name, {}))
        return tuple(results) if isinstance(results, tuple) else (results,)

    def add_windows(self, values: Tensor, shape: Shape, windows: Sequence[Window]) -> Tensor:
        return apply(ADD_WINDOWS, values, shape, windows)

    def full(self, shape: Shape, value: float, dtype: DType) -> Tensor:
        return wrap(self.plain.full(shape, value, dtype))

    def arange(self, count: int) -> Tensor:
        return wrap(self.plain.arange(count))

    def recall(self, entry: Entry) -> tuple[Tensor | None, list[Any]]:
        """An entry's saved arrays, as the tensors that they were."""
        args = list(entry.args)
        for i, (x, parent) in enumerate(zip(args, entry.parents)):
            if hasattr(x, "size"):
                args[i] = wrap(x, parent)
        return None if entry.out is None else wrap(entry.out, entry), args


def as_gradient(caller: str, value: Any, tensor: Tensor, allow_number: bool = False) -> Tensor:
    """`value` with the shape and dtype of a gradient of `tensor`."""
    gradient = as_tensor(value).to(tensor.device)
    if gradient.shape != tensor.shape and (gradient.shape or not (allow_number or tensor._data.size == 1)):
        raise ValueError(
            f"{caller}: the tensor has shape {tensor.shape} but the gradient has shape {gradient.shape}; "
            "reshape the gradient to match"
        )
    gradient = apply(OPS["astype"], gradient, tensor.dtype)
    return gradient if gradient.shape == tensor.shape else apply(OPS["broadcast_to"], gradient, tensor.shape)


def _filled(xp: Any, like: Tensor, value: float) -> Array:
    data = like._live()._data
    data = namespace_of(data).full(data.shape, value, data.dtype)
    return wrap(data) if xp.records else data


def _seed(caller: str, xp: Any, output: Tensor, gradient: Any) -> tuple[Entry, Array]:
    """Where a backward pass starts, and with what."""
    entry = output._live()._entry
    if entry is None:
        raise RuntimeError(
            f"{caller}: nothing was recorded for this tensor; give its inputs requires_grad=True, "
            "and compute it outside no_grad"
        )
    if isinstance(gradient, Tensor) and not xp.records and not DEVICE_ARRAYS:
        seed, data = gradient._live()._data, output._data
        if seed.shape == data.shape and seed.dtype is data.dtype:
            return entry, seed
    if gradient is not None:
        seed = as_gradient(caller, gradient, output)
        return entry, seed if xp.records else seed._data
    if output._data.size != 1:
        raise ValueError(
            f"{caller}: expected a scalar, but the tensor has shape {output.shape}; "
            "reduce it with .sum() or .mean(), or pass a gradient of that shape"
        )
    return entry, _filled(xp, output, 1)


def _is_same_leaf(now: Entry | None, then: Entry) -> bool:
    """A parameter that was frozen and thawed since the forward pass has a new entry, but is still owed its gradient."""
    return now is not None and now.op is then.op is None and (now.shape, now.dtype) == (then.shape, then.dtype)


def _store(entry: Entry, gradient: Array) -> None:
    if BATCHING and levels_in([getattr(gradient, "_data", gradient)]):
        if entry.op is None:
            raise RuntimeError("backward: inside vmap, .grad would need a value for each example; use tg.grad there")
        return
    if not entry.shape:
        entry.grad = gradient if entry.op or not isinstance(gradient, Tensor) else gradient._data
    tensor = entry.tensor() if entry.tensor else None
    if tensor is None or (tensor._entry is not entry and not _is_same_leaf(tensor._entry, entry)):
        return
    if entry.op is None and (earlier := tensor._grad) is not None:
        if isinstance(earlier, Tensor) and not isinstance(gradient, Tensor):
            earlier = earlier._live()._data
        gradient = gradient + earlier
    if entry.op is None or entry.shape:
        tensor._grad = gradient.copy() if isinstance(gradient, Tensor) else gradient


def backward(output: Tensor, gradient: Any, retain_graph: bool, create_graph: bool) -> None:
    xp = TensorNamespace(namespace("cpu")) if create_graph else namespace("cpu")
    if not create_graph:
        entry, seed = _seed("backward", xp, output, gradient)
        return replay(xp, {entry: seed}, _store, not retain_graph)
    with setting(RECORDING, True):
        replay(xp, dict([_seed("backward", xp, output, gradient)]), _store, release=False)


def between(outputs: Sequence[Entry], inputs: Sequence[Entry]) -> set[Entry]:
    """The entries on a path from an input to an output."""
    sources = set(inputs)
    found: set[Entry] = set()
    for entry in history(outputs, since=min(entry.number for entry in inputs)):
        if entry in sources or not found.isdisjoint(entry.parents):
            found.add(entry)
    return found


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`, as a tuple. No `.grad` is changed.

    `grad_outputs` weights outputs of several elements. With `create_graph` the results can be
    differentiated again. An input that no output depends on is an error, or None with `allow_unused`.

    >>> x = Tensor(2.0, requires_grad=True)
    >>> (slope,) = tg.autograd.grad(x**3, x, create_graph=True)
    >>> tg.autograd.grad(slope, x)
    (Tensor(12.),)
    """
    if isinstance(outputs, Tensor):
        is_listed = isinstance(grad_outputs, (list, tuple)) and len(grad_outputs) == 1
        is_listed = is_listed and (grad_outputs[0] is None or getattr(grad_outputs[0], "shape", None) == outputs.shape)
        outputs, grad_outputs = [outputs], grad_outputs if is_listed else [grad_outputs]
    outputs = trees.leaves(outputs)
    for i, output in enumerate(outputs):
        if not isinstance(output, Tensor):
            raise TypeError(f"grad: output {i} is a {type(output).__name__}, not a Tensor; compute it from tensors")
    if grad_outputs is None or isinstance(grad_outputs, Tensor):
        grad_outputs = [grad_outputs] * (len(outputs) if grad_outputs is None else 1)
    if len(grad_outputs) != len(outputs):
        raise ValueError(f"grad: got {len(outputs)} outputs but {len(grad_outputs)} grad_outputs; give one for each")
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    targets = [_input_entry(i, x) for i, x in enumerate(inputs)]

    xp = TensorNamespace(namespace("cpu")) if create_graph else namespace("cpu")
    found: dict[Entry, Array] = dict.fromkeys(targets)

    def collect(entry: Entry, gradient: Array) -> None:
        if entry in found:
            found[entry] = gradient

    with setting(RECORDING, create_graph):
        seeds: dict[Entry, Array] = {}
        for output, weights in zip(outputs, grad_outputs):
            entry, seed = _seed("grad", xp, output, weights)
            seeds[entry] = seeds[entry] + seed if entry in seeds else seed
        path = between(list(seeds), targets) if targets else set()
        for i, entry in enumerate(targets):
            if entry not in path and not allow_unused:
                raise RuntimeError(
                    f"grad: no output was computed from input {i}. Pass the very tensor that was used (not a "
                    "slice or copy made afterwards), or set allow_unused=True to get None for it"
                )
        release = not (create_graph if retain_graph is None else retain_graph)
        replay(xp, {entry: g for entry, g in seeds.items() if entry in path}, collect, release, only=path)

    results: list[Tensor | None] = []
    for x, entry in zip(inputs, targets):
        gradient = _filled(xp, x, 0) if found[entry] is None else found[entry]
        if entry not in path:
            results.append(None)
        else:
            results.append(_linked(gradient, entry, list(seeds)) if create_graph else wrap(compact(gradient)))
    return tuple(results)


def _input_entry(place: int, x: Any) -> Entry:
    if not isinstance(x, Tensor):
        raise TypeError(f"grad: input {place} is a {type(x).__name__}, not a Tensor; for plain arrays use tg.grad")
    entry = x._live()._entry
    if entry is None:
        raise RuntimeError(f"grad: input {place} does not have requires_grad=True; set it before using the tensor")
    return entry


def _linked(gradient: Tensor, source: Entry, outputs: list[Entry]) -> Tensor:
    """The gradient, with an entry that also leads to the outputs that it came from.

    So its derivative by anything that they depend on is 0 at the least, even if it is a constant.
    """
    shape, dtype = gradient.shape, gradient.dtype
    if gradient._entry is None:
        parent, rule = source, lambda xp, g, out: xp.full(shape, 0, dtype)
    else:
        parent, rule = gradient._entry, lambda xp, g, out: g
    op = Op("gradient", lambda xp, g: g, [rule, *[None] * len(outputs)], kind=Kind.ELEMENTWISE)
    result = wrap(gradient._data)
    entry = Entry(shape, dtype, op, [parent, *outputs], out=None if shape else gradient._data)
    entry.levels = levels_in([gradient._data])
    result._attach(entry)
    return result


def register_hook(tensor: Tensor, hook: Callable[[Tensor], Any]) -> Handle:
    tensor = tensor._live()
    entry = tensor._entry
    if entry is None:
        raise RuntimeError("register_hook: this tensor gets no gradient; give it or its inputs requires_grad=True")

    def run(gradient: Array, is_tensor: bool) -> Array:
        given = made(gradient.copy() if is_tensor else wrap(compact(gradient)))
        returned = hook(given)
        new = as_gradient("hook", given if returned is None else returned, given)
        return new if is_tensor else new._data

    if not hasattr(entry, "hooks"):
        entry.hooks = Hooks()
    if entry.op is None:
        tensor._hooks = entry.hooks
    return Handle(entry.hooks, run)

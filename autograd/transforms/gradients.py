"""`tg.autograd.grad`: the gradients of some recorded results by some of the tensors that they came from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.context import RECORDING, current_trace
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.grads import seed_for
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, MaybeNone
from tapegrad.autograd.recording.paths import FORGOTTEN, Path
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of


def _weights_for(outputs: object, count: int, grad_outputs: Any) -> Sequence[Any]:
    """`grad_outputs` with one item for each of `count` outputs. For a single tensor it need not be in a list."""
    if isinstance(outputs, Tensor):
        is_listed = isinstance(grad_outputs, (list, tuple)) and len(grad_outputs) == 1
        is_listed = is_listed and (grad_outputs[0] is None or getattr(grad_outputs[0], "shape", None) == outputs.shape)
        return grad_outputs if is_listed else [grad_outputs]
    if grad_outputs is None or isinstance(grad_outputs, Tensor):
        grad_outputs = [grad_outputs] * (count if grad_outputs is None else 1)
    if len(grad_outputs) != count:
        raise ValueError(f"grad: got {count} outputs but {len(grad_outputs)} grad_outputs; give one for each")
    return grad_outputs


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: ArrayLike | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    only_inputs: bool = True,  # PyTorch ignores it too
) -> tuple[Tensor | MaybeNone, ...]:
    """The gradients of `outputs` with respect to `inputs`, as a tuple. No `.grad` is changed.

    `grad_outputs` weights outputs of several elements. With `create_graph` the results can be
    differentiated again. An input that no output depends on is an error, or None with `allow_unused`.

    >>> x = Tensor(2.0, requires_grad=True)
    >>> (slope,) = tg.autograd.grad(x**3, x, create_graph=True)
    >>> tg.autograd.grad(slope, x)
    (Tensor(12.),)
    """
    given, outputs = outputs, trees.leaves(outputs)
    for i, output in enumerate(outputs):
        if not isinstance(output, Tensor):
            raise TypeError(f"grad: output {i} is a {type(output).__name__}, not a Tensor; compute it from tensors")
    all_weights = _weights_for(given, len(outputs), grad_outputs)
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    targets = [_input_entry(i, x) for i, x in enumerate(inputs)]

    with Setting(RECORDING, create_graph):
        seeds: dict[Entry, Array] = {}
        for output, weights in zip(outputs, all_weights):
            entry, seed = seed_for("grad", output, weights, create_graph)
            seeds[entry] = seeds[entry] + seed if entry in seeds else seed
        if trace := current_trace():
            trace.check_gradient(list(seeds), targets)
        path = Path(list(seeds), targets)
        for i, entry in enumerate(targets):
            if entry not in path.entries and not allow_unused:
                raise RuntimeError(
                    f"grad: no output was computed from input {i}. Pass the very tensor that was used (not a "
                    "slice or copy made afterwards), or set allow_unused=True to get None for it"
                )
        release = not (create_graph if retain_graph is None else retain_graph)
        on_path = {entry: seed for entry, seed in seeds.items() if entry in path.entries}
        leaves = replay(on_path, release, path)

    found = path.found | leaves
    results: list[Tensor | None] = []
    for x, entry in zip(inputs, targets):
        gradient = _zeros_like(x, create_graph) if found[entry] is None else found[entry]
        if entry not in path.entries:
            results.append(None)
        else:
            results.append(_linked(gradient, entry, list(seeds)) if create_graph else wrap(compact(gradient)))
    return tuple(results)


def _zeros_like(x: Tensor, records: bool) -> Array:
    data = x._live()._data
    zeros = namespace_of(data).full(data.shape, 0, data.dtype)
    return wrap(zeros) if records else zeros


def _input_entry(place: int, x: Any) -> Entry:
    if not isinstance(x, Tensor):
        raise TypeError(f"grad: input {place} is a {type(x).__name__}, not a Tensor; for plain arrays use tg.grad")
    entry = x._live()._entry
    if entry is None:
        raise RuntimeError(f"grad: input {place} does not have requires_grad=True; set it before using the tensor")
    if entry.op is not None and entry.op.name == FORGOTTEN.name:
        raise RuntimeError(
            f"grad: forward mode has not kept the history of input {place}; take this gradient with tg.grad or tg.vjp"
        )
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
    op = Op("copy", lambda xp, g: g, [rule, *[None] * len(outputs)], kind=Kind.ELEMENTWISE)
    result = wrap(gradient._data)
    entry = new_entry(shape, dtype, op, [parent, *outputs], out=None if shape else gradient._data)
    if levels := levels_in([gradient._data]):
        entry.attachments().levels = levels
    result._attach(entry)
    return result

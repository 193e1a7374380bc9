"""Products with a function's Jacobian, the Jacobian itself, and the Hessian."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd import pytrees
from tapegrad.autograd.control.carries import snapshot
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, is_grad_enabled
from tapegrad.autograd.core.entry import Entry, history
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.pushing import is_module_hook
from tapegrad.autograd.forward.sweep import Sweep
from tapegrad.autograd.ops.complex_parts import from_parts, imag, real
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import WHERE
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.batching import JOIN, SPLIT
from tapegrad.autograd.recording.joint import JointOp
from tapegrad.autograd.recording.operands import as_tensor, namespace, needs_gradient
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.transforms.differentiation import grad
from tapegrad.autograd.transforms.forward_call import (
    ForwardCall,
    as_result,
    columns,
    every_direction,
    level_of_directions,
    swept,
)
from tapegrad.autograd.transforms.primitive import FirstOrderOp
from tapegrad.autograd.transforms.recorded_call import Recording, pull_back
from tapegrad.autograd.transforms.transformed import Transformed
from tapegrad.autograd.transforms.vmap import mapping
from tapegrad.backends.arrays.batches import Level
from tapegrad.backends.arrays.dtypes import is_complex


def _matching(caller: str, kind: str, given: Any, like: Any, field: pytrees.Field | None = None) -> list[Tensor]:
    """The leaves of `given`, which has the structure and shapes of the tensors in `like`."""
    if isinstance(like, Tensor):
        if given is None:
            raise ValueError(f"{caller}: expected a {kind} of shape {like.shape}, but got None; pass zeros")
        x = as_tensor(given)
        if x.shape != like.shape:
            raise ValueError(
                f"{caller}: expected a {kind} of shape {like.shape}, but got shape {x.shape}; make them equal"
            )
        if is_complex(x) and not is_complex(like):
            raise TypeError(
                f"{caller}: expected a real {kind} for a {like.dtype} value, but got {x.dtype}; "
                "make that value complex too, or pass the .real and .imag in two calls"
            )
        return [x.to(like.device, like.dtype)]
    parts, items = pytrees.parts(like) or {}, pytrees.parts(given) or {}
    fields = {key: pytrees.field_of(like, key, field) for key in parts}
    wanted = {key: x for key, x in parts.items() if pytrees.leaves(x, pytrees.is_continuous, fields[key])}
    if not wanted.keys() <= items.keys() <= parts.keys():
        raise ValueError(
            f"{caller}: expected {kind}s in a {type(like).__name__} with the items {list(wanted)}, "
            f"but got a {type(given).__name__} with {list(items)}; give one for each"
        )
    return [x for key, part in wanted.items() for x in _matching(caller, kind, items[key], part, fields[key])]


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from a cotangent like it to a tuple with the gradient of each primal.

    >>> value, pull = tg.vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    run = Recording("vjp", function, primals, {}, tuple(range(len(primals))), has_aux)

    def pullback(cotangent: Any) -> Any:
        weights = _matching("vjp", "cotangent", cotangent, run.value)
        is_connected = (run.is_connected and is_grad_enabled()) or needs_gradient(*weights)
        gradients = run.like_inputs(pull_back(run.outputs, weights, run.inputs, is_connected))
        return run.deliver(gradients, cotangent, is_connected)

    return (run.deliver(run.value), pullback, *([run.deliver(run.aux)] if has_aux else []))


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`function(*primals)`, and its derivative in the direction `tangents`. Both arguments are tuples.

    This is forward mode, whose memory does not grow with the length of a loop.

    >>> print(*tg.jvp(lambda x, y: x * y, (2.0, 5.0), (1.0, 0.0)))
    10.0 5.0
    """
    if not isinstance(primals, (tuple, list)):
        raise TypeError(f"jvp: expected a tuple of primals, but got a {type(primals).__name__}; pass (x,) and (v,)")
    if isinstance(function, Transformed) and hasattr(function, "around") and isinstance(tangents, (tuple, list)):
        count = len(primals)  # a jitted function is compiled along with its tangents

        def call(*both: Any) -> Any:
            return _jvp(function, both[:count], both[count:], has_aux)

        return function.around(call, f"jvp{count, has_aux}")(*primals, *tangents)
    return _jvp(function, tuple(primals), tangents, has_aux)


def _jvp(function: Callable[..., Any], primals: tuple[Any, ...], tangents: Any, has_aux: bool) -> Any:
    def start(run: Recording) -> tuple[Sweep, list[Any]]:
        directions = list(map(snapshot, _matching("jvp", "tangent", tangents, run.variables)))
        return Sweep(needs_gradient(*directions)), directions

    run = ForwardCall(start, "jvp", function, primals, {}, tuple(range(len(primals))), has_aux)
    changes = run.like_outputs(list(map(as_result, run.found, run.outputs)))
    return run.deliver((run.value, changes, *([run.aux] if has_aux else [])), tangents)


def _all_rows(outputs: list[Tensor], inputs: list[Tensor], create_graph: bool) -> list[list[Tensor]]:
    """The derivative of each output by each input, in their joined shapes, from one batched backward pass."""
    if any(map(is_complex, outputs)):
        return _complex_rows(outputs, inputs, create_graph)
    with Setting(RECORDING, True):
        flat = outputs[0].flatten() if len(outputs) == 1 else concatenate(outputs, axis=None)

        def each_row(level: Level) -> list[Tensor]:
            # Selecting the element, not weighting the others by 0, keeps an infinite slope out of their rows.
            places = wrap(namespace(flat.device).arange(flat.shape[0]))
            element = apply(WHERE, apply(SPLIT, places, level) == places, flat, 0)
            return [apply(JOIN, x, level) for x in pull_back([element.sum()], [None], inputs, create_graph)]

        rows = mapping(flat.shape[0], each_row)
        bounds = itertools.pairwise(itertools.accumulate((y.size for y in outputs), initial=0))
        return [
            [apply(RESHAPE, x if len(outputs) == 1 else x[start:stop], y.shape + x.shape[1:]) for x in rows]
            for y, (start, stop) in zip(outputs, bounds)
        ]


def _complex_rows(outputs: list[Tensor], inputs: list[Tensor], create_graph: bool) -> list[list[Tensor]]:
    """A backward pass starts from real numbers, so each part of a complex output has rows of its own."""
    if any(map(is_complex, inputs)):
        raise TypeError(
            "jacobian: expected real arguments or a real result, but both are complex (in a Hessian, the result is "
            "the gradient); pass the argument's .real and .imag apart, or use tg.jvp for one direction"
        )
    with Setting(RECORDING, True):
        parts = [part for y in outputs for part in ((real(y), imag(y)) if is_complex(y) else (y,))]
        rows = iter(_all_rows(parts, inputs, create_graph))
        return [list(map(from_parts, next(rows), next(rows))) if is_complex(y) else next(rows) for y in outputs]


def _prefers_reverse_mode(run: Recording) -> bool:
    rows = sum(y.size * (2 if is_complex(y) else 1) for y in run.outputs)
    return any(map(is_complex, run.inputs)) or sum(x.size for x in run.inputs) >= rows


def _needs_reverse_mode(run: Recording) -> bool:
    """Forward mode calls no hook, and is slow through rules on plain arrays."""

    def is_unfit(entry: Entry) -> bool:
        inner = entry.op.inner_entries if isinstance(entry.op, JointOp) else ()
        has_hooks = hooks_of(entry) or (entry.op and is_module_hook(entry.op))
        return bool(isinstance(entry.op, FirstOrderOp) or has_hooks or any(map(is_unfit, inner)))

    return any(map(is_unfit, history(filter(None, (y._live()._entry for y in run.outputs)), since=run.start)))


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, sparse: bool = False
) -> Callable[..., Any]:
    """The function that computes the Jacobian, whose shape is the result's followed by the argument's.

    It takes one batched pass, over the result's elements or the argument's, whichever are fewer.

    With `sparse`, it gives SciPy's `csr_array`, with a row for each element of the result and a column for each of
    the argument. The function is then compiled as by `jit`, and the dense matrix is never built.

    >>> tg.jacobian(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    >>> tg.jacobian(lambda x: x[1:] * x[:-1], sparse=True)(np.ones(1000)).nnz
    1998
    """
    if sparse:
        from tapegrad.autograd.sparsity.sparse_jacobians import sparse_jacobian  # SciPy loads on first use

        call = sparse_jacobian(function, argnums, has_aux, _needs_reverse_mode)
        return Transformed.of(call, jacobian, function, argnums, has_aux, True)

    def transformed(*args: Any, **kwargs: Any) -> Any:
        run = Recording("jacobian", function, args, kwargs, argnums, has_aux)
        if _prefers_reverse_mode(run) or _needs_reverse_mode(run):
            blocks = _all_rows(run.outputs, run.inputs, run.is_connected)
        else:
            level = level_of_directions("jacobian", run.inputs)
            found = swept(run, Sweep(run.is_connected), every_direction(run.inputs, level))
            blocks = [columns(tangent, y, run.inputs, level) for tangent, y in zip(found, run.outputs)]
        return _delivered(run, blocks, has_aux)

    return Transformed.of(transformed, jacobian, function, argnums, has_aux)


def _delivered(run: Recording, blocks: list[list[Tensor]], has_aux: bool) -> Any:
    result = run.like_outputs([run.like_inputs(row) for row in blocks])
    return run.deliver((result, run.aux) if has_aux else result)


def jacfwd(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """`jacobian`, always in forward mode: its memory does not grow with the length of a loop, even in eager code.

    >>> tg.jacfwd(lambda rate: np.exp(-rate * np.arange(3)))(0.0)
    array([-0., -1., -2.])
    """

    def transformed(*args: Any, **kwargs: Any) -> Any:
        levels: list[Level] = []

        def start(run: Recording) -> tuple[Sweep, list[Any]]:
            levels.append(level_of_directions("jacfwd", run.inputs))
            return Sweep(False), every_direction(run.inputs, *levels)

        run = ForwardCall(start, "jacfwd", function, args, kwargs, argnums, has_aux)
        return _delivered(run, [columns(x, y, run.inputs, *levels) for x, y in zip(run.found, run.outputs)], has_aux)

    return Transformed.of(transformed, jacfwd, function, argnums, has_aux)


def jacrev(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """`jacobian`, always in reverse mode.

    >>> tg.jacrev(lambda x: x[:1] * x[1])(np.array([2.0, 3.0]))
    array([[3., 2.]])
    """

    def transformed(*args: Any, **kwargs: Any) -> Any:
        run = Recording("jacrev", function, args, kwargs, argnums, has_aux)
        return _delivered(run, _all_rows(run.outputs, run.inputs, run.is_connected), has_aux)

    return Transformed.of(transformed, jacrev, function, argnums, has_aux)


def hessian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, sparse: bool = False
) -> Callable[..., Any]:
    """The function that computes the second derivatives: the Jacobian of the Jacobian.

    With `sparse`, the function must return one number, and the result is a sparse array as for `jacobian`.

    >>> tg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian((grad if sparse else jacobian)(function, argnums, has_aux), argnums, has_aux, sparse)

"""`cond` and `while_loop`: code that runs, or runs again, if a computed value says so."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.control.carries import (
    Kind,
    Layout,
    as_body,
    as_kind,
    delivered,
    described,
    kinds_of,
    snapshot,
    takes,
)
from tapegrad.autograd.core.context import attaching, current_trace, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.interop.pandas_labels import in_transform
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.lanes import Lanes, any_example, has_examples
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.autograd.recording.short_errors import ShortErrors
from tapegrad.autograd.recording.weak import Weak, strong, weak
from tapegrad.autograd.transforms.checkpoint import checkpoint, is_checkpointed
from tapegrad.autograd.transforms.recorded_call import as_numbers
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.ir.lengths import Length
from tapegrad.backends.compiler.ir.symbols import Symbol

Tensors = list[Tensor]
Side = Callable[[], Tensors]


def cond(pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands)` if `pred` is true, and else `false_fun(*operands)`.

    Both must return the same containers, shapes and dtypes. Under `jit` each is traced once, and only one runs. The
    other adds nothing to a gradient, not even a NaN.

    >>> print(tg.grad(lambda x: tg.cond(x > 0, tg.sqrt, lambda x: 2 * x, x))(0.0))
    2.0
    """
    remedy = "pass `lambda: value`, or choose between values with tg.where"
    bodies = as_body("cond", "true_fun", true_fun, remedy), as_body("cond", "false_fun", false_fun, remedy)
    given = Layout("cond", "operands", operands)
    made: list[Layout] = []  # that of the first result

    def side(function: Callable[..., Any]) -> Side:
        def run() -> Tensors:
            result = function(*given.fill(given.flatten(operands)))
            if not made:
                made.append(Layout("cond", "the result", result))
            return made[0].flatten(result)

        return run

    def agree(first: list[Kind], second: list[Kind]) -> list[Kind]:
        return list(map(_common_kind, made[0].paths, first, second))

    with ShortErrors(), in_transform():
        flag, sides = _as_flag("cond", "pred", pred), (side(bodies[0]), side(bodies[1]))
        if is_known(pred):
            results = side(followed(true_fun if pred else false_fun))()
        elif type(flag._live()._data) is Batched:
            results = _for_each_example(flag, sides, agree)
        else:
            from tapegrad.autograd.control.traced_branch import trace_branch

            results = trace_branch(flag, sides, agree)
    return delivered(made[0].fill(results), (pred, operands))


def while_loop(cond_fun: Callable[[Any], ArrayLike], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Runs `carry = body_fun(carry)` for as long as `cond_fun(carry)` is true, and returns the last carry.

    The carry is as for `scan`. The gradient is that of the passes that were made, and needs no bound on their number.

    >>> def root(a):
    ...     return tg.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)
    >>> print(round(tg.jit(tg.grad(root))(4.0), 9))
    0.25
    """
    cond_fun, body_fun = as_body("while_loop", "cond_fun", cond_fun), as_body("while_loop", "body_fun", body_fun)
    carry = Layout("while_loop", "carry", init_val)

    def is_due(state: Tensors) -> Tensor:
        return _as_flag("while_loop", "the result of cond_fun", cond_fun(carry.fill(list(map(snapshot, state)))))

    def advance(state: Tensors) -> Tensors:
        return carry.next_carry(kinds_of(state), body_fun(carry.fill(state)))

    with ShortErrors(), in_transform():
        state = repeat_while(is_due, advance, carry.flatten(init_val))
    return delivered(carry.fill(list(map(strong, state))), init_val)


def repeat_while(is_due: Callable[[Tensors], Tensor], advance: Callable[[Tensors], Tensors], state: Tensors) -> Tensors:
    """`while_loop` on a flat list of tensors."""

    def step(flagged: Tensors) -> Tensors:
        """The first flag says whether to go on at all, and the second for which examples of `vmap`."""
        _, active, *state = flagged
        if type(active._data) is Batched and has_examples(active):
            with attaching(lanes=Lanes(active)):
                new = advance(list(map(snapshot, state)))
                goes_on = is_due(new)
            state = [_chosen(active, *pair) for pair in zip(new, state)]
            active = active & goes_on
        else:
            state = advance(state)
            active = is_due(state)
        return [any_example(active), active, *state]

    active = is_due(state)
    return (_repeat_in_blocks if is_checkpointed() else _repeat)(step, [any_example(active), active, *state])[2:]


def is_known(x: Any) -> bool:
    """Whether Python can have the value of `x`: it is neither one for each example, nor computed by compiled code."""
    return (
        not isinstance(x, (Tensor, Proxy))
        or isinstance(x, Length)
        or type(as_tensor(x)._live()._data) not in (Batched, Symbol)
    )


def _as_flag(caller: str, name: str, value: Any) -> Tensor:
    flag = as_numbers(value, f"{caller}: {name} is {{}}, but must be a bool")
    if flag.size != 1:
        raise ValueError(
            f"{caller}: {name} must be one bool, but has shape {flag.shape}; "
            "reduce it with .any() or .all(), or choose element by element with tg.where"
        )
    flag = flag if flag.dtype == BOOL else flag != 0
    return snapshot(flag.reshape(()) if flag.shape else strong(flag))


def _repeat(step: Callable[[Tensors], Tensors], state: Tensors) -> Tensors:
    """Takes steps while the first tensor is true."""
    if current_trace():
        from tapegrad.autograd.control.traced_loop import trace_while

        return trace_while(step, state)
    while state[0]:
        state = step(state)
    return state


def _repeat_in_blocks(step: Callable[[Tensors], Tensors], state: Tensors) -> Tensors:
    """Runs a `while_loop` in blocks, each under a checkpoint.

    Block number k has k steps, so n steps make about √(2n) blocks, and none is longer than that.
    """

    def inner(counted: Tensors) -> Tensors:
        _, left, *state = counted
        state = step(state)
        return [state[0] & (left > 1), left - 1, *state]

    def outer(counted: Tensors) -> Tensors:
        goes_on, size, *state = counted
        _, _, *state = checkpoint(_repeat, inner, [goes_on, size, *state])
        return [state[0], size + 1, *state]

    return _repeat(outer, [state[0], as_tensor(1), *state])[2:]


def _common_kind(path: str, first: Kind, second: Kind) -> Kind:
    """The kind that suits what both sides of a branch return at one place. A Python number takes the other's dtype."""
    (shape, a, a_is_weak), (other_shape, b, b_is_weak) = first, second
    dtype = np.result_type(a, b) if a_is_weak and b_is_weak else b if a_is_weak else a
    fits = all(takes(x, dtype) if is_weak else x == dtype for _, x, is_weak in (first, second))
    if shape != other_shape or not fits:
        raise (ValueError if shape != other_shape else TypeError)(
            f"cond: {path} is {described(shape, a)} from true_fun but {described(other_shape, b)} "
            "from false_fun; make them the same, for instance with tg.zeros_like"
        )
    return shape, dtype, a_is_weak and b_is_weak


def _chosen(flag: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return weak(where(flag, a, b)) if type(a) is type(b) is Weak else where(flag, a, b)


def _for_each_example(flag: Tensor, sides: tuple[Side, Side], agree: Callable[..., list[Kind]]) -> Tensors:
    """Under `vmap`, each side runs for the examples that take it, if there are any."""

    def run(active: Tensor, side: Side) -> Tensors | None:
        def masked() -> Tensors:
            with attaching(lanes=Lanes(active)):
                return side()

        if current_trace():
            from tapegrad.autograd.control.traced_branch import trace_if

            return trace_if(any_example(active), masked)
        return masked() if any_example(active) else None

    if not has_examples(flag):
        return sides[0]()
    first, second = run(flag, sides[0]), run(~flag, sides[1])
    if first is None or second is None:
        return first or second or []
    kinds = agree(kinds_of(first), kinds_of(second))
    return [_chosen(flag, as_kind(a, kind), as_kind(b, kind)) for a, b, kind in zip(first, second, kinds)]

"""The nested containers that loops and branches pass around, as flat lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd import pytrees
from tapegrad.autograd.core.context import current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.casting import positive
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.autograd.recording.weak import Weak, strong, weak
from tapegrad.autograd.transforms.recorded_call import as_numbers, as_plain, gives_tensors
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    DType,
    Shape,
)

Kind = tuple[Shape, DType, bool]
"""A tensor's shape and dtype, and whether it is weak."""


def as_body(
    caller: str, name: str, function: Callable[..., Any], remedy: str = "check the order of the arguments"
) -> Callable[..., Any]:
    """The user's function for a loop or a branch, which may change no Python state if it is traced."""
    if not callable(function):
        raise TypeError(f"{caller}: {name} must be a function, but is a {function.__class__.__name__}; {remedy}")
    trace = current_trace()
    return function if trace is None else trace.follow(function, is_body=True)


def snapshot(x: Tensor) -> Tensor:
    """A new tensor with the values and history that `x` has now. A write to either does not reach the other."""
    is_weak, x = type(x) is Weak, x._live()
    entry = x._entry if is_grad_enabled() else None
    copy = positive(x) if entry is not None and entry.op is None else wrap(x._data, entry)
    copy._roams = x._is_roaming()
    return weak(copy) if is_weak else copy


def kinds_of(tensors: Sequence[Tensor]) -> list[Kind]:
    return [(x.shape, x.dtype, type(x) is Weak) for x in tensors]


def as_kind(x: Tensor, kind: Kind) -> Tensor:
    """A new tensor in the dtype of a kind, and weak if that is."""
    _, dtype, is_weak = kind
    converted = as_tensor(strong(x), dtype)
    return weak(converted) if is_weak else converted


def described(shape: Shape, dtype: DType) -> str:
    return f"{dtype} of shape {shape}"


class Layout:
    """The containers of a value, without its arrays. A None in them holds nothing. `paths` names each array."""

    def __init__(self, caller: str, name: str, tree: Any, takes: pytrees.Takes = pytrees.is_numeric) -> None:
        self.caller, self.name = caller, name
        self._outline = pytrees.map_leaves(lambda _: ..., tree, takes)
        self.paths = [path for path, _ in self._match(self._outline, tree, name)]

    def flatten(self, tree: Any) -> list[Tensor]:
        """A snapshot of each array of a value that has this layout. A Python number becomes a weak tensor."""
        return [self._tensor(path, x) for path, x in self._match(self._outline, tree, self.name)]

    def fill(self, leaves: Sequence[Any]) -> Any:
        return pytrees.refill(self._outline, leaves, lambda x, field: x is ...)

    def _tensor(self, path: str, x: Any) -> Tensor:
        if isinstance(x, Tensor):
            return snapshot(strong(x) if x.dtype == BOOL else x)
        complaint = f"{self.caller}: {path} is {{}}, but must be numbers and arrays, or containers of them"
        tensor = snapshot(as_numbers(x, complaint))
        return weak(tensor) if is_number(x) and type(x) is not bool else tensor

    def _match(self, outline: Any, tree: Any, path: str, is_field: bool = False) -> Iterator[tuple[str, Any]]:
        wanted, found = (None, None) if outline is ... else (pytrees.parts(outline), pytrees.parts(tree))
        if outline is ... and tree is not None and not isinstance(tree, dict) and not pytrees.is_record(tree):
            yield path, tree
        elif wanted is not None and found is not None and wanted.keys() == found.keys() and outline is not tree:
            is_record, fields = pytrees.is_record(outline), getattr(outline, "_fields", None)
            for key, part in wanted.items():
                name = f".{key}" if is_record else f".{fields[key]}" if fields else f"[{key!r}]"
                yield from self._match(part, found[key], path + name, is_field or is_record)
        elif outline is not tree and not (is_field and _is_same_setting(outline, tree)):
            change = "from true_fun, but {} from false_fun" if self.caller == "cond" else "at first, but then {}"
            raise TypeError(
                f"{self.caller}: {path} is {_outlined(outline)} {change.format(_outlined(tree))}; "
                f"keep the same containers{' and settings' * is_field} throughout"
            )

    def next_carry(self, kinds: Sequence[Kind], tree: Any) -> list[Tensor]:
        """`flatten`, for a carry that was of these kinds. Only a Python number may take another dtype."""
        tensors = self.flatten(tree)
        for place, (x, (shape, dtype, was_weak)) in enumerate(zip(tensors, kinds)):
            if type(x) is Weak and (x.dtype != dtype or not was_weak) and takes(x.dtype, dtype):
                tensors[place] = x = as_kind(x, kinds[place])
            if x.shape != shape or (x.dtype != dtype and not (was_weak and takes(dtype, x.dtype))):
                remedy = "that shape" if x.shape != shape else "that dtype, or convert the result with .astype"
                raise (ValueError if x.shape != shape else TypeError)(
                    f"{self.caller}: {self.paths[place]} goes in as {described(shape, dtype)} but comes out as "
                    f"{described(x.shape, x.dtype)}; a carry must keep both, so start it with {remedy}"
                )
        return tensors


def takes(number: DType, dtype: DType) -> bool:
    """Whether a weak tensor would take this dtype, as 0 takes float32 but 0.5 does not take int32."""
    return np.result_type(dtype, {"f": 0.0, "c": 0j}.get(number.kind, 0)) == dtype


def _is_same_setting(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return (a == b) is True


def _outlined(x: Any) -> str:
    if pytrees.is_record(x):
        return f"a {type(x).__name__}"
    if pytrees.parts(x) is None:
        return "one array" if x is ... or getattr(x, "shape", None) or isinstance(x, Tensor) else repr(x)
    return f"a dict with the keys {list(x)}" if isinstance(x, dict) else f"a {type(x).__name__} of {len(x)}"


def delivered(results: Any, arguments: Any) -> Any:
    """Plain arrays and numbers in give plain ones out, as with every transform, unless a result is recorded."""
    if current_context().in_transform:
        return results
    tensors = pytrees.leaves(results, pytrees.is_tensor)
    is_plain = not gives_tensors(pytrees.leaves(arguments)) and not any(x.requires_grad for x in tensors)
    return pytrees.map_leaves(as_plain if is_plain else strong, results, pytrees.is_tensor)

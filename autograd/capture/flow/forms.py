"""What the values that a variable may hold have in common, after a branch or from one pass of a loop to the next.

A *form* is a Python value with holes in it. The holes are arrays, which the compiled branch or loop passes along.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.capture.language.traced_numbers import as_number, is_python_number, is_traced_number
from tapegrad.autograd.capture.values import Maybe, is_a
from tapegrad.autograd.control.carries import described, snapshot, takes
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit import records
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.script import is_value, same
from tapegrad.autograd.recording.operands import Proxy, as_tensor, namespace, roaming
from tapegrad.autograd.recording.roles import is_scalar, made
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import BOOL, SUPPORTED, DType, Shape
from tapegrad.backends.compiler.ir.symbols import TraceError

UNUSED: Any = object()
"""The value of a variable on a path that will never read it. It fits any form."""


class Species(enum.IntEnum):
    """Where two meet, the greater stands for both."""

    NUMBER = 0
    ARRAY = 1
    TENSOR = 2


class Fixed(NamedTuple):
    value: Any


class Leaf(NamedTuple):
    species: Species
    shape: Shape
    dtype: DType
    is_scalar: bool


class Stacked:
    """Stands in a list for many items, whose arrays are the rows of its `stacks`; see `runs.py`."""

    stacks: list[Tensor]

    def close(self) -> None:
        raise NotImplementedError

    def with_stacks(self, stacks: list[Tensor]) -> Stacked:
        raise NotImplementedError


class Nest(NamedTuple):
    kind: Any  # a type of container, or a `Stacked`
    keys: tuple[Any, ...]
    parts: tuple[Form, ...]


Form = Fixed | Leaf | Nest


def as_maybe(x: Any) -> Maybe:
    return x if type(x) is Maybe else Maybe(False, UNUSED) if x is None else Maybe(True, x)


def joined_with_none(a: Form, b: Form, loosen: Callable[[Any], Form], contents: Callable[[Any], Any]) -> Form:
    """`joined`, for a variable that is None on some paths."""

    def value_of(form: Form) -> Form:
        if isinstance(form, Fixed):
            return Fixed(UNUSED if form.value is UNUSED else as_maybe(form.value).value)
        return form.parts[1] if isinstance(form, Nest) and form.kind is Maybe else form

    values = [x for x in map(value_of, (a, b)) if not isinstance(x, Fixed) or x.value is not UNUSED]
    value = joined(values[0], values[-1], contents)
    value = loosen(value.value) if isinstance(value, Fixed) else value
    return Nest(Maybe, (0, 1), (Leaf(Species.NUMBER, (), BOOL, True), value))


def may_be_none(*forms: Form) -> bool:
    """Whether one is None on some paths only."""
    values = [x.value for x in forms if isinstance(x, Fixed)]
    is_mixed = any(x is None for x in values) and sum(x is None or x is UNUSED for x in values) < len(forms)
    return is_mixed or any(type(x) is Maybe for x in values) or any(getattr(x, "kind", None) is Maybe for x in forms)


def as_leaf(x: Any) -> Leaf | None:
    if is_python_number(x):
        dtype = x._tensor.dtype if is_traced_number(x) else np.result_type(x._value if is_a(x, Live) else x)
        return Leaf(Species.NUMBER, (), dtype, True) if dtype in SUPPORTED else None
    if is_a(x, (Tensor, Plain)):
        tensor = x._tensor if type(x) is Plain else x
        species = Species.ARRAY if type(x) is Plain else Species.TENSOR
        return Leaf(species, tensor.shape, tensor.dtype, not tensor.shape and is_scalar(tensor))
    if (type(x) is np.ndarray or is_a(x, (np.generic, Live))) and x.dtype in SUPPORTED:
        return Leaf(Species.ARRAY, x.shape, x.dtype, type(x) is not np.ndarray)
    return None


def is_dataclass(x: Any) -> bool:
    """Whether it is one of the user's, which is a container like a dict."""
    return pytrees.is_record(x) and is_users(type(x))


def items_of(x: Any) -> list[Any]:
    """What a container or a dataclass holds now, with no guards."""
    pairs = records.fields(x).items() if is_dataclass(x) else None if is_a(x, Proxy) else trees.children(x)
    return [item for _, item in pairs or ()]


def _holds_itself(x: Any, around: tuple[int, ...] = ()) -> bool:
    return id(x) in around or any(_holds_itself(item, (*around, id(x))) for item in items_of(x))


def _opened(form: Form, contents: Callable[[Any], Any], keeps_runs: bool = False) -> Leaf | Nest:
    if type(form) is not Fixed:
        return form  # type: ignore[return-value]
    x = form.value
    if is_a(x, Stacked):
        x.close()
        return Nest(x, tuple(range(len(x.stacks))), tuple(map(Fixed, x.stacks)))
    if not is_a(x, Proxy) and trees.children(x) is not None:
        is_whole = keeps_runs and type(x) is list and any(is_a(item, Stacked) for item in x)
        pairs = dict(trees.children(x if is_whole else contents(x)) or ())
        return Nest(type(x), tuple(pairs), tuple(map(Fixed, pairs.values())))
    if is_dataclass(x) and not _holds_itself(x):
        fields = pytrees.parts(x) or {}
        return Nest(type(x), tuple(fields), tuple(map(Fixed, fields.values())))
    if is_a(x, Tensor) and x._entry and x._entry.op is None and _is_made_inside(x):
        raise TraceError("is a new tensor that requires gradients")
    if leaf := as_leaf(x):
        return leaf
    raise TraceError(f"is {_outlined(x)} on one path only")


def _is_made_inside(x: Tensor) -> bool:
    """Whether the loop or the branch that is being traced has made it."""
    trace: Any = current_trace()
    return trace.owner_of(x) is trace and trace.draft.home is not None


def _outlined(x: Any) -> str:
    return "None" if x is None else f"a {type(x).__name__}"


def loosened(x: Any, contents: Callable[[Any], Any], is_lasting: Callable[[Any], bool]) -> Form:
    """The form of a value that is made inside a loop or a branch, for use outside."""
    if is_lasting(x):
        return Fixed(x)
    form = _opened(Fixed(x), contents, keeps_runs=True)
    if isinstance(form, Leaf):
        return form
    values = [part.value for part in form.parts if isinstance(part, Fixed)]
    return form._replace(parts=tuple([loosened(y, contents, is_lasting) for y in values]))


def joined(a: Form, b: Form, contents: Callable[[Any], Any]) -> Form:
    """The least form that has both. It raises if there is none, with words that follow the variable's name."""
    if type(a) is Fixed and type(b) is Fixed and (a.value is b.value or (is_value(a.value) and same(a.value, b.value))):
        return a
    if type(b) is Fixed and b.value is UNUSED:
        return a
    a, b = _opened(a, contents), _opened(b, contents)
    if type(a) is Nest and type(b) is Nest and a[:2] == b[:2]:
        return a._replace(parts=tuple([joined(x, y, contents) for x, y in zip(a.parts, b.parts)]))
    if type(a) is not Leaf or type(b) is not Leaf:
        raise TraceError("holds other containers on another path")
    low, high = sorted([a, b], key=lambda leaf: leaf.species)
    dtype = np.result_type(a.dtype, b.dtype) if high.species is Species.NUMBER else high.dtype
    fits = low.dtype == dtype or (low.species is Species.NUMBER and (low.dtype == BOOL or takes(low.dtype, dtype)))
    if a.shape != b.shape or not fits:
        raise TraceError(f"is {described(a.shape, a.dtype)} on one path, and {described(b.shape, b.dtype)} on another")
    return Leaf(high.species, a.shape, dtype, a.is_scalar and b.is_scalar)


def is_same_form(a: Form, b: Form) -> bool:
    if type(a) is Nest and type(b) is Nest:
        return all(map(is_same_form, a.parts, b.parts))
    return a is b or (type(a) is type(b) is Leaf and a == b)


def parts_of(form: Form, x: Any) -> Iterator[tuple[Leaf | Nest, Any]]:
    """Each leaf and nest of a form, with the part of a value that fills it."""
    if not isinstance(form, Fixed):
        yield form, x
    if isinstance(form, Nest):
        x = as_maybe(x) if form.kind is Maybe and x is not UNUSED else x
        items: Any = x.stacks if is_a(x, Stacked) else pytrees.parts(x) if is_dataclass(x) else x
        for key, part in zip(form.keys, form.parts):
            yield from parts_of(part, x if x is UNUSED else items[key])


def holes(form: Form, x: Any) -> Iterator[tuple[Leaf, Any]]:
    """Each leaf of a form, with the part of `x` that stands in its place."""
    return ((part, value) for part, value in parts_of(form, x) if isinstance(part, Leaf))


def tensors_of(form: Form, x: Any, operand: Callable[[np.ndarray], Any]) -> list[Tensor]:
    """A new tensor for each hole. `operand` gives the stand-in for a real array."""
    found = []
    for leaf, part in holes(form, x):
        if part is UNUSED:
            tensor = roaming(wrap(namespace().full(leaf.shape, 0, leaf.dtype)))
        else:
            part = operand(part) if type(part) is np.ndarray else part
            tensor = snapshot(as_tensor(strong(part._tensor) if type(part) is Plain else part, leaf.dtype))
        found.append(strong(tensor))
    return found


def build(form: Form, tensors: Iterator[Tensor]) -> Any:
    """The value whose holes are filled with the next tensors."""
    if type(form) is Fixed:
        return form.value
    if type(form) is Nest:
        parts = [build(part, tensors) for part in form.parts]
        return form.kind.with_stacks(parts) if is_a(form.kind, Stacked) else trees.rebuild(form.kind, form.keys, parts)
    assert type(form) is Leaf
    tensor = next(tensors)
    if form.species is Species.NUMBER:
        return as_number(tensor)
    tensor = tensor if form.species is Species.TENSOR else roaming(tensor._off_tape())
    tensor = tensor if form.is_scalar else made(tensor)
    return tensor if form.species is Species.TENSOR else Plain(tensor)

"""Finds which elements of some variables each element of a graph's results may depend on, whatever their values are.

Each primitive has a rule, which works on arrays of set numbers (see `element_sets.py`) as the primitive does on values.
A primitive without one counts as dense: each element of its results depends on all those of its inputs.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.jit.built_in import InputValues
from tapegrad.autograd.scipy.sparse.sparse_products import DEFINITIONS
from tapegrad.autograd.sparsity.element_sets import ElementSets, Numbers
from tapegrad.backends.arrays import fourier
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import OF_COMPLEX, REDUCTIONS, UFUNCS, Window
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.graph import (
    BRANCH,
    COMPOSITE,
    GROWING,
    INPUT,
    LOOP,
    Count,
    Equation,
    Graph,
    Looping,
    Operand,
    Variable,
)
from tapegrad.backends.compiler.ir.indices import Index
from tapegrad.backends.compiler.ir.known_values import Known, Scope, computed, numpy_index
from tapegrad.backends.compiler.ir.tracer import trace

Sets = Numbers | None
"""The sets of an array's elements, or None if all are empty. A stack that grows has one row, for all of its own."""

_NOTHING = np.zeros((), np.int32)
_SPARE_MEMBERS = 1 << 22  # that a loop may leave behind before they are cleared away


class Walk:
    """Goes through equations, with the `scope` that has the values of those that are known."""

    def __init__(self, sets: ElementSets, inputs: InputValues, trusts_zeros: bool) -> None:
        self.sets, self._inputs, self.scope, self._trusts_zeros = sets, inputs, inputs.scope, trusts_zeros
        self.of: dict[Operand, Sets] = {}
        self.relied_on: set[Variable] = set()
        self._accepted: dict[tuple[frozenset[Variable], bool], bool] = {}

    def run(self, equations: Sequence[Equation]) -> None:
        of = self.of
        for equation in equations:
            results: Any = ()
            if any(of.get(x) is not None for x in equation.uses()):
                rule = RULES.get(equation.primitive, _dense)
                results = rule(self, equation, [of.get(x) for x in equation.inputs], *equation.settings)
                results = results if type(results) is list else [results]
            for x, numbers in itertools.zip_longest(equation.results, results):
                of[x] = numbers if x.type.dtype.kind in "fc" else None

    def call(self, region: Graph, scope: Scope, inputs: Sequence[Sets]) -> list[Sets]:
        self.of.update(zip(region.inputs, inputs))
        outer, self.scope = self.scope, scope
        self.run(region.equations)
        self.scope = outer
        return [self.of.get(x) for x in region.results]

    def value(self, x: Operand, is_index: bool = False, is_useful: Callable[[Any], Any] = lambda value: True) -> Any:
        """The value of x if the pattern may rely on it, or else None.

        An index may come from any array of integers. Other values must be part of the function, and not its arguments.
        """
        known = self.scope.value(x)
        if known is None or not is_useful(known.value):
            return None
        if (key := (known.inputs, is_index)) not in self._accepted:
            self._accepted[key] = self._inputs.is_fixed(known, or_indices=is_index)
            if self._accepted[key]:
                self._inputs.build_in(known)
        if not self._accepted[key]:
            return None
        self.relied_on |= known.inputs
        return np.asarray(known.value)

    def factor(self, x: Operand, is_useful: Callable[[Any], Any]) -> Any:
        """The known value of a factor, whose zeros cut a dependence. It is None if zeros cannot be trusted."""
        return self.value(x, is_useful=is_useful) if self._trusts_zeros else None

    def union(self, *parts: Sets) -> Sets:
        given = [x for x in parts if x is not None]
        return functools.reduce(self.sets.union, given) if given else None

    def scattered(self, places: np.ndarray, numbers: Numbers, shape: Shape) -> Numbers:
        """The union of the sets that go to each place of a flat array."""
        count = int(np.prod(shape))
        return self.sets.unions(np.ravel(places), np.broadcast_to(numbers, places.shape).ravel(), count).reshape(shape)


def _filled(numbers: Sets, x: Operand) -> Numbers:
    shape = x.type.shape
    if numbers is not None and numbers.shape == shape:
        return numbers
    return np.broadcast_to(_NOTHING if numbers is None else numbers, [1 if n == GROWING else n for n in shape])


def _places(shape: Shape) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def _dense(walk: Walk, equation: Equation, parts: list[Sets], *settings: Any, stacked: int = 0) -> list[Sets]:
    """The first axes may be those of a stack, whose items stay apart."""
    given = [x for x in map(walk.of.get, equation.uses()) if x is not None]
    whole: Any = walk.union(
        *[walk.sets.along(x, tuple(range(stacked, x.ndim))).reshape(x.shape[:stacked]) for x in given]
    )
    return [_filled(whole.reshape(whole.shape + (1,) * (len(x.type.shape) - stacked)), x) for x in equation.results]


# Elementwise


def _elementwise(walk: Walk, equation: Equation, parts: list[Sets], *settings: Any) -> Numbers:
    return _filled(walk.union(*parts), equation.results[0])


def _has_zeros(value: Any) -> bool:
    return not np.all(value)


def _multiply(walk: Walk, equation: Equation, parts: list[Sets]) -> Numbers:
    for numbers, other, factor in zip(parts, parts[::-1], equation.inputs[::-1]):
        if other is None and (value := walk.factor(factor, _has_zeros)) is not None:
            return _filled(np.where(value != 0, numbers, _NOTHING), equation.results[0])  # type: ignore[arg-type]
    return _elementwise(walk, equation, parts)


def _where(walk: Walk, equation: Equation, parts: list[Sets]) -> Numbers:
    if (condition := walk.value(equation.inputs[0])) is None:
        return _elementwise(walk, equation, parts)
    a, b = (_NOTHING if x is None else x for x in parts[1:])
    return _filled(np.where(condition, a, b), equation.results[0])


# Along axes


def _reduction(walk: Walk, equation: Equation, parts: list[Any], axes: Shape, keepdims: bool) -> Numbers:
    return walk.sets.along(parts[0], axes).reshape(equation.results[0].type.shape)


def _running_total(walk: Walk, equation: Equation, parts: list[Sets], axis: int) -> Numbers:
    """Each round doubles the number of elements that a total reaches."""
    totals, reach = np.moveaxis(_elementwise(walk, equation, parts), axis, 0).copy(), 1
    while reach < len(totals):
        totals[reach:], reach = walk.sets.union(totals[reach:], totals[:-reach]), 2 * reach
    return np.moveaxis(totals, 0, axis)


def _is_mostly_zeros(value: Any) -> bool:
    return np.ndim(value) <= 2 and int(np.count_nonzero(value)) <= np.size(value) / 2


def _matmul(walk: Walk, equation: Equation, parts: list[Sets]) -> Numbers:
    """A vector counts as one row on the left, and as one column on the right."""
    (a, b), (left, right) = equation.inputs, parts
    if left is not None:
        left = _through_matrix(walk, np.atleast_2d(left), walk.factor(b, _is_mostly_zeros))
    if right is not None:
        value = walk.factor(a, _is_mostly_zeros)
        right = _through_matrix(
            walk, right[None] if right.ndim == 1 else right.mT, None if value is None else value.T
        ).mT
    both: Any = walk.union(left, right)
    return _filled(
        both[..., 0 if len(a.type.shape) == 1 else slice(None), 0 if len(b.type.shape) == 1 else slice(None)],
        equation.results[0],
    )


def _through_matrix(walk: Walk, rows: Numbers, matrix: np.ndarray | None) -> Numbers:
    """The sets of `rows @ matrix`. If the matrix is not known, one column stands for all."""
    if matrix is None:
        return walk.sets.along(rows, (rows.ndim - 1,))
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    (inner, columns), shape = matrix.nonzero(), (*rows.shape[:-1], matrix.shape[1])
    return walk.scattered(_places(shape)[..., columns], rows[..., inner], shape)


# Moving elements


def _moved(walk: Walk, equation: Equation, parts: list[Sets], *settings: Any) -> Numbers:
    return np.asarray(computed(equation, list(map(_filled, parts, equation.inputs))))


def _add_windows(walk: Walk, equation: Equation, parts: list[Any], shape: Shape, windows: Sequence[Window]) -> Numbers:
    return walk.scattered(NUMPY.windows(_places(shape), windows), parts[0], shape)


def _located(walk: Walk, shape: Shape, index: Index, arrays: Sequence[Operand]) -> tuple[tuple[Any, ...], Shape]:
    """An index for NumPy, and the axes along which it is not known. It has zeros for those."""
    axes = [axis for axis, item in enumerate([x for x in index if x is not None and x is not ...]) if item is INPUT]
    values = [walk.value(x, is_index=True) for x in arrays]
    # An index that is out of range raises when the program runs, unless it is in a branch that is not taken.
    known = [
        np.broadcast_to(0, x.type.shape) if value is None else value.astype(int) % max(shape[axis], 1)
        for x, value, axis in zip(arrays, values, axes)
    ]
    return numpy_index(index, known), tuple([axis for axis, value in zip(axes, values) if value is None])


def _getitem(walk: Walk, equation: Equation, parts: list[Any], index: Index) -> Numbers:
    place, open_axes = _located(walk, parts[0].shape, index, equation.inputs[1:])
    return np.asarray((walk.sets.along(parts[0], open_axes) if open_axes else parts[0])[place])


def _update(walk: Walk, equation: Equation, parts: list[Sets], index: Index) -> Numbers:
    base, value = _filled(parts[0], equation.inputs[0]), _NOTHING if parts[1] is None else parts[1]
    place, open_axes = _located(walk, base.shape, index, equation.inputs[2:])
    may_repeat = any(x.type.size > 1 for x in equation.inputs[2:])
    if open_axes or (may_repeat and equation.primitive == "add_at"):
        shape = tuple([1 if axis in open_axes else length for axis, length in enumerate(base.shape)])
        return walk.sets.union(base, walk.scattered(np.asarray(_places(shape)[place]), value, shape))
    result = base.copy()
    result[place] = value if equation.primitive == "setitem" else walk.sets.union(np.asarray(base[place]), value)
    return result


# Regions


def _composite(walk: Walk, equation: Equation, parts: list[Sets], *settings: Any) -> list[Sets]:
    return _call(walk, equation.regions[0], equation, parts)


def _call(walk: Walk, region: Graph, equation: Equation, parts: list[Sets]) -> list[Sets]:
    return walk.call(region, walk.scope.inside(region, list(map(walk.scope.later, equation.inputs))), parts)


def _routine(walk: Walk, equation: Equation, parts: list[Any], routine: Any, *settings: Any) -> list[Sets]:
    if routine.on_cpu is fourier.on_cpu:
        axes = tuple([axis % parts[0].ndim for axis in settings[0].axes])
        return [_filled(walk.sets.along(parts[0], axes), equation.results[0])]
    if routine not in DEFINITIONS:
        return _dense(walk, equation, parts)
    return _call(walk, trace(DEFINITIONS[routine], *[x.type for x in equation.inputs], *settings)[0], equation, parts)


def _linalg(walk: Walk, equation: Equation, parts: list[Sets], name: str) -> list[Sets]:
    return _dense(walk, equation, parts, stacked=len(equation.inputs[0].type.shape) - 2)


def _branch(walk: Walk, equation: Equation, parts: list[Sets]) -> list[Sets]:
    test = walk.value(equation.inputs[0])
    sides = equation.regions if test is None else [equation.regions[0 if test else 1]]
    results = [walk.call(side, walk.scope.inside(side, ()), ()) for side in sides]
    return [walk.union(*each) for each in zip(*results)]


class _Loop:
    """Follows a loop pass by pass, until the passes stop changing anything."""

    def __init__(self, walk: Walk, equation: Equation, parts: list[Sets], looping: Looping) -> None:
        self._walk, self._equation, self._looping, (self._body,) = walk, equation, looping, equation.regions
        first, count = looping.first_carry, looping.carries
        self._firsts, self._carries = equation.inputs[first : first + count], parts[first : first + count]
        self._scanned = parts[first + count :]
        self._rows: list[list[Sets]] = []  # the new ones of each pass
        self._since, self._members = walk.sets.extent

    def results(self) -> list[Sets]:
        walk, count = self._walk, self._looping.count
        if count is Count.GIVEN:
            count = walk.value(self._equation.inputs[0])
        if count is None or count is Count.WHILE:
            self._any_number_of_passes()
        else:
            self._passes(int(count))
        rows = self._rows[::-1] if self._looping.reverse else self._rows
        stacks = [
            self._stacked([x[i] for x in rows], stack)
            for i, stack in enumerate(self._equation.results[len(self._carries) :])
        ]
        return [*self._carries, *stacks]

    def _stacked(self, rows: list[Sets], stack: Variable) -> Sets:
        if all(x is None for x in rows):
            return None
        shape = next(x.shape for x in rows if x is not None)
        whole = np.stack([np.broadcast_to(_NOTHING if x is None else x, shape) for x in rows])
        return self._walk.sets.along(whole, (0,)) if stack.type.shape[0] == GROWING else whole

    def _one_pass(self, position: int | None, known: Sequence[Known | None], scanned: list[Sets]) -> Scope:
        """Leaves the next carries and the new rows."""
        scope, count = self._walk.scope.one_pass(self._equation, position, known), len(self._carries)
        results = self._walk.call(self._body, scope, [None, *self._carries, *scanned])
        self._carries = results[:count]
        self._rows.append(results[count:])
        return scope

    def _passes(self, count: int) -> None:
        walk, is_alike = self._walk, all(x is None for x in self._scanned)
        known = [walk.scope.value(x) if x.type.dtype.kind in "biu" else None for x in self._firsts]
        for done, position in enumerate(reversed(range(count)) if self._looping.reverse else range(count), 1):
            self._tidy()
            before = self._carries
            walk.relied_on.discard(self._body.inputs[0])
            scope = self._one_pass(
                position, known, [x if x is None else x[min(position, len(x) - 1), ...] for x in self._scanned]
            )
            known = [x and scope.value(y) for x, y in zip(known, self._body.results)]
            is_due = not done & (done - 1)  # the test takes as long as a pass, so it is made at powers of 2
            if is_alike and is_due and self._body.inputs[0] not in walk.relied_on and self._is_steady(before):
                self._rows += [self._rows[-1]] * (count - done) if self._rows[-1] else []
                return

    def _any_number_of_passes(self) -> None:
        walk = self._walk
        scanned = [x if x is None else walk.sets.along(x, (0,))[0, ...] for x in self._scanned]
        self._since = walk.sets.extent[0]
        while True:
            self._rows = []
            self._tidy()
            before = self._carries
            self._one_pass(None, [None] * len(before), scanned)
            self._carries = list(map(walk.union, before, self._carries))
            if self._is_steady(before):
                return

    def _is_steady(self, before: list[Sets]) -> bool:
        pairs = zip(before, self._carries, self._firsts)
        return all(a is b or self._walk.sets.are_equal(_filled(a, x), _filled(b, x)) for a, b, x in pairs)

    def _tidy(self) -> None:
        sets = self._walk.sets
        if sets.extent[1] > 2 * self._members + _SPARE_MEMBERS:
            lists = [self._carries, *self._rows]
            kept = iter(sets.keep_only(self._since, [*(x for each in lists for x in each if x is not None), _NOTHING]))
            self._carries, *self._rows = [[x if x is None else np.asarray(next(kept)) for x in each] for each in lists]
            self._members = sets.extent[1]


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([*UFUNCS, *OF_COMPLEX, "complex", "special", "astype"], _elementwise),
    **dict.fromkeys(["asarray", "later", "expect_no_nan", "check_range"], lambda walk, equation, parts, *_: parts[0]),
    **dict.fromkeys(["reshape", "transpose", "broadcast_to", "windows", "concatenate"], _moved),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(["cumsum", "cumprod", "horner"], _running_total),
    **dict.fromkeys(["argmax", "argmin", "argsort", "fail_if"], lambda *_: None),
    **dict.fromkeys(["setitem", "add_at"], _update),
    "getitem": _getitem,
    "add_windows": _add_windows,
    "multiply": _multiply,
    "where": _where,
    "matmul": _matmul,
    "linalg": _linalg,
    "routine": _routine,
    COMPOSITE: _composite,
    BRANCH: _branch,
    LOOP: lambda *arguments: _Loop(*arguments).results(),
}


def dependence(
    equations: Sequence[Equation],
    sources: Sequence[Variable],
    results: Sequence[Variable],
    inputs: InputValues,
    trusts_zeros: bool,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each result, its elements beside those of the sources that they depend on, which count as one flat array."""
    sizes = [x.type.size for x in sources]
    walk = Walk(ElementSets(sum(sizes)), inputs, trusts_zeros)
    for x, start in zip(sources, itertools.accumulate(sizes, initial=1)):
        walk.of[x] = np.asarray(start + _places(x.type.shape), np.int32)
    last_readers = {x: equation for equation in equations for x in equation.uses()}
    for equation in equations:
        walk.run([equation])
        for used in equation.uses():
            if last_readers[used] is equation and used not in results:
                walk.of.pop(used, None)
    return [walk.sets.elements(_filled(walk.of.get(x), x)) for x in results]

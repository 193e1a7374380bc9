"""In a loop, computes with a stack of tiny matrices as with one matrix whose elements are long vectors.

`vmap` and Jacobians make such stacks. As a 30 x 3 x 3 array, its products fill no vector, and each needs a kernel. As
nine *pieces* of 30 numbers, they are elementwise, and transposes and indices only choose among the pieces.

Each array that is split is also put together again, for any reader that needs it whole. Mostly that is dead code.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS, UFUNCS
from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.indices import Index, OpenRange, range_length, sliced
from tapegrad.backends.compiler.simplify.editing import Carry, Loop, Rows, alias, emit, region

_LONGEST_SIDE, _MOST_PIECES, _FEWEST_MATRICES = 4, 16, 8


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > _LONGEST_SIDE]


def _of_pieces(shape: Shape) -> Shape:
    return tuple([1 if length > _LONGEST_SIDE else int(length) for length in shape])


def _can_split(shape: Shape) -> bool:
    """One with no long axis can too, into numbers."""
    return len(_long_axes(shape)) < 2 and min(_of_pieces(shape), default=1) > 0 and _count(shape) <= _MOST_PIECES


def _count(shape: Shape) -> int:
    return math.prod(_of_pieces(shape))


def _is_a_stack(shape: Shape) -> bool:
    return bool(_long_axes(shape)) and _can_split(shape)


def _multiplies_stacks(equation: Equation) -> bool:
    if equation.primitive != "matmul" or min(len(x.type.shape) for x in equation.inputs) < 2:
        return False
    (shape, dtype), inner = equation.results[0].type, equation.inputs[0].type.shape[-1]
    sides = sorted((*shape[-2:], inner), key=lambda n: type(n) is not int)  # The known ones may save a question.
    return (
        len(shape) > 2
        and dtype.kind == "f"
        and all(n <= _LONGEST_SIDE for n in sides)
        and _is_a_stack(shape)
        and max(shape) >= _FEWEST_MATRICES
    )


def _has_tiny_products(graph: Graph) -> bool:
    return any(_multiplies_stacks(x) or any(map(_has_tiny_products, x.regions)) for x in graph.equations)


def _repays_splitting(equation: Equation) -> bool:
    """Splitting and joining cost more than a few products gain. So a loop must carry a stack from pass to pass."""
    return (
        equation.primitive == LOOP
        and _has_tiny_products(equation.regions[0])
        and any(_has_several_pieces(x.current) for x in Loop.of(equation).carries)
    )


def split_tiny_matrices(graph: Graph) -> Graph:
    """Gives the same graph if there is nothing to split."""
    return _Splitter({}, {}).search(graph) if _has_tiny_products(graph) else graph


_Pieces = np.ndarray | None
"""None if the op must be left whole."""


class _Split(NamedTuple):
    """`pieces` has the array's `shape`, but 1 for its long axis. Each is a vector along that, or one number for all."""

    shape: Shape
    pieces: np.ndarray


def _objects(items: Sequence[Any], shape: Shape) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


class _Splitter:
    """Rewrites equations on stacks as equations on their pieces.

    A variable that is a reshape of a stack may have its split in the shape of that stack.
    """

    def __init__(self, splits: dict[Operand, _Split], stacked: dict[Operand, list[Operand]]) -> None:
        self._splits = splits
        self._stacked = stacked  # for a loop's stack of split rows, that of each piece
        self._out: list[Equation] = []
        self._goes_to_and_fro = False

    def search(self, graph: Graph) -> Graph:
        """Splits all stacks inside the loops that repay it, and no others."""
        around, self._out = self._out, []
        for equation in graph.equations:
            if not (_repays_splitting(equation) and self._try_loop(equation)):
                self._out.append(equation._replace(regions=tuple(map(self.search, equation.regions))))
        done, self._out = self._out, around
        return region(graph.inputs, done, graph.results, graph.replaces)

    def _try_loop(self, equation: Equation) -> bool:
        """Leaves it whole if each pass would join a stack and split it again, as around a call of `solve`."""
        trial = _Splitter(self._splits.copy(), self._stacked.copy())
        trial._loop(equation)
        if not trial._goes_to_and_fro:
            self._splits, self._stacked = trial._splits, trial._stacked
            self._out += trial._out
        return not trial._goes_to_and_fro

    def _add(self, equations: Sequence[Equation]) -> None:
        for equation in equations:
            if equation.regions:
                (self._loop if equation.primitive == LOOP else self._branch)(equation)
            elif len(equation.results) == 1 and (split := self._computed(equation)):
                self._define(equation.results[0], split)
            else:
                self._out.append(equation)
                joins = any(x in self._splits and _has_several_pieces(x) for x in equation.inputs)
                self._goes_to_and_fro |= joins and any(map(_has_several_pieces, equation.results))

    # From one form to the other

    def _emit(self, primitive: str, *inputs: Operand, settings: tuple[Any, ...] = ()) -> Variable:
        return emit(self._out, primitive, inputs, *settings)

    def _pieces(self, x: Operand) -> np.ndarray:
        shape = x.type.shape
        if x in self._splits and self._splits[x].shape == shape:
            return self._splits[x].pieces
        long = {axis: sliced(shape[axis], slice(None)) for axis in _long_axes(shape)}
        indices = [tuple([long.get(axis, i) for axis, i in enumerate(at)]) for at in np.ndindex(_of_pieces(shape))]
        return _objects([self._emit("getitem", x, settings=(index,)) for index in indices], _of_pieces(shape))

    def _vectors(self, x: Operand) -> list[Operand]:
        """Its pieces in a row, with none that is just a number."""
        length = (max(x.type.shape),)
        return [self._emit("broadcast_to", piece, settings=(length,)) for piece in self._pieces(x).flat]

    def _define(self, x: Variable, split: _Split) -> None:
        self._splits[x] = split
        whole = self._joined(list(split.pieces.flat), split.shape, _long_axes(split.shape))
        self._out.append(Equation("reshape", (whole,), (x,), (x.type.shape,)))

    def _from_vectors(self, x: Variable, vectors: Sequence[Operand]) -> None:
        self._define(x, _Split(x.type.shape, _objects(vectors, _of_pieces(x.type.shape))))

    def _joined(self, pieces: Sequence[Operand], shape: Shape, long: list[int]) -> Variable:
        order = [*(axis for axis in range(len(shape)) if axis not in long), *long]
        row = (1, *[shape[axis] for axis in long])
        rows = [self._emit("broadcast_to", piece, settings=(row,)) for piece in pieces]
        joined = self._emit("concatenate", *rows, settings=(0,)) if len(rows) > 1 else rows[0]
        ordered = self._emit("reshape", joined, settings=(tuple([shape[axis] for axis in order]),))
        return self._emit("transpose", ordered, settings=(tuple(map(order.index, range(len(shape)))),))

    # Primitives

    def _each(self, primitive: str, *operands: np.ndarray, settings: tuple[Any, ...] = ()) -> np.ndarray:
        operands = np.broadcast_arrays(*operands)
        made = [self._emit(primitive, *each, settings=settings) for each in zip(*[x.flat for x in operands])]
        return _objects(made, operands[0].shape)

    def _computed(self, equation: Equation) -> _Split | None:
        """None if it must be left whole."""
        primitive, inputs, (result, *_), settings, _ = equation
        shape = result.type.shape
        if primitive == "reshape":
            return self._reshaped(inputs[0], shape)
        if primitive == "matmul":
            return self._product(inputs[0], inputs[1], shape)
        rule: Callable[..., _Pieces] | None = getattr(self, f"_of_{primitive}", None)
        is_elementwise = primitive in (*UFUNCS, "where", "astype")
        if not (rule or is_elementwise or primitive in REDUCTIONS):
            return None
        if not _is_a_stack(shape) or not all(_can_split(x.type.shape) for x in inputs):
            return None
        if is_elementwise:
            return _Split(shape, self._each(primitive, *map(self._pieces, inputs), settings=settings))
        pieces = rule(shape, inputs, *settings) if rule else self._reduced(primitive, result, inputs[0], settings[0])
        return None if pieces is None else _Split(shape, pieces.reshape(_of_pieces(shape)))

    def _reshaped(self, x: Operand, shape: Shape) -> _Split | None:
        split = self._splits.get(x)
        if split is None and _is_a_stack(x.type.shape):
            split = _Split(x.type.shape, self._pieces(x))
        if split is None or not _is_a_stack(shape):
            return split
        (old,), (new,) = _long_axes(split.shape), _long_axes(shape)
        if split.shape[old] != shape[new] or math.prod(split.shape[:old]) != math.prod(shape[:new]):
            return split
        return _Split(shape, split.pieces.reshape(_of_pieces(shape)))

    def _product(self, a: Operand, b: Operand, shape: Shape) -> _Split | None:
        """A stack times one matrix is traced as one tall matrix times that."""
        if min(len(a.type.shape), len(b.type.shape)) < 2 or a.type.shape[-1] > _LONGEST_SIDE:
            return None
        left = self._splits.get(a)
        is_tall = left and len(a.type.shape) == len(b.type.shape) == 2 and left.shape[-1] == a.type.shape[-1]
        shape = (*left.shape[:-1], shape[-1]) if left and is_tall else shape
        if not _is_a_stack(shape) or not _can_split(a.type.shape) or not _can_split(b.type.shape):
            return None
        rows, columns = left.pieces if left and is_tall else self._pieces(a), self._pieces(b)
        terms = [self._each("multiply", rows[..., [k]], columns[..., [k], :]) for k in range(rows.shape[-1])]
        total = functools.reduce(functools.partial(self._each, "add"), terms)
        return _Split(shape, total.reshape(_of_pieces(shape)))

    def _reduced(self, primitive: str, result: Variable, x: Operand, axes: Shape) -> _Pieces:
        if result.type.dtype != x.type.dtype:
            return None
        pieces = np.moveaxis(self._pieces(x), axes, range(len(axes)))
        terms = pieces.reshape(math.prod(pieces.shape[: len(axes)]), -1)
        return functools.reduce(functools.partial(self._each, REDUCTIONS[primitive]), terms)

    def _of_transpose(self, shape: Shape, inputs: Sequence[Operand], axes: Shape) -> np.ndarray:
        return self._pieces(inputs[0]).transpose(axes)

    def _of_broadcast_to(self, shape: Shape, inputs: Sequence[Operand], _: Shape) -> np.ndarray:
        return np.broadcast_to(self._pieces(inputs[0]), _of_pieces(shape))

    def _of_concatenate(self, shape: Shape, inputs: Sequence[Operand], axis: int) -> _Pieces:
        if shape[axis] > _LONGEST_SIDE or len({x.type.dtype for x in inputs}) > 1:
            return None
        return np.concatenate([self._pieces(x) for x in inputs], axis)

    def _of_getitem(self, shape: Shape, inputs: Sequence[Operand], index: Index) -> _Pieces:
        among = _among_pieces(inputs[0].type.shape, index)
        return None if among is None else self._pieces(inputs[0])[among]

    def _of_setitem(self, shape: Shape, inputs: Sequence[Operand], index: Index, adds: bool = False) -> _Pieces:
        if (among := _among_pieces(shape, index)) is None:
            return None
        pieces, values = self._pieces(inputs[0]).copy(), self._pieces(inputs[1])
        pieces[among] = self._each("add", pieces[among], values) if adds else values
        return pieces

    _of_add_at = functools.partialmethod(_of_setitem, adds=True)

    # Loops and branches

    def _loop(self, equation: Equation) -> None:
        loop = Loop.of(equation)
        carries = [x for x in loop.carries if _has_several_pieces(x.current)]
        scans = [x for x in loop.scans if x.array in self._stacked]
        stacks = [x for x in loop.stacks if loop.fixed_count is not None and _has_several_pieces(x.row)]
        loop.carries = [x for x in loop.carries if x not in carries]
        loop.scans = [x for x in loop.scans if x not in scans]
        loop.stacks = [x for x in loop.stacks if x not in stacks]
        firsts = [self._vectors(x.first) for x in carries]
        currents, lasts = ([_like(each) for each in firsts] for _ in range(2))

        around, self._out = self._out, []
        for carry, vectors in zip(carries, currents):
            self._from_vectors(carry.current, vectors)
        for array, row in scans:
            scanned = [Rows(x, Variable(Type(x.type.shape[1:], x.type.dtype))) for x in self._stacked[array]]
            loop.scans += scanned
            self._from_vectors(row, [x.row for x in scanned])
        self._add(loop.body)
        for carry, first, current, last in zip(carries, firsts, currents, lasts):
            loop.carries += map(Carry, first, current, self._vectors(carry.next), last)
        for array, row in stacks:
            stacked = [Rows(Variable(loop.looping.stack_type(x.type)), x) for x in self._vectors(row)]
            loop.stacks += stacked
            self._stacked[array] = [x.array for x in stacked]
        loop.body, self._out = self._out, around

        self._out.append(loop.equation())
        for carry, vectors in zip(carries, lasts):
            self._from_vectors(carry.last, vectors)
        for array, row in stacks:
            long = [0, 1 + _long_axes(row.type.shape)[0]]
            self._out.append(alias(array, self._joined(self._stacked[array], array.type.shape, long)))

    def _branch(self, equation: Equation) -> None:
        are_split, around, sides = list(map(_has_several_pieces, equation.results)), self._out, []
        for side in equation.regions:
            self._out = []
            self._add(side.equations)
            given = [self._vectors(x) if is_split else [x] for x, is_split in zip(side.results, are_split)]
            sides.append(region((), self._out, [x for each in given for x in each]))
        self._out = around
        results = [_like(each) if is_split else [x] for x, each, is_split in zip(equation.results, given, are_split)]
        self._out.append(Equation(BRANCH, equation.inputs, [x for each in results for x in each], (), tuple(sides)))
        for x, vectors, is_split in zip(equation.results, results, are_split):
            if is_split:
                self._from_vectors(x, vectors)


def _has_several_pieces(x: Operand) -> bool:
    return _is_a_stack(x.type.shape) and _count(x.type.shape) > 1


def _like(operands: Sequence[Operand]) -> list[Variable]:
    return [Variable(x.type) for x in operands]


def _among_pieces(shape: Shape, index: Index) -> tuple[Any, ...] | None:
    """An index for the pieces, if this one is known and takes all of the long axis."""
    items: list[Any] = []
    lengths = iter(shape)
    for item in index:
        if item is None or item is ...:
            items += [None] * (item is None)
        elif (length := next(lengths)) > _LONGEST_SIDE:
            if not isinstance(item, (range, OpenRange)) or range_length(item) != length or item.step != 1:
                return None
            items.append(slice(None))
        elif isinstance(item, range) and item:
            items.append(slice(item.start, item.stop if item.stop >= 0 else None, item.step))
        elif type(item) is int:
            items.append(item)
        else:
            return None
    return tuple(items)

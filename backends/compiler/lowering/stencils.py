"""Recognises the gradient of a stencil, which adds one array to several shifted places of another.

Each such addition goes through the whole array. It is quicker to write the one array between margins of zeros, and to
let each reader add up shifted views of that, as the stencil itself does.
"""

from __future__ import annotations

from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.nodes import Strided, dense_strides

_SMALLEST, _FEWEST_TERMS, _MOST_TERMS = 65, 3, 27


class Term(NamedTuple):
    """`value` was added at the elements `offset + i · strides`, which all differ."""

    value: Strided
    strides: Shape
    offset: int


def shifted_terms(view: Strided) -> tuple[Strided, list[Term]] | None:
    """The same view before the additions, and the additions in order, if it pays to read them in their place."""
    size, node, terms = view.node.size, view.node, []
    if node.op != "add_to" or 2 * view.size < size:
        return None
    while node.op == "add_to" and len(node.inputs) == 2 and 2 * node.inputs[1].size >= size:
        base, value = node.inputs
        terms.append(Term(value, *node.detail))
        if len(terms) > _MOST_TERMS or not _is_one_to_one(value.shape, terms[-1].strides):
            return None
        if not base.is_whole:
            break
        node = base.node
    if len(terms) < max(_FEWEST_TERMS, 2 * len({term[:2] for term in terms}) - 1) or size < _SMALLEST:
        return None
    if not any(base.strides):
        return base.pick(()).broadcast(view.shape), terms[::-1]
    if base.strides != dense_strides(base.shape):
        return None
    return view.of(base.node)._replace(offset=base.offset + view.offset), terms[::-1]


def _is_one_to_one(shape: Shape, strides: Shape) -> bool:
    reach = 0
    for stride, length in sorted(zip(map(abs, strides), shape)):
        if stride <= reach:
            return False
        reach += stride * (length - 1)
    return True

"""Makes a traced body a region of the graph."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tapegrad.autograd.control.body import Body, levels
from tapegrad.autograd.control.residuals import choose_residuals
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.batching import SPREAD
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.backends.arrays.batches import whole
from tapegrad.backends.compiler.ir.graph import LOOP, Equation, Graph, Operand, Variable


def widened(x: Tensor, other: Tensor) -> Tensor:
    """`x` itself, or else a copy that is a batch wherever the other is one, and is on the GPU if the other is."""
    new = x.to(other.device) if x.device == "cpu" != other.device else x
    if not set(levels(other)) <= set(levels(x)):
        new = apply(SPREAD, new, tuple(sorted({*levels(x), *levels(other)})))
    return weak(new) if type(x) is Weak and new is not x else new


def close_region(body: Body, inputs: Sequence[Variable], results: list[Operand]) -> list[Variable]:
    """Sets `body.region`. Returns the stacks that a loop must scan after its own, for what it reads of earlier bodies.

    A tensor that a loop writes is among the `inputs`. Any other import is captured.
    """
    draft, taken = body.draft, set(inputs)
    imported = [whole(x.data).variable for x in body.imports.values()]
    body.equations[:0] = [draft.sources[x] for x in imported if x not in taken]
    for x in taken:
        draft.sources.pop(x, None)

    equations = body.equations
    residuals: list[Variable] = []
    if body.earlier is not None:
        reads = dict.fromkeys([*(x for equation in equations for x in equation.uses()), *results])
        residuals, repeated = choose_residuals(body, [x for x in reads if body.owns(x) and draft.homes[x] is not body])
        # A body is short, so nothing is gained by putting off a checkpoint's work within it.
        equations = [x._replace(primitive="asarray") if x.primitive == "later" else x for x in (*repeated, *equations)]
    outer = [_kept(draft.homes[x], x) for x in residuals]
    if body.position is None:
        equations, all_inputs, outer = [*map(_same, residuals, outer), *equations], [], []
    else:
        positions = [_same(x.position, body.position) for x in body.family if x is not body and x.position]
        equations, all_inputs = [*positions, *equations], [body.position, *inputs, *residuals]

    own = {*all_inputs, *(x for equation in equations for x in equation.results)}
    uses = [*(x for equation in equations for x in equation.uses()), *results]
    captures = tuple(dict.fromkeys([x for x in uses if x not in own and isinstance(x, Variable)]))
    body.region = Graph(all_inputs, equations, results, captures)
    return outer


def _same(new: Variable, old: Variable) -> Equation:
    return Equation("asarray", (old,), (new,))


def _kept(body: Body, x: Variable) -> Variable:
    """The variable outside a body that has one of its own, or a stack of it. If need be, it becomes one more result."""
    if x not in body.kept:
        draft, equation = body.draft, body.equation
        kept = body.kept[x] = Variable(
            equation.settings[0].stack_type(x.type) if equation.primitive == LOOP else x.type
        )
        equation.results.append(kept)
        if isinstance(body.outer, Body):
            draft.homes[kept], draft.sources[kept] = body.outer, equation
        for region in equation.regions:
            region.results.append(x if region is body.region else Variable(x.type))
            if region is not body.region:
                zero = draft.constant(np.zeros((), x.type.dtype))
                region.equations.append(Equation("broadcast_to", (zero,), (region.results[-1],), (x.type.shape,)))
    return body.kept[x]

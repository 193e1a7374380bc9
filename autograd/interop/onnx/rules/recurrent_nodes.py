"""The loop of a recurrent layer as ONNX's RNN, GRU or LSTM, which runtimes run several times faster than a Loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tapegrad.autograd.interop.onnx.onnx_nodes import Value
from tapegrad.autograd.interop.onnx.rules.matching import Found, Pattern, match
from tapegrad.backends.arrays.dtypes import FLOAT32
from tapegrad.backends.compiler.ir.graph import Constant, Count, Equation, Operand
from tapegrad.backends.compiler.ir.indices import OpenRange, range_length
from tapegrad.backends.compiler.ir.lengths import surely_equal

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator


class _Cell(NamedTuple):
    """`states` has a pattern for each new state. `order` has our gates as the operator takes them."""

    op: str
    order: Sequence[int]
    states: Sequence[Pattern]
    attributes: dict[str, Any]


def _cells(width: int) -> list[_Cell]:
    def gate(number: int, gates: Pattern) -> Pattern:
        def is_it(equation: Equation) -> bool:
            index = equation.settings[0] if equation.primitive == "getitem" else ()
            if len(index) != 2 or not all(isinstance(x, (range, OpenRange)) for x in index):
                return False
            wanted = (0, equation.inputs[0].type.shape[0], 1), (number * width, width, 1)
            return surely_equal(tuple([(x.start, range_length(x), x.step) for x in index]), wanted)

        return is_it, gates

    total = ("linear", "hidden", "weight", "row")
    write, keep, new, show = (("tanh" if k == 2 else "sigmoid", gate(k, total)) for k in range(4))
    cell = ("add", ("multiply", keep, "cell"), ("multiply", write, new))
    cells = [
        _Cell("LSTM", (0, 3, 1, 2), [("multiply", show, ("tanh", cell)), cell], {}),
        _Cell("RNN", (0,), [("tanh", total)], {}),
        _Cell("RNN", (0,), [("maximum", total, "zero")], {"activations": ["Relu"]}),
    ]
    for own in (("linear", "hidden", "weight", "bias"), ("linear_without_bias", "hidden", "weight")):
        reset, update = (("sigmoid", ("add", gate(k, "row"), gate(k, own))) for k in range(2))
        fresh = ("tanh", ("add", gate(2, "row"), ("multiply", reset, gate(2, own))))
        hidden = ("add", fresh, ("multiply", update, ("subtract", "hidden", fresh)))
        cells.append(_Cell("GRU", (1, 0, 2), [hidden], {"linear_before_reset": 1}))
    return cells


def recurrent_layer(xp: Translator, equation: Equation) -> list[Value] | None:
    """The results of a loop, if it is one direction of such a layer."""
    (looping,), (body,) = equation.settings, equation.regions
    count = looping.carries
    if isinstance(looping.count, Count) or (len(equation.inputs), len(body.results)) != (count + 1, count + 1):
        return None
    if (
        count not in (1, 2)
        or body.results[-1] is not body.results[0]
        or any(x.type.dtype != FLOAT32 for x in equation.inputs)
    ):
        return None
    shape, projected = equation.inputs[0].type.shape, equation.inputs[-1]
    outer: Found = {}
    forms = ("linear", "x", "weight", "bias"), ("linear_without_bias", "x", "weight")
    if len(shape) != 2 or type(shape[1]) is not int or not any(match(xp.sources, projected, x, outer) for x in forms):
        return None

    sources: dict[Operand, Equation] = {x: each for each in body.equations for x in each.results}
    if any(x.primitive in ("fail_if", "check_range") for x in body.equations):
        return None
    for cell in _cells(shape[1]):
        found: Found = dict(zip([*["hidden", "cell"][:count], "row"], body.inputs[1:]))
        if len(cell.states) == count and all(match(sources, *pair, found) for pair in zip(body.results, cell.states)):
            zero, rows = found.get("zero"), len(cell.order) * shape[1]
            shapes = {"weight": (rows, shape[1]), "bias": (rows,)}
            fits = [
                zero is None or (isinstance(zero, Constant) and not any(zero.data)),
                *(
                    found[x] in body.captures and surely_equal(found[x].type.shape, shapes[x])
                    for x in shapes.keys() & found
                ),
                *(surely_equal(x.type.shape, shape) for x in equation.inputs[:count]),
                surely_equal(projected.type.shape[1:], (shape[0], rows)),
                surely_equal(outer["x"].type.shape[:-1], projected.type.shape[:-1]),
                surely_equal(outer["weight"].type.shape[0], rows),
                "bias" not in outer or surely_equal(outer["bias"].type.shape, (rows,)),
                all(x.type.dtype == FLOAT32 for x in (*outer.values(), *found.values())),
            ]
            return _as_operator(xp, equation, cell, outer, found) if all(fits) else None
    return None


def _as_operator(xp: Translator, equation: Equation, cell: _Cell, outer: Found, inner: Found) -> list[Value]:
    """`outer` has the input, with its weight and bias, and `inner` those of the state."""
    width = equation.inputs[0].type.shape[1]
    rows = xp.integers([gate * width + row for gate in cell.order for row in range(width)])

    def reordered(x: Operand | None) -> Value:
        """With a first axis for the one direction."""
        if x is None:
            return xp.full((1, len(cell.order) * width), 0, FLOAT32)
        return xp.along("Unsqueeze", xp("Gather", *xp.read([x]), rows), [0])

    weights = [reordered(part["weight"]) for part in (outer, inner)]
    biases = xp("Concat", *[reordered(part.get("bias")) for part in (outer, inner)], axis=1)
    states = [xp.along("Unsqueeze", x, [0]) for x in xp.read(equation.inputs[:-1])]
    stack, *last = xp.several(
        cell.op,
        [*xp.read([outer["x"]]), *weights, biases, None, *states],
        [FLOAT32] * (1 + len(states)),
        hidden_size=width,
        direction="reverse" if equation.settings[0].reverse else "forward",
        **cell.attributes,
    )
    return [*(xp.along("Squeeze", x, [0]) for x in last), xp.along("Squeeze", stack, [1])]

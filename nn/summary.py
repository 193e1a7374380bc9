"""`summary`: runs a model on an example, and reports the shape that each of its modules returns."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from tapegrad.autograd import trees
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.nn.module import Module
from tapegrad.nn.module_table import tabulate

if TYPE_CHECKING:
    from tapegrad.autograd.display.text import Table


def _output_shapes(model: Module, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> dict[int, list[str]]:
    """What each module returned, by its id. The model runs in evaluation mode, so that its statistics stay put."""
    shapes: dict[int, list[str]] = {}

    def note(module: Module, args: Any, output: Any) -> None:
        text = ", ".join(str(x.shape) for x in trees.leaves(output) if hasattr(x, "shape"))
        shapes.setdefault(id(module), []).append(text)

    with contextlib.ExitStack() as undo, no_grad():
        for module in model.modules():
            undo.enter_context(module.register_forward_hook(note))
            undo.callback(setattr, module, "training", module.training)
        model.eval()(*inputs, **keywords)
    return shapes


def summary(model: Module, /, *inputs: Any, depth: int | None = None, **keywords: Any) -> Table:
    """A table of the modules down to `depth`, with the shape that each returns in `model(*inputs, **keywords)`.

    With no inputs it gives their settings instead. A module's count includes those inside it, and a
    shared parameter counts once in the total.

    >>> nn.summary(nn.MLP([4, 8, 3]), tg.ones((32, 4)))
    module       output   parameters
    -----------  -------  ----------
    MLP          (32, 3)          67
      0: Linear  (32, 8)          40
      1: ReLU    (32, 8)           0
      2: Linear  (32, 3)          27
    67 parameters (268 bytes), all trainable
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: expected a Module, but got a {type(model).__name__}; pass the model itself")
    if len(inputs) == 1 and type(inputs[0]) is tuple and all(type(x) is int for x in inputs[0]):
        raise TypeError(
            f"summary: expected an example input, but got the shape {inputs[0]}; pass tg.zeros({inputs[0]})"
        )
    shapes = _output_shapes(model, inputs, keywords) if inputs or keywords else None
    return tabulate(model, shapes, depth)

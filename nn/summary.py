"""A table of a model: its modules, their output shapes and their parameter counts."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import no_grad
from tapegrad.nn.module import Module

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


def _shape_text(shapes: list[str]) -> str:
    distinct = list(dict.fromkeys(shapes))
    text = " or ".join(distinct if len(distinct) < 3 else [distinct[0], "…", distinct[-1]])
    return f"{text}, {len(shapes)} calls" if len(shapes) > 1 else text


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
    from tapegrad.autograd.display.text import Table, counted

    if not isinstance(model, Module):
        raise TypeError(f"summary: expected a Module, but got a {type(model).__name__}; pass the model itself")
    if len(inputs) == 1 and type(inputs[0]) is tuple and all(type(x) is int for x in inputs[0]):
        raise TypeError(
            f"summary: expected an example input, but got the shape {inputs[0]}; pass tg.zeros({inputs[0]})"
        )
    shapes = _output_shapes(model, inputs, keywords) if inputs or keywords else None
    parameters, rows = list(model.parameters()), []

    def add(name: str, module: Module, level: int) -> None:
        detail = module.extra_repr() if shapes is None else _shape_text(shapes.get(id(module), []))
        rows.append([f"{'  ' * level}{name}{type(module).__name__}", detail, f"{module.num_parameters():,}"])
        for key, child in module.named_children() if depth is None or level < depth else ():
            add(f"{key}: ", child, level + 1)

    add("", model, 0)
    frozen, size = sum(x.size for x in parameters if not x.requires_grad), sum(x._data.nbytes for x in parameters)
    memory = f"{size / 1e6:,.1f} MB" if size >= 1e6 else counted(size, "byte")
    footer = f"{counted(model.num_parameters(), 'parameter')} ({memory}), "
    footer += f"{frozen:,} of them frozen" if frozen else "all trainable"
    return Table(["module", "settings" if shapes is None else "output", "parameters"], rows, footer, ["parameters"])

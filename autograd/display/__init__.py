"""Pictures and notebook views of the tape. The code behind them loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor

if TYPE_CHECKING:
    from tapegrad.autograd.display.explorer.page import Explorer
    from tapegrad.autograd.display.picture import Picture
    from tapegrad.autograd.display.text import Table


def draw(
    x: Any,
    *,
    open: Any = None,
    depth: int | None = None,
    backward: bool = False,
    limit: int | None = 60,
    direction: str | None = None,
) -> Picture:
    """A picture of how `x`, a tensor or several, was computed. It shows itself in a notebook, and has `.save(path)`.

    `open` names a module to look inside, such as "blocks.0.attention", and leaves the others closed.
    Modules nested `depth` deep become single boxes: 0 is the whole model, 1 its children. `backward`
    overlays the gradients' way back. Repeated modules are folded with a count, and a graph of more than
    `limit` boxes folds further; with `limit=None` neither happens. `direction` is "LR" or "TB".

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> tg.draw(w * w + 1).save("graph.svg")
    'graph.svg'
    """
    from tapegrad.autograd.display.calls import paths_to
    from tapegrad.autograd.display.drawing import Drawing
    from tapegrad.autograd.display.folding import arrange
    from tapegrad.autograd.display.reading import Reading

    for name, value, least in (("depth", depth, 0), ("limit", limit, 1)):
        if value is not None and not (isinstance(value, (int, np.integer)) and value >= least):
            raise ValueError(f"draw: {name} must be None or an int of at least {least}, but got {value!r}")
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'draw: direction must be "LR" (left to right) or "TB" (top to bottom), but got {direction!r}')
    reading = Reading("draw", x)
    boxes, note = arrange(reading, depth, limit, paths_to("draw", open, reading.around.values()))
    return Drawing(reading, boxes, bool(backward)).picture(note, direction)


def explore(x: Any, *, open: Any = None, height: int = 560) -> Explorer:
    """An interactive page of how `x`, a tensor or several, was computed. It shows itself, and has `.save(path)`.

    Open modules, find tensors, colour them by their gradients, and step through the forward and the backward pass.
    The gradients come from a pass of its own, which changes no `.grad`. `open` names the modules to open at first,
    and `height` is in pixels. `x` may also be a function of no arguments that computes the tensor.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> tg.explore(w * w + 1).save("graph.html")
    'graph.html'
    """
    from tapegrad.autograd.display.explorer.page import explorer_of

    if not (isinstance(height, (int, np.integer)) and height >= 200):
        raise ValueError(f"explore: height must be an int of at least 200 pixels, but got {height!r}")
    return explorer_of(x, open, height)


def tape(x: Any) -> Table:
    """A table of the entries that `x` depends on, oldest first. `backward` reads it from the bottom up.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> loss = w * w + 1
    >>> loss.backward()
    >>> tg.tape(loss)
    name  op      value  grad
    ----  ------  -----  ----
    w     input       3     6
    t1    w × w       9     1
    t2    t1 + 1     10     1
    """
    from tapegrad.autograd.display.captions import table
    from tapegrad.autograd.display.reading import Reading

    return table(Reading("tape", x, looks_inside=False))


def notebook_view(self: Tensor) -> str:
    """The HTML that a notebook shows for a tensor."""
    from tapegrad.autograd.display.tensor_html import as_html

    return as_html(self)

"""Lays a model out as a table, with a row for each module, for `nn.summary` and for notebooks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

from tapegrad.nn.parameter import Parameter

if TYPE_CHECKING:
    from tapegrad.autograd.display.text import Table


class Described(Protocol):
    """What the table asks of a module."""

    def named_children(self) -> Iterator[tuple[str, Described]]: ...
    def parameters(self) -> Iterator[Parameter]: ...
    def num_parameters(self) -> int: ...
    def extra_repr(self) -> str: ...


def _shape_text(shapes: list[str]) -> str:
    distinct = list(dict.fromkeys(shapes))
    text = " or ".join(distinct if len(distinct) < 3 else [distinct[0], "…", distinct[-1]])
    return f"{text}, {len(shapes)} calls" if len(shapes) > 1 else text


def tabulate(model: Described, shapes: dict[int, list[str]] | None = None, depth: int | None = None) -> Table:
    """`shapes` has what each call of a module returned, by the module's id. Without it, the table shows settings."""
    from tapegrad.autograd.display.text import Table, counted

    parameters, rows = list(model.parameters()), []

    def add(name: str, module: Described, level: int) -> None:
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

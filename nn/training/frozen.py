"""The submodules that the user has put in eval mode, such as a frozen batch norm, which `fit` leaves so.

`fit` itself ends with every module in eval mode. So it marks each with `_trained_by_fit`, from which the next call
knows which of them to wake.
"""

from __future__ import annotations

from collections.abc import Iterator

from tapegrad.nn.module import Module


def _mark(module: Module) -> bool | None:
    return vars(module).get("_trained_by_fit")


def _frozen_within(module: Module, are_marks_current: bool) -> Iterator[Module]:
    if module.training and _mark(module) is not None:  # `train()` has been called since
        are_marks_current = False
    for child in module.children():
        mark = _mark(child) if are_marks_current else None
        if not child.training and (module.training if mark is None else not mark):
            yield from (each for each in child.modules() if not each.training)
        else:
            yield from _frozen_within(child, are_marks_current)


class Frozen:
    """The frozen submodules. A model that is all in eval mode has none, except those frozen in its last `fit`."""

    def __init__(self, model: Module) -> None:
        self._model, self._modules = model, {id(x): x for x in _frozen_within(model, True)}

    def train(self) -> None:
        """Puts the rest of the model in training mode."""
        self._model.train()
        for module in self._modules.values():
            module.training = False

    def awake(self) -> list[Module]:
        return [module for module in self._model.modules() if module.training]

    def include(self, were_awake: list[Module]) -> None:
        """Adds the submodules that a callback has put in eval mode, unless it did that to the whole model."""
        if self._model.training:
            self._modules |= {id(x): x for x in were_awake if not x.training}

    def finish(self) -> None:
        self._model.eval()
        for module in self._model.modules():
            module._trained_by_fit = id(module) not in self._modules

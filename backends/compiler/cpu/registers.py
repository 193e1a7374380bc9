"""Keeps the elements of small buffers in registers, and writes them to memory only for code that reads them there."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu.elements import Element, as_array
from tapegrad.backends.compiler.cpu.llvm_text import Pointer
from tapegrad.backends.compiler.cpu.tiny_arithmetic import Arithmetic
from tapegrad.backends.compiler.ir.nodes import LARGEST_COPIED_CARRY

MOST_HELD = LARGEST_COPIED_CARRY  # elements, so that a carry which changes its memory is never held


@dataclass(eq=False)
class Store:
    """A buffer as the code being written sees it. Its memory starts `start` bytes beyond `base`.

    If it is small, `held` has elements that are at hand, by position, and `unsaved` says which of them its memory
    lacks. A constant has `data`. The memory of one that `is_fixed` does not change while the code runs.
    """

    elements: Arithmetic
    base: Pointer
    start: int
    size: int
    dtype: DType
    is_fixed: bool = False
    data: np.ndarray | None = None
    held: dict[int, Element] = field(default_factory=dict)
    unsaved: set[int] = field(default_factory=set)

    @property
    def pointer(self) -> Pointer:
        return self.elements.pointer(self.base, self.start, self.dtype)

    def copy(self, is_fixed: bool = False) -> Store:
        """The same buffer, for code that may not run."""
        return replace(self, is_fixed=is_fixed, held=dict(self.held), unsaved=set(self.unsaved))

    def window(self, offset: int, size: int, shift: Element | None = None, pitch: int = 1) -> Store:
        """The `size` elements of its memory from `offset + shift · pitch` on."""
        itemsize = self.dtype.itemsize
        base = self.base if shift is None else self.elements.moved(self.base, shift, pitch * itemsize)
        return Store(self.elements, base, self.start + offset * itemsize, size, self.dtype, self.is_fixed)

    def read(self, places: np.ndarray) -> np.ndarray:
        elements, wanted = self.elements, places.ravel().tolist()
        if self.data is not None:
            return as_array([elements.constant(x, self.dtype) for x in self.data[wanted]], places.shape)
        found = self.held if self.size <= MOST_HELD else {}
        if missing := [place for place in wanted if place not in found]:
            offsets = self.start + self.dtype.itemsize * (places if len(missing) == places.size else np.array(missing))
            if self.is_fixed:
                found.update(
                    zip(missing, [elements.in_memory(self.base, x, self.dtype) for x in offsets.ravel().tolist()])
                )
            else:
                found.update(zip(missing, elements.loaded(self.base, offsets, self.dtype).flat))
        return as_array([found[place] for place in wanted], places.shape)

    def write(self, places: np.ndarray, values: np.ndarray) -> None:
        for place, x in zip(places.ravel().tolist(), values.flat):
            if self.held.get(place) is not x:
                self.held[place] = x
                self.unsaved.add(place)
        if self.size > MOST_HELD:
            self.release()

    def save(self) -> None:
        """Brings its memory up to date."""
        self.elements.store(self.base, {self.start + i * self.dtype.itemsize: self.held[i] for i in self.unsaved})
        self.unsaved.clear()

    def release(self) -> None:
        """Hands it over to code that will write to its memory."""
        self.save()
        self.held.clear()

    def forget(self) -> None:
        """Notes that other code has taken care of its memory."""
        self.held.clear()
        self.unsaved.clear()

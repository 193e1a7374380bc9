"""The array namespace on tensors: running a rule with it records the rule, for higher derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.several import picked
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.ops.windows import ADD_WINDOWS
from tapegrad.autograd.recording.attachments import restore
from tapegrad.autograd.recording.forward_seam import intercept
from tapegrad.backends.arrays.batches import BatchedNamespace
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.namespace import LINALG_OPTIONS, Namespace, Window
from tapegrad.backends.arrays.numpy_namespace import NUMPY


class TensorNamespace(Namespace):
    """The primitives as recorded ops. Rules that compute with it give gradients that can be differentiated."""

    records = True
    run: Callable[..., Any]

    def __init__(self, plain: Namespace) -> None:
        self.plain = plain
        is_batched = isinstance(plain, BatchedNamespace)
        self.run = functools.partial(intercept, apply, among_batches=True) if is_batched else apply

    @staticmethod
    def over(plain: Namespace) -> TensorNamespace:
        """The namespace on tensors whose arrays belong to `plain`."""
        return _OVER_NUMPY if plain is NUMPY else TensorNamespace(plain)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return FUNCTIONS["concatenate"](parts, axis)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in OPS:
            raise AttributeError(f"there is no op named {name!r}")
        return vars(self).setdefault(name, functools.partial(self.run, OPS[name]))

    def getitem(self, x: Tensor, index: tuple[Any, ...]) -> Tensor:
        part = self.run(OPS["getitem"], x, index)
        part._data = compact(part._data)  # the tape may save it
        return part

    def special(self, x: Tensor, name: str, *order: int) -> Tensor:
        return self.run(OPS[name], x, *order)

    def linalg(self, name: str, *matrices: Tensor) -> tuple[Tensor, ...]:
        results = FUNCTIONS[f"linalg.{name}"](*matrices, **LINALG_OPTIONS.get(name, {}))
        return tuple(results) if isinstance(results, tuple) else (results,)

    def add_windows(self, values: Tensor, shape: Shape, windows: Sequence[Window]) -> Tensor:
        return self.run(ADD_WINDOWS, values, shape, windows)

    def full(self, shape: Shape, value: float, dtype: DType) -> Tensor:
        return wrap(self.plain.full(shape, value, dtype))

    def arange(self, count: int) -> Tensor:
        return wrap(self.plain.arange(count))

    def recall(self, entry: Entry) -> tuple[Any, list[Any]]:
        """An entry's saved arrays, as the tensors that they were."""
        restore(entry)
        args = list(entry.args)
        for i, (x, parent) in enumerate(zip(args, entry.parents)):
            if hasattr(x, "size"):
                args[i] = wrap(x, parent)
        if type(entry.out) is tuple:
            return picked(entry, entry.out), args
        return None if entry.out is None else wrap(entry.out, entry), args


_OVER_NUMPY = TensorNamespace(NUMPY)

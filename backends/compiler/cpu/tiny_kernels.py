"""Writes a kernel with few points as straight-line code, with no loop and as little memory as can be."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, DType, Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.cpu.elements import Element, as_array
from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.registers import Store
from tapegrad.backends.compiler.cpu.tiny_arithmetic import Arithmetic
from tapegrad.backends.compiler.ir.kernels import Access, Kernel, Step
from tapegrad.backends.compiler.ir.nodes import UPDATES


@functools.lru_cache(maxsize=1024)
def _layout(shape: Shape, strides: Shape) -> np.ndarray:
    return np.tensordot(np.array(strides, INT64), np.indices(shape), 1)


def _places(shape: Shape, access: Access) -> np.ndarray:
    """The element that an access touches at each point."""
    return np.asarray(_layout(shape, access.strides) + access.offset)


def emit_tiny(elements: Arithmetic, kernel: Kernel, stores: Sequence[Store]) -> None:
    """`stores` has one for each access. That of an access with no buffer is not used."""
    (_product if kernel.kind == "matmul" else _steps)(elements, kernel, stores)


def _product(elements: Arithmetic, kernel: Kernel, stores: Sequence[Store]) -> None:
    a, b, c = (_places(kernel.shape, x) for x in kernel.accesses)
    a, b = stores[0].read(a[..., :1, :]), stores[1].read(b[..., :1, :, :])
    (a, b), dtype = np.broadcast_arrays(a, b), stores[2].dtype
    total = elements.map("multiply", dtype, a[..., 0], b[..., 0])
    for k in range(1, kernel.shape[-1]):
        total = elements.map("fma", dtype, a[..., k], b[..., k], total)
    stores[2].write(c[..., 0], total)


def _steps(elements: Arithmetic, kernel: Kernel, stores: Sequence[Store]) -> None:
    shape = kernel.shape
    values: list[Any] = []
    for step in kernel.steps:
        operands, result = [values[i] for i in step.operands], None
        if step.op == "constant":
            result = np.full(shape, elements.constant(step.detail, step.dtype))
        elif step.op == "load":
            result = _load(elements, kernel.accesses[step.detail], shape, stores[step.detail], *operands)
        elif step.op in UPDATES:
            _update(elements, step, _places(shape, kernel.accesses[step.detail]), stores[step.detail], *operands)
        elif step.op in REDUCTIONS:
            places = _places(shape, kernel.accesses[step.detail]).min(kernel.reduced)
            stores[step.detail].write(
                places, _reduced(elements, REDUCTIONS[step.op], step.dtype, operands[0], kernel.reduced)
            )
        else:
            result = elements.map(step.op, step.dtype, *operands)
        values.append(result)


def _runs_of_shifts(shifts: np.ndarray) -> Iterator[tuple[Element, slice]]:
    """Each offset that is computed at run time, and a run of points that share it."""
    start, flat = 0, shifts.ravel().tolist()
    for stop in range(1, len(flat) + 1):
        if stop == len(flat) or flat[stop] is not flat[start]:
            yield flat[start], slice(start, stop)
            start = stop


def _load(
    elements: Arithmetic, access: Access, shape: Shape, store: Store, shifts: np.ndarray | None = None
) -> np.ndarray:
    if isinstance(access.offset, Value):  # a length that the program is given
        return np.full(shape, Element(INT64, home=access.offset))
    places = _places(shape, access)
    if access.buffer is None:
        return as_array([elements.constant(place, INT64) for place in places.flat], shape)
    if shifts is None:
        return store.read(places)
    store.save()
    rows = [store.window(0, store.size, shift).read(places.ravel()[run]) for shift, run in _runs_of_shifts(shifts)]
    return np.concatenate(rows).reshape(shape)


def _update(
    elements: Arithmetic,
    step: Step,
    places: np.ndarray,
    store: Store,
    values: np.ndarray,
    shifts: np.ndarray | None = None,
) -> None:
    if shifts is not None:
        store.release()
        for shift, run in _runs_of_shifts(shifts):
            window = store.window(0, store.size, shift)
            _update(elements, step, places.ravel()[run], window, values.ravel()[run])
            window.save()
    elif len(set(places.flat)) < places.size:  # Points that meet at one element take their turns.
        for i in range(places.size):
            _update(elements, step, places.ravel()[i : i + 1], store, values.ravel()[i : i + 1])
    else:
        store.write(
            places,
            elements.map("add", step.dtype, store.read(places), values, drops_zeros=True)
            if step.op == "add_to"
            else values,
        )


def _reduced(elements: Arithmetic, op: str, dtype: DType, terms: np.ndarray, axes: Shape) -> np.ndarray:
    """Folds each axis in half until one term is left, which makes the chains of steps short."""
    for axis in axes:
        while (length := terms.shape[axis]) > 1:
            half = 1 << (length - 1).bit_length() - 1
            first, middle, last = np.split(terms, [length - half, half], axis)
            terms = np.concatenate([elements.map(op, dtype, first, last, drops_zeros=True), middle], axis)
    return terms.squeeze(axes)

"""A tensor in a notebook."""

from __future__ import annotations

import cmath

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.display.numbers import Numbers, as_number, number
from tapegrad.autograd.display.reading import norm
from tapegrad.autograd.display.text import html_text, printable
from tapegrad.backends.arrays.dtypes import is_complex

_EDGE = 4  # rows and columns kept at each end of a long axis


def _kept(length: int) -> list[int | None]:
    return [*range(length)] if length <= 3 * _EDGE else [*range(_EDGE), None, *range(length - _EDGE, length)]


def _cell(value: complex | None, largest: float, numbers: Numbers) -> str:
    """Tinted by sign and size, with colours that the page shows through."""
    if value is None:
        return "<td>…</td>"
    if not cmath.isfinite(value):
        return f'<td style="background:#cf222e;color:#fff"><b>{value}</b></td>'
    strength = round(90 * (abs(value) / largest)) if largest else 0
    colour = "4a90e2" if isinstance(value, complex) or value > 0 else "dd6420"
    return f'<td style="background:#{colour}{strength:02x}">{numbers(value)}</td>'


def _grid(matrix: np.ndarray) -> str:
    largest = float(np.abs(matrix[np.isfinite(matrix)] * np.float64(1)).max(initial=0))
    rows, columns = map(_kept, matrix.shape)
    cells = [[None if i is None or j is None else as_number(matrix[i, j]) for j in columns] for i in rows]
    numbers = Numbers(x for row in cells for x in row)
    lines = ("".join(_cell(x, largest, numbers) for x in row) for row in cells)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _mean(finite: np.ndarray) -> np.generic:
    """Rounding must not take it outside the values, or give it digits that they lack."""
    mean = (finite / np.float64(finite.size)).sum().clip(finite.min(), finite.max())
    return mean.astype(finite.dtype) if finite.dtype.kind == "f" else mean


@np.errstate(all="ignore")
def as_html(x: Tensor) -> str:
    values, kind = x.numpy(), "Tensor" if x._base is not None else type(x).__name__
    facts = [f"{x.shape} {x.dtype}" if x.shape else f"value {number(values.item())}, {x.dtype}"]
    if x.device != "cpu":
        facts.append(x.device)
    if x.grad is not None:
        facts.append(f"‖grad‖ {number(norm(x.grad))}" if x.shape else f"grad {number(x.grad.item())}")
    elif x.requires_grad:
        facts.append("requires grad")
    title = html_text(printable(f"{kind} {x.name}" if x.name else kind))
    heading = f"<div><b>{title}</b> &ensp;{', '.join(facts)}</div>"
    if not x.shape or not x.size:
        return heading

    notes = [f"showing [{'0, ' * (x.ndim - 2)}:, :]"] if x.ndim > 2 else []
    if x.ndim > 2 or max(x.shape) > 3 * _EDGE:
        finite = values[np.isfinite(values)]
        if finite.size and is_complex(finite):
            notes.append(f"largest size {number(as_number(abs(finite).max()))}")
        elif finite.size:
            measures = {"min": finite.min(), "mean": _mean(finite), "max": finite.max()}
            numbers = Numbers(map(as_number, measures.values()))
            notes += [f"{name} {numbers(as_number(value))}" for name, value in measures.items()]
        if finite.size < x.size:
            notes.append(f"<b>{x.size - finite.size:,} nan or inf</b>")
    grid = _grid(np.atleast_2d(values[(0,) * (x.ndim - 2)]))
    return heading + grid + (f"<div><small>{', '.join(notes)}</small></div>" if notes else "")

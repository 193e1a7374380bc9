"""Sliding windows, from which convolution and pooling are made."""

from __future__ import annotations

from tapegrad.autograd.core.op import Kind, define

WINDOWS = define(
    "windows",
    lambda xp, x, windows: xp.windows(x, windows),
    [lambda xp, g, out, x, windows: xp.add_windows(g, x.shape, windows)],
    kind=Kind.VIEW,
)
ADD_WINDOWS = define(
    "add_windows",
    lambda xp, values, shape, windows: xp.add_windows(values, shape, windows),
    [lambda xp, g, out, values, shape, windows: xp.windows(g, windows)],
    kind=Kind.VIEW,
)

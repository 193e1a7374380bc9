"""The jobs that `derivatives.py` times. Each file here has a dict `JOBS`, from a name to a `Job`.

Every engine's process imports these files, and the older JAX's has no tapegrad. So a form imports what it needs itself.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

Form = Callable[[int], tuple[Any, ...]]
"""Given a size, it returns a function and then that function's arguments. The call is what gets timed.

The function returns an array, a number, a SciPy sparse array or a tuple of those, and compiles on its first call.
JAX has float64 switched on, and its results are waited for.
"""


class Job(NamedTuple):
    """`forms` goes by the names in `derivatives.ENGINES`, and the older JAX runs those of "jax".

    If an engine has a list of forms, the fastest counts.
    """

    sizes: tuple[int, ...]
    forms: dict[str, Form | list[Form]]
    tolerance: float = 1e-8  # as a share of the largest element of a result

    def forms_of(self, engine: str) -> list[Form]:
        forms = self.forms.get(engine, [])
        return forms if isinstance(forms, list) else [forms]


class Library(NamedTuple):
    """An engine's NumPy, and the module that has its transforms."""

    np: Any
    logsumexp: Callable[..., Any]
    transforms: Any


def library(engine: str) -> Library:
    if engine == "hips":
        import autograd.scipy.special

        return Library(autograd.numpy, autograd.scipy.special.logsumexp, autograd)
    if engine == "jax":
        import jax

        return Library(jax.numpy, jax.nn.logsumexp, jax)
    import numpy as np

    import tapegrad as tg

    return Library(np, tg.logsumexp, tg)


def in_numpy(problem: Callable[..., Any], transform: str, *engines: str) -> dict[str, Form | list[Form]]:
    """The forms of a job that is written once. `problem(library, size)` gives a function and a point."""

    def form(engine: str, size: int) -> tuple[Any, ...]:
        tools = library(engine)
        function, point = problem(tools, size)
        derivative = getattr(tools.transforms, transform)(function)
        return tools.transforms.jit(derivative) if engine in ("jit", "jax") else derivative, point

    return {engine: functools.partial(form, engine) for engine in engines}


def all_jobs() -> dict[str, Job]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {name: job for module in modules for name, job in module.JOBS.items()}

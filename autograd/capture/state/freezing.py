"""The launcher makes a call long after the traced code came to it. So its arguments are kept as they were then."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.calls.called_back import changed_variable, with_values
from tapegrad.autograd.capture.flow.selections import Selected
from tapegrad.autograd.capture.language.syntax import cells_of
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.state.places import Variable, attributes_of
from tapegrad.autograd.capture.values import MISSING, Late, Moment, is_a, leaves
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.origins import is_ours
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter
    from tapegrad.autograd.capture.state.outside import Outside


_MOST_ITEMS = 100_000


class Freezer:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._outside = interpreter, interpreter.outside
        self._freezing: set[int] = set()  # a function may be in its own closure

    def shown(self, x: Any) -> Any:
        """`frozen`, for a call that only makes text of it, and so may be given copies of new objects."""
        return self.frozen(x, {})

    def frozen(self, x: Any, copies: dict[int, Any] | None = None) -> Any:
        """An argument as it is now, whatever the traced code does to it later."""
        if copies is not None:
            self._interpreter.check_type(x)
        if is_a(x, Tensor):
            live = x._live()
            return Moment(x, wrap(live._data, live._entry))
        if type(x) is Plain:
            return x.__copy__()
        if type(x) is Selected:
            return self._interpreter.effects.lazily(operator.getitem, x.rows, slice(as_number(x.choice.count)))
        self._interpreter.note_read(x)
        if is_a(x, Proxy) or x in self._outside:
            return x
        pairs = trees.children(x)
        if pairs is not None:
            return trees.rebuild(type(x), x, [self.frozen(item, copies) for _, item in pairs])
        if type(x) is types.FunctionType and id(x) in self._interpreter.made and id(x) not in self._freezing:
            return self._frozen_function(x)
        if is_a(x, Iterator) and copies is None:  # the launcher makes a new one on each call
            items = list(itertools.islice(self._interpreter.iterate(x), _MOST_ITEMS))
            if len(items) == _MOST_ITEMS:
                raise TraceError("another library is given an iterator with no end in sight; make that call outside")
            return Late(iter, (self.frozen(items),), {})
        if type(x) in (Counter, defaultdict, deque):
            made = x.copy()
            for key, item in x.items() if is_a(x, dict) else enumerate(x):
                made[key] = self.frozen(item, copies)
            return made
        if copies is not None and is_simple_object(x):
            if id(x) not in copies:
                made = copies[id(x)] = (
                    types.SimpleNamespace() if type(x) is types.SimpleNamespace else object.__new__(type(x))
                )
                for name, item in attributes_of(x):
                    object.__setattr__(made, name, self.frozen(item, copies))
            return copies[id(x)]
        self._interpreter.aliases.note_use(x)
        return x.copy() if type(x) in (np.ndarray, set) else x

    def _frozen_function(self, function: Any) -> Any:
        """A callback that the traced code has defined. The launcher gives it each call's values of its variables."""
        cells = cells_of(function).items()
        values = {
            name: value
            for name, cell in cells
            if cell not in self._outside and (value := self._outside.load(Variable(cell, name))) is not MISSING
        }
        if not values and not function.__defaults__:
            return function
        if name := changed_variable(function, {k: None if x in self._outside else x for k, x in values.items()}):
            raise TraceError(
                f"another library calls `{function.__name__}`, which changes `{name}`; make that call outside"
            )
        maker = functools.update_wrapper(functools.partial(with_values, function), function, ("__name__",), ())
        self._freezing.add(id(function))
        try:
            return Late(maker, self.frozen((function.__defaults__, values)), {})
        finally:
            self._freezing.discard(id(function))


def is_simple_object(x: Any) -> bool:
    """Whether it is no more than its attributes."""
    is_plain = type(x).__new__ is object.__new__ and not hasattr(x.__class__, "__del__") and not is_ours(type(x))
    return type(x) is types.SimpleNamespace or (is_plain and purity.is_seen_into(x) and not is_a(x, Watched))


def leaves_within(outside: Outside, x: Any) -> list[Any]:
    """`leaves`, but a container from outside counts as one."""
    pairs = None if is_a(x, Proxy) or (x in outside and not is_a(x, tuple)) else trees.children(x)
    return (
        leaves(x)
        if type(x) is slice
        else [x]
        if pairs is None
        else [y for _, item in pairs for y in leaves_within(outside, item)]
    )

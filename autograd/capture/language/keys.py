"""The keys of dicts, sets and lists, and the places that they name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.language.traced_numbers import is_traced_number
from tapegrad.autograd.capture.state.places import Place
from tapegrad.autograd.capture.values import ATOMS, Late, is_a
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.trace import StandIn

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def as_key(interpreter: Interpreter, x: Any) -> Any:
    """The real object that a stand-in stands for, for a dict or a set. From here on the trace holds only for that."""
    if type(x) is Late and not x.variable:
        x = interpreter.early.needed(x)
    if type(x) is tuple:
        return tuple([as_key(interpreter, item) for item in x])
    if type(x) is StandIn:
        interpreter.trace.adopt(x.source.original)
        return interpreter.outside.note(x.source.original, x.source.path)
    if is_traced_number(x) or (type(x) is Plain and not x.shape):
        return x._tensor.item()
    return x._pin() if is_a(x, Live) else x


def place_of_item(interpreter: Interpreter, holder: Any, key: Any) -> Place:
    if is_a(holder, list) and holder not in interpreter.outside and -len(holder) <= key < 0:
        key += len(holder)
    return Place(
        holder,
        key,
        f"{interpreter.outside.path(holder)}[{key!r}]"
        if is_a(key, ATOMS)
        else f"{interpreter.outside.path(holder)}[...]",
    )

"""Subscripts, `len` and `in`, for any kind of object."""

from __future__ import annotations

import collections
import operator
import types
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow import runs, selections
from tapegrad.autograd.capture.flow.forms import Species, as_leaf
from tapegrad.autograd.capture.flow.list_buffers import write_to_table
from tapegrad.autograd.capture.flow.moving_slices import narrowed
from tapegrad.autograd.capture.flow.selections import Selected
from tapegrad.autograd.capture.language import attributes
from tapegrad.autograd.capture.language.container_methods import call_method
from tapegrad.autograd.capture.language.dicts import lookup, of_dict, put_in_dict
from tapegrad.autograd.capture.language.keys import as_key, place_of_item
from tapegrad.autograd.capture.language.lists import count_appended, last_of_outside, of_sequence, row_of, so_far
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a, is_labelled, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_foreign
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def _as_index(interpreter: Interpreter, key: Any) -> Any:
    """An index for a tensor. A number that differs from call to call is an input, but for the bounds of a slice."""
    if type(key) is tuple:
        return tuple([_as_index(interpreter, x) for x in key])
    if type(key) is slice:
        if interpreter.loop_sites and any(is_traced(x) for x in leaves(key)):
            raise TraceError("a slice in it changes its length")
        return slice(*(interpreter.prepared(interpreter.trace.sizes.of_int(x), False) for x in leaves(key)))
    return (
        as_number(key)
        if type(key) is Live and type(key._value) is not float
        else interpreter.prepared(key, True, keeps_numbers=True)
    )


def get(interpreter: Interpreter, holder: Any, key: Any) -> Any:
    outside, effects = interpreter.outside, interpreter.effects
    if method := attributes.own_method(interpreter, holder, "__getitem__"):
        return interpreter.call(method, key)
    if is_a(holder, list) and holder in outside and type(key) is int and key == -1:
        return last_of_outside(interpreter, holder)
    if is_a(holder, type) and type(getattr(holder, "__class_getitem__", None)) is types.MethodType:
        function = attributes.lookup(interpreter, holder.__mro__, "__class_getitem__").__func__
        if not is_foreign(function):
            return interpreter.call(function, holder, key)
    if sparse_operands.is_any_sparse(holder):
        return sparse_operands.operate(interpreter, operator.getitem, (holder, key))
    if type(holder) is Late or id(holder) in effects.changers:
        return effects.lazily(operator.getitem, holder, key)
    if is_a(holder, dict):
        return of_dict(interpreter, holder, key)
    is_key_traced = any(is_traced(x) or is_a(x, Live) for x in leaves(key))
    if type(holder) is np.ndarray and is_key_traced:
        holder, key = interpreter.arrays.viewable(holder), _without_tensors(key)
    if type(holder) is Data and is_traced(key) and holder._kind is list:
        return row_of(holder.as_tensor(), Species.NUMBER if len(holder._shape) == 1 else Species.ARRAY, key)
    if is_a(holder, (Tensor, Plain)) and type(key) is tuple and any(type(x) is Selected for x in key):
        return selections.call(interpreter, lambda x, *index: x[index], (holder, *_as_index(interpreter, key)), {})
    if is_a(holder, (Tensor, Plain)) and is_key_traced:
        if (rows := selections.select(interpreter, holder, key)) is not NotImplemented:
            return rows
        holder, key = narrowed(interpreter, holder, key)
    if is_a(holder, (Tensor, Plain, Selected)):
        return interpreter.call_core(operator.getitem, (holder, _as_index(interpreter, key)), {}, is_prepared=True)
    if is_a(holder, Proxy):
        return holder[key]
    if is_a(holder, (list, tuple)):
        return of_sequence(interpreter, holder, key)
    if (
        is_a(holder, (*ATOMS, *purity.CONTAINERS, np.ndarray, type))
        or is_labelled(holder)
        or (holder not in outside and purity.is_pure(type(holder)))
    ):
        return interpreter.call_pure(operator.getitem, (holder, key), {})
    return interpreter.call_opaque(operator.getitem, holder, key)


def _without_tensors(key: Any) -> Any:
    """NumPy takes a tensor in an index for an array, so its result is a plain one."""
    return (
        tuple(map(_without_tensors, key))
        if type(key) is tuple
        else Plain(key._off_tape())
        if is_a(key, Tensor)
        else key
    )


def put(interpreter: Interpreter, holder: Any, key: Any, value: Any) -> None:
    """With MISSING it deletes."""
    function, given = (operator.delitem, (key,)) if value is MISSING else (operator.setitem, (key, value))
    attributes.share_if_list(interpreter, holder)
    if is_a(holder, list):
        interpreter.note_read(holder)
    if method := attributes.own_method(interpreter, holder, f"__{function.__name__}__"):
        interpreter.call(method, *given)
    elif is_a(holder, (Tensor, Plain)) and type(value) is Selected:
        selections.write(interpreter, holder, key, value)
    elif is_a(holder, (Tensor, Proxy)):
        holder, key = narrowed(interpreter, holder, key) if is_a(holder, (Tensor, Plain)) else (holder, key)
        arguments = holder, _as_index(interpreter, key), *[interpreter.prepared(value, True)] * (value is not MISSING)
        interpreter.call_core(function, arguments, {}, is_prepared=True)
    elif is_a(holder, np.ndarray):
        given = tuple([interpreter.prepared(x, False, keeps_numbers=True) for x in given])
        interpreter.arrays.before_write(holder, any(is_traced(x) or is_a(x, Live) for x in leaves(given)))
        function(holder, *given)
    elif is_a(holder, dict) and id(holder) not in interpreter.effects.changers:
        put_in_dict(interpreter, holder, key, value)
    elif (
        is_a(holder, list)
        and type(key) is not slice
        and value is not MISSING
        and id(holder) not in interpreter.effects.changers
    ):
        if write_to_table(interpreter, holder, key, value):
            return
        runs.expand(holder)
        index = operator.index(key)
        if holder in interpreter.outside:
            interpreter.outside.guard_length(holder)
        interpreter.outside.store(place_of_item(interpreter, holder, range(len(holder))[index]), value)
    elif is_a(holder, purity.CONTAINERS):
        call_method(interpreter, getattr(holder, f"__{function.__name__}__"), given, {})
    elif is_labelled(holder) and holder not in interpreter.outside and not interpreter.outside.regions:
        function(holder, *[interpreter.prepared(x, False) for x in given])
    else:
        interpreter.call_opaque(function, holder, *given)


def length(interpreter: Interpreter, x: Any) -> Any:
    outside = interpreter.outside
    if method := attributes.own_method(interpreter, x, "__len__"):
        return interpreter.call(method)
    if type(x) is Selected or (is_a(x, (Tensor, Plain)) and x.shape):
        return x.shape[0]
    if type(x) is Data:
        return x._shape[0]
    if is_a(x, purity.VIEWS):
        return len(interpreter.contents(x))
    if is_a(x, (list, dict)):
        interpreter.aliases.note_use(x)
    for region in outside.regions:
        region.inspected.add(id(x))
    if type(x) is Late or (more := count_appended(interpreter, x)) is None:
        return interpreter.effects.lazily(len, x)
    if x not in outside or is_a(x, (Tensor, tuple, frozenset)):
        return runs.traced_length(so_far(interpreter, x)) if type(x) is list else len(x)
    interpreter.note_read(x)
    if is_a(x, np.ndarray):
        outside.guard_layout(x)
    elif is_a(x, dict) and outside.has_stores(x):
        outside.guard_keys(x)
    elif is_a(x, purity.CONTAINERS) or is_labelled(x):
        return outside.length(x, is_growing=bool(more)) + more
    else:
        return interpreter.call_opaque(len, x)
    return len(x)


def contains(interpreter: Interpreter, holder: Any, x: Any) -> Any:
    if method := attributes.own_method(interpreter, holder, "__contains__"):
        return interpreter.call(method, x)
    if is_a(holder, dict) and id(holder) not in interpreter.effects.changers:
        return lookup(interpreter, holder, x) is not MISSING
    if attributes.own_method(interpreter, holder, "__iter__"):
        holder = list(interpreter.iterate(holder))
    if is_a(holder, (set, frozenset)) and not is_a(x, Live):
        x = as_key(interpreter, x)
    if is_a(holder, (*ATOMS, *purity.CONTAINERS, tuple, frozenset, np.ndarray, Tensor, Proxy, Iterator, Late)):
        if (
            type(holder) in (list, tuple)
            and (is_a(x, Tensor) or not as_leaf(x))
            and not is_a(x, (*ATOMS, Late, tuple, list))
        ):
            return any(
                interpreter.is_same(item, x) or interpreter.decide(interpreter.equals(item, x))
                for item in interpreter.contents(holder)
            )
        return interpreter.call_pure(operator.contains, (holder, x), {})
    return interpreter.call_opaque(operator.contains, holder, x)


def pairs(interpreter: Interpreter, mapping: Any) -> Iterable[tuple[Any, Any]]:
    if type(mapping) in (dict, collections.OrderedDict, collections.defaultdict):
        return interpreter.contents(mapping).items()
    keys = interpreter.iterate(interpreter.call(attributes.get(interpreter, mapping, "keys")))
    return [(key, get(interpreter, mapping, key)) for key in keys]

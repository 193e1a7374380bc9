"""Subscripts, lengths and the methods of containers."""

from __future__ import annotations

import collections
import operator
import types
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture import attributes, purity, runs, selections
from tapegrad.autograd.capture.forms import Species, as_leaf
from tapegrad.autograd.capture.growing import ask_for_buffer, write_to_table
from tapegrad.autograd.capture.moving_slices import narrowed
from tapegrad.autograd.capture.places import Place
from tapegrad.autograd.capture.selections import Selected
from tapegrad.autograd.capture.traced_numbers import as_number, is_traced_number
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a, is_labelled, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_foreign
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.autograd.jit.trace import StandIn
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def as_key(interpreter: Interpreter, x: Any) -> Any:
    """The real object that a stand-in stands for, for a dict or a set. From here on the trace holds only for that."""
    if type(x) is Late and not x.variable:
        x = interpreter.effects.needed(x)
    if type(x) is tuple:
        return tuple([as_key(interpreter, item) for item in x])
    if type(x) is StandIn:
        interpreter.trace.adopt(x.source.original)
        return interpreter.outside.note(x.source.original, x.source.path)
    if is_traced_number(x) or (type(x) is Plain and not x.shape):
        return x._tensor.item()
    return x._pin() if is_a(x, Live) else x


def _place(interpreter: Interpreter, holder: Any, key: Any) -> Place:
    if is_a(holder, list) and holder not in interpreter.outside and -len(holder) <= key < 0:
        key += len(holder)
    return Place(
        holder,
        key,
        f"{interpreter.outside.path(holder)}[{key!r}]"
        if is_a(key, ATOMS)
        else f"{interpreter.outside.path(holder)}[...]",
    )


def _as_index(interpreter: Interpreter, key: Any) -> Any:
    """An index for a tensor. A number that differs from call to call is an input, but for the bounds of a slice."""
    if type(key) is tuple:
        return tuple([_as_index(interpreter, x) for x in key])
    if type(key) is slice:
        if interpreter.loop_sites and any(is_traced(x) for x in leaves(key)):
            raise TraceError("a slice in it changes its length")
        return slice(*(interpreter.prepared(x, False) for x in leaves(key)))
    return (
        as_number(key)
        if is_a(key, Live) and type(key._value) is not float
        else interpreter.prepared(key, True, keeps_numbers=True)
    )


def get(interpreter: Interpreter, holder: Any, key: Any) -> Any:
    outside, effects = interpreter.outside, interpreter.effects
    if method := attributes.own_method(interpreter, holder, "__getitem__"):
        return interpreter.call(method, key)
    if is_a(holder, list) and holder in outside and type(key) is int and key == -1:
        return _last_of_outside(interpreter, holder)
    if is_a(holder, type) and type(getattr(holder, "__class_getitem__", None)) is types.MethodType:
        if not is_foreign(function := attributes.lookup(interpreter, holder.__mro__, "__class_getitem__").__func__):
            return interpreter.call(function, holder, key)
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


def _last_of_outside(interpreter: Interpreter, items: list[Any]) -> Any:
    """`items[-1]`, for a list from outside, which the function may have appended to."""
    effects, growth = interpreter.effects, interpreter.growths.get(id(items))
    if growth is None:
        interpreter.note_read(items)

    def before_loop() -> Any:
        if id(items) not in effects.changers:
            value = interpreter.outside.load(_place(interpreter, items, -1))
            if value is MISSING:
                raise interpreter.raising(IndexError("list index out of range"))
            return value
        if _appended(interpreter, items):
            return effects.changers[id(items)][-1].args[0]
        return effects.lazily(operator.getitem, items, -1)

    if growth is None:
        return before_loop()
    run = growth.so_far()
    return interpreter.choose(as_number(run.count > 0), lambda: run.of_pass(run.count - 1)[0], before_loop)


def _without_tensors(key: Any) -> Any:
    """NumPy takes a tensor in an index for an array, so its result is a plain one."""
    return (
        tuple(map(_without_tensors, key))
        if type(key) is tuple
        else Plain(key._off_tape())
        if is_a(key, Tensor)
        else key
    )


def row_of(table: Tensor, species: Species, position: Any) -> Any:
    row = table[position]
    return (
        as_number(row)
        if species is Species.NUMBER
        else row.copy()
        if species is Species.TENSOR
        else Plain(row._off_tape())
    )


def of_dict(interpreter: Interpreter, holder: dict[Any, Any], key: Any) -> Any:
    value = lookup(interpreter, holder, key)
    if value is not MISSING:
        return value
    if isinstance(holder, collections.defaultdict) and holder.default_factory:
        value = interpreter.call(interpreter.outside.note(holder.default_factory, "default_factory"))
        put_in_dict(interpreter, holder, key, value)
        return value
    if hasattr(type(holder), "__missing__") and not is_a(holder, collections.defaultdict):
        return interpreter.call(attributes.special(interpreter, holder, "__missing__"), key)
    raise KeyError(as_key(interpreter, key))


def lookup(interpreter: Interpreter, holder: dict[Any, Any], key: Any) -> Any:
    """A dict's item, or MISSING."""
    if is_a(key, Live) and holder in interpreter.outside and all(is_a(x, ATOMS) for x in dict.values(holder)):
        if not interpreter.outside.has_stores(holder):  # a table by step number, say
            if not interpreter.decide(interpreter.effects.lazily(dict.__contains__, holder, key)):
                return MISSING
            return interpreter.effects.needed(interpreter.effects.lazily(dict.get, holder, key))
    return interpreter.outside.load(_place(interpreter, holder, as_key(interpreter, key)))


def of_sequence(interpreter: Interpreter, holder: Any, key: Any) -> Any:
    outside = interpreter.outside
    key = interpreter.effects.needed(key) if type(key) is Late else key
    is_last = type(key) is int and key == -1
    if holder not in outside and type(key) is not slice:
        now = _so_far(interpreter, holder)
        if now and type(now[-1]) is runs.Run and now[-1].is_open:
            if now is holder:
                interpreter.note_read(holder)
            return _of_open(interpreter, now, key)
    if not is_last or holder in outside:
        interpreter.note_read(holder)
    if is_traced(key) and not key.shape and len(holder) > 0 and not interpreter.handlers:
        if all(type(x) in (int, float) for x in holder) and len(set(map(type, holder))) == 1:
            return row_of(as_tensor(interpreter.prepared(holder, True)), Species.NUMBER, key)
        if (item := _by_traced_index(interpreter, holder, key)) is not MISSING:
            return item
        if outside.regions:
            raise TraceError("it indexes a list of unlike things by a value that the program computes")
    if is_a(key, Live) and holder in outside and all(is_a(x, ATOMS) for x in holder):
        return interpreter.effects.needed(interpreter.effects.lazily(operator.getitem, holder, key))
    if type(key) is slice:
        if holder in outside and is_a(holder, list) and interpreter.is_growing(holder):
            return interpreter.effects.lazily(operator.getitem, holder, key)
        part = runs.sliced(holder, key) if runs.has_runs(holder) else None
        return outside.born(interpreter.contents(holder)[key] if part is None else part)
    index = operator.index(key)
    if is_a(holder, tuple):
        return tuple.__getitem__(holder, index)
    if outside.regions and index == -1 and holder and type(holder[-1]) is runs.Run and not holder[-1].is_written:
        if appended := next((x.appends[id(holder)][1] for x in outside.regions[::-1] if id(holder) in x.appends), None):
            return appended[-1]
        holder[-1:] = holder[-1].with_last_apart()  # for a loop to carry
    if runs.has_runs(holder[: index + 1] if index >= 0 else holder[index:]):
        return runs.item_at(holder, index)
    value = outside.load(_place(interpreter, holder, index))
    if value is MISSING:
        raise IndexError("list index out of range")
    return value


def _so_far(interpreter: Interpreter, items: Any) -> Any:
    """A list, with what the loop that is being traced has added to its buffer."""
    growth = interpreter.growths.get(id(items))
    return items if growth is None else [*items, growth.so_far()]


def _by_traced_index(interpreter: Interpreter, items: Any, index: Any) -> Any:
    """An item of a list of arrays or numbers, as a row of their stack. MISSING if they cannot be stacked."""
    site, aliases = next(iter(interpreter.loop_sites), None), interpreter.aliases
    run = next((x for x in items if type(x) is runs.Run), None)
    if run is None:
        items = interpreter.contents(items)
        if site is None or site in interpreter.lessons.plain or len({x and x.dtype for x in map(as_leaf, items)}) > 1:
            return MISSING
    if (table := runs.stacked(items, interpreter.arrays.traced)) is None:
        return MISSING
    row, sources, site = row_of(*table, index), list(map(aliases.memory, items)), site if run is None else run.site
    aliases.link([aliases.memory(row)] * len(sources), sources, site, aliases.now(), [False] * len(sources))
    return row if run is None else run.as_item(row)


def _of_open(interpreter: Interpreter, items: list[Any], index: Any) -> Any:
    """An item of a list that ends with an open run."""
    *before, run = items
    before, skipped = interpreter.outside.born(before), as_number(runs.traced_length(before))._tensor
    index = as_number(index)._tensor
    place = np.where(index < 0, index + run.count, index - skipped)  # among the run's items

    def fail() -> Any:
        raise interpreter.raising(IndexError("list index out of range"))

    def in_run() -> Any:
        return interpreter.choose(as_number(place < run.count), lambda: run.of_pass(place)[0], fail)

    def earlier() -> Any:
        def found() -> Any:
            is_one = len(before) == 1 and type(before[0]) is not runs.Run
            return of_sequence(interpreter, before, 0 if is_one else as_number(place))

        return interpreter.choose(as_number(place >= -skipped), found, fail) if before else fail()

    return interpreter.choose(as_number(place >= 0), in_run, earlier)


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
        interpreter.outside.store(_place(interpreter, holder, range(len(holder))[index]), value)
    elif is_a(holder, purity.CONTAINERS):
        call_method(interpreter, getattr(holder, f"__{function.__name__}__"), given, {})
    elif is_labelled(holder) and holder not in interpreter.outside and not interpreter.outside.regions:
        function(holder, *[interpreter.prepared(x, False) for x in given])
    else:
        interpreter.call_opaque(function, holder, *given)


def put_in_dict(interpreter: Interpreter, holder: dict[Any, Any], key: Any, value: Any) -> None:
    outside = interpreter.outside
    is_late_key = type(key) is Late or is_a(key, Live) or is_traced_number(key)
    if is_late_key and holder in outside and not outside.has_stores(holder):  # a log by step number, say
        interpreter.effects.call(
            getattr(holder, "__delitem__" if value is MISSING else "__setitem__"),
            (key, value)[: 1 + (value is not MISSING)],
            {},
            keeps=True,
        )
        return
    place = _place(interpreter, holder, as_key(interpreter, key))
    if value is MISSING and outside.load(place) is MISSING:
        raise KeyError(key)
    if value is MISSING and outside.regions and not outside.is_own(holder):
        raise TraceError("it deletes an item of a dict")
    outside.store(place, value)


def append(interpreter: Interpreter, holder: list[Any], value: Any) -> None:
    """`value` may be a `Run` of items."""
    outside = interpreter.outside
    interpreter.aliases.note_use(holder, is_write=True)
    runs.check_not_written(list.__getitem__(holder, slice(1)))
    if (growth := interpreter.growths.get(id(holder))) is not None:
        if type(value) is runs.Run:
            raise TraceError("it appends to a list in several ways")
        growth.append(value)
    elif outside.regions and not outside.is_own(holder):
        if not outside.regions[-1].is_loop or type(value) is runs.Run:
            is_run = type(value) is runs.Run
            raise ask_for_buffer(interpreter, holder, value, 1 if not is_run else None if value.is_open else len(value))
        outside.regions[-1].appends.setdefault(id(holder), (holder, []))[1].append(value)
        if holder and holder not in outside and type(holder[-1]) is not runs.Run:
            outside.store(_place(interpreter, holder, -1), value)
    elif holder in outside:
        is_run, interpreter.statement = type(value) is runs.Run, interpreter.site
        interpreter.effects.call(
            holder.extend if is_run else holder.append, ([value] if is_run else value,), {}, keeps=True
        )
    else:
        list.append(holder, value)


def _appended(interpreter: Interpreter, holder: Any) -> int | None:
    """How many items the trace has appended to a list from outside, if that is all that it has done to it."""
    changers = interpreter.effects.changers.get(id(holder), [])
    is_simple = all(getattr(x.function, "__name__", "") == "append" for x in changers) and (
        not changers or is_a(holder, list)
    )
    return len(changers) if is_simple else None


def length(interpreter: Interpreter, x: Any) -> Any:
    outside = interpreter.outside
    if method := attributes.own_method(interpreter, x, "__len__"):
        return interpreter.call(method)
    if type(x) is Selected:
        return x.shape[0]
    if is_a(x, purity.VIEWS):
        return len(interpreter.contents(x))
    if is_a(x, (list, dict)):
        interpreter.aliases.note_use(x)
    for region in outside.regions:
        region.inspected.add(id(x))
    if type(x) is Late or (more := _appended(interpreter, x)) is None:
        return interpreter.effects.lazily(len, x)
    if x not in outside or is_a(x, (Tensor, tuple, frozenset)):
        return runs.traced_length(_so_far(interpreter, x)) if type(x) is list else len(x)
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


def call_method(interpreter: Interpreter, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A built-in method of a list, a dict, a set or the like."""
    holder, name, outside, effects = method.__self__, method.__name__, interpreter.outside, interpreter.effects
    interpreter.aliases.note_use(holder, is_write=name in purity.CHANGING_METHODS)
    if is_a(holder, dict) and id(holder) not in effects.changers:
        if (result := _dict_method(interpreter, holder, name, *args, **kwargs)) is not NotImplemented:
            return result
    if name == "append" and is_a(holder, list) and len(args) == 1:
        return append(interpreter, holder, args[0])
    if name == "__getitem__" and is_a(holder, list):
        return of_sequence(interpreter, holder, *args)
    if name in ("extend", "extendleft", "update", "__iadd__") and len(args) == 1 and type(args[0]) is not Late:
        args = (dict(pairs(interpreter, args[0])) if is_a(args[0], dict) else list(interpreter.iterate(args[0])),)
    if name in ("extend", "__iadd__") and is_a(holder, list) and outside.regions and type(args[0]) is list:
        for item in args[0]:
            append(interpreter, holder, item)
        return holder if name == "__iadd__" else None
    interpreter.note_read(holder)
    if name not in purity.CHANGING_METHODS:
        if id(holder) in effects.changers:
            return effects.lazily(method, *args, **kwargs)
        if name in ("index", "count"):
            return interpreter.call_pure(getattr(interpreter.prepared(holder, False), name), args, kwargs)
        copy = interpreter.contents(holder)
        args = tuple([interpreter.contents(x) if is_a(x, purity.CONTAINERS) else x for x in args])
        return outside.born((method if copy is holder else getattr(copy, name))(*args, **kwargs))
    if holder in outside:
        has_result = name.startswith(("pop", "setdefault"))
        interpreter.statement = interpreter.statement if has_result else interpreter.site
        result = effects.call(method, args, kwargs, keeps=True)
        return result if has_result else holder if name.startswith("__i") and name != "__init__" else None
    if outside.regions and not outside.is_own(holder):
        raise TraceError(f"it changes a {type(holder).__name__} with `{name}`")
    if type(holder) is list:
        runs.expand(holder)
    if name == "sort" and is_a(holder, list):
        return list.__setitem__(
            holder, slice(None), list(interpreter.iterate(interpreter.call(sorted, holder, **kwargs)))
        )
    if is_a(holder, set):
        args = tuple([as_key(interpreter, x) for x in args])
    return method(*args, **{key: interpreter.follow(x) if callable(x) else x for key, x in kwargs.items()})


def _dict_method(interpreter: Interpreter, holder: dict[Any, Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in ("keys", "values", "items"):
        return getattr(collections.OrderedDict if is_a(holder, collections.OrderedDict) else dict, name)(holder)
    if name in ("get", "setdefault", "pop") and args:
        key, default = args[0], args[1] if len(args) > 1 else None
        value = lookup(interpreter, holder, key)
        if (name == "setdefault" and value is MISSING) or (name == "pop" and (value is not MISSING or len(args) == 1)):
            put_in_dict(interpreter, holder, key, default if name == "setdefault" else MISSING)
        return default if value is MISSING else value
    if name in ("update", "__ior__"):
        for source in (*args, kwargs):
            is_mapping = hasattr(source, "keys")
            for key, value in pairs(interpreter, source) if is_mapping else list(interpreter.iterate(source)):
                put_in_dict(interpreter, holder, key, value)
        return holder if name == "__ior__" else None
    if name == "clear":
        for key in list(interpreter.contents(holder)):
            put_in_dict(interpreter, holder, key, MISSING)
        return None
    if name in ("__setitem__", "__delitem__"):
        return put_in_dict(interpreter, holder, *(*args, MISSING)[:2])
    if name == "__getitem__":
        return of_dict(interpreter, holder, *args)
    return lookup(interpreter, holder, *args) is not MISSING if name == "__contains__" else NotImplemented

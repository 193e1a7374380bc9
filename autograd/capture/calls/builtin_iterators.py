"""The built-in functions that go through the items of something."""

from __future__ import annotations

import ast
import bisect
import collections
import functools
import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls.handler_table import Handlers
from tapegrad.autograd.capture.flow import rows, runs
from tapegrad.autograd.capture.flow.branching import choose
from tapegrad.autograd.capture.flow.forms import Species, as_leaf
from tapegrad.autograd.capture.language import attributes, brackets, operations, traced_numbers
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.language.lists import row_of
from tapegrad.autograd.capture.values import Late, is_a, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


HANDLERS = Handlers()


@HANDLERS.add(iter)
def _iter(interpreter: Interpreter, x: Any, *sentinel: Any) -> Any:
    site = interpreter.site
    if site in interpreter.lessons.plain and (x in interpreter.outside or type(x) is Late):  # it outlives the call
        return interpreter.call_opaque(iter, x, *sentinel)
    iterator = iter(interpreter.follow(x), *sentinel) if sentinel else interpreter.iterate(x)
    interpreter.iterators[id(iterator)] = site
    return interpreter.outside.born(iterator)


@HANDLERS.add(next)
def _next(interpreter: Interpreter, iterator: Any, *default: Any) -> Any:
    if method := attributes.own_method(interpreter, iterator, "__next__"):
        try:
            return interpreter.call(method)
        except StopIteration:
            if default:
                return default[0]
            raise
    if type(iterator) is Late or iterator in interpreter.outside:
        return interpreter.call_opaque(next, iterator, *default)
    return next(interpreter.iterate(iterator), *default) if isinstance(iterator, Iterator) else next(iterator)


@HANDLERS.add(reversed)
def _reversed(interpreter: Interpreter, x: Any) -> Any:
    if method := attributes.own_method(interpreter, x, "__reversed__"):
        return interpreter.call(method)
    found = rows.backwards(interpreter, x)
    return interpreter.outside.born(reversed(list(interpreter.iterate(x)))) if found is NotImplemented else found


@HANDLERS.add(range)
def _range(interpreter: Interpreter, *bounds: Any) -> range:
    return range(*[interpreter.prepared(x, False) for x in bounds])


@HANDLERS.for_each(set, frozenset)
def _set(kind: type, interpreter: Interpreter, source: Any = ()) -> Any:
    return interpreter.outside.born(kind([as_key(interpreter, x) for x in interpreter.iterate(source)]))


def is_read_late(interpreter: Interpreter, x: Any) -> bool:
    """Whether it is a container whose items are best read after the program, as a log that keeps growing is."""
    return type(x) is Late or id(x) in interpreter.effects.changers or (is_a(x, list) and interpreter.is_growing(x))


@HANDLERS.add(sum)
def _sum(interpreter: Interpreter, source: Any, start: Any = 0) -> Any:
    if is_read_late(interpreter, source):
        return NotImplemented
    interpreter.note_read(source)
    found = runs.stacked(source, interpreter.arrays.traced, may_be_open=True) if runs.has_runs(source) else None
    if found is not None:  # the rows to spare are zeros
        total = found[0].sum(0)
        source = [
            traced_numbers.as_number(total)
            if found[1] is Species.NUMBER
            else total
            if found[1] is Species.TENSOR
            else Plain(total)
        ]
    terms = list(interpreter.iterate(source))
    if all(type(x) in (int, float) for x in terms) and type(start) in (int, float):
        return sum(terms, start)  # which is more exact than adding them one by one
    return functools.reduce(lambda a, b: operations.binary(interpreter, ast.Add, a, b), terms, start)


@HANDLERS.for_each(min, max)
def _extreme(function: Any, interpreter: Interpreter, *args: Any, key: Any = None, **default: Any) -> Any:
    if len(args) == 1 and is_read_late(interpreter, args[0]):
        return NotImplemented
    interpreter.note_read(args[0])
    if len(args) == 1 and not key and (runs.has_runs(args[0]) or is_a(args[0], (Tensor, Plain))):
        found = runs.stacked(args[0], interpreter.arrays.traced) if type(args[0]) is list else (args[0], Species.TENSOR)
        if found is not None and found[0].ndim == 1 and len(found[0]) > 8:
            values = found[0]
            place = getattr(
                np.where(values != values, values[0], values), f"arg{function.__name__}"
            )()  # Python skips a NaN
            return row_of(values, found[1], place)
    candidates = list(interpreter.iterate(args[0]) if len(args) == 1 else args)
    if not candidates or (not key and not any(is_traced(x) or type(x) is Late for x in candidates)):
        return (
            interpreter.call_pure(function, (candidates,), default)
            if all(map(as_leaf, candidates))
            else function(interpreter.prepared(candidates, False), **default)
        )
    best, *others = [(x, interpreter.call(key, x) if key else x) for x in candidates]
    for pair in others:
        is_better = operations.compare(interpreter, ast.Lt if function is min else ast.Gt, pair[1], best[1])
        best = choose(interpreter, is_better, lambda: pair, lambda: best)  # noqa: B023
    return best[0]


@HANDLERS.for_each(any, all)
def _any_or_all(function: Any, interpreter: Interpreter, source: Any) -> Any:
    if is_read_late(interpreter, source):
        return NotImplemented
    if is_a(source, (Tensor, Plain)) and source.ndim == 1:
        return operations.truth(interpreter, getattr(source, function.__name__)())
    deciding, result = function is any, function is all
    for x in interpreter.iterate(source):
        flag = operations.truth(interpreter, x)
        flag = interpreter.decide(flag) if isinstance(source, Iterator) else flag  # whose next step may have effects
        if flag is deciding:
            return deciding
        if type(flag) is not bool:
            result = (
                flag
                if type(result) is bool
                else operations.binary(interpreter, ast.BitOr if deciding else ast.BitAnd, result, flag)
            )
    return result


@HANDLERS.add(sorted)
def _sorted(interpreter: Interpreter, source: Any, *, key: Any = None, reverse: Any = False) -> Any:
    if is_read_late(interpreter, source):
        return NotImplemented
    found = list(interpreter.iterate(source))
    kinds = {leaf and (leaf.shape, leaf.dtype) for leaf in map(as_leaf, found)}
    if key is None and any(map(is_traced, found)) and len(kinds) == 1 and None not in kinds:
        table = runs.stacked(found, interpreter.arrays.traced)
        if table is not None and table[0].ndim == 1:
            ordered: Any = np.sort(table[0])[:: -1 if interpreter.decide(reverse) else 1]
            return interpreter.outside.born([row_of(ordered, table[1], i) for i in range(len(found))])
    keys = interpreter.prepared([interpreter.call(key, x) for x in found] if key else found, False, keeps_numbers=True)
    order = sorted(range(len(found)), key=keys.__getitem__, reverse=interpreter.decide(reverse))
    return interpreter.outside.born([found[i] for i in order])


@HANDLERS.add(collections._count_elements)  # type: ignore[attr-defined]
def _count(interpreter: Interpreter, counts: Any, source: Any) -> None:
    """`Counter.update`."""
    for x in interpreter.iterate(source):
        before = interpreter.call(attributes.get(interpreter, counts, "get"), x, 0)
        brackets.put(interpreter, counts, x, operations.binary(interpreter, ast.Add, before, 1))


@HANDLERS.for_each(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
@HANDLERS.for_each(bisect.insort_left, bisect.insort_right)
def _keep_in_order(function: Any, interpreter: Interpreter, items: Any, *args: Any, **kwargs: Any) -> Any:
    outside = interpreter.outside
    if type(items) is not list or items in outside or kwargs:
        return NotImplemented
    if outside.regions:
        raise TraceError(f"it changes a list with `{function.__name__}`")
    interpreter.prepared((items, args), False, keeps_numbers=True)  # for the guards on what their `<` reads
    return function(items, *args)

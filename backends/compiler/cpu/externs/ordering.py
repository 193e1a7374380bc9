"""A stable argsort of one line, which puts NaN last.

Each element gets a key, an integer that is in the same order. A short line counts the keys that come before each. A
long one goes to NumPy's vectorised sort, which is not stable and moves values only. So it sorts words that have the
leading bits of a key and then its position. Words whose keys differ only in the other bits are sorted again by those.
"""

from __future__ import annotations

import numpy as np

from tapegrad.backends.arrays.cpython import sort_function
from tapegrad.backends.arrays.dtypes import BOOL, INT64, UINT64
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import WIDTH, count_up, in_blocks
from tapegrad.backends.compiler.cpu.llvm_text import INT32, Address, Function, Index, Value
from tapegrad.backends.compiler.cpu.sizes import smaller

_LONGEST_COUNTED = 16
_LARGEST = np.iinfo(INT64).max


def _key(x: Value) -> Value:
    """The two zeros get one key, and so does every NaN."""
    if x.dtype.kind != "f":
        return x.view(INT64) ^ ~_LARGEST if x.dtype == UINT64 else x.astype(INT64)
    magnitude = abs(x).view(np.dtype(f"i{x.dtype.itemsize}"))
    return x.ne(x).select(np.iinfo(magnitude.dtype).max, (x < 0).select(-magnitude, magnitude)).astype(INT64)


def _positions(function: Function, lanes: int) -> Value:
    return function.vector(range(lanes), INT64) if lanes > 1 else function.constant(0, INT64)


def emit_argsort(function: Function, x: Item, order: Item) -> None:
    """A line has at least two elements, and fewer than 2**31."""
    (_by_counting if x.shape[0] <= _LONGEST_COUNTED else _by_sorting_words)(function, x, order)


def _by_counting(function: Function, x: Item, order: Item) -> None:
    (n,) = x.shape
    keys, positions = _key(x.load(0, lanes=n)), _positions(function, n)

    def count(i: Index, ranks: Value) -> list[Value]:
        key = keys.shuffle([i]) if isinstance(i, int) else _key(x.load(i))
        return [ranks + ((keys > key) | (keys.eq(key) & (positions > i))).astype(INT64)]

    (ranks,) = count_up(function, n, count, [function.constant(0, INT64, n)])
    for i in range(n):
        order.start[ranks.shuffle([i])] = i


def _key_range(function: Function, x: Item) -> tuple[Value, Value]:
    """The least key and the greatest. The last vector may overlap the one before."""
    (n,) = x.shape

    def widen(block: Index, low: Value, high: Value) -> list[Value]:
        keys = _key(x.load(smaller(block * WIDTH, n - WIDTH), lanes=WIDTH))
        return [low.intrinsic("smin", keys), high.intrinsic("smax", keys)]

    first = _key(x.load(0)).splat(WIDTH)
    extremes = zip(("smin", "smax"), function.loop(-(-n // WIDTH), widen, [first, first]))
    low, high = (function.intrinsic(f"vector.reduce.{name}.v{WIDTH}i64", [keys], INT64) for name, keys in extremes)
    return low, high


def _by_sorting_words(function: Function, x: Item, order: Item) -> None:
    (n,), words = x.shape, order.start
    bits = (n - 1).bit_length()  # of a position
    mask = (1 << bits) - 1
    low, high = _key_range(function, x)
    unused = function.intrinsic("ctlz.i64", [(high - low) | 1, function.constant(False, BOOL)], INT64)

    def digits(i: Index, lanes: int = 1) -> Value:
        """Keys without the leading bits that are the same in all, to be compared as unsigned."""
        return (_key(x.load(i, lanes=lanes)) - low) << unused

    def sort(start: Index, count: Index) -> None:
        function.call(function.constant(Address(sort_function(UINT64)), INT64), [words + start, count, 0], INT32)

    def pack(i: Index, lanes: int) -> None:
        order.store((digits(i, lanes) & ~mask) | (_positions(function, lanes) + i), i)

    def sort_again(start: Value, count: Value) -> None:
        run = words + start

        def repack(i: Index, previous: Value, is_sorted: Value) -> list[Value]:
            position = run[i] & mask
            run[i] = word = ((digits(position) & mask) << bits) | position
            return [word, is_sorted & (word >= previous)]

        _, is_sorted = function.loop(count, repack, [function.constant(0, INT64), function.constant(True, BOOL)])
        function.branch(~is_sorted, lambda: sort(start, count))

    def find_runs(i: Value, start: Value) -> list[Value]:
        goes_on = ((words[i] ^ words[smaller(i + 1, n - 1)]) & ~mask).eq(0) & (i < n - 1)
        function.branch(~goes_on & (start < i), lambda: sort_again(start, i + 1 - start))
        return [goes_on.select(start, i + 1)]

    in_blocks(function, n, WIDTH, pack)
    sort(0, n)
    function.branch(unused < bits, lambda: function.loop(n, find_runs, [function.constant(0, INT64)]))
    in_blocks(function, n, WIDTH, lambda i, lanes: order.store(order.load(i, lanes=lanes) & mask, i))

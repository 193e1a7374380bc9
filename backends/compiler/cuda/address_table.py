"""The table on the GPU through which kernels find the arrays of one call, and the host's copy of it.

Most slots hold the same weight, gradient or moment on every call. Native code picks out those that do not, so that the
time of a call hardly grows with their number.
"""

from __future__ import annotations

import enum
import weakref
from collections.abc import Sequence

import cupy
import numpy as np

from tapegrad.backends.arrays.cpython import Field, has_one_holder
from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, UINT64, Array
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import address_of, builtin, c_function, has_type, object_address, references
from tapegrad.backends.compiler.ir.kernels import Slot


class _Row(enum.IntEnum):
    """What native code has for each slot."""

    LAST = 0  # the address of a weak reference to the array that is in the table
    IS_WRITTEN = 1
    CELL = 2  # where on the GPU a Python float would go, or 0 if the slot takes none
    CHANGED = 3  # filled in, from the first row on: the slots that Python must look at


_NO_ARRAY = weakref.ref(_Row)


def _find_changes(function: Function, bound: Pointer, items: Pointer) -> Value:
    """Returns how many slots have changed. It puts floats in the table itself. `bound` has the rows and the words."""
    rows, words = (bound[Field.ITEMS + i].pointer(INT64)[Field.DATA].pointer(INT64) for i in range(2))
    count = items[Field.LENGTH]

    def look_at(i: Index, found: Value) -> list[Value]:
        item, row = (items + Field.ITEMS)[i], rows + i * len(_Row)
        fields = item.pointer(INT64)
        is_last = row[_Row.LAST].pointer(INT64)[Field.REFERENT].eq(item) & item.ne(object_address(None))
        is_settled = is_last & (row[_Row.IS_WRITTEN].eq(0) | references(fields).eq(2))  # its tensor, and the tuple
        is_float = has_type(fields, float) & row[_Row.CELL].ne(0)

        def put_float() -> None:
            words[i], words[count + i], row[_Row.LAST] = row[_Row.CELL], fields[Field.VALUE], nobody

        function.branch(is_float, put_float)
        (rows + found * len(_Row))[_Row.CHANGED] = i
        return [found + (~(is_settled | is_float)).astype(INT64)]

    nobody, zero = function.constant(object_address(_NO_ARRAY), INT64), function.constant(0, INT64)
    (found,) = function.branch(count > 0, lambda: function.loop(count, look_at, [zero]), [zero])
    return function.call(c_function(function, "PyLong_FromSsize_t"), [found], INT64)


class AddressTable:
    """`on_gpu` has so many `words`. The host fills the first: an address for each slot, then a cell for each.

    `addresses` is the host's copy. After `bind`, `changed` has the slots that hold another array than before.
    """

    def __init__(self, slots: Sequence[Slot], words: int) -> None:
        self.on_gpu = cupy.empty(words, UINT64)
        self.start, self._slots = self.on_gpu.data.ptr, slots
        self._bytes, self._sent = bytearray(8 * (2 * len(slots) + 1)), b""
        self._words = np.frombuffer(self._bytes, UINT64)
        self.addresses, self._source = memoryview(self._bytes).cast("Q"), int(address_of(self._words))
        self._cells = [self.start + 8 * (len(slots) + i) for i in range(len(slots))]
        self._last: list[weakref.ref[Array]] = [_NO_ARRAY] * len(slots)
        rows = np.zeros((len(slots), len(_Row)), INT64)
        for row, slot, cell in zip(rows, slots, self._cells):
            row[: _Row.CHANGED] = id(_NO_ARRAY), slot.written, cell * (slot == ((), FLOAT64, False))
        self._last_addresses, self._changes = rows[:, _Row.LAST].data, rows[:, _Row.CHANGED].data
        self._count_changes = builtin(_find_changes, (rows, self._words))
        self.changed: list[int] = []

    def bind(self, items: tuple[Array, ...], is_trusted: bool = False) -> list[int]:
        """Returns the slots whose items do not fit. A written item must have one holder, unless it `is_trusted`."""
        assert len(items) == len(self._slots)
        misfits, slots, addresses, last = [], self._slots, self.addresses, self._last
        self.changed = self._changes[: self._count_changes(items)].tolist()
        for i in self.changed:
            shape, dtype, written = slots[i]
            if written and not is_trusted and not has_one_holder(items, i):
                misfits.append(i)
            elif type(item := items[i]) is not cupy.ndarray:
                if not self._bind_number(i, item):
                    misfits.append(i)
            elif (
                item.shape != shape
                or item.dtype != dtype
                or (shape and not item.flags.c_contiguous)
                or (written and item.base is not None)
            ):
                misfits.append(i)
            else:
                reference = weakref.ref(item)
                self._last_addresses[i], addresses[i] = id(reference), item.data.ptr
                last[i] = reference
        return misfits

    def _bind_number(self, i: int, item: Array) -> bool:
        shape, dtype, written = self._slots[i]
        if shape or written or not isinstance(item, (float, np.generic, np.ndarray)):
            return False
        if (number := np.asarray(item)).shape or number.dtype != dtype:
            return False
        self._words[len(self._slots) + i :].view(dtype)[0] = number
        self._last_addresses[i], self.addresses[i] = id(_NO_ARRAY), self._cells[i]
        return True

    def send(self, stream: cupy.cuda.Stream) -> None:
        """Brings the GPU's table up to date. From memory that is not pinned, CUDA takes the bytes at once."""
        if self._bytes != self._sent:
            runtime = cupy.cuda.runtime
            runtime.memcpyAsync(self.start, self._source, len(self._bytes), runtime.memcpyHostToDevice, stream.ptr)
            self._sent = bytes(self._bytes)

"""Sets of the elements that a value may depend on. Each set has a number, so an array of numbers describes an array.

Moving values about then only moves numbers, and only a union needs work. 0 is the empty set, and number i + 1 has just
element i. A large set, such as that of a sum, gets one member that stands for all of its own: a *hub*. So
`x - x.mean()` takes two members for each element, and not the square of their number.
"""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.scipy.sparse.structure import ranges

Numbers = np.ndarray

_LEAST_HUB = 64  # members


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys.sort()
    return keys[np.concatenate([[True], keys[1:] != keys[:-1]])] if len(keys) else keys


def _pairs(groups: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, in order."""
    keys = _distinct(groups.astype(np.int64) << 32 | items)
    return keys >> 32, keys & (2**32 - 1)


class _Lists:
    """Lists of ints, one after another in an array that grows."""

    def __init__(self) -> None:
        self._items, self._starts, self.count = np.empty(256, np.int32), np.zeros(256, np.int64), 0

    @property
    def total(self) -> int:
        return int(self._starts[self.count])

    def extend(self, items: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the numbers of the new lists."""
        first, start = self.count, self.total
        self.count += len(lengths)
        if start + len(items) > len(self._items):
            self._items = np.concatenate([self._items[:start], np.empty(start + 2 * len(items), np.int32)])
        if self.count >= len(self._starts):
            self._starts = np.concatenate([self._starts[: first + 1], np.empty(first + 2 * len(lengths), np.int64)])
        self._items[start : start + len(items)] = items
        self._starts[first + 1 : self.count + 1] = start + lengths.cumsum()
        return np.arange(first, self.count, dtype=np.int32)

    def read(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items of some lists, and their lengths."""
        starts = self._starts[numbers]
        lengths = self._starts[numbers + 1] - starts
        return self._items[ranges(starts, lengths)], lengths


class ElementSets:
    """The sets of so many elements. A member from `count` on is a hub."""

    def __init__(self, count: int) -> None:
        self._count, self._sets, self._hubs = count, _Lists(), _Lists()
        self._sets.extend(np.arange(count), np.minimum(np.arange(count + 1), 1))
        self._known_hubs: dict[bytes, int] = {}

    def unions(self, groups: np.ndarray, numbers: Numbers, count: int) -> Numbers:
        """For each of `count` groups, the union of the sets that are listed for it."""
        result, places = np.zeros(count, np.int32), numbers.nonzero()
        groups, numbers = _pairs(groups[places], numbers[places])
        result[groups] = numbers
        has_several = np.bincount(groups, minlength=count) > 1
        if len(places := has_several[groups].nonzero()[0]):
            members, lengths = self._sets.read(numbers[places])
            groups, members = _pairs(groups[places].repeat(lengths), members)
            result[has_several] = self._new(members, np.bincount(groups, minlength=count)[has_several])
        return result

    def union(self, a: Numbers, b: Numbers) -> Numbers:
        """Element by element, for arrays that broadcast."""
        result, differs = np.asarray(np.maximum(a, b)), (np.minimum(a, b) != 0) & (a != b)
        if differs.any():
            # Many elements may have the same two sets, as those of a row do after a matrix product.
            keys = result[differs].astype(np.int64) << 32 | np.minimum(a, b)[differs]
            keys, places = np.unique(keys, return_inverse=True) if len(keys) > 1 else (keys, 0)
            members, lengths = self._sets.read(np.concatenate([keys >> 32, keys & (2**32 - 1)]))
            groups, members = _pairs((np.arange(len(lengths)) % len(keys)).repeat(lengths), members)
            result[differs] = self._new(members, np.bincount(groups))[places]
        return result

    def along(self, numbers: Numbers, axes: tuple[int, ...]) -> Numbers:
        """The unions along some axes, which stay with length 1."""
        shape = tuple([1 if axis in axes else length for axis, length in enumerate(numbers.shape)])
        if not numbers.size:
            return np.zeros(shape, np.int32)
        once = numbers[tuple([slice(None if stride else 1) for stride in numbers.strides])]  # what a broadcast repeats
        kept = tuple([1 if axis in axes else length for axis, length in enumerate(once.shape)])
        groups = np.arange(np.prod(kept, dtype=int)).reshape(kept)
        unions = self.unions(np.broadcast_to(groups, once.shape).ravel(), np.ravel(once), groups.size)
        return np.broadcast_to(unions.reshape(kept), shape)

    def _new(self, members: np.ndarray, lengths: np.ndarray) -> Numbers:
        """Numbers for sets. Only a few large ones become hubs, since many would cost more than they save."""
        if len(members) < _LEAST_HUB:
            return self._sets.extend(members, lengths)
        is_large = lengths >= max(_LEAST_HUB, len(lengths) // 4)
        if is_large.any():
            is_kept, ends = ~is_large.repeat(lengths), lengths.cumsum()
            for start, end in zip((ends - lengths)[is_large], ends[is_large]):
                members[start], is_kept[start] = self._hub(members[start:end]), True
            members, lengths = members[is_kept], np.where(is_large, 1, lengths)
        return self._sets.extend(members, lengths)

    def _hub(self, members: np.ndarray) -> int:
        elements = self._opened(np.zeros(len(members), int), members)[1]
        if (key := elements.astype(np.int32).tobytes()) not in self._known_hubs:
            self._known_hubs[key] = self._count + int(self._hubs.extend(elements, np.array([len(elements)]))[0])
        return self._known_hubs[key]

    def _opened(self, groups: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs, with the elements of each hub in its place."""
        is_hub = members >= self._count
        if not is_hub.any():
            return groups, members
        elements, lengths = self._hubs.read(members[is_hub] - self._count)
        groups = np.concatenate([groups[~is_hub], groups[is_hub].repeat(lengths)])
        return _pairs(groups, np.concatenate([members[~is_hub], elements]))

    def elements(self, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a place in the flat array and an element of the set there, in order."""
        members, lengths = self._sets.read(np.ravel(numbers))
        return self._opened(np.arange(len(lengths)).repeat(lengths), members.astype(np.int64))

    def are_equal(self, a: Numbers, b: Numbers) -> bool:
        differs = np.asarray(a != b)
        firsts, seconds = _pairs(np.asarray(a)[differs], np.asarray(b)[differs])
        return all(map(np.array_equal, self.elements(firsts), self.elements(seconds)))

    # A loop makes new sets in each pass, and needs only a few of them afterwards.

    @property
    def extent(self) -> tuple[int, int]:
        """How many sets there are, and how many members they have in all."""
        return self._sets.count, self._sets.total

    def keep_only(self, since: int, arrays: list[Numbers]) -> list[Numbers]:
        """Forgets the sets from a number on, but for those in these arrays. Returns the arrays with new numbers."""
        used = _distinct(np.concatenate([np.ravel(x) for x in arrays]))
        old, new = used[used < since], used[used >= since]
        kept, self._sets.count = self._sets.read(new), since
        numbers = np.concatenate([old, self._sets.extend(*kept)])
        return [numbers[used.searchsorted(x)] for x in arrays]

"""Dense ids for 64-bit keys, given out in order of first appearance."""

from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Ids, Longs, ranges
from tdoffline.core.hashing import slot_of
from tdoffline.core.hints import prefetch, unsigned
from tdoffline.core.jit import kernel


class Interner:
    """An open-addressing table that, unlike a library's, is kept from one batch to the next."""

    def __init__(self) -> None:
        self.size = 0
        self._keys = np.empty(0, np.int64)
        self._grow()

    @property
    def keys(self) -> Longs:
        """The key of each id."""
        return self._keys[: self.size]

    def intern(self, keys: Longs) -> Ids:
        """The id of each key."""
        ids = np.empty(len(keys), np.int32)
        done = 0
        while done < len(keys):
            if self.size == len(self._keys):
                self._grow()
            size = np.array([self.size])
            bits = len(self._slots).bit_length() - 1
            done += _intern(keys[done:], ids[done:], self._keys, self._slots, bits, size)
            self.size = int(size[0])
        return ids

    def _grow(self) -> None:
        known, self.size = self.keys, 0
        self._keys = np.empty(max(1024, 2 * len(known)), np.int64)
        self._slots = np.full(4 * len(self._keys), -1, np.int32)
        self.intern(known)


@kernel
def _intern(keys: Longs, ids: Ids, known: Longs, slots: Ids, bits: int, size: Longs) -> int:
    """Returns how many keys it took before `known` filled up."""
    for i in range(len(keys)):
        prefetch(slots, slot_of(keys[min(i + 16, len(keys) - 1)], bits))
        key = keys[i]
        slot = slot_of(key, bits)
        while slots[slot] >= 0 and known[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            if size[0] == len(known):
                return i
            slots[slot] = size[0]
            known[size[0]] = key
            size[0] += 1
        ids[i] = slots[slot]
    return len(keys)


class _Store(NamedTuple):
    """Sequence `k` is `items[first[k]:first[k + 1]]`. `size` holds their number."""

    items: Ids
    first: Longs
    slots: Ids
    size: Longs


class SequenceInterner:
    """The same for sequences of ids, such as the parts of a state."""

    def __init__(self) -> None:
        none = np.empty(0, np.int32)
        self._store = _Store(none, np.zeros(1, np.int64), none, np.zeros(1, np.int64))
        self._grow(0)

    @property
    def size(self) -> int:
        return int(self._store.size[0])

    @property
    def held(self) -> int:
        """The number of items in all distinct sequences."""
        return int(self._store.first[self.size])

    def sequences(self, ids: Ids) -> tuple[Ids, Longs]:
        """The items of the sequences `ids`, one after another, and where each starts."""
        places, first = ranges(self._store.first, ids)
        return self._store.items[places], first

    def intern(self, items: Ids, first: Longs) -> Ids:
        """The id of each sequence, or -1 for one with a negative item."""
        ids = np.empty(len(first) - 1, np.int32)
        done = 0
        while True:
            bits = len(self._store.slots).bit_length() - 1
            done += _intern_sequences(items, first[done:], ids[done:], self._store, bits)
            if done == len(ids):
                return ids
            self._grow(int(first[done + 1] - first[done]))

    def _grow(self, more: int) -> None:
        old, size, held = self._store, self.size, self.held
        room = 1 << max(12, (size + size // 2).bit_length())
        self._store = _Store(
            items=np.empty(2 * (held + more) + room, np.int32),
            first=np.zeros(room + 1, np.int64),
            slots=np.full(4 * room, -1, np.int32),
            size=np.zeros(1, np.int64),
        )
        bits, ids = room.bit_length() + 1, np.empty(size, np.int32)
        _intern_sequences(old.items, old.first, ids, self._store, bits)


@kernel
def _intern_sequences(items: Ids, first: Longs, ids: Ids, store: _Store, bits: int) -> int:
    """Returns how many sequences it took before the store filled up."""
    for i in range(len(ids)):
        start, length = first[i], first[i + 1] - first[i]
        key, signs = length, 0
        for j in range(start, start + length):
            key = (key * 0x2545F4914F6CDD1D + items[unsigned(j)]) & 0x7FFFFFFFFFFFFFFF
            signs |= items[unsigned(j)]
        if signs < 0:
            ids[i] = -1
            continue
        slot = slot_of(key, bits)
        while store.slots[slot] >= 0 and not _holds(store, store.slots[slot], items, start, length):
            slot = (slot + 1) & (len(store.slots) - 1)
        if store.slots[slot] < 0:
            new = store.size[0]
            at = store.first[new]
            if new + 1 == len(store.first) or at + length > len(store.items):
                return i
            for j in range(length):
                store.items[at + j] = items[start + j]
            store.first[new + 1], store.slots[slot], store.size[0] = at + length, new, new + 1
        ids[i] = store.slots[slot]
    return len(ids)


def _holds(store: _Store, known: int, items: Ids, start: int, length: int) -> bool:
    at = store.first[unsigned(known)]
    if store.first[unsigned(known + 1)] - at != length:
        return False
    differences = 0
    for j in range(length):
        differences |= store.items[unsigned(at + j)] ^ items[unsigned(start + j)]
    return differences == 0

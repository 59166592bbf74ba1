"""Dense ids for 64-bit keys, given out in order of first appearance."""

import numpy as np

from tdoffline.core.arrays import Ids, Longs
from tdoffline.core.hashing import slot_of
from tdoffline.core.hints import prefetch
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

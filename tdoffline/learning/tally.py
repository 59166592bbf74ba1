"""A hash table from distinct transitions to their count and the sum of their rewards."""

from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Floats, Longs, aligned_zeros
from tdoffline.core.errors import DataError
from tdoffline.core.hashing import slot_of
from tdoffline.core.hints import AHEAD, prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.data.rows import TRUNCATED, Rows

MOST_TRANSITIONS = 80_000_000

# A slot is half a cache line: two words of key, the count, the sum. A zero first word is free.
_WORDS = 4
_SPARSE_SLOTS = 1 << 19
_CHUNK = 2048


class Tally:
    """One thread's share of a fold."""

    def __init__(self) -> None:
        self.size = 0
        self.least_reward = 0.0
        self._keys: Longs = aligned_zeros(_WORDS << 13, np.int64)

    def add(self, rows: Rows) -> None:
        self.least_reward = min(self.least_reward, float(rows.reward.min()))
        self._add(rows._replace(reward=rows.weight * rows.reward) if len(rows.weight) else rows)

    def absorb(self, other: "Tally") -> None:
        self.least_reward = min(self.least_reward, other.least_reward)
        self._add(other.rows())

    def rows(self) -> Rows:
        """A row per distinct transition, whose `reward` is the sum over its `weight` rows."""
        state, action, next_state, next_action = np.empty((4, self.size), np.int32)
        reward, weight = np.empty((2, self.size))
        end = np.empty(self.size, np.uint8)
        rows = Rows(state, action, reward, next_state, end, next_action, weight)
        _unpack(self._keys, self._keys.view(np.float64), rows)
        return rows

    def _add(self, rows: Rows) -> None:
        """The `reward` of a weighted row is its sum."""
        while True:
            slots = len(self._keys) // _WORDS
            # While the used slots fit the cache, spare ones are cheaper than mispredicted probes.
            room = slots // 8 if slots < _SPARSE_SLOTS else slots * 5 // 8
            table = _Table(
                self._keys,
                self._keys.view(np.float64),
                slots.bit_length() - 1,
                np.array([room - self.size]),
                *np.zeros((3, _CHUNK + AHEAD), np.int64),
            )
            done = _fold(rows, len(rows.weight) > 0, table)
            self.size = room - int(table.room[0])
            if done == len(rows.state):
                return
            rows = rows.take(slice(done, None))
            self._grow(4 * slots if _SPARSE_SLOTS <= slots < 1 << 23 else 2 * slots)

    def _grow(self, slots: int) -> None:
        if self.size >= MOST_TRANSITIONS:
            raise DataError(
                f"The log has more than {MOST_TRANSITIONS:,} distinct transitions, too many for a "
                "table. Use coarser states, for instance with --bins."
            )
        held, self.size = self.rows(), 0
        self._keys = aligned_zeros(_WORDS * slots, np.int64)
        self._add(held)


class _Table(NamedTuple):
    """`keys` and `sums` view the same slots. The last three hold the keys of a chunk of rows."""

    keys: Longs
    sums: Floats
    bits: int
    room: Longs
    pair: Longs
    outcome: Longs
    home: Longs


@kernel
def _fold(rows: Rows, weighted: bool, table: _Table) -> int:
    """Returns how many rows it took before the table ran out of room.

    Hashing a chunk ahead of probing lets the first be vectorized and the second be prefetched.
    """
    for start in range(0, len(rows.state), _CHUNK):
        count = min(_CHUNK, len(rows.state) - start)
        for k in range(count):
            _hash(rows, unsigned(start + k), table, k)
        for k in range(count):
            prefetch(table.keys, table.home[unsigned(k + AHEAD)])
            at = _probe(table, k)
            if at < 0:
                return start + k
            table.sums[unsigned(at + 2)] += rows.weight[unsigned(start + k)] if weighted else 1.0
            table.sums[unsigned(at + 3)] += rows.reward[unsigned(start + k)]
    return len(rows.state)


def _hash(rows: Rows, i: int, table: _Table, k: int) -> None:
    next_action = rows.next_action[i] + 1 if len(rows.next_action) else 0
    pair = (rows.state[i] + 1) << 32 | rows.action[i]
    outcome = rows.next_state[i] << 32 | next_action << 4 | rows.end[i] & (15 - TRUNCATED)
    mixed = pair ^ (outcome * 0x2545F4914F6CDD1D & 0x7FFFFFFFFFFFFFFF)
    table.pair[k], table.outcome[k] = pair, outcome
    table.home[k] = _WORDS * slot_of(mixed, table.bits)


def _probe(table: _Table, k: int) -> int:
    """Where a key's slot starts, or -1 if it is new and there is no room."""
    keys, pair, outcome = table.keys, table.pair[k], table.outcome[k]
    at: int = table.home[k]
    while (keys[unsigned(at)] ^ pair) | (keys[unsigned(at + 1)] ^ outcome):
        if keys[unsigned(at)] == 0:
            if table.room[0] == 0:
                return -1
            table.room[0] -= 1
            keys[unsigned(at)], keys[unsigned(at + 1)] = pair, outcome
            break
        at = (at + _WORDS) & (len(keys) - 1)
    return at


@kernel
def _unpack(keys: Longs, sums: Floats, rows: Rows) -> None:
    i = 0
    for at in range(0, len(keys), _WORDS):
        if i == len(rows.state):
            break
        # Written for a free slot too, and then overwritten: a branch here would often mispredict.
        rows.state[i], rows.action[i] = (keys[at] >> 32) - 1, keys[at] & 0x7FFFFFFF
        rows.next_state[i], rows.end[i] = keys[at + 1] >> 32, keys[at + 1] & 15
        rows.next_action[i] = (keys[at + 1] >> 4 & 0xFFFFFFF) - 1
        rows.weight[i], rows.reward[i] = sums[at + 2], sums[at + 3]
        i += keys[at] != 0

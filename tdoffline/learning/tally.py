"""A hash table from distinct transitions to their count and the sum of their rewards."""

import numpy as np

from tdoffline.core.arrays import Floats, Longs, aligned_zeros
from tdoffline.core.errors import DataError
from tdoffline.core.hashing import slot_of
from tdoffline.core.hints import prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.data.rows import TRUNCATED, Rows

MOST_TRANSITIONS = 80_000_000

# A slot is half a cache line: two words of key, the count, the sum. A zero first word is free.
_WORDS = 4
_CACHED_SLOTS = 1 << 17
_AHEAD = 24


class Tally:
    """One thread's share of a fold."""

    def __init__(self) -> None:
        self.size = 0
        self.least_reward = 0.0
        self._slots: Longs = aligned_zeros(_WORDS << 10, np.int64)

    def add(self, rows: Rows) -> None:
        self.least_reward = min(self.least_reward, float(rows.reward.min()))
        self._add(rows, summed=False)

    def absorb(self, other: "Tally") -> None:
        self.least_reward = min(self.least_reward, other.least_reward)
        self._add(other.rows(), summed=True)

    def rows(self) -> Rows:
        """A row per distinct transition, whose `reward` is the sum over its `weight` rows."""
        state, action, next_state, next_action = np.empty((4, self.size), np.int32)
        reward, weight = np.empty((2, self.size))
        end = np.empty(self.size, np.uint8)
        rows = Rows(state, action, reward, next_state, end, next_action, weight)
        _unpack(self._slots, self._slots.view(np.float64), rows)
        return rows

    def _add(self, rows: Rows, *, summed: bool) -> None:
        while True:
            slots = len(self._slots) // _WORDS
            # While the table fits the cache, spare slots are cheaper than mispredicted probes.
            room = slots // 8 if slots < _CACHED_SLOTS else slots * 5 // 8
            size = np.array([self.size])
            sums, bits = self._slots.view(np.float64), slots.bit_length() - 1
            done = _fold(rows, int(summed), self._slots, sums, bits, room, size)
            self.size = int(size[0])
            if done == len(rows.state):
                return
            rows = rows.take(slice(done, None))
            self._grow(4 * slots if slots < 1 << 23 else 2 * slots)

    def _grow(self, slots: int) -> None:
        if self.size >= MOST_TRANSITIONS:
            raise DataError(
                f"The log has more than {MOST_TRANSITIONS:,} distinct transitions, too many for a "
                "table. Use coarser states, for instance with --bins."
            )
        held, self.size = self.rows(), 0
        self._slots = aligned_zeros(_WORDS * slots, np.int64)
        self._add(held, summed=True)


def _key(rows: Rows, i: int) -> tuple[int, int]:
    next_action = rows.next_action[i] + 1 if len(rows.next_action) else 0
    end = rows.end[i] & (15 - TRUNCATED)
    return (rows.state[i] + 1) << 32 | rows.action[i], rows.next_state[
        i
    ] << 32 | next_action << 4 | end


def _home(pair: int, outcome: int, bits: int) -> int:
    return _WORDS * slot_of(pair ^ (outcome * 0x2545F4914F6CDD1D & 0x7FFFFFFFFFFFFFFF), bits)


@kernel
def _fold(
    rows: Rows, summed: int, keys: Longs, sums: Floats, bits: int, room: int, size: Longs
) -> int:
    """Returns how many rows it took before the table ran out of room."""
    count, large = len(rows.state), len(keys) > _WORDS * _CACHED_SLOTS
    for i in range(count):
        if large and i + _AHEAD < count:
            pair, outcome = _key(rows, unsigned(i + _AHEAD))
            ahead = _home(pair, outcome, bits)
            prefetch(keys, ahead)
            prefetch(keys, ahead + 2 * _WORDS)
        pair, outcome = _key(rows, i)
        at = _home(pair, outcome, bits)
        while (keys[unsigned(at)] ^ pair) | (keys[unsigned(at + 1)] ^ outcome):
            if keys[unsigned(at)] == 0:
                if size[0] >= room:
                    return i
                size[0] += 1
                keys[unsigned(at)], keys[unsigned(at + 1)] = pair, outcome
                break
            at = (at + _WORDS) & (len(keys) - 1)
        weight = rows.weight[i] if len(rows.weight) else 1.0
        sums[unsigned(at + 2)] += weight
        sums[unsigned(at + 3)] += rows.reward[i] if summed else weight * rows.reward[i]
    return count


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

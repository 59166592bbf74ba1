"""Telling whether a log shares rows with the one that a model was learned from.

A fingerprint holds, for a few hundred pairs under hashed names, the mean reward and how the rows
fell into eight hashed buckets of next states. It comes from the counts, so it costs no pass over
the log and is the same in any row order and file format. Shared rows show in two ways:

- Nesting. If the log has only grown, or only been filtered, every count moved the same way.
- Agreement. Independent logs differ by sampling noise, which makes the chi-square statistic of
  their counts about equal to its degrees of freedom. Logs of n and m rows that share k of them
  differ by only 1 - 2 k / (n + m) of that.
"""

import base64
import enum
import hashlib
import math
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Floats, Longs, ranges, ratio, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.matching import label_text

_PAIRS = 512
_BUCKETS = 8
_ENTRY = np.dtype([("key", "<u8"), ("reward", "<f8"), ("count", "<f8", _BUCKETS)])
_SURE = 3.0  # Standard deviations.
_MUCH_LARGER = 5
_FEW_ROWS = 100


class Overlap(enum.StrEnum):
    NONE = "none"
    HARMLESS = "harmless"  # Not ruled out, but too little, or too free of chance, to flatter.
    POSSIBLE = "possible"
    FOUND = "found"


@dataclass(frozen=True)
class Fingerprint:
    """`rows` is the size of the log, and `sketch` its packed entries."""

    rows: float
    sketch: str

    @classmethod
    def of(cls, counts: Counts) -> "Fingerprint":
        logged = np.flatnonzero(counts.visits)
        pairs = logged[:: math.ceil(len(logged) / _PAIRS)]
        packed = zlib.compress(_entries(counts, pairs).tobytes())
        return cls(float(counts.count.sum()), base64.b64encode(packed).decode())

    def entries(self) -> Array:
        try:
            return np.frombuffer(zlib.decompress(base64.b64decode(self.sketch)), _ENTRY)
        except (ValueError, TypeError, zlib.error) as error:
            raise DataError("The model's fingerprint is damaged. Learn it again.") from error

    def describes(self, counts: Counts) -> bool:
        """Whether `counts` are those of the very log that was fingerprinted."""
        old, (new, _) = self.entries(), self._found_in(counts)
        same = self.rows == counts.count.sum() and np.array_equal(old["count"], new["count"])
        return bool(same and np.allclose(old["reward"], new["reward"]))

    def overlap(self, counts: Counts, reward_variance: Floats) -> Overlap:
        """`reward_variance` is that of each pair's rewards, or 0 if its outcomes fix them."""
        old, (new, pairs) = self.entries(), self._found_in(counts)
        comparable = (pairs >= 0) & _has_outcomes(old)
        test = _Agreement.of(old, new, np.where(comparable, reward_variance[pairs], 0.0))
        growth = counts.count.sum() / self.rows
        small, large = (old, new) if growth >= 1 else (new, old)
        if test.too_close():
            return Overlap.FOUND
        if (small["count"] > large["count"]).any():
            weak = self.rows < _FEW_ROWS or not _has_outcomes(old)
            in_doubt = weak and test.shared and test.z(0.5) < _SURE
            return Overlap.POSSIBLE if in_doubt else Overlap.NONE
        # How many counts would break the nesting by chance, with all their rows in the smaller log.
        both = old["count"] + new["count"]
        breaks = ((min(growth, 1) / (1 + growth)) ** both[both > 0]).sum()
        if breaks > 2 * _SURE or 1 / 1.5 < growth < 1.5:
            return Overlap.FOUND
        # Rows filtered by their outcome disagree by more than chance, so that clears nothing.
        if test.z(test.if_nested) > _SURE > test.z(1.0):
            return Overlap.NONE
        return Overlap.HARMLESS if growth >= _MUCH_LARGER else Overlap.POSSIBLE

    def _found_in(self, counts: Counts) -> tuple[Array, Longs]:
        """The same entries for another log, and which of its pairs they are, or -1."""
        old = self.entries()
        wanted, keys = old["key"], _keys(counts, np.arange(counts.mdp.pairs))
        among = np.flatnonzero(np.isin(keys, wanted))
        place = dict(zip(keys[among].tolist(), among.tolist(), strict=True))
        pairs = np.array([place.get(key, -1) for key in wanted.tolist()], np.int64)
        entries = np.zeros(len(pairs), _ENTRY)
        entries[pairs >= 0] = _entries(counts, pairs[pairs >= 0])
        if not _has_outcomes(old):
            rows = entries["count"].sum(axis=1)
            entries = np.zeros_like(entries)
            entries["count"][:, 0] = rows
        return entries, pairs


@dataclass(frozen=True)
class _Agreement:
    """`if_nested` is `statistic / freedom` as expected when one log is part of the other."""

    statistic: float
    freedom: float
    if_nested: float
    shared: int

    @classmethod
    def of(cls, old: Array, new: Array, reward_variance: Floats) -> "_Agreement":
        shared = new["count"].any(axis=1)
        old, new, reward_variance = old[shared], new[shared], reward_variance[shared]
        a, b = old["count"], new["count"]
        n, m = a.sum(axis=1), b.sum(axis=1)
        gaps = (a * m[:, None] - b * n[:, None]) ** 2 / np.maximum(a + b, 1)
        statistic = gaps.sum(axis=1) / (n * m) * (1 - 1 / (n + m))
        freedom = np.count_nonzero(a + b, axis=1) - 1.0
        # The variance is an estimate, which inflates a squared gap by (m - 1) / (m - 3).
        noisy = (reward_variance > 0) & (m >= 5)
        gap = (old["reward"] - new["reward"]) ** 2 * (m - 3)
        statistic += noisy * ratio(gap, reward_variance * (1 / n + 1 / m) * (m - 1))
        freedom += noisy
        if_nested = (freedom * abs(n - m) / (n + m)).sum() / max(freedom.sum(), 1)
        return cls(statistic.sum(), freedom.sum(), if_nested, len(m))

    def z(self, expected: float) -> float:
        """How far `statistic / freedom` lies above `expected` (Wilson and Hilferty, 1931)."""
        if not self.freedom:
            return 0.0
        variance = 2 / (9 * self.freedom)
        root = math.cbrt(self.statistic / self.freedom / max(expected, 1e-9))
        return (root - 1 + variance) / math.sqrt(variance)

    def too_close(self) -> bool:
        """Unlike independent logs, or 20 times likelier from logs that share half their rows."""
        evidence = (self.freedom * math.log(2) - self.statistic) / 2
        return self.z(1.0) < -_SURE or evidence > math.log(20)


def _has_outcomes(entries: Array) -> bool:
    """The single-pass textbook loop counts only the pairs, as if each ended with no reward."""
    return bool(entries["count"][:, 1:].any() or entries["reward"].any())


def _entries(counts: Counts, pairs: Longs) -> Array:
    mdp = counts.mdp
    outcomes, first = ranges(mdp.first_outcome, pairs)
    entry = np.repeat(np.arange(len(pairs)), np.diff(first))
    keys, count = _keys(counts, pairs), counts.count[outcomes]
    # Salted by the pair, so that two states do not share a bucket everywhere. Ends get bucket 0.
    mixed = (_hashes(counts.states, mdp.next_state[outcomes]) ^ keys[entry]) % (_BUCKETS - 1)
    bucket = np.where(mdp.terminated[outcomes], 0, 1 + mixed.astype(np.int64))
    entries = np.zeros(len(pairs), _ENTRY)
    entries["key"] = keys
    cells = sum_by(entry * _BUCKETS + bucket, count, len(pairs) * _BUCKETS)
    entries["count"] = cells.reshape(-1, _BUCKETS)
    entries["reward"] = sum_by(
        entry, (mdp.probability[outcomes] * mdp.reward[outcomes]), len(pairs)
    )
    return entries


def _keys(counts: Counts, pairs: Longs) -> Array:
    state = _hashes(counts.states, counts.mdp.state[pairs])
    return state * np.uint64(3) + _hashes(counts.actions, counts.mdp.action[pairs])


def _hashes(labels: pl.Series, ids: Array) -> Array:
    """Polars' own hashes change between its versions, and a model outlives those."""
    used = np.flatnonzero(np.bincount(ids, minlength=len(labels)))
    texts = label_text(labels.gather(used)).to_list()
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    hashes = np.zeros(len(labels), np.uint64)
    hashes[used] = np.frombuffer(digests, "<u8")
    return hashes[ids]

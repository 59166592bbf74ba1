"""Logs of vector environments: several copies that take turns, and reset themselves.

In Gymnasium's next-step mode, the step after an episode's end ignores its action, pays 0, and leads
from the final observation to a new start. Such a row is no transition. But a real row after a time
limit, or after a same-step reset, can look just like it. So the first rows of a log must show, all
taken together, that the rows after its ends are unlike the others.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Array, Flags, Ids, sum_by
from tdoffline.data.part import FIRST_ROWS, FLAGS, Part
from tdoffline.data.rows import ENDED, NO_ACTION, NO_REWARD, TERMINATED, Need, Rows
from tdoffline.data.screening import heads, new_labels
from tdoffline.data.table import Batch

MOST_LANES = 4096
_MOST_ROWS = 1 << 20
_ENOUGH_ENDS = 20
_PROBES = 64


@dataclass(frozen=True)
class Vector:
    """Each copy logs every `lanes`-th row. `shared_ids` if copies use the same episode ids.

    Resets are `scattered` if episodes were written whole, so that one may follow any earlier end.
    """

    lanes: int = 1
    resets: bool = False
    shared_ids: bool = False
    scattered: bool = False

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Vector":
        """Judged from the first rows, or from more of them if those hold few ends."""
        parts = [part for part in parts if not (part.is_ours or part.has("weight"))]
        if not (sample := list(heads(parts))):
            return cls()
        rows = _rows(sample)
        lanes = _lanes_by_column(*sample[0]) or _lanes_by_chain(rows)
        flagged = sample[0][0].has(*FLAGS) and _breaks(rows, lanes) <= len(rows.state) // 10
        few_ends = np.count_nonzero(rows.end[:-lanes] & ENDED) < _ENOUGH_ENDS
        if flagged and few_ends and len(rows.state) >= FIRST_ROWS:
            rows = _rows(sample := list(heads(parts, _MOST_ROWS)))
        plain = cls(lanes, shared_ids=lanes > 1 and _share_ids(*sample[0], lanes))
        if not flagged:
            return plain
        beside = dataclasses.replace(plain, resets=True)
        scattered = dataclasses.replace(beside, scattered=True)
        near, anywhere = (next(way._sequels([rows]))[1] for way in (beside, scattered))
        if lanes == 1 and near.sum() < 0.9 * anywhere.sum():
            return scattered if _are_resets(rows, anywhere & _idle(rows), lanes) else plain
        pairs = functools.partial(_pairs, rows, sample) if sample[0][0].has("next_state") else None
        return beside if _are_resets(rows, near, lanes, pairs) else plain

    def reset_rows(self, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Flags]]:
        """Each of a log's blocks, in stored order, with its auto-reset rows marked."""
        return ((rows, sequel & _idle(rows)) for rows, sequel in self._sequels(blocks))

    def _sequels(self, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Flags]]:
        """Marks the rows after an end that start where an episode stopped, as far as is known."""
        ended, reached = np.zeros(self.lanes, np.bool_), np.zeros(self.lanes, np.int32)
        stops = np.full(1, -1, np.int32)
        for rows in blocks:
            count = len(rows.state)
            ended = np.concatenate([ended[-self.lanes :], rows.end & ENDED > 0])
            reached = np.concatenate([reached[-self.lanes :], rows.next_state])
            sequel = ended[:count] & ((reached[:count] == rows.state) | (reached[:count] < 0))
            if self.scattered:
                jumps = (reached[:count] != rows.state) & (reached[:count] >= 0)
                begins, ends = np.flatnonzero(ended[:count] | jumps), np.flatnonzero(ended[:count])
                since = np.append(np.zeros(len(stops), np.int64), ends)
                stops, first = np.unique(np.append(stops, reached[ends]), return_index=True)
                at = np.searchsorted(stops, rows.state[begins]).clip(max=len(stops) - 1)
                sequel[begins] |= (stops[at] == rows.state[begins]) & (since[first[at]] <= begins)
            yield rows, sequel


def _idle(rows: Rows) -> Flags:
    return np.asarray((rows.reward == 0) & (rows.end & (ENDED | NO_REWARD | NO_ACTION) == 0))


def _rows(sample: list[tuple[Part, Batch]]) -> Rows:
    states = new_labels([part for part, _ in sample], "state")
    return Rows.joined([part.rows(batch, Need(False), states, states) for part, batch in sample])


def _lanes_by_column(part: Part, batch: Batch) -> int | None:
    for name in part.env_columns:
        env = batch.frame[name]
        if 1 < (lanes := env.n_unique()) < len(env) and env[lanes:].equals(env[:-lanes]):
            return lanes
    return None


def _breaks(rows: Rows, lanes: int) -> int:
    """How many rows go on to another state than the one that stands `lanes` rows below."""
    this = rows.take(slice(-lanes))
    goes_on = (this.end & ENDED == 0) & (this.next_state >= 0)
    return int(np.count_nonzero(goes_on & (this.next_state != rows.state[lanes:])))


def _lanes_by_chain(rows: Rows) -> int:
    most, in_sequence = min(MOST_LANES, len(rows.state) // 3), _breaks(rows, 1)
    if most < 2 or in_sequence < 8:
        return 1
    probes = np.flatnonzero(rows.end[:-most] & ENDED == 0)
    probes = probes[:: max(1, len(probes) // _PROBES)]
    below = np.lib.stride_tricks.sliding_window_view(rows.state[1:], most)[probes]
    lanes = 1 + int(np.argmax((below == rows.next_state[probes, None]).sum(axis=0)))
    return lanes if 20 * _breaks(rows, lanes) < in_sequence else 1


def _share_ids(part: Part, batch: Batch, lanes: int) -> bool:
    if not part.has("episode"):
        return True
    ids = part.cells(batch, "episode").to_frame("id")
    return ids.with_columns(lane=np.arange(len(ids)) % lanes).n_unique() > ids.n_unique()


def _are_resets(
    rows: Rows, sequel: Flags, lanes: int, pairs: Callable[[], Array] | None = None
) -> bool:
    """Without `pairs`, only the evidence that needs no comparison of outcomes counts."""
    after_end, suspects = lanes + np.flatnonzero(rows.end[:-lanes] & ENDED), np.flatnonzero(sequel)
    # A few ends are followed by another file or copy. One busy row that follows on settles it.
    if len(suspects) <= len(after_end) // 2 or not _idle(rows)[suspects].all():
        return False
    below = rows.state[np.minimum(suspects + lanes, len(sequel) - 1)]
    leads_to = np.where(rows.next_state[suspects] < 0, below, rows.next_state[suspects])
    starts = rows.state[:lanes]
    from_start, to_start = (np.isin(s, starts).sum() for s in (rows.state[suspects], leads_to))
    if from_start > 2 * to_start + 2 or (pairs is None and len(suspects) < 3):
        return False

    terminal = np.isin(rows.state[suspects], rows.next_state[rows.end & TERMINATED > 0])
    terminal |= (rows.next_state[suspects] < 0) & (rows.end[suspects - lanes] & TERMINATED > 0)
    final = rows.state[suspects[terminal]]
    if len(final) and not np.isin(final, rows.state[~sequel]).any():
        recur = 10 * len(np.unique(final)) <= len(final)
        restart = to_start > from_start and (to_start == len(suspects) or len(final) >= 5)
        if restart or (recur and not from_start):
            return True  # They leave states that only ever end an episode, and start none.
    if (rows.reward[~sequel] != 0).all():
        return bool(len(suspects) * np.log(np.count_nonzero(~sequel) + 1) > np.log(100))
    return pairs is not None and _are_unlike(rows, pairs(), suspects, ~sequel)


def _pairs(rows: Rows, sample: list[tuple[Part, Batch]]) -> Array:
    actions = new_labels([part for part, _ in sample], "action")
    action = np.concatenate([part.encoded(batch, "action", actions) for part, batch in sample])
    return _numbered(rows.state, action)


def _numbered(first: Array, second: Ids) -> Array:
    return np.unique((first.astype(np.int64) << 32) + second, return_inverse=True)[1]


def _are_unlike(rows: Rows, pair: Array, suspects: Array, others: Flags) -> bool:
    """Whether other rows of the same pairs are paid, or lead elsewhere, beyond chance."""

    def others_alike(group: Array, which: Flags) -> Array:
        return sum_by(group, others & which, len(group))[group]

    # A reward at an end may be due to the time, unless the pair does nothing but end episodes.
    goes_on = rows.end & ENDED == 0
    only_ends = (others_alike(pair, goes_on) == 0) & (others_alike(pair, ~goes_on) > 2)
    others = others & (goes_on | only_ends)
    seen = others_alike(pair, others)[suspects] + 1
    unpaid = others_alike(pair, rows.reward == 0)[suspects] + 1
    # The suspects of one pair share its estimate, so together they count for no more than it does.
    weight = np.minimum(1, seen / np.bincount(pair[suspects])[pair[suspects]])
    if weight @ np.log(unpaid / seen) < np.log(1e-6):
        return True
    same_outcome = others_alike(_numbered(pair, rows.next_state), others)
    # Outcomes seen once tell how likely a new one is (Good and Turing).
    expected = (others_alike(pair, same_outcome == 1)[suspects] + 1) / seen
    excess = (same_outcome[suspects] == 0) - expected
    return bool(excess.sum() > len(suspects) / 4 and weight @ excess > 5)

"""Logs of vector environments: several copies that take turns, and reset themselves.

In Gymnasium's next-step mode, the step after an episode's end ignores its action, pays 0, and leads
from the final observation to a new start. Such a row is no transition. But a real row after a time
limit, or after a same-step reset, can look just like it. So the first rows of a log must show, all
taken together, that the rows after its ends are unlike the others.
"""

from collections.abc import Iterable, Iterator, Sequence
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
    """Each copy logs every `lanes`-th row. `shared_ids` if copies use the same episode ids."""

    lanes: int = 1
    resets: bool = False
    shared_ids: bool = False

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
        resets = flagged and _has_resets(rows, lanes, sample)
        return cls(lanes, resets, lanes > 1 and _share_ids(*sample[0], lanes))

    def reset_rows(self, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Flags]]:
        """Each of a log's blocks, in stored order, with its auto-reset rows marked."""
        ended, reached = np.zeros(self.lanes, np.bool_), np.zeros(self.lanes, np.int32)
        for rows in blocks:
            count = len(rows.state)
            ended = np.concatenate([ended[-self.lanes :], rows.end & ENDED > 0])
            reached = np.concatenate([reached[-self.lanes :], rows.next_state])
            follows = (reached[:count] == rows.state) | (reached[:count] < 0)
            yield rows, ended[:count] & follows & _idle(rows)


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


def _has_resets(rows: Rows, lanes: int, sample: list[tuple[Part, Batch]]) -> bool:
    after_end = lanes + np.flatnonzero(rows.end[:-lanes] & ENDED)
    reached = rows.next_state[after_end - lanes]
    suspects = after_end[(reached == rows.state[after_end]) | (reached < 0)]
    # A few ends are followed by another file or copy. One busy row that follows on settles it.
    if not len(suspects) > len(after_end) // 2 or not _idle(rows)[suspects].all():
        return False
    whole = sample[0][0].has("next_state")
    leads_to = rows.next_state if whole else np.append(rows.state[lanes:], [-1] * lanes)
    starts = rows.state[:lanes]
    from_start = np.isin(rows.state[suspects], starts).sum()
    to_start = np.isin(leads_to[suspects], starts).sum()
    if from_start > 2 * to_start + 2:
        return False
    others = np.ones(len(rows.state), np.bool_)
    others[suspects] = False

    final = rows.state[suspects[rows.end[suspects - lanes] & TERMINATED > 0]]
    if len(final) and not np.isin(final, rows.state[others]).any():
        recur = 10 * len(np.unique(final)) <= len(final)
        if to_start > from_start or (recur and not from_start):
            return True  # They leave states that only ever end an episode, and start none.
    if (rows.reward[others] != 0).all():
        return bool(len(suspects) * np.log(others.sum() + 1) > np.log(100))
    others &= rows.end & ENDED == 0
    return whole and _are_unlike(rows, _pairs(rows, sample), suspects, others)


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
    return bool(excess.sum() > len(suspects) / 4 and weight @ excess > 3)

"""One streaming pass that folds a log into its distinct transitions."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Codes, Flags, Ids, offsets
from tdoffline.core.counts import Counts
from tdoffline.core.mdp import MDP
from tdoffline.core.sorting import stable_order
from tdoffline.core.threads import ordered_map
from tdoffline.data.labels import Labels
from tdoffline.data.log import WORKERS, Log
from tdoffline.data.rows import TERMINATED, UNFLAGGED, Need, Rows
from tdoffline.learning.tally import Tally

_SECOND_HALF = 8  # A spare bit of `Rows.end`.


def fold(log: Log, need: Need = Need()) -> Counts:  # noqa: B008
    """The counts of a log. They do not depend on the order of its rows or on how it is split."""
    return counts_of(log, tallied(lambda add: log.map(add, need)))


def counts_of(log: Log, tally: Tally) -> Counts:
    """The counts of a whole log's tally. Only now can it be told which states are terminal."""
    return _counts(log, tally)[0]


def fold_in_halves(log: Log, need: Need, seed: int) -> tuple[Counts, Flags]:
    """Counts in which each outcome belongs to one of two random halves, and which one that is."""
    blocks = _halved(log.map(lambda rows: rows, need), np.random.default_rng(seed))
    counts, end = _counts(log, tallied(lambda add: ordered_map(add, blocks, WORKERS)))
    return counts, end & _SECOND_HALF > 0


def _halved(blocks: Iterable[Rows], random: "np.random.Generator") -> Iterator[Rows]:
    for rows in blocks:
        second = random.random(len(rows.state)) < 0.5
        if not len(rows.weight):
            yield rows._replace(end=rows.end | second.view(np.uint8) * np.uint8(_SECOND_HALF))
            continue
        share = random.binomial(rows.weight.astype(np.int64), 0.5) + second * (rows.weight % 1)
        moved = rows._replace(end=rows.end | np.uint8(_SECOND_HALF), weight=share)
        both = Rows.joined([rows._replace(weight=rows.weight - share), moved])
        yield both.take(both.weight > 0)


def tallied(each_block: Callable[[Callable[[Rows], None]], Iterable[Any]]) -> Tally:
    """Each thread fills a table of its own. Counts add up, so the tables then merge."""
    idle: list[Tally] = []

    def add(rows: Rows) -> None:
        try:
            tally = idle.pop()
        except IndexError:
            tally = Tally()
        tally.add(rows)
        idle.append(tally)

    for _ in each_block(add):
        pass
    idle.sort(key=lambda tally: -tally.size)
    while len(idle) > 1:
        idle[0].absorb(idle.pop())
    return idle[0]


def _counts(log: Log, tally: Tally) -> tuple[Counts, Codes]:
    rows, least_reward = tally.rows(), tally.least_reward
    del tally
    acted_from = marked(log.states.size, rows.state)
    terminated = rows.end & TERMINATED > 0
    if (unflagged := rows.end & UNFLAGGED > 0).any():
        terminated |= unflagged & ~acted_from[rows.next_state]
    reached = marked(log.states.size, rows.next_state[~terminated])
    states, state_id = in_label_order(log.states, acted_from | reached)
    # Labels that only ever end an episode are no states, but they do keep outcomes in one order.
    _, ending_id = in_label_order(log.states, marked(len(state_id), rows.next_state[terminated]))
    named = np.concatenate([rows.action, rows.next_action[(rows.next_action >= 0) & ~terminated]])
    actions, action_id = in_label_order(log.actions, marked(max(1, log.actions.size), named))

    state, action, next_state = (
        state_id[rows.state],
        action_id[rows.action],
        state_id[rows.next_state],
    )
    next_state[terminated] = ending_id[rows.next_state[terminated]]
    next_action = np.append(action_id, np.int32(-1))[rows.next_action]
    order = stable_order(state, action, terminated, next_state, next_action + 1, rows.end)
    columns: list[Array] = [state, action, next_state, next_action, terminated, rows.end]
    state, action, next_state, next_action, terminated, end, count, total = ordered_map(
        lambda column: column.take(order), [*columns, rows.weight, rows.reward]
    )

    starts = np.flatnonzero(
        np.append(True, (state[1:] != state[:-1]) | (action[1:] != action[:-1]))
    )
    first_outcome = np.append(starts, len(state))
    mdp = MDP(
        first_pair=offsets(state[starts], len(states)),
        action=action[starts],
        first_outcome=first_outcome,
        probability=count / np.repeat(np.add.reduceat(count, starts), np.diff(first_outcome)),
        reward=total / count,
        next_state=np.where(terminated, state, next_state),
        terminated=terminated,
    )
    next_action[terminated] = -1
    return Counts(mdp, count, next_action, states, actions, least_reward), end


def marked(size: int, ids: Array) -> Flags:
    """Which of the ids below `size` are among `ids`."""
    marks = np.zeros(size, np.bool_)
    marks[ids] = True
    return marks


def in_label_order(labels: Labels, used: Flags) -> tuple[pl.Series, Ids]:
    """The labels of the `used` ids in ascending order, and where each id now stands (or -1)."""
    ids = np.flatnonzero(used).astype(np.int32)
    # A pass that reads no actions gives them all the id 0, which has no label.
    values = labels.decode(ids) if labels.size else pl.Series(ids)
    order = values.arg_sort().to_numpy()
    place = np.full(len(used), -1, np.int32)
    place[ids[order]] = np.arange(len(ids), dtype=np.int32)
    return values.gather(order), place

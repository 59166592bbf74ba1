"""A log's rows in the ids of its counts, for whatever needs their order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids, Longs
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.hints import AHEAD, prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.matching import positions
from tdoffline.core.mdp import MDP
from tdoffline.core.steps import NO_ACTION, UNLOGGED, Steps
from tdoffline.data.labels import Labels
from tdoffline.data.log import Log
from tdoffline.data.rows import TERMINATED, UNFLAGGED, Need, Rows


class _Pairs(NamedTuple):
    """Where every state has all `width` actions, the table is `full` and needs no search."""

    first: Longs
    actions: Ids
    width: int = 0
    full: bool = False


def steps(log: Log, counts: Counts, need: Need) -> Iterator[Steps]:
    """One more pass over the log that `counts` was folded from. See `Log.map` for the order."""
    mdp, width = counts.mdp, len(counts.actions)
    pairs = _Pairs(mdp.first_pair, mdp.action, width, mdp.pairs == mdp.states * width)
    state_id = _places(log.states, counts.states)
    action_id = _places(log.actions, counts.actions) if need.actions else np.zeros(1, np.int32)

    def located(rows: Rows) -> Steps:
        count = len(rows.state)
        state, pair, next_state = np.empty((3, count), np.int32)
        terminated, next_pair = np.empty(count, np.bool_), np.empty_like(rows.next_action)
        asked_for = rows.last, rows.action_prob, next_pair, rows.midway
        block = Steps(state, pair, rows.reward, next_state, terminated, *asked_for)
        grown = log.states.size > len(state_id) or (
            need.actions and log.actions.size > len(action_id)
        )
        if grown or not _locate(rows, state_id, action_id, pairs, block):
            raise DataError(f"{log.name} changed while it was being read. Run again.")
        return block

    return log.map(located, need)


def _places(labels: Labels, known: pl.Series) -> Ids:
    return positions(labels.decode(np.arange(labels.size, dtype=np.int32)), known)


def pairs_of(mdp: MDP, state: Ids, action: Ids) -> Ids:
    """The pair of each state and action: NO_ACTION where the action is -1, else UNLOGGED."""
    pair = np.empty_like(state)
    _find_all(_Pairs(mdp.first_pair, mdp.action), state, action, pair)
    return pair


@kernel
def _find_all(pairs: _Pairs, state: Ids, action: Ids, pair: Ids) -> None:
    for i in range(len(state)):
        pair[i] = NO_ACTION if action[i] < 0 else _find(pairs, state[i], action[i])


def _find(pairs: _Pairs, state: int, action: int) -> int:
    if pairs.full:
        return state * pairs.width + action
    first, actions = pairs.first, pairs.actions
    low: int = first[unsigned(state)]
    stop = high = first[unsigned(state + 1)]
    if low + action < stop and actions[unsigned(low + action)] == action:
        return low + action  # The usual case: the state has every action.
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if actions[unsigned(middle)] < action else (low, middle)
    return low if low < stop and actions[unsigned(low)] == action else UNLOGGED


@kernel
def _locate(rows: Rows, state_id: Ids, action_id: Ids, pairs: _Pairs, out: Steps) -> bool:
    """Returns False if a row is not among the counts."""
    first, final = pairs.first, len(rows.state) - 1
    for i in range(len(rows.state)):
        out.state[i] = state_id[unsigned(rows.state[i])]
        out.next_state[i] = state_id[unsigned(rows.next_state[i])]
    for i in range(len(rows.state)):
        if not pairs.full:
            prefetch(first, out.state[unsigned(min(i + AHEAD, final))])
            soon = max(0, out.state[unsigned(min(i + AHEAD // 2, final))])
            prefetch(pairs.actions, first[unsigned(soon)])
        state, action = out.state[i], action_id[unsigned(rows.action[i])]
        if state < 0 or action < 0:
            return False
        following, ended = out.next_state[i], rows.end[i] & TERMINATED > 0
        if rows.end[i] & UNFLAGGED:
            ended = following < 0 or first[following] == first[following + 1]
        out.pair[i] = _find(pairs, state, action)
        out.next_state[i], out.terminated[i] = state if ended else following, ended
        if out.pair[i] < 0 or out.next_state[i] < 0:
            return False
        if len(out.next_pair):
            out.next_pair[i] = NO_ACTION
            if not ended and rows.next_action[i] >= 0:
                taken = action_id[unsigned(rows.next_action[i])]
                out.next_pair[i] = _find(pairs, following, taken) if taken >= 0 else UNLOGGED
    return True

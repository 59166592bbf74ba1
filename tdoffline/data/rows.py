"""A block of transitions as checked arrays: the only form in which kernels see a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Array, Codes, Flags, Floats, Ids, Longs

# The bits of `Rows.end`.
TERMINATED = 1
TRUNCATED = 2
UNFLAGGED = 4  # The log does not say. Terminal if it never acts from the next state.
# Only on the way to linking, in a table without next states: the row leaves this empty.
NO_REWARD = 16
NO_ACTION = 32

ENDED = TERMINATED | TRUNCATED
BLANK = NO_REWARD | NO_ACTION


@dataclass(frozen=True)
class Need:
    """What a pass over a log needs besides states, rewards and next states.

    With `flaws`, what is wrong with the log is counted in `Log.remarks` instead of refused.
    """

    actions: bool = True
    next_actions: bool = False
    episodes: bool = False
    starts: bool = False
    action_probs: bool = False
    flaws: bool = False


class Rows(NamedTuple):
    """Ids are those of the log's `Labels`, and -1 is missing. What was not needed is empty.

    `last` marks each episode's final row, once rows are in order. `part` then numbers the files,
    and `row` the rows of each. Lost rows cut an episode into stretches, each with its own `last`.
    If starts are needed, `midway` tells the later stretches' first rows from true starts.
    """

    state: Ids
    action: Ids
    reward: Floats
    next_state: Ids
    end: Codes
    next_action: Ids = np.empty(0, np.int32)
    weight: Floats = np.empty(0)
    action_prob: Floats = np.empty(0)
    episode: Longs = np.empty(0, np.int64)
    step: Floats = np.empty(0)
    part: Ids = np.empty(0, np.int32)
    last: Flags = np.empty(0, np.bool_)
    row: Longs = np.empty(0, np.int64)
    midway: Flags = np.empty(0, np.bool_)

    def take(self, which: slice | Array) -> "Rows":
        return Rows._make(column[which] if len(column) else column for column in self)

    @staticmethod
    def joined(blocks: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*blocks, strict=True)))


def following(column: Array) -> Array:
    """Each row's successor's value. The last row has none, and keeps its own."""
    return np.concatenate([column[1:], column[-1:]])

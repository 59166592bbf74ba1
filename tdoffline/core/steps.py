"""A stretch of a log, in the ids of its `Counts`."""

from typing import NamedTuple

from tdoffline.core.arrays import Flags, Floats, Ids


class Steps(NamedTuple):
    """Consecutive rows. `pair` indexes the pairs of the counted MDP.

    `last` marks the final row of an episode, whether it terminated or was cut off. An episode may
    go on into the next `Steps`. `action_prob` is empty unless it was asked for and the log has it.
    """

    state: Ids
    pair: Ids
    reward: Floats
    next_state: Ids
    terminated: Flags
    last: Flags
    action_prob: Floats

"""A stretch of a log, in the ids of its `Counts`."""

from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids

# What `next_pair` holds instead of a pair.
NO_ACTION = -1
UNLOGGED = -2


class Steps(NamedTuple):
    """Consecutive rows. `pair` indexes the pairs of the counted MDP.

    `last` marks the final row of an episode, whether it terminated or was cut off. An episode may
    go on into the next `Steps`. The row after a `last` is a start, unless `midway` says that rows
    were lost before it. `last` and the fields after it are empty unless asked for.
    """

    state: Ids
    pair: Ids
    reward: Floats
    next_state: Ids
    terminated: Flags
    last: Flags
    action_prob: Floats
    next_pair: Ids = np.empty(0, np.int32)
    midway: Flags = np.empty(0, np.bool_)

"""How much of the table a log fills."""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.counts import Counts

RARE = 5


@dataclass(frozen=True)
class Coverage:
    """`states` were acted from. `unknown_states` were only reached, without an end.

    `rare_pairs` were logged fewer than five times.
    """

    rows: int
    states: int
    actions: int
    pairs: int
    rare_pairs: int
    one_action_states: int
    unknown_states: int

    @classmethod
    def of(cls, counts: Counts) -> "Coverage":
        logged = counts.visits > 0
        choices = np.bincount(counts.mdp.state[logged], minlength=counts.mdp.states)
        return cls(
            rows=round(counts.visits.sum()),
            states=int(np.count_nonzero(choices)),
            actions=len(counts.actions),
            pairs=int(np.count_nonzero(logged)),
            rare_pairs=int(np.count_nonzero(logged & (counts.visits < RARE))),
            one_action_states=int(np.count_nonzero(choices == 1)),
            unknown_states=int(np.count_nonzero(choices == 0)),
        )

"""Sequential Q-learning with `--unlogged allow`, in a single pass.

Every other replay folds the log first, to know which pairs it holds. The literal textbook loop has
an entry for every pair, so it only has to know the actions, and the first rows nearly always show
them all.
"""

import numpy as np

from tdoffline.core.arrays import Flags, Ids
from tdoffline.core.counts import Counts
from tdoffline.core.hints import unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.core.steps import Steps
from tdoffline.data.log import Log
from tdoffline.data.rows import TERMINATED, UNFLAGGED, Need, Rows
from tdoffline.learning.fit import Fit
from tdoffline.learning.fold import in_label_order, marked
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import Settings
from tdoffline.learning.sequential import finished, replay
from tdoffline.learning.unknown import MOST_DENSE_PAIRS

_NONE = np.empty(0, np.bool_)


def replay_at_once(log: Log, settings: Settings) -> tuple[Counts, Fit] | None:
    """Counts of the pairs alone, and their fit. None if the log must be folded after all."""
    learner = Learner.start(settings, np.arange(2), counting=True)
    reached, actions = np.zeros(0, np.bool_), None
    for rows in log.map(lambda rows: rows, Need()):
        if actions is None:
            actions, column = in_label_order(log.actions, marked(log.actions.size, rows.action))
        if (states := log.states.size) > len(reached):
            if states * len(actions) > MOST_DENSE_PAIRS:
                return None
            learner, reached = _grown(
                learner, reached, states + states // 8, len(actions), settings
            )
        pair, ended = np.empty_like(rows.state), np.empty(len(rows.state), np.bool_)
        if not _place(rows, column, len(actions), pair, ended, reached):
            return None
        steps = Steps(
            rows.state, pair, rows.reward, rows.next_state, ended, _NONE, rows.action_prob
        )
        replay(learner, steps, _NONE, _NONE)
    assert actions is not None  # A log without rows has been refused.

    visits = learner.visits.reshape(-1, len(actions))
    labels, place = in_label_order(log.states, reached | visits.any(axis=1))
    order = np.argsort(place)[-len(labels) :]
    learner = learner._replace(q=learner.q.reshape(visits.shape)[order].ravel())
    mdp, count = _pairs_only(len(labels), len(actions)), visits[order].ravel().astype(np.float64)
    counts = Counts(mdp, count, np.full(mdp.pairs, -1, np.int32), labels, actions, 0.0)
    return counts, finished(learner, np.full(mdp.pairs, settings.init), settings)


def _grown(
    old: Learner, reached: Flags, states: int, width: int, settings: Settings
) -> tuple[Learner, Flags]:
    new = Learner.start(settings, np.arange(states + 1) * width, counting=True)
    used = len(reached) * width
    new.q[:used], new.visits[:used] = old.q[:used], old.visits[:used]
    return new, np.pad(reached, (0, states - len(reached)))


def _pairs_only(states: int, width: int) -> MDP:
    pairs = states * width
    return MDP(
        first_pair=np.arange(states + 1) * width,
        action=np.tile(np.arange(width, dtype=np.int32), states),
        first_outcome=np.arange(pairs + 1),
        probability=np.ones(pairs),
        reward=np.zeros(pairs),
        next_state=np.zeros(pairs, np.int32),
        terminated=np.ones(pairs, np.bool_),
    )


@kernel
def _place(rows: Rows, column: Ids, width: int, pair: Ids, ended: Flags, reached: Flags) -> bool:
    """Returns False at a new action, or at a row whose end only the whole log can settle."""
    for i in range(len(pair)):
        action = rows.action[i]
        if action >= len(column) or column[unsigned(action)] < 0 or rows.end[i] & UNFLAGGED:
            return False
        pair[i] = rows.state[i] * width + column[unsigned(action)]
        ended[i] = rows.end[i] & TERMINATED > 0
        reached[unsigned(rows.state[i] if ended[i] else rows.next_state[i])] = True
    return True

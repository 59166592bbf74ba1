import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline.envs.catalog import open_environment


@given(st.integers(1, 12), st.integers(1, 4), st.integers(1, 6), st.integers(0, 9))
def test_a_random_mdp_has_distinct_successors(states, actions, successors, seed):
    options = {"states": states, "actions": actions, "successors": successors, "seed": seed}
    mdp = open_environment("random", options).mdp
    reached = mdp.next_state.reshape(states * actions, min(successors, states))
    assert all(len(set(row)) == len(row) and set(row) <= set(range(states)) for row in reached)
    assert mdp.probability.reshape(reached.shape).sum(axis=1) == pytest.approx(1)
    assert np.array_equal(mdp.reward, open_environment("random", options).mdp.reward)


def test_the_cliff_is_gymnasiums():
    ours, theirs = (open_environment(name).mdp for name in ("cliff", "CliffWalking-v1"))
    for part in ("first_pair", "action", "reward", "next_state", "terminated"):
        assert np.array_equal(getattr(ours, part), getattr(theirs, part))


def test_the_wind_blows_from_the_column_that_is_left():
    """The book's own example: one cell right of the goal, left leads to just above it."""
    mdp = open_environment("windy").mdp
    assert mdp.next_state[mdp.first_pair[38] + 3] == 27

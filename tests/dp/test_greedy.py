import numpy as np
import pytest

from tdoffline.dp.greedy import greedy
from tests.dp.problems import corridor, listed


def actions(mdp, q, gamma=1):
    return mdp.action[greedy(mdp, np.array(q, float), gamma) == 1].tolist()


def test_ties_go_to_the_nearest_end_then_to_the_lowest_action(engine):
    assert actions(corridor(5), np.zeros(10), 0.9) == [0, 0, 0, 1, 1]


def test_ties_go_with_the_drift_not_against_it():
    assert actions(corridor(4, slip=0.1), np.zeros(8)) == [0, 0, 1, 1]


@pytest.mark.parametrize("q", [(0.3, 0.1 + 0.2), (0, 0.1 + 0.2 - 0.3), (1e12, 1e12 + 0.001)])
def test_last_bits_do_not_break_a_tie(q):
    assert actions(listed([[[(1, 0, None)]] * 2]), q) == [0]


def test_nan_is_worst_and_every_state_still_acts(engine):
    mdp = listed([[[(1, 0, None)]] * 2, [], [[(1, 0, None)]] * 2])
    assert actions(mdp, [np.nan, -1e300, np.nan, np.nan]) == [1, 0]


def test_without_an_end_it_collects_the_reward_before_idling():
    mdp = listed([[[(1, 0, 0)], [(1, 1, 1)]], [[(1, -1, 0)], [(1, 0, 1)]]])
    assert actions(mdp, [1, 1, 0, 0]) == [1, 1]

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tdoffline.core.errors import DataError
from tdoffline.dp.prediction import evaluate, occupancy
from tdoffline.dp.solution import EndlessReward
from tests.dp.problems import listed
from tests.dp.reference import dense_chain, one_step_ahead, policy_values, tiny_mdps


@st.composite
def followed(draw):
    mdp = draw(tiny_mdps())
    weight = np.array([draw(st.integers(0, 2)) for _ in range(mdp.pairs)], float)
    weight[mdp.first_pair[:-1]] += np.bincount(mdp.state, weight) == 0
    return mdp, mdp.normalized(weight), draw(st.sampled_from([1, 1, 1, 0, 0.9]))


@settings(max_examples=300)
@given(followed())
def test_values_match_dense_algebra(problem):
    mdp, _, gamma = problem
    value = policy_values(*problem)
    if np.isinf(value).any():
        with pytest.raises(EndlessReward) as error:
            evaluate(*problem)
        assert np.isinf(value[error.value.state])
    elif np.isnan(value).all():
        with pytest.raises(DataError, match="No state has a value"):
            evaluate(*problem)
    else:
        found = evaluate(*problem)
        assert_allclose(found.value, value, atol=1e-9)
        assert_allclose(found.q, one_step_ahead(mdp, value, gamma), atol=1e-9)


@settings(max_examples=100)
@given(followed())
def test_visits_are_the_sum_of_the_discounted_steps(problem):
    mdp, policy, gamma = problem
    start = np.eye(mdp.states)[0]
    visits, power = start, gamma * dense_chain(mdp, policy)[0]
    for _ in range(24):
        visits, power = visits + visits @ power, power @ power
    expected = np.where(visits > 1e4, np.inf, visits)
    assert_allclose(occupancy(mdp, policy, start, gamma), expected, atol=1e-9)


def test_a_state_without_pairs_has_no_value_and_no_visits(engine):
    mdp, policy = listed([[], [[(1, 1, 1), (1, 1, 1), (2, 0, None)]]]), np.ones(1)
    assert_allclose(evaluate(mdp, policy, 1).value, [np.nan, 1])
    assert_allclose(occupancy(mdp, policy, np.array([0.0, 1.0]), 1), [0, 2])

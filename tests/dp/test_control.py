import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tdoffline.core.errors import DataError
from tdoffline.dp.control import optimize
from tdoffline.dp.prediction import evaluate
from tdoffline.dp.solution import EndlessReward, NotConverged
from tests.dp.problems import counted, from_rows, listed
from tests.dp.reference import one_step_ahead, optimal_values, policy_values, tiny_mdps

END = None


def sure(reward, to):
    return [(1, reward, to)]


def cycle(*rewards, leave=None):
    exits = [] if leave is None else [sure(leave, END)]
    return listed([[sure(r, (s + 1) % len(rewards)), *exits] for s, r in enumerate(rewards)])


@settings(max_examples=300)
@given(tiny_mdps(), st.sampled_from([1, 1, 1, 0, 0.9, 0.9999]))
def test_it_matches_the_best_of_all_policies(mdp, gamma):
    best = optimal_values(mdp, gamma)
    if np.isinf(best).any():
        with pytest.raises(EndlessReward) as error:
            optimize(mdp, gamma)
        assert np.isinf(best[error.value.state])
    elif np.isnan(best).all():
        with pytest.raises(DataError, match="No state has a value"):
            optimize(mdp, gamma)
    else:
        found = optimize(mdp, gamma)
        assert_allclose(found.value, best, rtol=1e-9, atol=1e-9)
        assert_allclose(found.q, one_step_ahead(mdp, best, gamma), rtol=1e-9, atol=1e-9)
        assert_array_equal(mdp.state[found.policy == 1], range(mdp.states))
        valued = ~np.isnan(best)
        earned = policy_values(mdp, found.policy, gamma)
        assert_allclose(earned[valued], best[valued], rtol=1e-9, atol=1e-9)


def test_idling_beats_a_reward_that_is_taken_back(engine):
    found = optimize(listed([[sure(0, 0), sure(1, 1)], [sure(-2, END)], []]), 1)
    assert found.q.tolist() == [0, -1, -2]
    assert found.policy.tolist() == [1, 0, 1]
    assert_array_equal(found.value, [0, -2, np.nan])


@pytest.mark.parametrize("leave", [None, 0])
@pytest.mark.parametrize("rewards", [(3, -1, -1), (1, -0.999999), (1e-9,)])
def test_a_gaining_cycle_is_an_error(rewards, leave):
    with pytest.raises(EndlessReward):
        optimize(cycle(*rewards, leave=leave), 1)


@pytest.mark.parametrize("noise", [0, 1e-12])
def test_a_cycle_that_sums_to_zero_is_only_a_way_to_the_best_exit(noise):
    rewards = 0.1, 0.2 + noise, -0.3
    assert_allclose(optimize(cycle(*rewards, leave=0), 1).value, [0.3, 0.2, 0], atol=1e-9)
    with pytest.raises(DataError, match="No state has a value"):
        optimize(cycle(*rewards), 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mean_of_rounding_errors_is_no_reward(sign):
    assert optimize(cycle(sign * (0.1 + 0.2 - 0.3)), 1).value.tolist() == [0]


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_a_huge_penalty_does_not_blur_a_small_difference(gamma):
    mdp = listed([[sure(1, END), sure(1 + 1e-7, END), sure(0, 1)], [sure(-1e6, END)], [sure(1, 0)]])
    found = optimize(mdp, gamma)
    assert_allclose(found.value, [1 + 1e-7, -1e6, 1 + gamma * (1 + 1e-7)], rtol=1e-12)
    assert found.policy[1] == 1


def test_a_near_tie_that_adds_up_is_no_tie():
    assert optimize(listed([[sure(1, 0), sure(1 + 1e-6, 0)]]), 0.99999).policy.tolist() == [0, 1]


def test_values_that_overflow_are_refused():
    with pytest.raises(NotConverged):
        optimize(cycle(1e308), 0.9)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_an_mdp_without_pairs_has_no_values(gamma):
    assert np.isnan(optimize(listed([[], []]), gamma).value).all()


def frozen_lake(name):
    table = gymnasium.make("FrozenLake-v1", map_name=name).unwrapped.P
    return listed(
        [
            [[(p, r, END if d else t) for p, t, r, d in a] for a in s.values()]
            for s in table.values()
        ]
    )


@pytest.mark.parametrize(("name", "chance"), [("4x4", 14 / 17), ("8x8", 1)])
def test_the_frozen_lake_policy_reaches_the_goal(name, chance, engine):
    mdp = frozen_lake(name)
    found = optimize(mdp, 1)
    assert found.value[0] == pytest.approx(chance, abs=1e-9)
    assert_allclose(policy_values(mdp, found.policy, 1), found.value, atol=1e-9)


@pytest.fixture(scope="module")
def sepsis(shared_data):
    data = np.load(shared_data / "icu-sepsis" / "dynamics.npz")
    chance = data["tx_mat"]
    state, action, to = cells = np.nonzero(chance)
    return from_rows(state, action, chance[cells], data["r_mat"][cells], to, to >= 713), data["d_0"]


def test_sepsis_has_its_published_values(sepsis):
    mdp, start = sepsis
    found = optimize(mdp, 1)
    assert start @ found.value == pytest.approx(0.87514, abs=5e-6)
    assert_allclose(policy_values(mdp, found.policy, 1), found.value, atol=1e-9)
    uniform = evaluate(mdp, mdp.normalized(np.ones(mdp.pairs)), 1)
    assert start @ uniform.value == pytest.approx(0.78007, abs=5e-6)


def check_thin_log(mdp):
    found = optimize(mdp, 1)
    assert_allclose(policy_values(mdp, found.policy, 1), found.value, atol=2e-9)
    assert (one_step_ahead(mdp, found.value, 1) <= found.value[mdp.state] + 1e-12).all()


@pytest.mark.parametrize("visits", [1, 3, 20])
def test_the_policy_of_a_thin_sepsis_log_earns_its_values(sepsis, visits):
    check_thin_log(counted(sepsis[0], visits, seed=0))


@pytest.mark.parametrize("seed", range(10))
def test_the_policy_of_a_thin_frozen_lake_log_earns_its_values(seed):
    check_thin_log(counted(frozen_lake("8x8"), 4, seed))

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import tdoffline
from tdoffline.envs.catalog import open_environment


def test_sampled_taxi_steps_are_gymnasiums_own():
    log = tdoffline.collect("Taxi-v4", steps=5000).to_polars()
    taxi = gymnasium.make("Taxi-v4").unwrapped
    taxi.reset(seed=0)
    for row in log.iter_rows(named=True):
        assert row["step"] > 0 or taxi.initial_state_distrib[row["state"]] > 0
        taxi.s = row["state"]
        assert taxi.step(row["action"])[:3] == (row["next_state"], row["reward"], row["terminated"])
    assert log["step"].max() == 199


def test_the_solved_taxi_policy_earns_its_value_in_gymnasium():
    best = tdoffline.solve("Taxi-v4", gamma=1).by_state().rows_by_key("state", unique=True)
    taxi = gymnasium.make("Taxi-v4")
    for seed in range(30):
        state, _ = taxi.reset(seed=seed)
        expected, total, ended = best[state][1], 0, False
        while not ended:
            state, reward, terminated, truncated, _ = taxi.step(best[state][0])
            total, ended = total + reward, terminated or truncated
        assert total == pytest.approx(expected)


def test_environments_whose_table_is_not_the_whole_story_are_stepped():
    assert open_environment("Taxi-v4").simulator is None
    assert open_environment("Taxi-v4", {"fickle_passenger": True}).simulator
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda r: 2 * r)
    assert set(tdoffline.collect(doubled, steps=300).to_polars()["reward"]) == {-2, -200}


@pytest.mark.parametrize("max_steps", [None, 7, 230])
@pytest.mark.parametrize("fickle", [False, True])
def test_max_steps_replaces_the_time_limit(max_steps, fickle):
    options = {"fickle_passenger": fickle}
    log = tdoffline.collect("Taxi-v4", env_options=options, episodes=4, max_steps=max_steps)
    assert log.to_polars()["step"].max() + 1 == (max_steps or 200)


def test_blackjack_states_are_its_observations():
    log = tdoffline.collect("Blackjack-v1", episodes=2000).to_polars()
    total, next_total = log["state"].list.first(), log["next_state"].list.first()
    assert log.filter(next_total > 21)["reward"].unique().to_list() == [-1]
    assert (total == next_total).filter(log["action"] == 0).all()
    assert log["reward"].sum() / 2000 == pytest.approx(-0.39, abs=0.08)


class Counter(gymnasium.Env):
    observation_space = MultiDiscrete([3, 2], start=[-1, 5])
    action_space = Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        self.count = -1
        return np.array([-1, 5]), {}

    def step(self, action):
        self.count += 1
        return np.array([self.count, action]), float(action), False, self.count == 1, {}


def test_spaces_that_do_not_start_at_zero_and_an_environments_own_cut_off():
    log = tdoffline.collect(Counter(), episodes=10).to_polars()
    assert log["truncated"].to_list() == [False, True] * 10
    assert set(log["action"]) == {5, 6}
    assert log["next_state"].to_list() == [[s, a] for s, a in log.select("step", "action").rows()]

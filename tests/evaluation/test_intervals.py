import numpy as np
import polars as pl
import pytest

import tdoffline
from benchmarks import problems

ALWAYS_0 = pl.DataFrame({"state": ["A"], "action": [0]})


def half_width(interval):
    return (interval[1] - interval[0]) / 2


@pytest.mark.parametrize(("level", "z"), [(0.95, 1.96), (0.8, 1.282)])
def test_reward_noise_gives_about_the_textbook_interval(one_step, level, z, engine):
    reward = np.random.default_rng(0).normal(1e6, 2, 4000)
    found = tdoffline.evaluate(one_step(0, reward), policy=ALWAYS_0, level=level)
    assert found.estimate == pytest.approx(reward.mean(), abs=1e-6)
    assert 1 < half_width(found.interval) / (z * reward.std() / 4000**0.5) < 1.15


@pytest.mark.parametrize("column", ["state", "action"])
def test_starts_and_the_logged_choices_are_noise_too(one_step, column):
    coin = np.random.default_rng(0).integers(2, size=4000)
    log = one_step(**{"action": 0, "state": 0, column: coin}, reward=coin)
    found = tdoffline.evaluate(log, policy="behavior")
    assert 1 < half_width(found.interval) / (1.96 * 0.5 / 4000**0.5) < 1.15


def test_the_gain_is_surer_than_either_value_when_the_noise_is_shared(one_step):
    state, action = np.random.default_rng(0).integers(2, size=(2, 4000))
    log = one_step(action, 100 * state + action, state)
    found = tdoffline.evaluate(log, policy=pl.DataFrame({"state": [0, 1], "action": 1}))
    assert found.gain_interval[0] < 0.5 < found.gain_interval[1]
    assert half_width(found.gain_interval) < half_width(found.interval) / 10


def test_a_reward_that_never_came_leaves_room_for_it(one_step):
    log = one_step(0, np.zeros(100))
    declined = tdoffline.evaluate(log, policy=ALWAYS_0)
    assert (declined.estimate, declined.interval) == (0, None)
    assert "--return-range" in declined.reason
    told = tdoffline.evaluate(log, policy=ALWAYS_0, return_range=(0, 1))
    assert told.interval == pytest.approx((0, 0.03), abs=0.006)  # The rule of three.


def test_a_range_that_the_log_contradicts_gives_no_interval(one_step):
    found = tdoffline.evaluate(
        one_step(0, np.arange(100) % 5), policy=ALWAYS_0, return_range=(0, 1)
    )
    assert (found.estimate, found.interval) == (2, None)
    assert "outside --return-range 0 1" in found.reason


def test_an_unlogged_action_may_be_the_worst_or_the_best(one_step):
    log = one_step(0, np.arange(10_000) % 2)
    policy = pl.DataFrame({"state": "A", "action": [0, 1], "probability": [0.8, 0.2]})
    found = tdoffline.evaluate(log, policy=policy)
    assert found.unlogged_share == pytest.approx(0.2)
    assert found.interval == pytest.approx((0.4, 0.6), abs=0.01)
    mostly = tdoffline.evaluate(log, policy=policy.with_columns(action=pl.Series([1, 0])))
    assert (mostly.estimate, mostly.interval) == (None, None)
    assert "never logged" in mostly.reason


def test_an_unknown_state_does_not_drag_the_estimate_to_zero(one_step):
    lost = pl.col("episode") < 10
    log = one_step(0, 5 + np.arange(100) % 2).with_columns(
        terminated=~lost, next_state=pl.lit("B"), reward=pl.col("reward") * ~lost
    )
    found = tdoffline.evaluate(log, policy=ALWAYS_0, gamma=0.9)
    assert (found.estimate, found.unlogged_share) == pytest.approx((5.5, 0.1))
    assert found.interval[0] < 0.9 * 5.5


@pytest.mark.parametrize(("stays", "value"), [(1, 1.0), (50, 0.0)])
def test_a_loop_is_believed_only_if_it_was_logged_often(stays, value):
    rows = [(0, "A", 0, 0.0, "A", False)] * stays + [(0, "A", 1, 1.0, "end", True)]
    rows += [(1, "A", 1, 0.0, "A", False), (1, "A", 1, 1.0, "end", True)]
    log = pl.DataFrame(rows, ["episode", "s", "a", "r", "sp", "terminated"], orient="row")
    found = tdoffline.evaluate(log, policy=ALWAYS_0, gamma=1)
    assert found.estimate == pytest.approx(value)
    assert found.interval is None


@pytest.mark.parametrize(
    ("problem", "size"),
    [
        (problems.frozen_lake(0.3), 200),
        (problems.frozen_lake(1), 200),
        (problems.wet_chicken(), 2000),
    ],
    ids=["near", "uniform", "one trajectory"],
)
def test_intervals_hold_the_truth(problem, size):
    policy = problem.greedy(0.1) if problem.ends.any() else 0.8 * problem.behavior + 0.04
    truth, table = problem.value(policy), problems.policy_table(policy)
    logs = (problem.log(size, seed) for seed in range(25))
    found = [tdoffline.evaluate(log, policy=table, gamma=0.95).interval for log in logs]
    given = [interval for interval in found if interval]
    assert len(given) >= 21
    assert sum(not low < truth < high for low, high in given) <= 2


def test_the_clinicians_get_a_narrow_interval(shared_data):
    icu = problems.icu_sepsis(shared_data / "icu-sepsis" / "dynamics.npz")
    policy = problems.policy_table(icu.behavior)
    low, high = tdoffline.evaluate(icu.log(10_000, 0), policy=policy, gamma=1).interval
    assert low < 0.78184 < high < low + 0.025


def test_the_benchmark_problems_have_their_published_values():
    river, lake = problems.wet_chicken(), problems.frozen_lake(1)
    values = river.value(river.behavior), river.value(river.optimal), lake.value(lake.greedy(0.1))
    assert values == pytest.approx((29.7502, 43.0800, 0.124), abs=5e-4)

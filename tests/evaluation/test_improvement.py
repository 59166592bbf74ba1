import numpy as np
import polars as pl
import pytest

import tdoffline
from benchmarks import problems

METHODS = ["shrinkage", "spibb", "pessimistic"]
RIVER = problems.wet_chicken()


def chances(model):
    return model.table["probability"].to_list()


def test_it_beats_the_greedy_and_the_logged_policy_on_a_thin_log():
    logs = [RIVER.log(5000, seed) for seed in range(8)]
    improved = [tdoffline.improve(log, gamma=0.95) for log in logs]
    values = [RIVER.value(RIVER.policy_of(model.table)) for model in improved]
    greedy = [RIVER.value(RIVER.policy_of(tdoffline.learn(log, gamma=0.95).table)) for log in logs]
    assert min(values) > RIVER.value(RIVER.behavior) + 3
    assert np.mean(values) > np.mean(greedy) + 3
    for model, value in zip(improved, values, strict=True):
        assert model.cross_fitted
        assert model.interval[0] < value < model.interval[1]


@pytest.mark.parametrize("method", METHODS)
def test_ample_data_give_the_optimal_policy(method):
    lake = problems.frozen_lake(0.5)
    model = tdoffline.improve(lake.log(10_000, 0), gamma=0.95, method=method)
    assert lake.value(lake.policy_of(model.table)) > 0.97 * lake.value(lake.optimal)
    assert model.gain_interval[0] > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1, -1000), (1e-6, 0), (250, 40)])
def test_the_units_of_reward_do_not_matter(method, scale, shift):
    log = RIVER.log(1000, 3)
    # The last row leads to an unknown state, whose value has to move with the rewards too.
    log[999, "next_state"] = 99
    moved = log.with_columns(pl.col("reward") * scale + shift)
    one, other = (tdoffline.improve(data, gamma=0.95, method=method) for data in (log, moved))
    assert chances(other) == pytest.approx(chances(one), abs=1e-4)


@pytest.mark.parametrize("rows", [10, 300])
def test_pure_noise_leaves_the_behavior_policy_alone(one_step, rows):
    log = one_step(np.arange(rows) % 10, np.random.default_rng(0).choice([-1, 1], rows))
    model = tdoffline.improve(log)
    assert chances(model) == pytest.approx([0.1] * 10)
    assert model.departures.is_empty()
    assert any("stays with the behavior policy" in note for note in model.notes)


def test_a_departure_comes_with_its_evidence(one_step):
    action = (np.arange(1000) % 4 == 0).astype(int)
    reward = action + np.random.default_rng(0).normal(size=1000)
    (row,) = tdoffline.improve(one_step(action, reward)).departures.to_dicts()
    assert (row["action"], row["visits"], row["state_visits"]) == (1, 250, 1000)
    assert (row["logged_probability"], row["probability"]) == (0.25, 1)
    gap = reward[action == 1].mean() - reward[action == 0].mean()
    assert row["advantage"] == pytest.approx(0.75 * gap)
    assert row["standard_error"] == pytest.approx(0.75 * (1 / 250 + 1 / 750) ** 0.5, rel=0.06)


def test_spibb_keeps_the_probability_of_rare_pairs(one_step):
    action = np.repeat([0, 1, 2], [60, 35, 5])
    log = one_step(action, action)
    assert chances(tdoffline.improve(log, method="spibb")) == pytest.approx([0, 0.95, 0.05])
    assert chances(tdoffline.improve(log, method="spibb", min_count=5)) == pytest.approx([0, 0, 1])


def test_the_penalty_is_in_standard_errors(one_step):
    action = np.repeat([0, 1], [100, 4])
    reward = np.tile([-1, 1], 52) + 0.3 * action
    log, deviation = one_step(action, reward), reward.std()
    tipping = 0.3 / (deviation * (1 / 2 - 1 / 10))
    for penalty, expected in ((0.99 * tipping, [0, 1]), (1.01 * tipping, [1, 0])):
        assert chances(tdoffline.improve(log, method="pessimistic", penalty=penalty)) == expected


@pytest.mark.parametrize("method", METHODS)
def test_a_log_without_chance_is_trusted_in_full(method):
    log = tdoffline.collect("cliff", epsilon=0.3, steps=20_000)
    model = tdoffline.improve(log, method=method, gamma=1)
    assert tdoffline.solve("cliff", policy=model, gamma=1).value == pytest.approx(-13)
    assert model.estimate == pytest.approx(-13)


def test_a_log_that_loses_for_ever_has_no_values_at_gamma_one(one_step):
    log = one_step([0, 1] * 10, [-1, -2] * 10).with_columns(episode=0, terminated=False)
    with pytest.raises(tdoffline.DataError, match="gamma"):
        tdoffline.improve(log, gamma=1)


def test_an_unknown_state_does_not_attract(cases):
    log = pl.concat([pl.read_csv(cases / "unknown-state.csv")] * 10)
    log = log.with_columns(episode=pl.int_range(20))
    assert chances(tdoffline.improve(log, gamma=0.9)) == [0, 1]


@pytest.mark.parametrize("method", METHODS)
def test_every_small_case_gets_a_policy_and_no_false_certainty(cases, method):
    for name in ("timeout", "one-step", "unknown-state", "ragged", "zero-cycle", "final-reward"):
        model = tdoffline.improve(cases / f"{name}.csv", gamma=0.9, method=method)
        total = model.table.group_by("state").agg(pl.col("probability").sum())["probability"]
        assert total.to_list() == pytest.approx([1] * len(total))
        assert model.to_dict()["interval"] is None
        assert model.reason

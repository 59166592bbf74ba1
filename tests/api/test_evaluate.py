import json

import numpy as np
import polars as pl
import pytest

import tdoffline
from benchmarks import problems

LAKE = problems.frozen_lake(0.5)


@pytest.fixture
def lake(tmp_path):
    LAKE.log(1000, 0).write_parquet(tmp_path / "lake.parquet")
    return "lake.parquet"


def test_a_model_is_cross_fitted_on_its_own_log_and_scored_directly_on_another(cli, lake):
    cli("learn", lake, "--gamma", 0.95, "-o", "model.parquet")
    LAKE.log(1000, 1).write_csv("new.csv")
    truth = LAKE.value(LAKE.policy_of(pl.read_parquet("model.parquet")))
    for data, cross_fitted in ((lake, True), ("new.csv", False)):
        run = cli("evaluate", data, "--policy", "model.parquet", "--gamma", 0.95, "--json")
        found = json.loads(run.stdout)
        assert found["cross_fitted"] == cross_fitted
        assert found["interval"][0] < truth < found["interval"][1]


@pytest.mark.parametrize("command", ["learn", "improve"])
def test_a_split_scores_the_very_model(cli, lake, command):
    trained = json.loads(cli(command, lake, "--split", 0.3, "-o", "m.parquet", "--json").stdout)
    scored = tdoffline.evaluate(lake, policy="m.parquet", split=0.3)
    assert (scored.overlap, scored.cross_fitted) == ("none", False)
    assert scored.episodes == pytest.approx(300, abs=2)
    assert trained["rows"] + scored.rows == len(pl.read_parquet(lake))
    assert tdoffline.evaluate(lake, policy="m.parquet", split=0.3, seed=4).overlap != "none"


@pytest.mark.parametrize(
    "options", [{"alpha": 0.1, "unlogged": "allow"}, {"unlogged": "allow"}, {"algo": "double-q"}]
)
def test_every_greedy_learner_is_recognized(options):
    log = LAKE.log(300, 0)
    assert tdoffline.evaluate(log, policy=tdoffline.learn(log, **options)).cross_fitted
    held_out = tdoffline.evaluate(log, policy=tdoffline.learn(log, split=0.4, **options), split=0.4)
    assert held_out.overlap == "none"


def test_one_trajectory_is_scored_from_its_true_start():
    river = problems.wet_chicken()
    found = tdoffline.evaluate(river.log(40_000, 0), policy="behavior", gamma=0.95, split=0.5)
    assert found.interval[0] < 29.7502 < found.interval[1] < 31


def test_the_luckiest_of_ten_actions_is_never_said_to_be_worth_one(tmp_path):
    reward = np.tile([1.0, -1.0], 10)
    columns = {"episode": np.arange(20), "state": 0, "action": np.arange(20) * 3 // 2 % 10}
    more = pl.DataFrame(columns | {"reward": reward, "next_state": 0, "terminated": True})
    log = more[:10].with_columns(action=pl.int_range(10))
    model = tdoffline.learn(log)
    log.write_csv(tmp_path / "again.csv")
    grown, window = pl.concat([log, more[11:14]]), pl.concat([log[:7], more[11:14]])
    for data in (
        log,
        grown,
        window,
        log[:6],
        log[:2],
        log.filter(reward=1),
        tmp_path / "again.csv",
    ):
        found = tdoffline.evaluate(data, policy=model)
        assert found.estimate is None or found.estimate < 0.9
        assert found.interval is None


def test_the_greedy_icu_policy_is_not_flattered_by_a_grown_log(shared_data):
    icu = problems.icu_sepsis(shared_data / "icu-sepsis" / "dynamics.npz")
    log = icu.log(10_100, 0)
    model = tdoffline.learn(log.filter(pl.col("episode") < 10_000), gamma=1)
    found, truth = (
        tdoffline.evaluate(log, policy=model, gamma=1),
        icu.value(icu.policy_of(model.table)),
    )
    assert found.cross_fitted
    assert found.estimate == pytest.approx(truth, abs=0.07)
    assert any("improve" in note for note in model.notes)


def test_a_much_smaller_part_of_the_log_is_declined_with_a_remedy():
    log = LAKE.log(2000, 0)
    found = tdoffline.evaluate(log.filter(pl.col("episode") < 100), policy=tdoffline.learn(log))
    assert (found.estimate, found.interval) == (None, None)
    assert "--split" in found.reason


def test_independent_settles_doubt_but_not_proof():
    model = tdoffline.learn(log := LAKE.log(20_000, 0))
    small = LAKE.log(1000, 1)
    assert tdoffline.evaluate(small, policy=model).overlap == "possible"
    assert tdoffline.evaluate(small, policy=model, independent=True).interval
    assert tdoffline.evaluate(log, policy=model, independent=True).cross_fitted


def test_several_policies_make_one_table(cli, lake):
    problems.policy_table(LAKE.optimal).write_csv("[red]best.csv")
    names = ["[red]best.csv", "behavior", "uniform"]
    table = tdoffline.evaluate(lake, policy=names, all_estimators=True).to_polars()
    assert table["policy"].to_list() == names
    assert table["estimate"].is_sorted(descending=True)
    assert table["gain_low"][0] > 0 > table["gain_high"][2]
    shown = cli(
        "evaluate", lake, *(f"--policy={name}" for name in names), "--all-estimators"
    ).stdout
    assert all(text in shown for text in [*names, "95% interval", "Weighted doubly robust"])


def test_a_probability_of_zero_is_replaced_by_the_logged_share():
    log = LAKE.log(200, 0)
    rounded, estimated = (
        tdoffline.evaluate(data, policy="uniform", all_estimators=True).estimates
        for data in (log.with_columns(action_prob=0.0), log.drop("action_prob"))
    )
    assert rounded == pytest.approx(estimated)


def test_a_faulty_log_is_not_called_thin():
    log = LAKE.log(200, 0).with_columns(action_prob=pl.when(pl.col("episode") != 3).then(0.5))
    with pytest.raises(tdoffline.DataError, match="'action_prob': the value is missing"):
        tdoffline.improve(log)


def test_declining_is_not_a_failure(cli, cases):
    found = json.loads(
        cli("evaluate", cases / "ragged.csv", "--policy", "behavior", "--json").stdout
    )
    assert found["interval"] is None
    assert found["reason"] in " ".join(
        cli("evaluate", cases / "ragged.csv", "--policy=behavior").stdout.split()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "--policy", "optimal"], "does not know its optimal policy"),
        (["evaluate", "--policy", "uniform", "--level", 95], "--level"),
        (["evaluate", "--policy", "uniform", "--return-range", 1, 0], "--return-range"),
        (["evaluate", "--policy", "uniform", "--column", "weight=action_prob"], "weighted rows"),
        (["improve", "--column", "weight=action_prob"], "weighted rows"),
        (["improve", "--method", "best"], "spibb"),
        (["improve", "--min-count", 3], "--method spibb"),
        (["learn", "--split", 20], "--split"),
        (["learn", "--split", 0.2, "--cache", "kept"], "--cache"),
    ],
)
def test_mistakes_are_explained(cli, lake, arguments, message):
    assert message in cli(*arguments, lake, status=2).stderr


def test_improve_writes_an_ordinary_model(cli, lake):
    found = json.loads(cli("improve", lake, "-o", "model.parquet", "--json").stdout)
    model = tdoffline.load("model.parquet")
    assert model.table.columns == ["state", "action", "q", "visits", "probability"]
    assert len(found["departures"]) == found["states_changed"] > 0
    again = tdoffline.evaluate(lake, policy="model.parquet")
    assert [again.estimate, *again.interval] == pytest.approx(
        [found["estimate"], *found["interval"]]
    )
    assert "departs from the behavior policy" in cli("improve", lake).stdout


@pytest.mark.parametrize("share", [0.9, 0.3])
def test_a_log_sampled_by_rows_is_valued_from_true_starts_only(share):
    whole = LAKE.log(8000, 0).with_columns(step=pl.int_range(pl.len()).over("episode"))
    log = whole.filter(np.random.default_rng(0).random(len(whole)) < share)
    found = tdoffline.evaluate(log, policy="behavior", gamma=0.95, all_estimators=True)
    truth = LAKE.value(LAKE.behavior)
    assert found.episodes == (log["step"] == 0).sum()
    assert found.interval[0] < truth < found.interval[1]
    assert found.estimates["is"] == pytest.approx(truth, rel=0.2)
    assert any("after lost rows" in note for note in found.notes)
    assert tdoffline.improve(log, gamma=0.95).interval


def test_a_gap_in_an_episode_is_no_start_even_without_steps():
    rows = [(0, "A", "x", 0.0, "B", False), (0, "C", "x", 5.0, "end", True)]
    rows += [(1, "A", "x", 0.0, "B", False), (1, "B", "x", 1.0, "end", True)]
    columns = ["episode", "state", "action", "reward", "next_state", "terminated"]
    found = tdoffline.evaluate(pl.DataFrame(rows, columns, orient="row"), policy="uniform", gamma=1)
    assert (found.episodes, found.estimate) == (2, pytest.approx(1))


def sessions(steps, lost):
    """2,000 episodes of `steps` steps. Every other one earns 2 a step, and the first earns 0."""
    episode, step = np.divmod(np.arange(2000 * steps), steps)
    state, ends = 100 * (episode % 2) + step, step == steps - 1
    columns = {"episode": episode, "step": step, "state": state, "action": 0, "done": ends}
    log = pl.DataFrame(columns | {"reward": episode % 2 * 2.0, "next_state": state + 1})
    kept = np.random.default_rng(0).random(len(log)) >= lost
    return log.with_row_index("row").filter(kept)


@pytest.mark.parametrize(
    ("steps", "lost", "columns", "dropped"),
    [
        (5, 0.03, {"step": pl.col("row")}, []),
        (5, 0.03, {"step": pl.col("step") + pl.col("episode") % 50}, []),
        (5, 0.03, {"step": pl.col("row") % 50, "episode": pl.col("episode") // 10}, []),
        (5, 0, {"time": pl.col("row"), "episode": pl.col("episode") // 10}, ["done", "step"]),
        (5, 0, {"step": pl.col("row") + pl.col("episode")}, ["done", "episode"]),
        (2, 0.3, {}, []),
    ],
)
def test_starts_are_found_however_steps_are_counted(steps, lost, columns, dropped):
    log = sessions(steps, lost).with_columns(**columns).drop("row", *dropped)
    found = tdoffline.evaluate(log, policy="behavior", gamma=1)
    assert found.estimate == pytest.approx(steps, rel=0.05)


def test_a_split_keeps_an_episode_with_gaps_on_one_side():
    log = sessions(20, 0.05).filter(pl.col("episode") < 20).drop("row")
    sizes = log.group_by("episode").len()["len"]
    for seed in range(10):
        found = tdoffline.evaluate(log, policy="behavior", gamma=1, split=0.15, seed=seed)
        assert found.rows >= found.episodes * sizes.min() > 0

import html
import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tdoffline
from tdoffline.core.model import Model

GRID = Path(__file__).parents[2] / "datasets" / "grid-uniform.parquet"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return tdoffline.learn(GRID)


def text(report, part="body"):
    """What a reader sees of the page, or of the element that has the id `part`."""
    page = report.path.read_text("utf-8")
    pattern = "<body>.*?<script>" if part == "body" else rf'<(\w+) id="{part}">.*?</\1>'
    found = re.search(pattern, page, re.S)
    visible = re.sub(r"<style.*?</style>|<[^>]+>", " ", found[0], flags=re.S)
    return " ".join(html.unescape(visible).split())


def coin_flips(rows=4000):
    """No action matters: every policy is worth 0.5, but the luckiest looks far better."""
    random = np.random.default_rng(0)
    state, action, reward = (random.integers(0, n, rows) for n in (40, 20, 2))
    columns = {"state": state, "action": action, "reward": reward, "next_state": state}
    return pl.DataFrame(columns).with_row_index("episode").with_columns(terminated=True)


def test_a_fitted_value_is_never_the_policys_worth():
    log = coin_flips()
    lucky = tdoffline.learn(log)
    assert lucky.by_state()["value"].mean() > 0.85
    alone = tdoffline.report(lucky)
    assert alone.estimate is None
    assert not re.search(r"\d", text(alone, "worth"))
    scored = tdoffline.report(lucky, log)
    assert scored.estimate == pytest.approx(0.5, abs=0.1)
    assert scored.interval[0] < 0.5 < scored.interval[1]
    assert f"{scored.estimate:.2f} 95% interval" in text(scored, "worth")
    assert "Not shown to be better" in text(scored, "worth")


def test_the_command_gives_the_figures_of_evaluate(cli, model):
    model.save("model.parquet")
    printed = json.loads(cli("report", "model.parquet", GRID, "-o", "a.html", "--json").stdout)
    expected = tdoffline.evaluate(GRID, policy=model)
    assert printed["estimate"] == pytest.approx(expected.estimate)
    assert printed["interval"] == pytest.approx(list(expected.interval))
    assert cli("report", "model.parquet").stdout.startswith("Wrote report.html")


def test_a_model_and_its_file_give_the_same_page():
    fresh = tdoffline.learn(GRID, history=True, output="model.parquet")
    page = tdoffline.report(fresh).path.read_bytes()
    report = tdoffline.report("model.parquet")
    assert report.path.read_bytes() == page
    assert fresh.command in text(report, "command")
    assert "Rows replayed" in text(report, "curve")


def test_improve_carries_its_own_figures():
    improved = tdoffline.improve(GRID, output="model.parquet")
    report = tdoffline.report("model.parquet")
    assert (report.estimate, report.interval) == (improved.estimate, improved.interval)
    assert "Better than the logged policy" in text(report, "worth")
    assert f"in {improved.states_changed} of 25 states" in text(report, "departures")
    assert tdoffline.report(improved).interval == improved.interval


def test_a_solved_model_is_exact_and_has_no_coverage():
    report = tdoffline.report(tdoffline.solve("cliff"))
    assert "-13 exactly" in text(report, "worth")
    assert not re.search("Coverage|Fitted|departs", text(report))


def test_an_online_model_has_no_worth_without_a_log():
    report = tdoffline.report(tdoffline.online("cliff", algo="sarsa", steps=3000))
    assert "learned online in 3,000 steps of cliff" in text(report)
    assert report.estimate is None


def test_the_logged_policy_departs_nowhere():
    assert "Nowhere" in text(tdoffline.report(tdoffline.learn(GRID, algo="sarsa")), "departures")


def test_the_log_is_read_with_the_models_columns_and_bins():
    log = coin_flips().rename({"reward": "paid", "state": "x", "next_state": "next_x"})
    log = log.with_columns(pl.col("x", "next_x") / 7, y=pl.lit("a"), next_y=pl.lit("a"))
    reading = {"columns": {"state": "x,y", "reward": "paid"}, "bins": {"x": [2.0, 4.0]}}
    binned = tdoffline.learn(log, **reading)
    expected = tdoffline.evaluate(log, policy=binned, **reading).interval
    report = tdoffline.report(binned, log)
    assert report.interval == pytest.approx(expected)
    assert "A state is (x, y). x is a bin, counted from 0, with edges at 2, 4." in text(report)
    renamed = tdoffline.report(binned, log.rename({"paid": "won"}), columns={"reward": "won"})
    assert renamed.interval == pytest.approx(expected)


def test_a_log_without_actions_gives_the_return_from_its_start(shared_data):
    path = shared_data / "retrosheet-2016" / "transitions.parquet"
    runs = tdoffline.learn(path, algo="td0", gamma=1, columns={"episode": "half_inning"})
    assert "0.104 to 2.27" in text(tdoffline.report(runs), "worth")
    low, high = tdoffline.report(runs, path).interval
    assert 0.48 < low < runs.value_of("000 0") < high < 0.53


def test_a_log_that_cannot_be_evaluated_gives_a_reason(model):
    shuffled = (
        pl.read_parquet(GRID).drop("episode", "step").sample(fraction=1, shuffle=True, seed=0)
    )
    report = tdoffline.report(model, shuffled)
    assert report.estimate is None
    assert "episode" in report.reason
    assert report.reason in text(report, "worth")


def test_a_faulty_log_is_an_error(cli, model):
    model.save("model.parquet")
    Path("bad.csv").write_text("state,action,reward,next_state\n0,0,much,1\n")
    assert "much" in cli("report", "model.parquet", "bad.csv", status=1).stderr
    assert "does not exist" in cli("report", "model.parquet", "none.csv", status=1).stderr
    assert "not a model" in cli("report", GRID, status=1).stderr
    assert not Path("report.html").exists()


def test_only_an_earlier_report_is_replaced(cli, model):
    model.save("model.parquet")
    Path("report.html").write_text("mine")
    assert "--overwrite" in cli("report", "model.parquet", status=1).stderr
    assert Path("report.html").read_text() == "mine"
    cli("report", "model.parquet", "--overwrite")
    cli("report", "model.parquet")
    cli("report", "model.parquet", "-o", "model.parquet", "--overwrite", status=1)
    assert "a.html" in cli("report", "model.parquet", "-o", "a.pdf", status=2).stderr


def test_a_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(tdoffline.TdofflineError, match=r"\[report\]"):
        tdoffline.report(model)


@pytest.mark.parametrize(
    ("states", "shown"),
    [
        ([{"x": 1, "y": "a"}, {"x": 2, "y": None}], "(2, -)"),
        ([[1, 2], [1, 3]], "(1, 3)"),
        ([True, False], "False"),
    ],
)
def test_any_labels_and_no_values(states, shown):
    columns = {"q": pl.Series([None, None], dtype=pl.Float64), "visits": 3, "probability": 0.0}
    table = pl.DataFrame({"state": states, "action": states, **columns})
    report = tdoffline.report(Model(table=table, algo="sarsa", gamma=1.0))
    assert f"{shown} - - 3" in text(report, "states")


@pytest.mark.parametrize(
    ("states", "padding"), [(1_000_000, ""), (6000, "'<" * 500)], ids=["many", "long"]
)
def test_a_large_model_gives_a_small_page_that_says_what_it_left_out(states, padding):
    table = pl.select(
        state=pl.format("{}{}", pl.int_range(states), pl.lit(padding)),
        action=pl.lit(f"go{padding}"),
        q=pl.int_range(states) / 7,
        visits=pl.int_range(states) + 1,
        probability=1.0,
    )
    report = tdoffline.report(Model(table=table, algo="q-learning", gamma=0.9))
    assert report.path.stat().st_size < 5_000_000
    assert report.path.read_text("utf-8").count("<tr><td") == report.states_shown
    assert f"leaves out the other {states - report.states_shown:,}" in text(report, "left-out")
    assert str(states - 1) in text(report, "states")[:200]

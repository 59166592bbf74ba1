import json
import re
import shlex
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tdoffline
from tdoffline.pipeline import compaction
from tests.pipeline.logs import ONE_STEP, SHAPES, assert_same, random_log, write, write_days

KEYS = ["state", "action", "reward", "next_state", "next_action", "terminated", "truncated"]
OF_THE_FILE = ["command", "columns", "notes", "rows", "rows_left_out"]


def coarse_log(seed, shape="full"):
    return random_log(seed, shape, count=60).with_columns(pl.col("reward").round())


def compact(data, path, **options):
    return tdoffline.compact(data, output=path, **options).path


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_weights_count_the_copies_of_each_row(seed):
    log = coarse_log(seed)
    result = tdoffline.compact(log)
    assert result.to_polars().columns == [*KEYS, "weight"]
    assert {row[:-1]: row[-1] for row in result.to_polars().rows()} == Counter(log[KEYS].rows())
    assert (result.rows, result.distinct_rows) == (len(log), log[KEYS].n_unique())


@pytest.mark.parametrize("shape", SHAPES)
def test_one_step_methods_learn_the_same(tmp_path, shape):
    files = list(write_days(coarse_log(1, shape), tmp_path, 3))
    once = compact(files, tmp_path / "once.parquet")
    twice = compact(once, tmp_path / "twice.parquet")
    assert_frame_equal(pl.read_parquet(once), pl.read_parquet(twice))
    for algo in ONE_STEP:
        expected = tdoffline.learn(files, algo=algo)
        assert_same(tdoffline.learn(twice, algo=algo), expected, OF_THE_FILE)


@pytest.mark.parametrize("algo", ["q-learning", "sarsa"])
def test_weighted_rows_mix_with_raw_ones(tmp_path, algo):
    old, new = (write(coarse_log(day), tmp_path / f"{day}.csv") for day in (1, 2))
    mixed = [compact(old, tmp_path / "old.parquet"), new]
    expected = tdoffline.learn([old, new], algo=algo)
    assert_same(tdoffline.learn(mixed, algo=algo), expected, OF_THE_FILE)
    assert_same(tdoffline.learn(mixed, algo=algo, cache=tmp_path / "c"), expected, OF_THE_FILE)
    assert_frame_equal(tdoffline.compact(mixed).table, tdoffline.compact([old, new]).table)


def test_a_result_within_the_folder_of_its_log_is_pointed_out(tmp_path):
    logs = write(coarse_log(1), tmp_path / "logs" / "1.parquet").parent
    assert not tdoffline.compact(logs, output=tmp_path / "all.parquet").notes
    assert "count twice" in tdoffline.compact(logs, output=logs / "all.parquet").notes[0]


def test_blocks_are_merged_along_the_way(monkeypatch):
    logs = [coarse_log(0)] * 9
    expected = tdoffline.compact(logs[0]).table.with_columns(pl.col("weight") * 9)
    monkeypatch.setattr(compaction, "_FEWEST_TO_MERGE", 1)
    assert_frame_equal(tdoffline.compact(logs).table, expected)


def test_a_log_without_flags_stays_open_to_later_rows(tmp_path):
    first = pl.DataFrame({"s": "A", "a": 0, "r": 1, "sp": ["B", None]})
    later = pl.DataFrame({"s": "B", "a": 1, "r": 4, "sp": "C"})
    old = compact(first, tmp_path / "old.parquet")
    assert tdoffline.learn(old, gamma=0.5).table["q"].to_list() == [1]
    assert tdoffline.learn([old, later], gamma=0.5).table["q"].to_list() == [2, 4]
    flagged = later.with_columns(done=False)
    with pytest.raises(tdoffline.DataError, match="Compact each kind apart"):
        tdoffline.compact([flagged, first])


def test_a_log_without_actions_and_with_weights_of_its_own():
    log = pl.DataFrame({"s": 0, "r": 1, "sp": 1, "done": True, "n": [0.5, 0.25, 0.0]})
    found = tdoffline.compact(log, columns={"weight": "n"}).to_polars()
    assert found.to_dicts() == [
        {"state": 0, "reward": 1, "next_state": 1, "terminated": True, "weight": 0.75}
    ]


def test_states_of_several_columns_mix_with_raw_ones(tmp_path):
    halves = [pl.col("state", "next_state") % 2, pl.col("state", "next_state") // 2]
    raw = coarse_log(1).select(
        halves[0].name.map(lambda name: name.replace("state", "x")),
        halves[1].name.map(lambda name: name.replace("state", "y")),
        *("action", "reward", "terminated"),
    )
    options = {"columns": {"state": "x,y"}}
    old = compact(raw, tmp_path / "old.parquet", **options)
    expected = tdoffline.learn([raw, raw], **options)
    assert_same(tdoffline.learn([old, raw], **options), expected, OF_THE_FILE)


def continuous_log(pack):
    """The first part of the state is continuous, and a row that terminates has no next state."""
    log = coarse_log(1)
    noise = pl.Series(np.random.default_rng(0).random(len(log)))

    def state(name):
        return pack((pl.col(name) // 2 + noise).alias("x"), (pl.col(name) % 2).alias("y"))

    following = pl.when(~pl.col("terminated")).then(state("next_state"))
    return log.with_columns(state=state("state"), next_state=following)


@pytest.mark.parametrize(
    ("pack", "name"),
    [(lambda x, y: x, "state"), (pl.struct, "state.x"), (pl.concat_list, "state[0]")],
)
def test_binned_rows_are_cut_as_raw_ones_are(pack, name, tmp_path):
    raw, options = continuous_log(pack), {"bins": {name: [1.0, 2.0]}}
    with pytest.raises(tdoffline.DataError, match="--bins"):
        tdoffline.compact(raw)
    once = compact(raw, tmp_path / "once.parquet", **options)
    twice = compact(once, tmp_path / "twice.parquet", **options)
    assert_frame_equal(pl.read_parquet(once), pl.read_parquet(twice))
    expected = tdoffline.learn([raw, raw], algo="sarsa", **options)
    assert_same(tdoffline.learn([once, raw], algo="sarsa", **options), expected, OF_THE_FILE)


def test_bins_that_would_miss_the_raw_rows_are_refused(tmp_path):
    raw = continuous_log(lambda x, y: pl.struct(x, y))
    once = compact(raw, tmp_path / "once.parquet", bins={"state.x": [1.0]})
    flat = raw.unnest("state").with_columns(pl.col("next_state").struct.rename_fields(["u", "v"]))
    flat = flat.unnest("next_state")
    columns = {"state": "x,y", "next_state": "u,v"}
    with pytest.raises(tdoffline.DataError, match="Compact the raw files"):
        tdoffline.learn([once, flat], columns=columns, bins={"state.x": [1.0]})


def test_a_model_from_weighted_rows_applies_to_the_columns_of_the_log(cli):
    log = continuous_log(pl.struct).unnest("state")
    following = pl.col("next_state").struct.rename_fields(["next_x", "next_y"])
    log.with_columns(following).unnest("next_state").write_parquet("log.parquet")
    options = ["--column", "state=x,y", "--bins", "x=3"]
    said = cli("compact", "log.parquet", *options, "-o", "small.parquet", "--json").stdout
    advice = json.loads(said)["notes"][-1].partition(" with ")[2]
    cli("learn", "small.parquet", *shlex.split(advice), "-o", "model.parquet")
    model = tdoffline.learn("log.parquet", columns={"state": "x,y"}, bins={"x": 3})
    expected = pytest.approx(model.value_of(log).to_list())
    assert tdoffline.load("model.parquet").value_of(log).to_list() == expected
    renamed = log.rename({"x": "u", "y": "v"})
    for table, columns in ((log, None), (renamed, {"state": "u,v"})):
        found = tdoffline.predict("model.parquet", table, columns=columns).to_polars()
        assert found["policy_value"].to_list() == expected


def test_the_command_keeps_gamma_the_scene_and_cuts(cli):
    cli("collect", "--steps", 2000, "--max-steps", 10)
    assert "Folded 2,000 rows" in cli("compact", "dataset.parquet", "-o", "small.parquet").stdout
    assert pl.read_parquet("small.parquet").filter("truncated")["weight"].sum() == 200
    assert_same(tdoffline.learn("small.parquet"), tdoffline.learn("dataset.parquet"), OF_THE_FILE)
    assert "exists" in cli("compact", "dataset.parquet", "-o", "small.parquet", status=1).output
    cli("compact", "small.parquet", "-o", "small.parquet", "--overwrite", status=1)
    for options in (["--alpha", 0.1], ["--algo", "mc"]):
        assert "weighted rows" in cli("learn", "small.parquet", *options, status=2).output


def test_the_documented_sql_gives_the_same_rows(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "pipelines.md").read_text()
    (query,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    log = coarse_log(2)
    with duckdb.connect() as database:
        database.register("transitions", log.to_arrow())
        folded = database.sql(query).pl()
    assert_frame_equal(folded, tdoffline.compact(log).table, check_row_order=False)
    found = tdoffline.learn(folded, algo="sarsa", columns={"weight": "weight"})
    assert_same(found, tdoffline.learn(log, algo="sarsa"), OF_THE_FILE)

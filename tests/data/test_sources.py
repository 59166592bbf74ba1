import gzip

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdoffline import learn
from tdoffline.core.errors import DataError
from tdoffline.data.sources import open_table
from tests.data.forms import FORMS, LOG, Q, q_of

LABELS = [
    [0, 1, 2],
    [-5, 2**53, 2**53 + 1],
    ["007", "7", "NA"],
    ["1.0", "1.10", "x"],
    ["a, b", 'say "hi"', "Zürich;\nNord"],
    ["s", "a", "null"],
]
REWARDS = st.sampled_from([0.0, 1.0, -2.5, 0.1234567890123, 1e-12, 98765.25])


@st.composite
def logs(draw):
    """Every label is acted from, so that the column's type is the same in each form."""
    states, actions = draw(st.sampled_from(LABELS)), draw(st.sampled_from(LABELS))
    more = st.lists(st.tuples(st.sampled_from(states), st.sampled_from(actions)), max_size=6)
    rows = []
    for state, action in [*zip(states, actions, strict=True), *draw(more)]:
        following = draw(st.sampled_from([*states, None]))
        rows.append((state, action, draw(REWARDS), following, following is None))
    return pl.DataFrame(rows, LOG.columns, orient="row")


def swept(log):
    q = dict.fromkeys(log.select("state", "action").rows(), 0.0)
    for _ in range(60):
        targets = {pair: [] for pair in q}
        for state, action, reward, following, _ in log.rows():
            best = max((value for (s, _), value in q.items() if s == following), default=0)
            targets[state, action].append(reward + 0.5 * best)
        q = {pair: sum(own) / len(own) for pair, own in targets.items()}
    return q


@given(log=logs())
@settings(max_examples=10)
@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
def test_any_log_in_any_form_gives_the_same_model(log, tmp_path_factory):
    folder, expected = tmp_path_factory.mktemp("forms"), swept(log)
    for name, form in FORMS.items():
        assert q_of(form(log, folder)) == pytest.approx(expected, rel=1e-6, abs=1e-3), name


@pytest.mark.parametrize("form", ["csv", "gz", "parquet", "jsonl", "ipc stream", "xlsx"])
def test_standard_input(form, cli, tmp_path):
    data = FORMS[form](LOG, tmp_path).read_bytes()
    cli("learn", "-", "--gamma", 0.5, "-o", "model.parquet", input=data)
    assert pl.read_parquet("model.parquet")["q"].to_list() == pytest.approx(
        list(Q.values()), abs=1e-5
    )


def test_a_file_named_twice_is_read_once(tmp_path):
    folder = FORMS["folder"](LOG, tmp_path)
    (folder / "again").symlink_to(folder)
    names = [folder, folder / "part-*", f"{tmp_path}/**/*.parquet", folder.as_uri()]
    assert [learn(name).rows for name in names] == [4] * 4
    assert learn(names).rows == 4


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_partition_keys_are_columns(format, tmp_path):
    log = LOG.with_columns(action=pl.Series(["a/b", "007"] * 2), day=pl.lit("2024-02-01"))
    duckdb.connect().register("log", log.to_arrow()).execute(
        f"copy log to '{tmp_path}/log' (format {format}, partition_by (day, state, action))"
    )
    assert q_of(tmp_path / "log") == {(s, ["a/b", "007"][a]): q for (s, a), q in Q.items()}


def test_a_partition_key_yields_to_the_files_own_column(tmp_path):
    (tmp_path / "r=3").mkdir()
    LOG.write_csv(tmp_path / "r=3" / "log.csv")
    assert q_of(tmp_path) == Q


def test_our_results_in_a_folder_are_skipped_with_a_word(tmp_path, caplog):
    LOG.write_csv(tmp_path / "log.csv")
    learn(tmp_path, alpha=0.1, output=tmp_path / "model.parquet", history=tmp_path / "curve.csv")
    LOG.with_columns(policy_action=0, policy_value=1).write_parquet(tmp_path / "scored.parquet")
    assert learn(tmp_path, output=tmp_path / "model.parquet").rows == 4
    assert all(name in caplog.text for name in ["model.parquet", "curve.csv", "scored.parquet"])
    with pytest.raises(DataError, match="is a model"):
        learn(tmp_path / "model.parquet")


@pytest.mark.parametrize("name", ["_old.csv", ".tmp/a.parquet", "more.txt", "000000_0", "x.orc"])
def test_what_might_be_data_is_not_skipped_in_silence(name, tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(tmp_path.joinpath, ["log.csv", name, "README.md", "_SUCCESS"]):
        path.parent.mkdir(exist_ok=True)
        LOG.write_csv(path)
    assert learn(tmp_path).rows == learn(".").rows == 4
    assert name in caplog.text
    assert "README" not in caplog.text and "SUCCESS" not in caplog.text


def test_names_that_promise_nothing_are_read_if_there_are_no_others(tmp_path):
    LOG[:2].write_parquet(tmp_path / "000000_0")
    (tmp_path / "part-1.json.gz").write_bytes(gzip.compress(LOG[2:].write_ndjson().encode()))
    assert q_of(tmp_path) == Q


def test_a_delta_table_is_not_taken_for_its_files(tmp_path):
    folder = FORMS["folder"](LOG, tmp_path)
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / "0.json").write_text("{}")
    with pytest.raises(DataError, match="Delta"):
        learn(folder)


def test_the_stamp_follows_the_file(tmp_path):
    first = open_table(FORMS["gz"](LOG, tmp_path))
    assert open_table(first.location).stamp == first.stamp
    assert open_table(FORMS["gz"](LOG[:1], tmp_path)).stamp != first.stamp
    assert open_table(LOG).location == ""


def test_json_lines_with_big_integers_and_late_values(tmp_path):
    line = '{{"state": {}, "action": 0, "reward": {}, "next_state": {}, "done": {}}}\n'.format
    big = 2**64 + 1
    text = line(big, 1, "null", "true") * 5000 + line(big + 1, 0.25, big, "false")
    (tmp_path / "log.jsonl").write_text(text)
    assert q_of(tmp_path / "log.jsonl") == {(big, 0): 1, (big + 1, 0): 0.75}


def test_pandas_with_categoricals_gaps_an_index_and_mixed_objects(tmp_path):
    frame = LOG.to_pandas().assign(extra=[object(), 1, None, {}])
    assert frame["next_state"].isna().any()
    assert q_of(frame.astype({"state": "category"}).set_index("action")) == Q
    frame.to_csv(tmp_path / "log.csv")
    assert q_of(tmp_path / "log.csv") == Q
    mixed = frame.assign(state=[0, 0, "b", "b"], next_state=["b", 0.0, np.nan, pd.NA])
    assert q_of(mixed) == {(["0", "b"][s], a): q for (s, a), q in Q.items()}


def test_a_workbook_keeps_every_digit_and_names_the_sheets_left_out(tmp_path, caplog):
    rewards = [0.1234567890123, 1e-12, 1e20, -3.0]
    table = open_table(FORMS["xlsx"](LOG.with_columns(reward=pl.Series(rewards)), tmp_path))
    assert table.whole().frame["reward"].cast(float).to_list() == rewards
    assert table.first_line == 5
    assert "'About'" in caplog.text

import datetime
import decimal
import json
import signal
import subprocess
import sys
import time

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import tdoffline
from tdoffline.data.sources import open_tables
from tdoffline.pipeline.splice import Splice

ADDED = ["policy_action", "policy_prob", "policy_value"]
LOG = pl.DataFrame(
    {"state": [7, 7, 7, 8], "action": ["go", "go", "stay", "stay"], "reward": [1.0, 1.0, 4.0, 2.0]}
).with_columns(next_state="state", terminated=True)


@pytest.fixture
def greedy(tmp_path):
    tdoffline.learn(LOG, output=tmp_path / "model.parquet")
    return tmp_path / "model.parquet"


@pytest.fixture
def logged():
    return tdoffline.learn(LOG, algo="sarsa")


def test_the_command_adds_columns_and_counts_unknown_states(cli, greedy, tmp_path):
    table = "id,Obs,price,ok\n007,8,1.5,true\n8,9,,false\n9,7,2,\n10,,3,true\n"
    result = cli("predict", greedy, "-", "-o", "out.parquet", "--json", input=table)
    facts = json.loads(result.stdout)
    assert (facts["rows"], facts["unknown"], facts["added"]) == (4, 2, ADDED)
    assert pl.read_parquet("out.parquet").rows() == [
        ("007", 8, 1.5, True, "stay", 1.0, 2.0),
        ("8", 9, None, False, None, None, None),
        ("9", 7, 2.0, None, "stay", 1.0, 4.0),
        ("10", None, 3.0, True, None, None, None),
    ]
    (tmp_path / "in.csv").write_text(table)
    assert "2 (50%)" in cli("predict", greedy, "in.csv", "-o", "out.csv").output
    assert (tmp_path / "out.csv").read_text().splitlines()[1:3] == [
        "007,8,1.5,true,stay,1.0,2.0",
        "8,9,,false,,,",
    ]


@pytest.mark.parametrize(
    ("logged_as", "asked_as"),
    [
        (["1.0", "2.5"], ["1.0"]),
        (["1.0", "2.5"], ["1"]),
        ([1.0, 2.5], ["1.0", "2.5"]),
        ([1, 2], ["1.000000000000000000e+00", "2.00"]),
        (["1.0", "1"], ["1.0"]),
        (["True", "maybe"], ["True"]),
        ([True, False], ["TRUE", "False"]),
    ],
)
def test_a_state_is_found_in_any_spelling_and_keeps_it(logged_as, asked_as, tmp_path):
    log = pl.DataFrame({"s": logged_as, "r": [1.0, 2.0], "sp": logged_as, "done": True})
    model, expected = tdoffline.learn(log, algo="td0"), [1.0, 2.0][: len(asked_as)]
    pl.DataFrame({"s": asked_as}).write_csv(tmp_path / "in.csv")
    result = tdoffline.predict(model, tmp_path / "in.csv", output=tmp_path / "out.csv")
    written = pl.read_csv(result.path, schema_overrides={"s": pl.String})
    assert written.to_dict(as_series=False) == {"s": asked_as, "policy_value": expected}
    assert model.value_of(asked_as).to_list() == expected


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("rows", [1, 20_000], ids=["decoded", "spliced"])
def test_a_name_is_never_a_pattern(greedy, source, output, rows, tmp_path):
    frame = pl.DataFrame({"state": [7] * rows, "^a$": ["x"] * rows, "*": [1] * rows, "a": 2})
    (frame.write_csv if source == "in.csv" else frame.write_parquet)(tmp_path / source)
    path = tdoffline.predict(greedy, tmp_path / source, output=tmp_path / output).path
    written = (pl.read_csv if output == "out.csv" else pl.read_parquet)(path)
    assert written.columns == frame.columns + ADDED
    assert written.row(-1) == (7, "x", 1, 2, "stay", 1, 4)


def test_refusals(cli, greedy, tmp_path):
    (tmp_path / "in.csv").write_text("state,Policy_Value\n7,1\n")
    (tmp_path / "other.csv").write_text("room,x\n7,1\n")

    def refusal(*args, status=1):
        return cli("predict", greedy, *args, status=status).output

    assert "--prefix" in refusal("in.csv", "-o", "out.csv")
    assert "other.csv has no state column" in refusal("other.csv", "-o", "out.csv")
    assert "also an input" in refusal("in.csv", "-o", "in.csv", "--overwrite")
    assert "also an input" in refusal("in.csv", "-o", greedy, "--overwrite")
    assert "exists" in refusal("in.csv", "-o", "other.csv")
    for name in ("out.xlsx", "out.csv.gz", "out.feather"):
        assert "Parquet" in refusal("in.csv", "-o", name, "--prefix=a", status=2)
    assert "--seed" in refusal("in.csv", "-o", "out.csv", "--seed=-1", status=2)
    assert "not a model" in cli("predict", "in.csv", "other.csv", "-o", "out.csv", status=1).output
    assert not list(tmp_path.glob("*out*"))
    cli("predict", greedy, "in.csv", "-o", "a.csv", "--prefix=new_")
    assert pl.read_csv("a.csv").row(0, named=True) == {
        "state": 7,
        "Policy_Value": 1,
        "new_action": "stay",
        "new_prob": 1,
        "new_value": 4,
    }
    cli("predict", greedy, "other.csv", "-o", "b.csv", "--column=state=room")
    assert pl.read_csv("b.csv")["policy_value"].to_list() == [4]


def test_a_spreadsheet_finds_no_formula_and_parquet_is_exact(greedy, tmp_path):
    risky, safe = ["=1+1", "@SUM(A1)", "-2+3", "\t=A1", "+A1"], ["-1.5", "+44", "-", "a=b", None]
    frame = pl.DataFrame({"state": 7, "=name": risky + safe}).with_columns(
        kind=pl.col("=name").cast(pl.Categorical), nested=pl.concat_list("state", "state")
    )
    result = tdoffline.predict(greedy, frame, output=tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    expected = [f"'{cell}" for cell in risky] + safe
    assert written["'=name"].to_list() == written["kind"].to_list() == expected
    assert written["nested"][0] == "[7,7]"
    assert result.escaped == 11
    assert_frame_equal(tdoffline.predict(greedy, frame).to_polars().drop(ADDED), frame)


def test_text_whose_type_shows_late_stays_text(logged, tmp_path):
    codes = [*map(str, range(1_100_000)), "007"]
    pl.DataFrame({"state": 7, "code": codes}).write_csv(tmp_path / "in.csv")
    result = tdoffline.predict(logged, tmp_path / "in.csv")
    written = result.to_polars()
    assert result.rows == len(codes)
    assert written["code"].to_list() == codes
    assert written["policy_action"].equals(logged.act(written["state"], seed=0))


def test_tables_with_different_columns_and_with_no_rows(greedy):
    tables = [pl.DataFrame({"state": [8], "a": 1}), pl.DataFrame({"b": "x", "state": ["7"]})]
    written = tdoffline.predict(greedy, tables).to_polars()
    assert written.drop(ADDED[:2]).rows() == [("8", 1, None, 2.0), ("7", None, "x", 4.0)]
    assert tdoffline.predict(greedy, LOG.clear()).to_polars().columns == LOG.columns + ADDED
    assert "none of these" in tdoffline.predict(greedy, pl.DataFrame({"s": ["x"]})).notes[0]


def test_columns_bins_and_state_values(tmp_path):
    log = LOG.select("reward", "terminated", lane="state", speed=pl.Series([0.1, 0.2, 1.5, 0.3]))
    model = tdoffline.learn(
        log.with_columns(next_lane="lane", next_speed="speed"),
        algo="td0",
        columns={"state": "lane,speed"},
        bins={"speed": [1.0]},
    )
    (tmp_path / "in.csv").write_text("Speed;Lane\n0,5;7\n9;7\n0;8\n2;8\nfast;7\n")
    written = tdoffline.predict(model, tmp_path / "in.csv").to_polars()
    assert written.columns == ["Speed", "Lane", "policy_value"]
    assert written["policy_value"].to_list() == [1, 4, 2, None, None]
    with pytest.raises(tdoffline.DataError, match="'lane', 'speed'"):
        tdoffline.predict(model, LOG)


def test_a_log_keeps_its_gamma(greedy, tmp_path):
    tdoffline.collect(steps=100, output=tmp_path / "log.parquet")
    tdoffline.predict(greedy, tmp_path / "log.parquet", output=tmp_path / "out.parquet")
    assert tdoffline.learn(tmp_path / "out.parquet").gamma == 0.9


def varied(rows):
    row = pl.int_range(rows)
    return pl.select(
        row=row,
        state=row % 3 + 7,
        text=pl.when(row % 5 > 0).then(row.cast(pl.String)),
        kind=(row % 2).cast(pl.String).cast(pl.Enum(["1", "0"])),
        when=row.cast(pl.Datetime("us")).dt.replace_time_zone("Asia/Tokyo"),
        nested=pl.struct(a=row / 2, b=pl.concat_list(row, row)),
        money=pl.lit(decimal.Decimal("1.25")),
        day=datetime.date(2024, 2, 1),
    )


WRITERS = {
    "polars": lambda frame, path: frame.write_parquet(path, row_group_size=25_000),
    "pyarrow": lambda frame, path: pq.write_table(
        frame.to_arrow(), path, 30_000, write_page_index=True, data_page_version="2.0"
    ),
    "pandas": lambda frame, path: frame.to_pandas().to_parquet(path),
    "duckdb": lambda frame, path: duckdb.from_arrow(frame.to_arrow()).write_parquet(str(path)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_copied_columns_read_the_same_in_every_reader(writer, logged, tmp_path):
    frame, out = varied(110_001), tmp_path / "out.parquet"
    paths = [tmp_path / "1.parquet", tmp_path / "2.parquet"]
    for part, path in zip([frame[:70_000], frame[70_000:]], paths, strict=True):
        WRITERS[writer](part, path)
    assert Splice.of(open_tables(paths, {})) is not None
    result = tdoffline.predict(logged, paths, output=out, seed=3)
    assert (result.rows, result.unknown) == (110_001, 36_667)

    decoded = tdoffline.predict(logged, pl.read_parquet(paths), seed=3).to_polars()
    assert_frame_equal(pl.read_parquet(out), decoded)
    assert decoded["policy_action"].equals(logged.act(frame["state"], seed=3))
    assert pq.read_table(out).drop(ADDED).equals(pq.read_table(paths))
    assert pq.read_table(out)["policy_value"].to_pylist() == decoded["policy_value"].to_list()
    query = "select text, nested.b, policy_action from read_parquet(?) where row > 109990"
    expected = decoded.select("text", pl.col("nested").struct["b"], "policy_action").tail(10)
    assert duckdb.execute(query, [str(out)]).fetchall() == expected.rows()


@pytest.mark.parametrize("rows", [2, 20_000])
def test_columns_in_the_names_of_folders_are_kept(rows, greedy, tmp_path):
    for state in (7, 8):
        folder = tmp_path / "log" / f"state={state}" / "city=Oslo"
        folder.mkdir(parents=True)
        pl.DataFrame({"row": range(rows)}).write_parquet(folder / "part.parquet")
    written = tdoffline.predict(greedy, tmp_path / "log").to_polars()
    assert written.gather([0, -1]).drop(ADDED[:2]).rows() == [
        (0, 7, "Oslo", 4),
        (rows - 1, 8, "Oslo", 2),
    ]


@pytest.mark.parametrize("rows", [20_000, 300_001, 1 << 22])
def test_row_groups_of_any_size_get_their_own_answers(rows, greedy, tmp_path):
    frame = pl.DataFrame({"state": np.arange(rows + 20_000, dtype=np.int32) % 2 + 7})
    pq.write_table(frame.to_arrow(), tmp_path / "in.parquet", rows)
    assert Splice.of(open_tables(tmp_path / "in.parquet", {})) is not None
    written = tdoffline.predict(greedy, tmp_path / "in.parquet").to_polars()
    assert (written["policy_value"] == 18 - 2 * frame["state"]).all(ignore_nulls=False)


@pytest.mark.parametrize(
    ("name", "stop"),
    [("out.parquet", signal.SIGKILL), ("out.parquet", signal.SIGTERM), ("out.csv", signal.SIGTERM)],
)
def test_a_kill_while_writing_loses_nothing(name, stop, logged, tmp_path):
    logged.save(tmp_path / "model.parquet")
    states = pl.select(state=pl.int_range(3_000_000) % 2 + 7)
    states.write_parquet(tmp_path / "in.parquet", row_group_size=20_000)
    out = tmp_path / name
    out.write_text("earlier")
    arguments = ["predict", "model.parquet", "in.parquet", "-o", name, "--overwrite"]
    with subprocess.Popen([sys.executable, "-m", "tdoffline", *arguments], cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.tmp")):
            time.sleep(0.001)
        process.send_signal(stop)
    assert process.returncode in (-stop, 128 + stop)
    assert out.read_text() == "earlier"
    assert stop == signal.SIGKILL or not list(tmp_path.glob(".*"))

    paths = tmp_path / "model.parquet", tmp_path / "in.parquet"
    written = tdoffline.predict(*paths, output=out, overwrite=True).to_polars()
    assert written["policy_action"].equals(logged.act(states["state"], seed=0))

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdoffline
from tdoffline.api.results import ModelResult
from tdoffline.core.matching import label_text, positions
from tdoffline.pipeline.index import finder, scalar_text

INTEGERS = st.integers(-3, 8) | st.integers(-(2**63), 2**63 - 1)
KINDS = st.sampled_from(
    [
        (INTEGERS, pl.Int64),
        (st.integers(0, 8), pl.UInt8),
        (st.integers(0, 8) | st.integers(0, 2**64 - 1), pl.UInt64),
        (st.integers(-3, 8).map(float) | st.floats(allow_nan=False), pl.Float64),
        (INTEGERS.map(str) | st.sampled_from(["007", "true", "", "é"]), pl.String),
        (st.booleans(), pl.Boolean),
    ]
)


@st.composite
def labels(draw, parts, nulls):
    rows, columns = draw(st.integers(1, 12)), {}
    for name in "xyz"[:parts]:
        values, dtype = draw(KINDS)
        cells = st.lists(values | st.none() if nulls else values, min_size=rows, max_size=rows)
        columns[name] = pl.Series(draw(cells), dtype=dtype)
    return pl.DataFrame(columns).to_struct() if parts > 1 else columns["x"]


@given(st.data(), st.integers(1, 3))
def test_both_ways_of_finding_agree_with_matching(data, parts):
    known = data.draw(labels(parts, nulls=False)).unique(maintain_order=True)
    model = ModelResult(
        table=pl.DataFrame({"state": known, "value": np.arange(len(known)) * 1.0, "visits": 1}),
        algo="td0",
        gamma=1,
    )
    for wanted in (known.reverse(), data.draw(labels(parts, nulls=True))):
        expected = positions(wanted, known).tolist()
        assert finder(known, wanted.dtype)(wanted).tolist() == expected
        assert model.value_of(wanted.to_list()).fill_null(-1).to_list() == expected


@given(st.floats() | st.floats(1e-6, 1e-3) | st.floats(1e14, 1e17) | st.dates())
def test_one_label_is_spelled_as_in_a_column(label):
    assert scalar_text(label) == label_text(pl.Series([label]))[0]


def test_each_part_of_a_state_is_found_in_any_spelling():
    known = pl.DataFrame({"x": ["1.0", "1.1", "007"], "y": [True, False, True]}).to_struct()
    wanted = pl.DataFrame(
        {"x": ["1", "1.10", "007.0", "007"], "y": ["True", "false"] + ["true"] * 2}
    )
    cells = wanted.to_struct()
    assert positions(cells, known).tolist() == [0, -1, -1, 2]
    assert finder(known, cells.dtype)(cells).tolist() == [0, -1, -1, 2]


def stochastic():
    table = pl.DataFrame(
        [
            ("a", "x", 1.0, 0.2),
            ("b", "x", 5.0, 1.0),
            ("a", "y", 2.0, 0.0),
            ("a", "z", 3.0, 0.8),
            ("c", "x", None, 0.0),
        ],
        ["state", "action", "q", "probability"],
        orient="row",
    )
    return ModelResult(table=table.with_columns(visits=1), algo="sarsa", gamma=1)


def test_sampling_follows_the_policy(engine):
    answers = stochastic().predict(np.full(20_000, "a"), seed=1)
    assert set(answers.select("action", "probability").rows()) == {("x", 0.2), ("z", 0.8)}
    assert (answers["action"] == "x").mean() == pytest.approx(0.2, abs=4 * 0.4 / 20_000**0.5)
    assert answers["value"].unique().to_list() == [pytest.approx(0.2 * 1 + 0.8 * 3)]


def test_answers_do_not_depend_on_batching(engine):
    states, model = ["a", "b", "?", "a", "a"] * 20, stochastic()
    at_once = model.act(states, seed=0).to_list()
    in_turn = [model.act(s) for s in states[:33]] + model.act(pl.Series(states[33:])).to_list()
    assert in_turn == at_once != model.act(states, seed=1).to_list()


def test_states_in_any_container_and_a_model_in_another_process():
    model, frame = stochastic(), pl.DataFrame({"state": ["b", "?"]})
    column = frame["state"]
    for form in (
        frame.lazy(),
        frame.to_arrow(),
        column.to_arrow(),
        column.to_pandas(),
        iter(column),
    ):
        assert model.act(form).to_list() == ["x", None]
    assert pickle.loads(pickle.dumps(model)).act(column).to_list() == ["x", None]
    assert model.act(pl.Series([datetime.timedelta(1)])).to_list() == [None]
    for objects in (pl.Series([object()]), [object()]):
        with pytest.raises(tdoffline.DataError, match=r"type [Oo]bject"):
            model.act(objects)


def test_likeliest_and_unknown():
    model = stochastic()
    assert model.predict("a", most_likely=True)[:2] == ("z", 0.8)
    assert model.act(["a", "b", "c", None], most_likely=True).to_list() == ["z", "x", None, None]
    assert model.predict("c") == model.predict(None) == model.predict(7) == (None, None, None)
    assert model.predict([]).shape == model.predict(np.zeros(0)).shape == (0, 3)


@pytest.fixture
def two_columns():
    """The value of a state is its reward. The speed is cut at 0 and 1."""
    return pl.DataFrame(
        {"lane": [1.0, 1.0, 2.0], "speed": [-0.5, 0.5, 1.5], "action": 0, "reward": [1.0, 2.0, 3.0]}
    ).with_columns(next_lane="lane", next_speed="speed", terminated=True)


def test_a_loaded_model_applies_its_columns_and_bins(two_columns, tmp_path):
    options = {"columns": {"state": "lane,speed"}, "bins": {"speed": [0.0, 1.0]}}
    tdoffline.learn(two_columns, output=tmp_path / "m.parquet", **options)
    model = tdoffline.load(tmp_path / "m.parquet")
    states = [(1, -9.0), (1, 0.0), (2, 1.0), (2, 0.99), (1, float("nan"))]
    expected = [1.0, 2.0, 3.0, None, None]
    frame = pl.DataFrame(states, ["lane", "speed"], orient="row")
    turned = frame.select("speed", "lane")
    for form in (states, np.array(states), turned, frame.to_pandas(), turned.to_struct()):
        assert model.value_of(form).to_list() == expected
    for form in (states, np.array(states), turned.to_dicts(), frame.cast(pl.String).rows()):
        assert [model.value_of(state) for state in form] == expected
    for misshapen in (1, (1, 2, 3), {"lane": 1}):
        with pytest.raises(tdoffline.DataError, match="2 values: lane, speed"):
            model.act(misshapen)


@pytest.mark.parametrize("pack", [pl.concat_list, pl.concat_arr, pl.struct])
def test_a_nested_column_with_one_part_binned(two_columns, pack):
    log = two_columns.select("action", "reward", "terminated", obs=pack("lane", "speed"))
    bins = {"obs.speed" if pack is pl.struct else "obs[1]": [0.0, 1.0]}
    model = tdoffline.learn(log.with_columns(next_obs="obs"), bins=bins)
    states = np.array([(1, -9.0), (2, 1.0), (2, 0.5)])
    assert model.value_of(states).to_list() == [model.value_of(s) for s in states] == [1, 3, None]
    assert model.value_of(log).to_list() == model.value_of(log["obs"]).to_list() == [1, 2, 3]


def numbered(states):
    """The nth state is worth n."""
    log = pl.DataFrame({"s": states, "r": range(len(states)), "sp": states, "done": True})
    return tdoffline.learn(log, algo="td0")


def test_a_board_is_one_state():
    boards = np.arange(8).reshape(2, 2, 2)
    model = numbered(pl.Series(boards))
    assert [model.value_of(board) for board in boards] == model.value_of(boards).to_list() == [0, 1]
    pegs = [[[], [1, 2]], [[1], [2]], [[1, 2], []]]
    model = numbered(pegs)
    assert [model.value_of(each) for each in pegs] == model.value_of(pegs).to_list() == [0, 1, 2]


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_narrow_floats_are_found_one_at_a_time(shape):
    states = np.array([0.1, 0.7], np.float32).reshape(shape)
    model = numbered(pl.Series(states))
    for form in (states, states.tolist()):
        assert [model.value_of(state) for state in form] == model.value_of(form).to_list() == [0, 1]


def test_state_values_and_dates():
    day = datetime.date(2024, 2, 1)
    log = pl.DataFrame({"state": [day], "reward": 4.0, "next_state": [day], "terminated": True})
    model = tdoffline.learn(log, algo="td0")
    assert model.predict(day) == model.predict("2024-02-01") == (None, None, 4.0)
    assert model.predict(pd.Series([day, None])).to_dict(as_series=False) == {"value": [4.0, None]}
    with pytest.raises(tdoffline.UsageError, match="value_of"):
        model.act(day)

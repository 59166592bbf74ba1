import json

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline import DataError, UsageError, inspect, learn
from tdoffline.core.matching import positions
from tdoffline.data import edges
from tdoffline.data.bins import state_labels
from tdoffline.data.log import Log
from tdoffline.data.models import read_model
from tests.data.logs import cut_up

PARTS = ["x", "v", "angle", "spin"]
NEXT = [f"next_{name}" for name in PARTS]


@pytest.fixture(scope="module")
def cartpole():
    env, random, rows = gym.make("CartPole-v1"), np.random.default_rng(0), []
    state = env.reset(seed=0)[0]
    for action in random.integers(2, size=20_000).tolist():
        seen, reward, terminated, _, _ = env.step(action)
        rows.append((*state.tolist(), *seen.tolist(), action, reward, terminated))
        state = env.reset()[0] if terminated else seen
    return pl.DataFrame(rows, [*PARTS, *NEXT, "action", "reward", "terminated"], orient="row")


def test_bins_take_cartpole_to_a_policy_that_balances(cli, cartpole):
    cartpole.write_csv("log.csv")
    command = ["learn", "log.csv", "--column", "state=x,v,angle,spin"]
    assert "--bins angle=6" in cli(*command, status=1).output
    bins = ["--bins", "x=1", "--bins", "v=1", "--bins", "angle=6", "--bins", "spin=6"]
    result = json.loads(cli(*command, *bins, "-o", "model.parquet", "--json").stdout)
    model = read_model("model.parquet")
    assert model.bins == result["bins"]
    assert [len(model.bins[name]) for name in PARTS] == [0, 0, 5, 5]

    table, env = model.by_state(), gym.make("CartPole-v1")
    state, steps, ended = env.reset(seed=1)[0], 0, False
    while not ended and steps < 100:
        frame = pl.DataFrame([state.tolist()], PARTS, orient="row")
        at = positions(state_labels(frame, model.columns, model.bins), table["state"])[0]
        state, _, ended, _, _ = env.step(table["action"][int(at)])
        steps += 1
    assert steps == 100  # A uniform policy lasts about 22.


def packed(frame, pack):
    named = [[pl.col(n).alias(p) for n, p in zip(ns, PARTS, strict=True)] for ns in (PARTS, NEXT)]
    return frame.with_columns(obs=pack(named[0]), next_obs=pack(named[1])).drop(*PARTS, *NEXT)


PACKS = {
    "list": pl.concat_list,
    "array": pl.concat_arr,
    "struct": pl.struct,
    "text": lambda parts: pl.format("[ {} {}  {} {}]", *parts),
}


@pytest.mark.parametrize("pack", PACKS)
def test_the_elements_of_one_column_are_cut_as_columns_are(cartpole, pack):
    wide = learn(cartpole[:2000], columns={"state": PARTS}, bins={"state": 3})
    frame = packed(cartpole[:2000], PACKS[pack])
    with pytest.raises(DataError, match="--bins obs=6"):
        learn(frame)
    model = learn(frame, bins={"obs": 3})
    assert list(model.bins.values()) == list(wide.bins.values())
    assert model.table["q"].to_list() == pytest.approx(wide.table["q"].to_list())
    assert Log(frame, model.columns, model.bins).bins == model.bins
    found = positions(state_labels(frame, model.columns, model.bins), model.by_state()["state"])
    assert np.bincount(found).tolist() == model.by_state()["visits"].to_list()


def test_one_element_may_have_edges_of_its_own(cartpole):
    frame = packed(cartpole[:500], pl.concat_list)
    bins = Log(frame, bins={"obs[2]": "-0.1,0,0.1", "obs": 1}).bins
    assert bins == {"obs[0]": [], "obs[1]": [], "obs[2]": [-0.1, 0, 0.1], "obs[3]": []}
    with pytest.raises(DataError, match=r"obs\[0\]"):
        learn(frame, bins={"obs[2]": 4})


def test_elements_that_are_not_cut_stay_as_they_are():
    model = learn(one_column([[0.1, 0.25], [0.2, 0.5]]), bins={"s[0]": [1.0]})
    assert model.table["state"].to_list() == [[0, 0.25], [0, 0.5]]
    boards = one_column(np.random.default_rng(0).random((200, 2, 2)))
    assert learn(boards, bins={"s": 2}).states == 16


def one_column(numbers):
    return pl.DataFrame({"s": numbers, "a": 0, "r": 0, "sp": numbers})


@given(
    st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, 0.1]), min_size=1), st.integers(2, 6)
)
def test_edges_ignore_order_and_leave_no_bin_empty(numbers, count):
    frame = one_column(numbers)
    found = Log(frame, bins={"s": count}).bins["s"]
    assert len(set(np.searchsorted(found, numbers, "right"))) == min(count, len(set(numbers)))
    pieces = [piece for piece in cut_up(frame.reverse(), count) if len(piece)]
    assert Log(pieces, bins={"s": count}).bins["s"] == found


def test_edges_are_quantiles_also_when_values_have_to_be_merged(monkeypatch):
    monkeypatch.setattr(edges, "_CELLS", 2000)
    numbers = np.append(np.random.default_rng(0).normal(1000, size=20_000), 1e12)
    found = Log(one_column(numbers), bins={"s": 4}).bins["s"]
    assert found == pytest.approx(np.quantile(numbers, [0.25, 0.5, 0.75]), abs=0.01)
    assert Log(cut_up(one_column(np.sort(numbers)), 1), bins={"s": 4}).bins["s"] == found


def test_a_value_on_an_edge_goes_above_and_no_number_goes_nowhere():
    frame = pl.DataFrame({"S": ["-inf", "0", "0,5", "9", None, "high"]})
    found = state_labels(frame, {"state": ["s"]}, {"s": [0, 1]})
    assert found.to_list() == [0, 1, 1, 2, None, None]
    with pytest.raises(DataError, match="row 2, column 's': 'high'"):
        learn(one_column(["1", "high"]).with_columns(done=True), bins={"s": [0]})


@pytest.mark.parametrize("bins", [{"s": 0}, {"s": "1,1"}, {"s": "few"}, {"s": "nan"}, {"r": 2}])
def test_bad_bins_are_bad_usage(bins):
    with pytest.raises(UsageError, match="--bins"):
        Log(one_column([0.5]), bins=bins)


def test_a_few_doses_are_labels_but_a_continuous_action_is_not():
    random = np.random.default_rng(0)
    frame = one_column(random.choice([0.5, 1.0, 1.5], 500))
    assert learn(frame).table["state"].to_list() == [0.5, 1.0, 1.5]
    frame = frame.with_columns(a=random.random(500))
    with pytest.raises(DataError, match="action is continuous"):
        learn(frame)
    assert learn(frame, algo="td0").states == 3
    assert learn(frame, bins={"a": 2}).actions == 2
    assert inspect(frame).findings[0].kind == "continuous-action"

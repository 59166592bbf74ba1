"""Which column gets which role, and what is said where that is in doubt."""

import datetime as dt

import pandas as pd
import polars as pl
import pytest

from tdoffline import DataError, UsageError, inspect, learn
from tests.data.forms import LOG, Q, q_of


@pytest.mark.parametrize("state", ["s", "State", "obs", "observation"])
def test_a_last_underscore_is_a_prime(state):
    log = LOG.reverse().rename({"state": state, "next_state": f"{state}_", "terminated": "done_"})
    assert inspect(log).unused_columns == []
    assert q_of(log) == Q


def test_numbers_as_names():
    log = pd.DataFrame([["here", "go", 2, "gone"]])
    columns = {"state": 0, "action": 1, "reward": 2, "next_state": 3}
    assert q_of(log, columns=columns) == {("here", "go"): 2}


def test_a_column_named_twice():
    with pytest.raises(UsageError, match="twice"):
        learn(LOG, columns={"state": "state,State"})


def test_next_state_does_not_follow_another_column_unasked():
    log = LOG.with_columns(zone=pl.col("state") + 10, then=pl.col("next_state") + 10)
    with pytest.raises(DataError, match="'next_state' seems to follow 'state'"):
        learn(log, columns={"state": "zone"})
    assert q_of(log, columns={"state": "zone", "next_state": "then"})[10, 0] == Q[0, 0]
    assert q_of(LOG.rename({"state": "zone"}), columns={"state": "zone"}) == Q


def test_a_likely_end_flag_is_pointed_out():
    log = LOG.rename({"terminated": "d"})
    assert "--column done=d" in learn(log).notes[0]
    assert "done=d" not in str(learn(log, columns={"done": "d"}).notes)


def test_a_trajectory_says_how_its_rows_were_strung_together():
    log = pl.DataFrame({"user": [1, 2, 1, 2], "ts": range(4), "s": [0, 0, 1, 1], "a": 0, "r": 1})
    order, actors = learn(log).notes[:2]
    assert "by 'ts'" in order
    assert "--column episode=NAME" in actors
    notes = learn(log.drop("ts"), columns={"episode": "user"}).notes
    assert "in file order" in notes[0]
    assert "episode=NAME" not in str(notes)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"state": [dt.date(2024, 1, 1)]}, "mix Date and Int"),
        ({"state": [{}], "next_state": [{}]}, "no fields"),
        ({"episode": pl.Series([1], dtype=pl.Object)}, "Python object"),
    ],
)
def test_a_column_of_an_unusable_type(columns, message):
    with pytest.raises(DataError, match=message):
        inspect(pl.DataFrame({"state": [0], "reward": [0], "next_state": [1]} | columns))

import json
import shlex
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import tdoffline
from tdoffline.learning.methods import METHODS

HEADER = "state,action,reward,next_state,terminated\n"


def test_json_is_one_object_and_nothing_else(cli, cases):
    facts = json.loads(cli("learn", cases / "last-step.csv", "--json").stdout)
    wanted = {"rows": 3, "states": 3, "actions": 1, "gamma": 0.99, "converged": True}
    assert wanted.items() <= facts.items()


def test_the_output_says_what_was_learned(cli, cases):
    shown = cli("learn", cases / "unlogged-action.csv", "--algo", "sarsa", "--gamma", "0.9").stdout
    for words in ["Sarsa, on-policy", "2 rows, gamma 0.9", "2 pairs logged (50%)", "-2.8"]:
        assert words in shown


def test_help_names_every_method(cli):
    shown = "".join(cli("learn", "--help").stdout.split())
    assert all(algo in shown for algo in METHODS)


def test_labels_are_printed_as_text(cli):
    Path("log.csv").write_text(HEADER + "[red]a\x1b[2J,[/b],1,b,1\n")
    shown = cli("learn", "log.csv").stdout
    assert "[red]a\\x1b[2J" in shown
    assert "[/b]" in shown


def test_the_model_is_plain_parquet_that_records_its_command(cli, cases):
    cli("learn", cases / "last-step.csv", "--gamma", "0.9", "--alpha", "1/n", "-o", "model.parquet")
    assert list(pd.read_parquet("model.parquet")) == [
        "state",
        "action",
        "q",
        "visits",
        "probability",
    ]
    assert duckdb.sql("select sum(visits) from 'model.parquet'").fetchall() == [(3,)]
    footer = json.loads(pq.read_metadata("model.parquet").metadata[b"tdoffline"])
    assert (footer["kind"], footer["format_version"]) == ("model", 1)
    cli(*shlex.split(footer["command"])[1:], "-o", "again.parquet")
    assert pl.read_parquet("again.parquet").equals(pl.read_parquet("model.parquet"))


def test_only_an_earlier_model_is_replaced(cli, cases):
    pl.read_csv(cases / "timeout.csv").write_parquet("log.parquet")
    Path("notes.parquet").write_text("mine")
    for _ in range(2):
        cli("learn", "log.parquet", "-o", "model.parquet")
    assert "--overwrite" in cli("learn", "log.parquet", "-o", "notes.parquet", status=1).stderr
    assert (
        "input" in cli("learn", "log.parquet", "-o", "log.parquet", "--overwrite", status=1).stderr
    )
    assert Path("notes.parquet").read_text() == "mine"


def test_files_that_disagree_need_a_gamma(cli):
    cli("collect", "--steps", 50, "-o", "a.parquet")
    cli("collect", "--steps", 50, "--gamma", 0.5, "-o", "b.parquet")
    assert "--gamma" in cli("learn", "a.parquet", "b.parquet", status=1).stderr
    assert tdoffline.learn(["a.parquet", "b.parquet"], gamma=0.7).rows == 100
    assert tdoffline.learn("b.parquet").gamma == 0.5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, ["log.csv", "does not exist"]),
        (HEADER, ["log.csv", "no rows"]),
        ("state,action,next_state\nA,x,B\n", ["log.csv", "reward", "--column"]),
        (HEADER + "A,x,1,B,0\n,x,1,B,0\n", ["log.csv", "row 2", "'state'"]),
        (HEADER + "A,x,nan,B,0\n", ["log.csv", "row 1", "'reward'"]),
        (HEADER + "A,x,1,B,0\nA,x,-inf,B,0\n", ["row 2", "'reward'"]),
        ("s,r,sp\nA,1,B\n", ["action", "td0"]),
    ],
)
def test_bad_data_gets_one_message_and_no_output(cli, text, words):
    if text is not None:
        Path("log.csv").write_text(text)
    result = cli("learn", "log.csv", "-o", "model.parquet", status=1)
    assert all(word in result.stderr for word in words), result.stderr
    assert result.stderr.count("\n") == 1
    assert {path.name for path in Path().iterdir()} <= {"log.csv"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--gamma 1.5", "between 0 and 1"),
        ("--gamma nan", "between 0 and 1"),
        ("--alpha 2", "1/n"),
        ("--alpha 1/m", "1/n"),
        ("--algo dqn", "q-learning"),
        ("--epochs 3", "--alpha"),
        ("--lambda 0.5", "td-lambda"),
        ("--algo n-step-td --n 0", "at least 1"),
        ("--algo sarsa --policy uniform", "on-policy"),
        ("--algo mc-q --policy uniform", "expected-sarsa"),
        ("--policy uniform", "greedy"),
        ("--algo expected-sarsa --policy optimal", "solve"),
        ("--column state", "ROLE=NAME"),
        ("--column colour=x", "not a role"),
        ("--column weight=step --alpha 0.1", "weighted rows"),
        ("-o model.csv", "Parquet"),
    ],
)
def test_bad_usage_exits_with_2(cli, cases, options, words):
    assert words in cli("learn", cases / "last-step.csv", *options.split(), status=2).stderr

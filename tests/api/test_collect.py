import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import tdoffline

COLUMNS = "episode step state action reward next_state next_action terminated truncated action_prob"
COMMAND = [sys.executable, "-m", "tdoffline", "collect"]


def stored(path):
    return json.loads(pq.read_metadata(path).metadata[b"tdoffline"])


def test_the_default_is_one_uniform_episode_and_needs_no_compiler(tmp_path):
    script = (
        "import sys, tdoffline; tdoffline.collect(output='dataset.parquet');"
        "print(*{'numba', 'scipy', 'pyarrow', 'gymnasium'} & set(sys.modules))"
    )
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "TDOFFLINE_JIT": ""}
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True)
    assert (ran.returncode, ran.stdout.strip()) == (0, b"")
    log = pl.read_parquet(tmp_path / "dataset.parquet")
    assert log.columns == COLUMNS.split()
    assert log["step"].to_list() == list(range(100_000))
    assert log["truncated"].arg_true().to_list() == [99_999]
    assert log.n_unique(["state", "action"]) == 125
    facts = stored(tmp_path / "dataset.parquet")
    assert (facts["kind"], facts["gamma"], facts["scene"]["grid"][3]) == (
        "transitions",
        0.9,
        ".#T#.",
    )


def test_the_recorded_command_makes_the_same_rows(cli):
    options = {"desc": ["SFH", "FFG"], "is_slippery": False}
    made = tdoffline.collect(
        "FrozenLake-v1",
        env_options=options,
        epsilon=0.5,
        episodes=50,
        max_steps=4,
        gamma=0.5,
        seed=3,
    )
    facts = json.loads(cli(*shlex.split(stored(made.path)["command"])[1:], "--json").stdout)
    assert pl.read_parquet("dataset.parquet").equals(made.to_polars())
    assert (facts["episodes"], facts["gamma"], facts["rows"]) == (50, 0.5, len(made.to_polars()))
    assert facts["mean_reward"] == pytest.approx(made.to_polars()["reward"].mean())


def test_rows_do_not_depend_on_the_threads(tmp_path):
    for threads in "14":
        arguments = ["--env", "cliff", "--steps", "600000", "-o", tmp_path / f"{threads}.parquet"]
        subprocess.run(
            COMMAND + arguments, env={**os.environ, "TDOFFLINE_THREADS": threads}, check=True
        )
    assert pl.read_parquet(tmp_path / "1.parquet").equals(pl.read_parquet(tmp_path / "4.parquet"))
    assert pq.read_metadata(tmp_path / "1.parquet").num_row_groups > 1


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(tmp_path, interruption):
    process = subprocess.Popen(
        [*COMMAND, "--steps", "100000000"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(tmp_path.iterdir()) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(interruption)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not any(tmp_path.iterdir())


def test_a_model_serves_as_the_policy(cli):
    cli("solve", "--env", "cliff", "-o", "best.parquet")
    cli("collect", "--env", "cliff", "--policy", "best.parquet", "--episodes", 3)
    log = pl.read_parquet("dataset.parquet")
    assert log.group_by("episode").agg(pl.col("reward").sum())["reward"].to_list() == [-13] * 3
    assert (
        "also an input"
        in cli(
            "collect", "--policy", "best.parquet", "-o", "best.parquet", "--overwrite", status=1
        ).output
    )


def test_an_existing_file_needs_overwrite(cli):
    cli("collect", "--steps", 5)
    assert "--overwrite" in cli("collect", "--steps", 6, status=1).output
    assert "Wrote 7 steps" in cli("collect", "--steps", 7, "--overwrite").stdout


def test_a_log_without_an_output_lasts_as_long_as_its_result():
    made = tdoffline.collect(steps=5)
    path = Path(made)
    assert path.exists()
    del made
    assert not path.exists()


@pytest.mark.parametrize("shards", [None, 3])
def test_the_result_reads_what_was_written(tmp_path, shards):
    made = tdoffline.collect(steps=90, shards=shards, output=f"file://{tmp_path}/day=1/log[0]")
    assert made.to_polars().columns == COLUMNS.split()
    assert made.to_polars()["reward"].sum() == pytest.approx(90 * made.mean_reward)
    assert made.plot().axes
    assert "action_prob" in made._repr_html_()


def test_an_address_is_shown_without_its_password(cli):
    shown = cli("collect", "--env", "nostore://me:secret@bucket/mdp.csv", status=1).output
    assert "nostore://bucket/mdp.csv" in shown
    assert "secret" not in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--env gridwrld", 2, "Did you mean gridworld?"),
        ("--env missing.csv", 1, "missing.csv: no such file"),
        ("--env Missing-v1", 2, "Gymnasium could not make Missing-v1"),
        ("--env CartPole-v1", 1, "not discrete"),
        ("--env FrozenLake-v1 --env-option map_name=9x9", 2, "map_name=9x9"),
        ("--env-option r_goal=1", 2, "Its options are r_target"),
        ("--env-option r_target=high", 2, "must be a number"),
        ("--env-option r_target=NaN", 2, "must be a number"),
        ("--env random --env-option states=2.5", 2, "must be a whole number"),
        ("--env random --env-option states=0", 2, "at least 1"),
        ("--steps 0", 2, "at least 1"),
        ("--steps 5 --episodes 5", 2, "not both"),
        ("--episodes 5", 2, "continuing task"),
        ("--epsilon 1.5", 2, "between 0 and 1"),
        ("--gamma -1", 2, "between 0 and 1"),
        ("--seed -1", 2, "at least 0"),
        ("--policy behavior", 2, "Only a log"),
        ("-o log.csv", 2, "log.parquet"),
    ],
)
def test_mistakes_get_one_message(cli, arguments, status, message):
    assert message in cli("collect", *arguments.split(), status=status).output
    assert not any(Path().iterdir())

"""A real process is killed at each change that it makes to the disk, and then run again."""

import itertools
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest

import tdoffline
from tests.pipeline.logs import assert_same, random_log, write, write_days

# Python reports each of these events just before it happens.
DOOMED = """
import os, sys
from tdoffline.cli.main import main

number, left = int(sys.argv.pop(1)), int(sys.argv.pop(1))

def count_down(event, details):
    global left
    if event in ("os.rename", "os.remove") and os.getcwd() in os.path.abspath(details[0]):
        left -= 1
        if left == -1:
            os.kill(os.getpid(), number)

sys.addaudithook(count_down)
main()
"""


def killed(folder, number, moment, *arguments):
    command = [sys.executable, "-c", DOOMED, str(int(number)), str(moment), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode in (0, -signal.SIGKILL, 128 + signal.SIGTERM), done.stderr
    return done.returncode != 0


def test_learn_with_a_cache(tmp_path):
    logs, cache, before = (tmp_path / name for name in ("logs", "cache", "before"))
    first, _ = write_days(random_log(1), logs, 2)
    tdoffline.learn(logs, cache=before)
    first.unlink()
    write(random_log(2), logs / "day-2.parquet")
    expected = tdoffline.learn(logs)
    for moment in itertools.count():
        shutil.rmtree(cache, ignore_errors=True)
        shutil.copytree(before, cache)
        if not killed(tmp_path, signal.SIGKILL, moment, "learn", "logs", "--cache", "cache"):
            break
        assert_same(tdoffline.learn(logs, cache=cache), expected)
    assert moment >= 3  # The new piece, the total, and the piece that is forgotten.


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_compact(tmp_path, number):
    output = tdoffline.compact(random_log(3), output=tmp_path / "out.parquet").path
    earlier, log = output.read_bytes(), write(random_log(4), tmp_path / "log.parquet")
    arguments = ["compact", log.name, "-o", output.name, "--overwrite"]
    assert killed(tmp_path, number, 0, *arguments)
    assert output.read_bytes() == earlier
    if number == signal.SIGTERM:
        assert set(tmp_path.iterdir()) == {output, log}
    tdoffline.compact(log, output=output, overwrite=True)
    assert pl.read_parquet(output)["weight"].sum() == len(random_log(4))

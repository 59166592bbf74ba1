"""Bad input ends with status 1 and a message. Trouble in writing leaves the earlier output."""

import gzip
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from tdoffline import learn
from tests.data.forms import FILES, LOG

COMMAND = [sys.executable, "-m", "tdoffline"]


@pytest.fixture
def refused(cli, tmp_path):
    def run(path):
        message = cli("learn", path, "-o", "model.parquet", status=1).stderr
        assert path.name in message
        assert not list(tmp_path.glob("*model*"))
        return message

    return run


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("kept", [0, 5, -9], ids=["empty", "only its start", "without its end"])
def test_cut_short(form, kept, refused, tmp_path):
    path = FILES[form](LOG, tmp_path)
    path.write_bytes(path.read_bytes().removesuffix(b";;;;\r\n\r\n")[:kept])
    refused(path)


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl", "ipc", "xlsx", "gz"])
def test_mislabelled(form, refused, tmp_path):
    path = FILES[form](LOG, tmp_path)
    for suffix in {".parquet", ".csv", ".jsonl", ".arrow", ".xlsx", ".npz", ".zip"} - {path.suffix}:
        other = tmp_path / f"other{suffix}"
        other.write_bytes(path.read_bytes())
        if (form, suffix) != ("gz", ".zip"):
            assert "name" in refused(other)


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("column", ["reward", "terminated"])
def test_wrongly_typed(form, column, refused, tmp_path):
    wrong = LOG.with_columns(pl.lit("high").alias(column))
    assert f"column {column!r}" in refused(FILES[form](wrong, tmp_path))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("log.csv", np.random.default_rng(0).bytes(9999), "not UTF-8"),
        ("log.csv", LOG.write_csv().encode("utf-16"), "not UTF-8"),
        (
            "log.csv",
            LOG.write_csv().encode() + b"0,0,1,0,false\n" * 999 + b"\xe9,0,1,0,0\n",
            "1,005",
        ),
        ("log.csv", b"state,action,reward,next_state\n", "no rows"),
        ("log.jsonl", b'{"state": 1}\n{"state": NaN}\n', "line 2: NaN is not JSON"),
        (
            "log.jsonl",
            b'{"i": {"k": 1}}\n{"i": {"k": []}}\n',
            "line 2: 'i.k' is a list, but in line 1",
        ),
        ("log.json", LOG.write_json().encode(), "one object on each line"),
    ],
    ids=["noise", "utf-16", "late latin-1", "header only", "nan", "mixed", "array"],
)
def test_the_message_names_the_cause(name, data, message, refused, tmp_path):
    (tmp_path / name).write_bytes(data)
    assert message in refused(tmp_path / name)


def limited(*args, limit, most, **options):
    def start():
        resource.setrlimit(limit, (most, most))

    words = [*COMMAND, *map(str, args)]
    return subprocess.run(
        words, preexec_fn=start, capture_output=True, text=True, timeout=60, **options
    )


def test_an_endless_line_is_refused_in_little_memory(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"x" * 10**7) * 400)
    done = limited("learn", tmp_path / "log.csv.gz", limit=resource.RLIMIT_DATA, most=2**30)
    assert done.returncode == 1
    assert "longer than the limit" in done.stderr


@pytest.fixture
def earlier(tmp_path):
    """An earlier output, which must be there and unchanged in the end."""
    path = tmp_path / "out" / "model.parquet"
    learn(LOG, output=path)
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


@pytest.mark.parametrize("command", ["collect", "solve"])
def test_a_full_disk(command, earlier):
    done = limited(command, "-o", earlier, "--overwrite", limit=resource.RLIMIT_FSIZE, most=1000)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Could not write")
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_in_mid_write(how, earlier):
    words = [*COMMAND, "collect", "--steps", str(10**9), "-o", earlier, "--overwrite"]
    with subprocess.Popen(words) as process:
        while not any(path.stat().st_size for path in earlier.parent.glob(".*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(how)
    assert process.returncode != 0
    assert how == signal.SIGKILL or list(earlier.parent.iterdir()) == [earlier]


def test_a_closed_pipe_leaves_a_whole_model_and_no_traceback(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = [*COMMAND, "learn", FILES["csv"](LOG, tmp_path), "-o", tmp_path / "model.parquet"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.stderr == ""
    assert len(pl.read_parquet(tmp_path / "model.parquet")) == 4

"""On real worker processes, which listen on loopback alone."""

import os
import signal
import socket
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tdoffline
from tdoffline.pipeline import workers
from tests.data.test_vector import LAYOUTS, vector_log
from tests.pipeline.logs import assert_same, random_log, write, write_days

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with workers.local_cluster(2) as started:
        yield started


@pytest.fixture
def address(cluster, monkeypatch):
    """Small tasks, so that small files are divided and the tree has several levels."""
    monkeypatch.setattr(workers, "_FEWEST_ROWS", 8)
    monkeypatch.setattr(workers, "_FAN_IN", 3)
    return cluster.scheduler_address


@pytest.mark.parametrize(
    ("shape", "algo", "suffix"),
    [
        ("full", "sarsa", ".parquet"),
        ("pairs", "td0", ".parquet"),
        ("bare", "q-learning", ".parquet"),
        ("words", "expected-sarsa", ".csv"),
        ("no next action", "sarsa", ".parquet"),
        ("trajectories", "q-learning", ".csv"),
        ("shuffled", "sarsa", ".parquet"),
    ],
)
def test_the_result_is_the_local_one(tmp_path, address, shape, algo, suffix):
    list(write_days(random_log(1, shape), tmp_path, 4, suffix))
    found = tdoffline.learn(tmp_path, algo=algo, cluster=address)
    assert_same(found, tdoffline.learn(tmp_path, algo=algo))


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
@pytest.mark.parametrize("layout", ["in turns", "unique episodes"])
def test_a_vector_environment_gives_the_local_result(tmp_path, address, layout, mode):
    log = vector_log("lake", mode)
    list(write_days(LAYOUTS[layout](log), tmp_path, 7))
    for algo in ("q-learning", "sarsa"):
        found = tdoffline.learn(tmp_path, algo=algo, cluster=address)
        assert_same(found, tdoffline.learn(tmp_path, algo=algo))
        assert found.rows_left_out == log["reset"].sum()


def test_labels_get_the_type_of_the_whole_log(tmp_path, address):
    for day, state in enumerate(["1", "true", "007", "7"]):
        write(pl.DataFrame({"s": state, "a": 0, "r": day, "sp": "1"}), tmp_path / f"{day}.csv")
    assert_same(tdoffline.learn(tmp_path, cluster=address), tdoffline.learn(tmp_path))


def test_the_cluster_fills_a_cache_with_binned_states(tmp_path, address):
    options = {"bins": {"state": "1.5,3.5"}}
    for _ in write_days(random_log(2), tmp_path, 2):
        found = tdoffline.learn(tmp_path, cluster=address, cache=tmp_path / "cache", **options)
        assert_same(found, tdoffline.learn(tmp_path, **options))


def test_a_bad_row_keeps_its_number(tmp_path, address):
    log = random_log(3)
    log[100, "reward"] = None
    with pytest.raises(tdoffline.DataError, match=r"log.parquet, row 101, column 'reward'"):
        tdoffline.learn(write(log, tmp_path / "log.parquet"), cluster=address)


def test_shards_make_one_log(tmp_path, address):
    def collect(name, **options):
        return tdoffline.collect("cliff", max_steps=20, output=tmp_path / name, **options)

    dataset = collect("shards", steps=1000, shards=3, cluster=address)
    log = dataset.to_polars()
    assert len(list(dataset.path.iterdir())) == 3
    assert (dataset.rows, dataset.episodes) == (1000, log["episode"].n_unique())
    assert log.n_unique(["episode", "step"]) == 1000
    assert dataset.mean_reward == pytest.approx(log["reward"].mean())
    assert not log["action"][:300].equals(log["action"][334:634])
    assert_frame_equal(log[:334], collect("one.parquet", steps=334).to_polars())
    assert_frame_equal(log, collect("here", steps=1000, shards=3).to_polars())
    assert tdoffline.learn(dataset, gamma=0.9, cluster=address).rows == 1000
    assert collect("episodes", episodes=7, shards=3, cluster=address).episodes == 7

    with pytest.raises(tdoffline.TdofflineError, match="--overwrite"):
        collect("shards", steps=1000, shards=3)
    with pytest.raises(tdoffline.TdofflineError, match="part-00002"):
        collect("shards", steps=1000, shards=2, overwrite=True)


class _DieAfterSomeFolds(distributed.WorkerPlugin):
    """The worker dies holding finished sums, with more tasks in hand."""

    def __init__(self, marker):
        self.marker, self.folds = marker, 0

    def transition(self, key, start, finish, **details):
        self.folds += finish == "memory" and key.startswith("fold_piece")
        if self.folds == 2:
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_loses_nothing(tmp_path, address):
    files = list(write_days(random_log(4), tmp_path, 8))
    with distributed.Client(address, set_as_default=False) as client:
        client.register_plugin(_DieAfterSomeFolds(tmp_path / "killed"), name="die")
        before = set(client.nthreads())
        found = tdoffline.learn(files, cluster=address)
        assert len(before - set(client.nthreads())) == 1
    assert_same(found, tdoffline.learn(files))


def test_what_needs_row_order_is_refused(cli, tmp_path):
    log = write(random_log(5), tmp_path / "log.parquet")
    for options in (["--alpha", 0.1], ["--algo", "mc"], ["--algo", "td-lambda"]):
        assert "in order" in cli("learn", log, "--cluster", "local", *options, status=2).output
    with pytest.raises(tdoffline.UsageError, match="need files"):
        tdoffline.learn(random_log(5), cluster="local")


def test_an_address_without_a_port_ends_the_process(tmp_path):
    log = write(random_log(6), tmp_path / "log.parquet")
    words = [sys.executable, "-m", "tdoffline", "learn", log, "--cluster", "127.0.0.1"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1
    assert "missing port" in done.stderr


def test_a_scheduler_that_is_not_there(tmp_path):
    import dask

    log = write(random_log(6), tmp_path / "log.parquet")
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(tdoffline.TdofflineError, match="Could not reach"):
            tdoffline.learn(log, cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")

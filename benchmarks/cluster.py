"""`learn` on one and on two Dask workers of one thread each, and the bytes that they send."""

import math
import statistics
import time

import polars as pl
import pyarrow.parquet as pq
from distributed import Client
from distributed.comm.tcp import TCP

import tdoffline
from benchmarks.harness import show
from benchmarks.increments import ROWS, partitions
from tdoffline.pipeline.workers import local_cluster

ROUNDS = 3
READ = {"state", "action", "reward", "next_state", "terminated"}
ON_PAPER = 10**11


def sent_since_last_asked() -> int:
    """Runs on a worker, and counts all that it writes to its sockets, heartbeats included."""
    if not hasattr(TCP, "sent"):
        write = TCP.write

        async def counted(*args: object, **options: object) -> int:
            size = await write(*args, **options)
            TCP.sent += size
            return size

        TCP.write, TCP.sent = counted, 0
    sent, TCP.sent = TCP.sent, 0
    return sent


def measure(files: list, workers: int, expected: pl.Series) -> tuple[float, list[int]]:
    """The median seconds on a running cluster, and each worker's bytes in the last round."""
    with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
        tdoffline.learn(files[:8], cluster=cluster.scheduler_address)  # Workers import tdoffline.
        seconds = []
        for _ in range(ROUNDS):
            client.run(sent_since_last_asked)
            started = time.perf_counter()
            found = tdoffline.learn(files, cluster=cluster.scheduler_address)
            seconds.append(time.perf_counter() - started)
        if (found.table["q"] - expected).abs().max() > 1e-8:
            raise SystemExit("The cluster's values are not the local ones.")
        return statistics.median(seconds), list(client.run(sent_since_last_asked).values())


def stored_bytes_per_row(file: object) -> float:
    """Of the columns that Q-learning reads."""
    footer = pq.read_metadata(file)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    size = sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema in READ)
    return size / footer.num_rows


def main() -> None:
    files = partitions()
    rows = ROWS * len(files)
    expected = tdoffline.learn(files).table["q"]
    runs = {workers: measure(files, workers, expected) for workers in (1, 2)}
    show(
        ["Workers", f"Seconds for {rows:,} rows", "Speed-up", "MB sent by each worker"],
        [
            [n, f"{s:.2f}", f"{runs[1][0] / s:.2f}x", ", ".join(f"{b / 1e6:.2f}" for b in sent)]
            for n, (s, sent) in runs.items()
        ],
    )

    # At worst every task's sums leave their worker. One worker sends only the last, to the client.
    per_worker, stored = rows / runs[2][0] / 2, stored_bytes_per_row(files[0]) * ON_PAPER
    tasks = math.ceil(ON_PAPER / ROWS * 8 / 7)
    most_sent = tasks * runs[1][1][0]
    print(
        f"On paper: {ON_PAPER:.0e} rows in files of {ROWS:,}, at the {per_worker / 1e6:.0f}M "
        f"rows/s per worker measured on two, in {tasks:,} folds and merges. It assumes that "
        "storage and the scheduler keep up.\n"
    )
    show(
        ["Workers", "Seconds", "GB read by each", "MB sent by each, at most"],
        [
            [n, f"{ON_PAPER / per_worker / n:,.0f}", f"{stored / n / 1e9:,.1f}", f"{sent:,.0f}"]
            for n in (2, 16, 64)
            for sent in [most_sent / n / 1e6]
        ],
    )


if __name__ == "__main__":
    main()

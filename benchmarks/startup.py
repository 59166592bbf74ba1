"""Small jobs: help, the default dataset, and the first run after an install."""

import statistics
import sys
import tempfile

from benchmarks.harness import FOLDER, race, random_log, rival, run, show, tdoffline


def first_run(command):
    """With no compiled kernels on disk."""
    with tempfile.TemporaryDirectory() as empty:
        return run(command, XDG_CACHE_HOME=empty).seconds


def main():
    log = FOLDER / "dataset.parquet"
    run(tdoffline("collect", "-o", log, "--overwrite"))
    commands = {
        '`python -c "import click"`': [sys.executable, "-c", "import click"],
        "`tdoffline --help`": tdoffline("--help"),
        "Script A on the default dataset": rival("sequential", log, FOLDER / "a.npy", 0.9, 25, 5),
        "`tdoffline collect`": tdoffline("collect", "-o", FOLDER / "out.parquet", "--overwrite"),
        "`learn` on the default dataset": tdoffline("learn", log),
        "`learn` on 1 million rows, 500 x 6": tdoffline("learn", random_log(500, 6, 1_000_000)),
        "`learn` on 20 million rows, 500 x 6": tdoffline("learn", random_log(500, 6, 20_000_000)),
    }
    table = []
    for number, (name, timing) in enumerate(race(commands, 9).items()):
        first = statistics.median(first_run(commands[name]) for _ in range(3))
        table.append([name, f"{timing.seconds:.3f}", f"{first:.3f}" if number > 2 else ""])
    show(["Seconds", "A later run", "The first run"], table)


if __name__ == "__main__":
    main()

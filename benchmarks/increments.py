"""Adding one partition to 100 cached ones, against learning from that partition alone."""

import shutil
import statistics
from pathlib import Path

import polars as pl

from benchmarks.harness import FOLDER, run, show, tdoffline

ROWS = 2_000_000
CACHED = 100
ROUNDS = 9


def partitions() -> list[Path]:
    """101 different partitions of a random MDP with 500 states and 6 actions: 2 GB, made once."""
    folder = FOLDER / "partitions"
    files = [folder / f"part-{number:05}.parquet" for number in range(CACHED + 1)]
    if not all(file.exists() for file in files):
        env = ["--env=random", "--env-option=states=500", "--env-option=actions=6"]
        size = [f"--steps={ROWS * len(files)}", f"--shards={len(files)}"]
        run(tdoffline("collect", *env, *size, "-o", folder, "--overwrite"))
    return files


def main() -> None:
    *history, newest = partitions()
    work = FOLDER / "increments"
    shutil.rmtree(work, ignore_errors=True)

    def learn(name: str, *arguments: object) -> float:
        model = work / f"{name}.parquet"
        return run(tdoffline("learn", *arguments, "-o", model, "--json")).seconds

    everything = learn("full", newest.parent)
    filling = learn("history", *history, "--cache", work / "before")
    alone, adding = [], []
    for _ in range(ROUNDS):
        shutil.rmtree(work / "cache", ignore_errors=True)
        shutil.copytree(work / "before", work / "cache")
        alone.append(learn("alone", newest))
        adding.append(learn("added", newest.parent, "--cache", work / "cache"))
    times = {
        "One partition alone": statistics.median(alone),
        f"Add it to {CACHED} cached ones": statistics.median(adding),
        f"All {CACHED + 1} without a cache": min(everything, learn("full", newest.parent)),
        f"Fill the cache with {CACHED}": filling,
    }
    one = statistics.median(alone)
    show(
        ["Run", "Seconds", "Against one alone"],
        [[name, f"{seconds:.3f}", f"{seconds / one:.2f}x"] for name, seconds in times.items()],
    )
    added, full = (pl.read_parquet(work / f"{name}.parquet") for name in ("added", "full"))
    if not added.drop("q").equals(full.drop("q")):
        raise SystemExit("The cached run's pairs, visits or policy are not those of the full run.")
    size = sum(entry.stat().st_size for entry in (work / "cache").iterdir())
    print(f"Largest difference in q from the full run: {(added['q'] - full['q']).abs().max():.1e}")
    print(f"Cache: {size / 1e6:.1f} MB for {(CACHED + 1) * ROWS:,} rows")


if __name__ == "__main__":
    main()

"""`predict` beside a Polars scan, join and sink, with the outputs checked against each other."""

import argparse
import sys

import polars as pl

from benchmarks.harness import FOLDER, race, random_log, rival, run, show, tdoffline

OURS, THEIRS = FOLDER / "predicted.parquet", FOLDER / "joined.parquet"


def check():
    for name in pl.read_parquet_schema(THEIRS):
        ours, theirs = (pl.read_parquet(path, columns=[name]) for path in (OURS, THEIRS))
        assert ours.equals(theirs), name


def contest(title, model, data, rounds):
    """The rival gets LZ4, which is what `predict` writes and is faster than Polars' default."""
    commands = {
        "ours": tdoffline("predict", model, data, "-o", OURS, "--overwrite"),
        "theirs": rival("join", model, data, THEIRS, "lz4"),
    }
    ours, theirs = race(commands, rounds).values()
    seconds = [f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}"]
    memory = [f"{ours.megabytes:,.0f}", f"{theirs.megabytes:,.0f}"]
    # A child's peak memory starts from its parent's, so the tables are read in a child too.
    run([sys.executable, "-c", "from benchmarks.predict import check; check()"])
    return [title, *seconds, f"{theirs.seconds / ours.seconds:.1f}x", *memory]


def learned(log):
    model = log.with_name(f"{log.stem}-model.parquet")
    run(tdoffline("learn", log, "--gamma=0.9", "-o", model))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    table = []
    for states, actions, rows in [(500, 6, options.rows), (200_000, 8, options.rows // 2)]:
        log = random_log(states, actions, rows)
        title = f"{rows:,} rows, {states:,} states"
        table.append(contest(title, learned(log), log, options.rounds))
    log = random_log(500, 6, options.rows // 10)
    model, text, title = learned(log), log.with_suffix(".csv"), f"{options.rows // 10:,} rows"
    pl.scan_parquet(log).sink_csv(text)
    table.append(contest(f"{title}, 500 states", model, log, options.rounds))
    table.append(contest(f"{title} of CSV", model, text, options.rounds))
    show(["Input", "predict, s", "Polars, s", "Our lead", "predict, MB", "Polars, MB"], table)
    for path in (OURS, THEIRS, text):
        path.unlink()


if __name__ == "__main__":
    main()

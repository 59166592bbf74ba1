"""`learn` on logs of many shapes, beside the time that Polars needs to decode each."""

import argparse

import polars as pl
import pyarrow.parquet as pq

from benchmarks.harness import FOLDER, race, random_log, rival, show
from benchmarks.jobs import both_ways, cell

STATES = ("state", "next_state")
PARTS = {"state": "x,y", "next_state": "next_x,next_y"}


def rewritten(rows, name, write):
    """The log of 500 states x 6 actions, as `write` stores it."""
    path = FOLDER / f"{rows}-{name}"
    if not path.exists():
        write(pl.scan_parquet(random_log(500, 6, rows)), path)
    return path


def as_text(log, path):
    labels = [pl.format("customer-{}", name).alias(name) for name in STATES]
    log.with_columns(*labels, action=pl.format("offer-{}", "action")).sink_parquet(path)


def as_large_ids(log, path):
    log.with_columns(pl.col(STATES).cast(pl.Int64) * 1_999_999_999_999_993).sink_parquet(path)


def as_parts(log, path):
    state, following = map(pl.col, STATES)
    parts = {"x": state // 20, "y": state % 20, "next_x": following // 20, "next_y": following % 20}
    log.with_columns(**parts).drop(STATES).sink_parquet(path)


def as_files(log, path):
    path.mkdir()
    whole = log.collect()
    for number, part in enumerate(whole.iter_slices(max(1, len(whole) // 1000))):
        part.write_parquet(path / f"{number:04}.parquet")


def in_groups(size):
    return lambda log, path: log.sink_parquet(path, row_group_size=size)


def by_pyarrow(log, path):
    pq.write_table(log.collect().to_arrow(), path)


def slippery_grid(height, width):
    """Steps from random cells, of which three in ten go astray. Only the far corner pays."""

    def write(log, path):
        def draw(seed, choices):
            return (pl.col("step").hash(seed) % choices).cast(pl.Int32)

        y, x, action = draw(1, height), draw(2, width), draw(3, 4)
        move = pl.when(draw(4, 10) < 3).then(draw(5, 4)).otherwise(action)
        down, right = ((move == a).cast(pl.Int32) - (move == a + 2).cast(pl.Int32) for a in (0, 1))
        following = (y + down).clip(0, height - 1) * width + (x + right).clip(0, width - 1)
        done = following == height * width - 1
        columns = {"state": y * width + x, "action": action, "next_state": following}
        log.select(**columns, reward=done.cast(pl.Float64), terminated=done).sink_parquet(path)

    return write


def shapes(rows):
    plain = random_log(500, 6, rows)
    yield "500 x 6, integer labels", plain, {}
    yield "Text labels", rewritten(rows, "text.parquet", as_text), {}
    yield "Ids up to 10^18", rewritten(rows, "ids.parquet", as_large_ids), {}
    yield "A state of two columns", rewritten(rows, "parts.parquet", as_parts), {"columns": PARTS}
    yield "CSV", rewritten(rows, "log.csv", pl.LazyFrame.sink_csv), {}
    yield "Written by pyarrow", rewritten(rows, "pyarrow.parquet", by_pyarrow), {}
    yield "1,000 files", rewritten(rows, "files", as_files), {}
    yield "One row group", rewritten(rows, "one-group.parquet", in_groups(rows)), {}
    yield "Row groups of 2,000", rewritten(rows, "groups.parquet", in_groups(2_000)), {}
    large = random_log(200_000, 8, rows)
    for gamma in (0.9, 0.999):
        yield f"200,000 x 8, gamma {gamma}", large, {"gamma": gamma}
    for name, size in {"chain of 5,000": (1, 5_000), "grid of 200 x 200": (200, 200)}.items():
        log = rewritten(rows, f"slippery-{size[0]}.parquet", slippery_grid(*size))
        for gamma in (0.9, 0.999, 1):
            yield f"A slippery {name}, gamma {gamma}", log, {"gamma": gamma}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000, 100_000_000])
    parser.add_argument("--only", default="", help="part of a shape's name")
    chosen = parser.parse_args()
    table, floors = {}, {}
    for rows in chosen.rows:
        for name, log, options in shapes(rows):
            if chosen.only in name:
                table.setdefault(name, []).append(cell(both_ways("learn", log, **options)))
                floors[name] = race({name: rival("decode", log)}, 1)[name].seconds
    header = ["Seconds, command / function", *(f"{rows:,} rows" for rows in chosen.rows)]
    rows = [[name, *cells, f"{floors[name]:.2f}"] for name, cells in table.items()]
    show([*header, "Decoding the largest"], rows)


if __name__ == "__main__":
    main()

"""One log in many shapes, cut into files, and what it means for two results to be the same."""

import itertools

import polars as pl
from polars.testing import assert_frame_equal

from tests.learning.reference import frame, random_episodes

ONE_STEP = ["q-learning", "td0", "sarsa", "expected-sarsa"]
FLAGS = ["terminated", "truncated"]


def _without_flags(log):
    """State 99 ends every episode that terminates."""
    ending = pl.when("terminated").then(99).otherwise("next_state").alias("next_state")
    return log.with_columns(ending).drop(FLAGS)


def _in_words(log):
    return log.with_columns(pl.format("s{}", name).alias(name) for name in ("state", "next_state"))


def _in_pairs(log):
    return log.with_columns(
        pl.struct(x=pl.col(name) % 2, y=pl.col(name) // 2).alias(name)
        for name in ("state", "next_state")
    )


SHAPES = {
    "full": lambda log: log,
    "no next action": lambda log: log.drop("next_action"),
    "trajectories": lambda log: log.drop("next_state", "next_action"),
    "trajectories without flags": lambda log: log.drop("next_state", "next_action", *FLAGS),
    "no flags": _without_flags,
    "bare": lambda log: _without_flags(log).drop("episode", "step", "next_action"),
    "no steps": lambda log: log.drop("step", "next_action"),
    "shuffled": lambda log: log.drop("next_action").sample(fraction=1, shuffle=True, seed=0),
    "interleaved": lambda log: log.drop("next_state").sort(pl.col("episode") // 2, "step"),
    "words": _in_words,
    "pairs": _in_pairs,
}


def random_log(seed, shape="full", **sizes):
    return SHAPES[shape](frame(random_episodes(seed, **{"states": 6, **sizes})))


def write(table, path):
    path.parent.mkdir(exist_ok=True)
    table.write_csv(path) if path.suffix == ".csv" else table.write_parquet(path)
    return path


def write_days(log, folder, days, suffix=".parquet"):
    """Yield each file once it is written. The cuts fall within episodes."""
    cuts = [len(log) * day // days for day in range(days + 1)]
    for day, (first, stop) in enumerate(itertools.pairwise(cuts)):
        yield write(log[first:stop], folder / f"day-{day}{suffix}")


def assert_same(found, expected, but=()):
    assert_frame_equal(found.to_polars(), expected.to_polars(), rel_tol=1e-9, abs_tol=1e-9)
    facts = [result.to_dict() for result in (found, expected)]
    for name in ("fingerprint", *but):  # It holds sums, whose last bits may differ.
        for result in facts:
            result.pop(name, None)
    assert facts[0] == facts[1], facts

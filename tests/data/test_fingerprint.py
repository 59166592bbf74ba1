import polars as pl
import pytest

from benchmarks import problems
from tdoffline.data.fingerprint import Fingerprint, Overlap
from tdoffline.data.log import Log
from tdoffline.evaluation.sample import Sample
from tdoffline.learning.fold import fold

LAKE = problems.frozen_lake(0.6)
LOG = LAKE.log(3000, 0)
EPISODE = pl.col("episode")


def overlap(learned_from, scored_on):
    sample = Sample.of(Log(scored_on), 0.9)
    return Fingerprint.of(fold(Log(learned_from))).overlap(sample.counts, sample.reward_variance)


@pytest.mark.parametrize(
    "other",
    [
        LOG.filter(EPISODE < 1000),
        LOG.filter(EPISODE < 1010),
        LOG.filter(EPISODE < 2500),
        LOG.filter(EPISODE < 1000, EPISODE % 2 == 0),
        LOG.filter(EPISODE < 30),
        LOG.filter(EPISODE < 1000, pl.col("reward").max().over("episode") > 0),
        LOG.filter(EPISODE.is_between(200, 1200)),
        LOG.filter(EPISODE < 1000).with_columns(pl.col("reward") * 10),
    ],
    ids=["same", "grown", "much grown", "halved", "a few", "winners", "window", "rescaled"],
)
def test_shared_rows_are_noticed(other):
    assert overlap(LOG.filter(EPISODE < 1000), other) in (Overlap.FOUND, Overlap.POSSIBLE)


def test_a_shuffled_copy_in_another_format_is_the_same_log(tmp_path):
    copy = LOG.with_columns(step=pl.int_range(pl.len()).over("episode"))
    copy.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "copy.csv")
    fingerprint = Fingerprint.of(fold(Log(LOG)))
    assert fingerprint.describes(fold(Log(tmp_path / "copy.csv")))
    assert not fingerprint.describes(fold(Log(LOG[1:])))
    assert overlap(LOG, tmp_path / "copy.csv") == Overlap.FOUND


@pytest.mark.parametrize("episodes", [1500, 3000, 6000])
def test_another_log_of_the_same_small_environment_is_independent(episodes):
    assert {overlap(LOG, LAKE.log(episodes, seed)) for seed in range(1, 5)} == {Overlap.NONE}


def test_labels_are_not_stored():
    secret = LOG.with_columns(
        ("patient " + pl.col("state", "next_state").cast(pl.String)).name.keep()
    )
    stored = Fingerprint.of(fold(Log(secret))).entries().tobytes()
    assert stored
    assert b"patient" not in stored

import polars as pl
import pytest

import tdoffline
from tdoffline.learning.methods import METHODS
from tests.learning.reference import frame, random_episodes


def test_a_sequential_curve_follows_the_closed_form():
    log = pl.DataFrame({"s": [0] * 4, "r": 8.0, "sp": 0, "terminated": True})
    truth = tdoffline.learn(log, algo="td0")
    curve = tdoffline.learn(log, algo="td0", alpha=0.5, history=True, reference=truth).history
    assert curve.rows() == [(0, None, 8), (1, 8, 4), (2, 4, 2), (3, 2, 1), (4, 1, 0.5)]


@pytest.mark.parametrize("algo", METHODS)
def test_a_batch_curve_ends_at_the_answer(algo):
    log = frame(random_episodes(1, count=80, longest=999))
    answer = tdoffline.learn(log, algo=algo, gamma=0.8)
    watched = tdoffline.learn(log, algo=algo, gamma=0.8, history=True, reference=answer)
    assert watched.table.equals(answer.table)
    assert watched.history["rmse"][0] > 1e-3
    assert watched.history["rmse"][-1] < 1e-4


def test_the_command_writes_the_curve(cli):
    cli("collect")
    cli("solve", "--env", "gridworld", "-o", "exact.parquet")
    cli("learn", "dataset.parquet", "--alpha=0.1", "--history=h.csv", "--reference=exact.parquet")
    curve = pl.read_csv("h.csv")
    assert len(curve) == 201
    # Zhao's figure 7.4(f).
    assert curve["rmse"].gather([0, 40, 200]).to_list() == pytest.approx([7.93, 1.9, 0], abs=0.45)

import numpy as np
import polars as pl
import pytest

import tdoffline
from tests.learning.reference import Textbook, frame, random_episodes, values


def test_every_visit_is_the_mean_return(engine):
    episodes = random_episodes(1, longest=999)
    book = Textbook(episodes, "sarsa", 0.9)
    expected = book.mean_returns(lambda rows, t: book.n_step_return(rows, t, 999))
    found = values(tdoffline.learn(frame(episodes), algo="mc-q", gamma=0.9))
    assert found == pytest.approx(expected, abs=1e-12)


def test_first_visit_counts_an_episode_once(engine):
    log = pl.DataFrame({"s": ["A"] * 4, "r": 1.0, "sp": "A", "done": [False, False, True, True]})
    assert values(tdoffline.learn(log, algo="mc", gamma=1)) == {("A", 0): (3 + 2 + 1 + 1) / 4}
    assert values(tdoffline.learn(log, algo="mc", gamma=1, first_visit=True)) == {("A", 0): 2}


def test_cut_off_returns_are_refused_above_one_percent():
    log = frame(random_episodes(2, longest=6))
    with pytest.raises(tdoffline.DataError, match=r"cut off.*td0"):
        tdoffline.learn(log, algo="mc", gamma=0.9)


def test_a_few_cut_off_returns_are_left_out_and_reported():
    ended = pl.Series([True] * 199 + [False])
    log = pl.DataFrame(
        {"s": 0, "r": ended * 1.0, "sp": 0, "terminated": ended, "truncated": ~ended}
    )
    model = tdoffline.learn(log, algo="mc", gamma=1)
    assert values(model) == {(0, 0): 1}
    assert "0.50% of the returns were cut off" in model.notes[0]


def test_one_long_run_uses_the_returns_whose_tail_is_negligible(engine):
    rewards = np.random.default_rng(0).normal(size=3000)
    log = pl.DataFrame({"s": 0, "r": rewards, "sp": 0, "terminated": False})
    horizon = 62  # 0.8**62 is the first power below 1e-6.
    returns = [rewards[t:] @ 0.8 ** np.arange(3000 - t) for t in range(3000 - horizon + 1)]
    found = values(tdoffline.learn(log, algo="mc", gamma=0.8))
    assert found == pytest.approx({(0, 0): np.mean(returns)}, abs=1e-12)
    with pytest.raises(tdoffline.DataError, match=r"100\.0%"):
        tdoffline.learn(log, algo="mc", gamma=1)


@pytest.mark.parametrize("alpha", [None, 0.1])
@pytest.mark.parametrize("algo", ["mc", "n-step-td", "sarsa-lambda", "q-lambda"])
def test_episodes_may_span_tables(algo, alpha):
    log = frame(random_episodes(3, longest=999))
    expected = values(tdoffline.learn(log, algo=algo, alpha=alpha))
    found = values(tdoffline.learn(list(log.iter_slices(7)), algo=algo, alpha=alpha))
    assert found == pytest.approx(expected, abs=1e-7)

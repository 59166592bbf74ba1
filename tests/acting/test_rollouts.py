from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdoffline
from tdoffline.acting.sampling import lower_edges, pick
from tdoffline.envs.catalog import open_environment


def check_episodes(log, max_steps=None):
    """The contract of a log, row by row."""
    rows = log.to_dicts()
    assert (rows[0]["episode"], rows[0]["step"]) == (0, 0)
    assert rows[-1]["terminated"] or rows[-1]["truncated"]
    for row in rows:
        assert (row["next_action"] is None) == row["terminated"]
    for row, following in pairwise(rows):
        assert row["truncated"] == (row["step"] + 1 == max_steps and not row["terminated"])
        if row["terminated"] or row["truncated"]:
            assert (following["episode"], following["step"]) == (row["episode"] + 1, 0)
        else:
            assert (following["episode"], following["step"]) == (row["episode"], row["step"] + 1)
            assert (following["state"], following["action"]) == (
                row["next_state"],
                row["next_action"],
            )


@given(
    env=st.sampled_from(["gridworld", "cliff", "random-walk", "max-bias", "Blackjack-v1"]),
    steps=st.integers(1, 900),
    max_steps=st.none() | st.integers(1, 9),
    seed=st.integers(0, 99),
)
def test_episodes_are_whole_and_in_order(env, steps, max_steps, seed):
    log = tdoffline.collect(env, steps=steps, max_steps=max_steps, seed=seed).to_polars()
    assert len(log) == steps
    check_episodes(log, max_steps)


@pytest.mark.parametrize("env", ["random-walk", "Blackjack-v1"])
def test_a_run_of_episodes_is_the_start_of_a_longer_one(env):
    short, long = (tdoffline.collect(env, episodes=n).to_polars() for n in (200, 400))
    assert short["terminated"].sum() == 200
    assert short.equals(long.head(len(short)))
    assert not short.equals(tdoffline.collect(env, episodes=200, seed=1).to_polars())


@pytest.mark.parametrize("env", ["max-bias", "FrozenLake-v1"])
def test_interpreted_and_compiled_rows_are_the_same(env, monkeypatch):
    logs = []
    for mode in ("never", "always"):
        monkeypatch.setenv("TDOFFLINE_JIT", mode)
        logs.append(tdoffline.collect(env, epsilon=0.4, steps=3000).to_polars())
    assert logs[0].equals(logs[1])


def test_frequencies_follow_the_mdp_and_the_policy():
    options = {"states": 6, "actions": 3, "successors": 4}
    log = tdoffline.collect("random", env_options=options, epsilon=0.6, steps=60_000).to_polars()
    mdp = open_environment("random", options).mdp
    best = tdoffline.solve("random", env_options=options).table["probability"].to_numpy()
    pair = (log["state"] * 3 + log["action"]).to_numpy()
    assert log["action_prob"].to_numpy() == pytest.approx((0.4 * best + 0.2)[pair])
    for p in range(mdp.pairs):
        in_state, rows = (log["state"] == p // 3).sum(), log.filter(pair == p)
        assert abs(len(rows) - in_state * (0.4 * best[p] + 0.2)) < 2.5 * np.sqrt(in_state)
        for outcome in range(4 * p, 4 * p + 4):
            seen = rows.filter(next_state=mdp.next_state[outcome])
            assert abs(len(seen) - len(rows) * mdp.probability[outcome]) < 2.5 * np.sqrt(len(rows))
            assert (seen["reward"] == mdp.reward[outcome]).all()


def test_only_the_bets_of_max_bias_are_noisy():
    log = tdoffline.collect("max-bias", episodes=10_000).to_polars()
    bets = log.filter(state=1)["reward"]
    assert (log.filter(state=0)["reward"] == 0).all()
    assert (bets.mean(), bets.std()) == pytest.approx((-0.1, 1), abs=0.05)


@given(
    weights=st.lists(st.integers(0, 5), min_size=1, max_size=9).filter(any),
    draw=st.floats(0, 1, exclude_max=True) | st.sampled_from([0.0, 1 - 2**-53]),
)
def test_a_draw_picks_its_own_interval_and_never_an_impossible_one(weights, draw):
    shares = np.array(weights) / sum(weights)
    edges = lower_edges(np.append([0.3, 0.7], shares), np.array([0, 2, 2, 2 + len(shares)]))
    picked = pick(edges, 2, len(edges), draw) - 2
    assert shares[picked] > 0
    assert shares[:picked].sum() - 1e-12 <= draw < shares[: picked + 1].sum() + 1e-12


def test_episodes_that_would_never_end_are_refused():
    policy = pl.DataFrame({"state": [3, 4], "action": ["right", "left"]})
    with pytest.raises(tdoffline.UsageError, match="reaches state 3 never ends"):
        tdoffline.collect("random-walk", policy=policy, episodes=1)
    assert tdoffline.collect("random-walk", policy=policy, episodes=2, max_steps=5).rows == 10
    assert tdoffline.collect("random-walk", policy=policy, episodes=2, epsilon=0.5).terminated == 2


def test_a_mistyped_action_is_refused():
    policy = pl.DataFrame({"state": [0, 1], "action": ["up", "rihgt"]})
    with pytest.raises(tdoffline.DataError, match=r"in state 1 it takes an action.*'right'"):
        tdoffline.collect(policy=policy)

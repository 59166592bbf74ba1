import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline import inspect
from tdoffline.data import episodes as linking
from tests.data.logs import cut_up, frame_of, random_episodes


def faults(data, **options):
    return {f.kind: f.count for f in inspect(data, **options).findings if f.fault}


@given(st.integers(0, 10**6), st.booleans())
def test_episodes_and_returns_match_a_plain_count(seed, shuffle):
    episodes = random_episodes(seed)
    frame = frame_of(episodes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linking, "_ROWS_TO_JUDGE", 8)
        found = inspect(cut_up(frame.sample(fraction=1, shuffle=shuffle, seed=1), seed), gamma=0.5)
    assert (found.rows, found.episodes, found.faults) == (len(frame), len(episodes), 0)
    assert found.rewards.mean == pytest.approx(frame["reward"].mean())
    assert found.pairs == frame.n_unique(["state", "action"])
    for ending in found.endings:
        rewards = [[row["reward"] for row in e] for e in episodes if e[-1][ending.ended]]
        totals = list(map(sum, rewards))
        discounted = [sum(r * 0.5**t for t, r in enumerate(each)) for each in rewards]
        assert (ending.episodes, ending.longest) == (len(rewards), max(map(len, rewards)))
        assert (ending.least_return, ending.most_return) == (min(totals), max(totals))
        assert ending.mean_return == pytest.approx(np.mean(totals))
        assert ending.mean_discounted_return == pytest.approx(np.mean(discounted))


@pytest.fixture
def log():
    """Row 1 lies in the middle of an episode."""
    episodes = sorted(random_episodes(0, 30), key=len, reverse=True)
    return frame_of(episodes).with_columns(episode=pl.col("episode").rle_id())


@pytest.mark.parametrize("again", [[0], [1], [5], [0, 1, 2, 3, 4, 5]])
@pytest.mark.parametrize("beside", [True, False])
def test_duplicate_steps_are_a_fault_and_no_other(log, again, beside):
    rows = [*range(len(log)), *again]
    assert list(faults(log[sorted(rows) if beside else rows])) == ["duplicate-steps"]


@pytest.mark.parametrize("dropped", [[], ["next_state"], ["episode"]])
def test_a_missing_step_is_a_fault(log, dropped):
    assert faults(log[[0, *range(2, len(log))]].drop(dropped)) == {"missing-steps": 1}


@pytest.mark.parametrize("dropped", [[], ["step"], ["episode"], ["episode", "step"]])
def test_a_break_in_the_chain_is_a_fault_with_its_row(log, dropped):
    broken = log.with_columns(log["next_state"].clone().scatter(1, 99)).drop(dropped)
    fault = inspect(broken).findings[0]
    assert (fault.kind, fault.fault, fault.count) == ("broken-chain", True, 1)
    assert "row 2 of" in fault.text


def walks(lengths):
    steps = [(e, t, t == n - 1) for e, n in enumerate(lengths) for t in range(n)]
    frame = pl.DataFrame(steps, ["episode", "step", "done"], orient="row")
    return frame.with_columns(state=0, action=0, reward=1, next_state=0)


def test_a_done_on_one_step_is_taken_for_a_time_limit():
    assert faults(walks([8] * 5)) == {"time-limit": 5}
    assert faults(walks([*range(1, 50, 4), *[50] * 30])) == {"time-limit": 30}
    assert not faults(walks([8] * 5), columns={"truncated": "done"})
    assert not faults(walks([1] * 50))
    assert not faults(walks(np.random.default_rng(0).geometric(0.1, 500)))


def bandit(chance, logged=None, rows=20_000):
    """`chance` is that of action 1."""
    random = np.random.default_rng(0)
    action = random.random(rows) < chance
    logged = chance if logged is None else logged
    return pl.DataFrame(
        {"s": random.integers(4, size=rows), "a": action, "p": np.where(action, logged, 1 - logged)}
    ).select("s", "a", r=0, sp=0, done=True, action_prob="p")


def test_action_prob_is_held_against_how_often_actions_were_taken():
    right = inspect(bandit(0.8))
    assert (right.faults, right.behavior.least_probability) == (0, 0.2)
    assert right.behavior.mean_gap < 0.02
    assert inspect(bandit(0.8, logged=0.5)).behavior.mean_gap == pytest.approx(0.3, abs=0.02)
    assert faults(bandit(0.8, logged=0.5)) == {"behavior-mismatch": 20_000}
    assert "behavior-mismatch" in faults(bandit(0.5).with_columns(action_prob=1.0))
    assert "zero-probability" in faults(bandit(0.8, logged=1.0))
    assert not faults(
        bandit(np.linspace(0.01, 0.999, 20_000))
    )  # A policy that changes is no fault.


def test_rows_without_order_still_have_coverage(log):
    mixed = inspect(log.sample(fraction=1, shuffle=True, seed=0).drop("episode", "step"))
    weighted = inspect(log.with_columns(n=2), columns={"weight": "n"})
    assert (mixed.episodes, mixed.faults, mixed.rows) == (None, 0, len(log))
    assert (weighted.episodes, weighted.rows, weighted.pairs) == (None, 2 * len(log), mixed.pairs)
    assert "no-episodes" in mixed.to_polars()["kind"]


def test_the_small_cases_have_no_faults(cases):
    assert inspect(cases / "one-step.csv").episodes == 2
    assert inspect(cases / "unknown-state.csv").unknown_states == 1
    assert {path.name: found for path in cases.iterdir() if (found := faults(path))} == {}


def test_strict_exits_with_1_on_a_fault(cli, log):
    log.rename({"state": "[bold]s"}).write_csv("good.csv")
    log[[0, 1, *range(1, len(log))]].write_csv("bad.csv")
    shown = cli("inspect", "good.csv", "--strict", "--column", "state=[bold]s").stdout
    assert "[bold]s" in shown
    assert "No faults found" in shown
    assert "Fault: Duplicate steps" in cli("inspect", "bad.csv").stdout
    found = json.loads(cli("inspect", "bad.csv", "--strict", "--json", status=1).stdout)
    assert (found["faults"], found["episodes"]) == (1, 30)


@pytest.mark.parametrize("columns", [{}, {"episode": "half_inning"}])
def test_retrosheet(shared_data, columns):
    found = inspect(shared_data / "retrosheet-2016" / "transitions.parquet", columns=columns)
    assert (found.rows, found.episodes, found.truncated) == (190_713, 43_420, 194)
    assert (found.states, found.actions, found.findings) == (24, 0, ())
    assert found.rewards.mean * found.rows == pytest.approx(21_744)


def test_tic_tac_toe(shared_data):
    found = inspect(shared_data / "tictactoe" / "tictactoe.parquet")
    assert (found.rows, found.episodes, found.terminated) == (406_541, 100_000, 100_000)
    assert (found.states, found.pairs, found.unknown_states, found.faults) == (1893, 4626, 0, 0)
    assert found.endings[0].mean_return == pytest.approx(0.05449)

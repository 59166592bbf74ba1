import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdoffline
from tests.learning.reference import Textbook, frame, random_episodes, values, without_actions

TARGETS = {"q-learning": "max", "td0": "sarsa", "sarsa": "sarsa", "expected-sarsa": "expected"}


def assert_equals_its_mean_returns(episodes, target, q, gamma, return_of):
    """The definition of a batch method's answer."""
    book = Textbook(episodes, target, gamma)
    book.q = q
    assert book.mean_returns(lambda rows, t: return_of(book, rows, t)) == pytest.approx(q, abs=1e-7)


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
@pytest.mark.parametrize("algo", TARGETS)
def test_one_step_values_equal_their_mean_targets(engine, algo, gamma):
    episodes = random_episodes(1, count=60)
    q = values(tdoffline.learn(frame(episodes), algo=algo, gamma=gamma))
    episodes = without_actions(episodes) if algo == "td0" else episodes
    assert_equals_its_mean_returns(
        episodes, TARGETS[algo], q, gamma, lambda book, rows, t: book.n_step_return(rows, t, 1)
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("n", [2, 5, 10**9])
@pytest.mark.parametrize("algo", ["n-step-td", "n-step-sarsa"])
def test_n_step_values_equal_their_mean_returns(engine, algo, n, gamma):
    episodes = random_episodes(2)
    q = values(tdoffline.learn(frame(episodes), algo=algo, n=n, gamma=gamma))
    episodes = without_actions(episodes) if "td" in algo else episodes
    assert_equals_its_mean_returns(
        episodes, "sarsa", q, gamma, lambda book, rows, t: book.n_step_return(rows, t, n)
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("lam", [0.5, 1])
@pytest.mark.parametrize("algo", ["td-lambda", "sarsa-lambda", "q-lambda"])
def test_lambda_values_equal_their_mean_returns(engine, algo, lam, gamma):
    episodes = random_episodes(3, count=80)
    model = tdoffline.learn(frame(episodes), algo=algo, lambda_=lam, gamma=gamma)
    assert model.converged
    episodes = without_actions(episodes) if "td" in algo else episodes
    target = "max" if algo == "q-lambda" else "sarsa"
    assert_equals_its_mean_returns(
        episodes,
        target,
        values(model),
        gamma,
        lambda book, rows, t: book.lambda_return(rows, t, lam),
    )


@pytest.mark.parametrize("alpha", [None, 0.2])
@pytest.mark.parametrize(
    ("algo", "option", "one_step"),
    [
        ("n-step-td", {"n": 1}, "td0"),
        ("n-step-sarsa", {"n": 1}, "sarsa"),
        ("td-lambda", {"lambda_": 0}, "td0"),
        ("sarsa-lambda", {"lambda_": 0}, "sarsa"),
        ("q-lambda", {"lambda_": 0}, "q-learning"),
    ],
)
@pytest.mark.parametrize("thin", [False, True])
def test_n_1_and_lambda_0_give_the_one_step_method(algo, option, one_step, alpha, thin):
    log = frame(random_episodes(4, states=40 if thin else 4, longest=5))
    expected = values(tdoffline.learn(log, algo=one_step, gamma=0.9, alpha=alpha))
    found = values(tdoffline.learn(log, algo=algo, gamma=0.9, alpha=alpha, **option))
    assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("algo", "option", "monte_carlo"),
    [
        ("n-step-td", {"n": 500}, "mc"),
        ("n-step-sarsa", {"n": 500}, "mc-q"),
        ("td-lambda", {"lambda_": 1}, "mc"),
    ],
)
def test_returns_past_the_episode_give_monte_carlo(algo, option, monte_carlo):
    log = frame(random_episodes(5, longest=500))
    expected = values(tdoffline.learn(log, algo=monte_carlo, gamma=1))
    found = values(tdoffline.learn(log, algo=algo, gamma=1, **option))
    assert found == pytest.approx(expected, abs=1e-7)


def test_greedy_expected_sarsa_gives_q_learning():
    log = frame(random_episodes(6))
    greedy = tdoffline.learn(log, gamma=0.9)
    evaluated = tdoffline.learn(log, algo="expected-sarsa", policy=greedy, gamma=0.9)
    assert values(evaluated) == pytest.approx(values(greedy), abs=1e-7)
    assert not evaluated.on_policy


@pytest.mark.parametrize("algo", ["double-q", "double-sarsa", "double-expected-sarsa"])
def test_each_half_bootstraps_from_the_other(engine, algo):
    episodes = random_episodes(7, count=60)
    rows = [row for episode in episodes for row in episode]
    second = np.random.default_rng(3).random(len(rows)) < 0.5
    target = "expected" if "expected" in algo else "sarsa"
    tables = [Textbook(episodes, target, 0.6), Textbook(episodes, target, 0.6)]
    halves = [[[row] for row, s in zip(rows, second, strict=True) if s == h] for h in (0, 1)]

    def double_target(own, other, row):
        if algo == "double-q" and not row.terminated:
            row = row._replace(next_action=max(range(3), key=lambda a: own.q[row.next_state, a]))
        return row.reward + 0.6 * other.next_value(row)

    for _ in range(60):
        for own, other, half in zip(tables, tables[::-1], halves, strict=True):
            own.episodes = half
            own.q = own.mean_returns(lambda r, t, a=own, b=other: double_target(a, b, r[t]))
    expected = {pair: (tables[0].q[pair] + tables[1].q[pair]) / 2 for pair in tables[0].q}
    found = values(tdoffline.learn(frame(episodes), algo=algo, gamma=0.6, seed=3))
    assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("alpha", [None, 1])
def test_a_pair_in_one_half_has_that_value_in_both(cases, alpha):
    found = tdoffline.learn(cases / "gaps-in-ids.csv", algo="double-q", alpha=alpha)
    assert values(found) == {("A", 0): -3, ("A", 2): -1, ("A", 300): -2}


def test_double_q_removes_the_maximization_bias():
    noise = np.random.default_rng(0).normal(size=(30, 80))
    start = pl.DataFrame({"s": "A", "a": [0] * 20, "r": 0.0, "sp": "B", "done": False})

    def value_of_going(algo, rewards):
        arms = pl.DataFrame(
            {"s": "B", "a": np.arange(80) % 10, "r": rewards, "sp": "B", "done": True}
        )
        return values(tdoffline.learn([start, arms], algo=algo, gamma=1))["A", 0]

    # The best of ten means of eight draws is 1.54 / sqrt(8) on average.
    assert np.mean([value_of_going("q-learning", r) for r in noise]) == pytest.approx(
        0.54, abs=0.13
    )
    assert np.mean([value_of_going("double-q", r) for r in noise]) == pytest.approx(0, abs=0.2)


@given(seed=st.integers(0, 10**6), algo=st.sampled_from(list(TARGETS)), parts=st.integers(1, 4))
def test_order_splits_labels_and_threads_change_nothing(seed, algo, parts):
    log = frame(random_episodes(seed, count=25, states=9, longest=6))
    expected = tdoffline.learn(log, algo=algo, gamma=0.9).table

    shuffled = log.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        pl.col("state", "next_state") * 10**17 - 5, pl.col("action", "next_action") * 100
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TDOFFLINE_THREADS", str(parts))
        pieces = [shuffled.gather_every(parts, offset) for offset in range(parts)]
        found = tdoffline.learn(pieces, algo=algo, gamma=0.9).table
    found = found.with_columns((pl.col("state") + 5) // 10**17, pl.col("^action$") // 100)
    for name in expected.columns:
        assert found[name].to_list() == pytest.approx(expected[name].to_list(), abs=1e-7)


def test_a_large_fold_equals_a_group_by():
    rng = np.random.default_rng(0)
    rows = 1_500_000
    log = pl.DataFrame(
        {name: rng.integers(0, top, rows) for name, top in [("s", 9000), ("a", 5), ("sp", 9)]}
    ).with_columns(r=rng.normal(size=rows))
    expected = log.group_by("s", "a").agg(pl.col("r").mean(), pl.len()).sort("s", "a")
    found = tdoffline.learn(list(log.iter_slices(400_000)), gamma=0).table
    assert found["visits"].to_list() == expected["len"].to_list()
    np.testing.assert_allclose(found["q"], expected["r"], atol=1e-12)

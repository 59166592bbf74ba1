import numpy as np
import polars as pl
import pytest

import tdoffline
from tests.learning.reference import Textbook, frame, random_episodes, values, without_actions

GAMMA = 0.9
ALPHAS = {"0.2": lambda n: 0.2, "1/n": lambda n: 1 / n, "1/n^0.7": lambda n: n**-0.7}


def textbook(algo, episodes, init=0.0):
    target = "max" if algo.startswith("q") else "expected" if "expected" in algo else "sarsa"
    return Textbook(without_actions(episodes) if "td" in algo else episodes, target, GAMMA, init)


def learned(episodes, algo, **options):
    return values(tdoffline.learn(frame(episodes), algo=algo, gamma=GAMMA, **options))


@pytest.mark.parametrize("alpha", ["0.2", "1/n^0.7"])
@pytest.mark.parametrize("algo", ["q-learning", "td0", "sarsa", "expected-sarsa"])
def test_one_step_equals_the_textbook_loop(engine, algo, alpha):
    episodes = random_episodes(1)
    reference = textbook(algo, episodes, init=2.0)
    for _ in range(3):
        expected = reference.replay_n_step(1, ALPHAS[alpha])
    found = learned(episodes, algo, alpha=alpha, epochs=3, init=2)
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("alpha", ["0.2", "1/n"])
@pytest.mark.parametrize("n", [1, 3, 10**12])
@pytest.mark.parametrize("algo", ["n-step-td", "n-step-sarsa"])
def test_n_step_equals_the_textbook_loop(engine, algo, n, alpha):
    episodes = random_episodes(2)
    expected = textbook(algo, episodes).replay_n_step(n, ALPHAS[alpha])
    assert learned(episodes, algo, alpha=alpha, n=n) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("lam", "alpha"), [(0, "0.2"), (0.7, "0.2"), (1, "0.2"), (0.3, "1/n")])
@pytest.mark.parametrize("algo", ["td-lambda", "sarsa-lambda", "q-lambda"])
def test_traces_equal_the_textbook_loop(engine, algo, lam, alpha):
    episodes = random_episodes(3, count=8, longest=80, ending=0.02)
    expected = textbook(algo, episodes).replay_traces(lam, ALPHAS[alpha])
    assert learned(episodes, algo, alpha=alpha, lambda_=lam) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("algo", ["double-q", "double-sarsa", "double-expected-sarsa"])
def test_double_methods_equal_the_textbook_loop(engine, algo):
    episodes = random_episodes(4)
    rows = [row for episode in episodes for row in episode]
    tables = [textbook(algo, episodes), textbook(algo, episodes)]
    for row, coin in zip(rows, np.random.default_rng(5).random(len(rows)) < 0.5, strict=True):
        own, other = tables[::-1] if coin else tables
        if algo == "double-q" and not row.terminated:
            row = row._replace(next_action=max(range(3), key=lambda a: own.q[row.next_state, a]))
        pair = row.state, row.action
        own.q[pair] += 0.2 * (row.reward + GAMMA * other.next_value(row) - own.q[pair])
    expected = {pair: (tables[0].q[pair] + tables[1].q[pair]) / 2 for pair in tables[0].q}
    assert learned(episodes, algo, alpha=0.2, seed=5) == pytest.approx(expected, abs=1e-12)


def test_constant_alpha_monte_carlo_is_n_step_past_the_episode(engine):
    episodes = random_episodes(5, longest=999)
    expected = learned(episodes, "n-step-sarsa", alpha=0.1, n=999)
    assert learned(episodes, "mc-q", alpha=0.1) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("epochs", [1, 2])
def test_allow_is_the_literal_loop_on_a_thin_log(engine, epochs):
    episodes = random_episodes(6, count=6, states=15, actions=4, longest=5)
    q = np.full((15, 4), 1.5)
    for row in [row for rows in episodes for row in rows] * epochs:
        target = row.reward + GAMMA * q[row.next_state].max() * (not row.terminated)
        q[row.state, row.action] += 0.3 * (target - q[row.state, row.action])
    options = {"gamma": GAMMA, "alpha": 0.3, "init": 1.5, "epochs": epochs}
    model = tdoffline.learn(frame(episodes), unlogged="allow", **options)
    assert values(model) == pytest.approx({pair: q[pair] for pair in values(model)}, abs=1e-12)
    assert len(model.table) == 4 * (model.states + model.unknown_states) > model.pairs
    assert model.table["visits"].sum() == model.rows == len(frame(episodes))


def test_allow_changes_nothing_where_every_pair_is_logged():
    log = frame(random_episodes(7))
    literal, default = (tdoffline.learn(log, alpha=0.1, unlogged=u) for u in ("allow", "exclude"))
    assert literal.table.equals(default.table)


def test_allow_knows_of_an_action_and_states_that_come_late(engine):
    def log(state, action, reward):
        return pl.DataFrame({"s": state, "a": action, "r": reward, "sp": state, "done": False})

    early, late = log([0, 0], [0, 0], -1.0), log([900], [0], -1.0)
    options = {"gamma": 0.5, "alpha": 1, "unlogged": "allow"}
    assert values(tdoffline.learn([early, late], **options)) == {(0, 0): -1.5, (900, 0): -1}
    # With a second action, whose value is still 0, the first row's -1 is no longer the maximum.
    assert values(tdoffline.learn([early, log([900], [7], -1.0)], **options))[0, 0] == -1


def test_divergence_is_an_error():
    log = pl.DataFrame({"s": 0, "r": 1.0, "sp": 0, "terminated": np.arange(9000) % 20 == 19})
    with pytest.raises(tdoffline.DataError, match="diverged"):
        tdoffline.learn(log, algo="td-lambda", alpha=1, lambda_=1, gamma=0.99)


def test_converged_says_whether_the_last_pass_changed_anything(cases):
    log = cases / "unlogged-action.csv"
    assert not tdoffline.learn(log, alpha=0.5).converged
    assert tdoffline.learn(log, alpha=0.5, epochs=60).converged


def test_allow_counts_visits_exactly_in_a_log_of_many_blocks():
    random, rows = np.random.default_rng(0), 300_000
    state = random.integers(1 + np.arange(rows) // 1000)
    action = random.integers(3, size=rows)
    log = pl.DataFrame({"s": state, "a": action, "r": 1.0, "sp": 0, "done": False})
    table = tdoffline.learn(list(log.iter_slices(70_000)), alpha=0.1, unlogged="allow").table
    visits = np.bincount(3 * state + action, minlength=len(table))
    assert visits.max() > 256
    assert table["visits"].to_list() == visits.tolist()

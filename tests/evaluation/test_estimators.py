"""Each estimator against a plain-Python reference, and against exact values."""

import math
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdoffline
from benchmarks import problems
from tdoffline.core.steps import Steps
from tdoffline.evaluation.importance import Candidate, Weighing

COLUMNS = ["episode", "state", "action", "reward", "next_state", "terminated", "action_prob"]
TARGET = {(0, 0): 0.8, (0, 1): 0.2, (1, 0): 0.0, (1, 1): 1.0}
POLICY = pl.DataFrame(
    [(*pair, p) for pair, p in TARGET.items()], ["s", "a", "probability"], orient="row"
)
GAMMA = 0.9


def fitted_values(rows, row_weight):
    """Sweeps of V(s) <- the weighted mean of its rows' targets."""
    value = defaultdict(float)
    for _ in range(300):
        top, bottom = defaultdict(float), defaultdict(float)
        for row in rows:
            _, s, _, r, t, ended, _ = row
            top[s] += row_weight(row) * (r + (0 if ended else GAMMA * value[t]))
            bottom[s] += row_weight(row)
        value = {s: top[s] / bottom[s] for s in top}
    return value


def reference(episodes):
    rows, count = [row for episode in episodes for row in episode], len(episodes)
    of_pair = {pair: [row for row in rows if row[1:3] == pair] for pair in TARGET}
    v = fitted_values(rows, lambda row: TARGET[row[1:3]] / len(of_pair[row[1:3]]))
    inverse = {pair: np.mean([1 / row[6] for row in of_pair[pair]]) for pair in TARGET}
    marginal = fitted_values(rows, lambda row: TARGET[row[1:3]] * inverse[row[1:3]])

    def target(row):
        return row[3] + (0 if row[5] else GAMMA * v[row[4]])

    def reward(episode, t):
        return target(episode[t]) if t == len(episode) - 1 else episode[t][3]

    def error(episode, t):
        return target(episode[t]) - np.mean([target(row) for row in of_pair[episode[t][1:3]]])

    def weight(episode, t=math.inf):
        return math.prod(TARGET[row[1:3]] / row[6] for i, row in enumerate(episode) if i <= t)

    def per_decision(term, normalized):
        return sum(
            GAMMA**t
            * weight(e, t)
            * term(e, t)
            / (sum(weight(other, t) for other in episodes) if normalized else count)
            for e in episodes
            for t in range(len(e))
        )

    start = np.mean([v[e[0][1]] for e in episodes])
    total = sum(weight(e) * GAMMA**t * reward(e, t) for e in episodes for t in range(len(e)))
    return {
        "model": start,
        "is": total / count,
        "wis": total / sum(map(weight, episodes)),
        "pdis": per_decision(reward, False),
        "wpdis": per_decision(reward, True),
        "dr": start + per_decision(error, False),
        "wdr": start + per_decision(error, True),
        "mis": np.mean([marginal[e[0][1]] for e in episodes]),
    }


step = st.tuples(
    st.integers(0, 1), st.integers(0, 1), st.integers(-3, 3), st.sampled_from([0.3, 0.6])
)
episode = st.tuples(st.lists(step, min_size=1, max_size=5), st.booleans())
EVERY_PAIR = [([(s, a, 1, 0.5)], True) for s, a in TARGET]


@settings(max_examples=20)
@given(st.lists(episode, max_size=5))
def test_every_estimator_equals_its_reference_on_ragged_and_cut_off_episodes(drawn):
    episodes = []
    for number, (steps, ends) in enumerate(EVERY_PAIR + drawn):
        following = [s for s, *_ in steps[1:]] + [0]
        episodes.append(
            [
                (number, s, a, float(r), following[t], ends and t == len(steps) - 1, p)
                for t, (s, a, r, p) in enumerate(steps)
            ]
        )
    log = pl.DataFrame([row for e in episodes for row in e], COLUMNS, orient="row")
    found = tdoffline.evaluate(log, policy=POLICY, gamma=GAMMA, all_estimators=True)
    assert found.estimates == pytest.approx(reference(episodes), abs=1e-7)


def steps_of(rows, last):
    state, action, reward, following, ended, chance = map(np.array, zip(*rows, strict=True))
    ids = (column.astype(np.int32) for column in (state, 2 * state + action, following))
    state, pair, following = ids
    block = Steps(state, pair, reward, following, ended, np.array(last), chance)
    return block._replace(midway=np.zeros(len(state), bool))


def test_the_unweighted_estimators_are_exactly_unbiased_even_with_a_wrong_model():
    """Every episode of a two-step problem, weighed by its chance under the behavior policy."""
    policy, behavior = np.array([0.9, 0.1, 0.3, 0.7]), np.array([0.4, 0.6, 0.8, 0.2])
    reward, goes_on = [1.0, -2.0, 5.0, 3.0], [0.5, 0.25]
    second = policy[2] * reward[2] + policy[3] * reward[3]
    truth = sum(policy[a] * (reward[a] + GAMMA * goes_on[a] * second) for a in (0, 1))
    q = np.array([7.0, -1.0, 0.5, 2.0])
    candidate = Candidate(policy, behavior, q, (policy * q).reshape(2, 2).sum(axis=1), GAMMA)

    mean = defaultdict(float)
    for a in (0, 1):
        cases = [(1 - goes_on[a], [(0, a, reward[a], 0, True, behavior[a])])]
        for b in (0, 1):
            rows = [(0, a, reward[a], 1, False, behavior[a])]
            rows.append((1, b, reward[2 + b], 1, True, behavior[2 + b]))
            cases.append((goes_on[a] * behavior[2 + b], rows))
        for chance, rows in cases:
            blocks = [steps_of([row], [row[4]]) for row in rows]  # The episode spans blocks.
            for name, value in Weighing(candidate, blocks, per_step=True).estimates().items():
                mean[name] += behavior[a] * chance * value
    assert [mean["is"], mean["pdis"], mean["dr"]] == pytest.approx([truth] * 3)
    assert mean["wis"] != pytest.approx(truth)


def test_all_estimators_approach_the_exact_value():
    lake = problems.frozen_lake(0.3)
    policy = lake.greedy(0.2)
    found = tdoffline.evaluate(
        lake.log(5000, 0), policy=problems.policy_table(policy), gamma=0.95, all_estimators=True
    )
    assert found.estimates == pytest.approx(
        dict.fromkeys(found.estimates, lake.value(policy)), abs=0.01
    )


def test_long_products_of_weights_do_not_overflow():
    length = 1200
    log = pl.DataFrame(
        {"episode": np.repeat([0, 1], length), "state": np.tile(np.arange(length), 2)}
    )
    ends = pl.col("state") == length - 1
    log = log.with_columns(
        action=0,
        next_state=pl.col("state") + 1,
        terminated=ends,
        action_prob=0.01,
        reward=ends * (1.0 + 2 * pl.col("episode")),
    )
    policy = pl.DataFrame({"state": np.arange(length), "action": 0})
    found = tdoffline.evaluate(log, policy=policy, gamma=1, all_estimators=True)
    assert [found.estimates[name] for name in ("wis", "wpdis", "wdr")] == pytest.approx([2] * 3)
    assert found.effective_sample_size == pytest.approx(2)
    assert found.to_dict()["estimates"]["is"] is None  # It is 1e2400.


def test_ragged_episodes(cases):
    found = tdoffline.evaluate(
        cases / "ragged.csv", policy="behavior", gamma=0.9, all_estimators=True
    )
    assert list(found.estimates.values()) == pytest.approx([4.55] * 8)


def test_weights_use_the_action_taken(cases, engine):
    policy = pl.DataFrame({"state": "A", "action": ["x", "y"], "probability": [0.9, 0.1]})
    found = tdoffline.evaluate(cases / "weights.csv", policy=policy, all_estimators=True)
    got = found.estimates["is"], found.estimates["wis"], found.effective_sample_size
    assert got == pytest.approx((0.6, 0.8182, 1.458), abs=1e-3)
    assert not found.behavior_estimated


def test_a_log_without_propensities(cases):
    policy = pl.DataFrame({"state": ["A"], "action": ["x"]})
    found = tdoffline.evaluate(cases / "no-propensities.csv", policy=policy, all_estimators=True)
    assert [found.estimate, *found.estimates.values()] == pytest.approx([2 / 3] * 9)
    assert found.behavior_estimated
    assert any("behavior policy was estimated" in note for note in found.notes)

"""Problems beyond the dense solver, one for each route through the sparse ones."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tdoffline.dp.control import optimize
from tdoffline.dp.prediction import evaluate, occupancy
from tdoffline.dp.solution import EndlessReward
from tests.dp.problems import corridor, grid, layered, regular, scattered, shuffled
from tests.dp.reference import one_step_ahead, policy_values

PROBLEMS = {
    "fast mixing": lambda: scattered(900, 4, ending=0.01, mean=-1),
    "deterministic": lambda: scattered(900, 4, 1, ending=0.01, mean=-1),
    "slippery grid": lambda: shuffled(grid(30, slip=0.2))[0],
    "slippery corridor": lambda: corridor(900, slip=0.2, left=0.7),
    "acyclic": lambda: shuffled(layered(100, 9))[0],
}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("TDOFFLINE_JIT", "always")


def uniform(mdp):
    return mdp.normalized(np.ones(mdp.pairs))


@pytest.mark.parametrize("gamma", [0.9, 0.99999, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_policy_earns_values_that_no_action_improves(name, gamma):
    mdp = PROBLEMS[name]()
    found = optimize(mdp, gamma)
    assert_allclose(policy_values(mdp, found.policy, gamma), found.value, rtol=2e-9, atol=2e-9)
    assert (one_step_ahead(mdp, found.value, gamma) <= found.value[mdp.state] + 1e-10).all()


@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_values_and_visits_match_dense_algebra(name, gamma):
    mdp = PROBLEMS[name]()
    policy, start = uniform(mdp), np.full(mdp.states, 1 / mdp.states)
    value = policy_values(mdp, policy, gamma)
    assert_allclose(evaluate(mdp, policy, gamma).value, value, rtol=1e-9, atol=1e-9)
    visits = occupancy(mdp, policy, start, gamma)
    assert visits[mdp.state] @ (policy * mdp.expected_reward) == pytest.approx(start @ value)


def test_a_long_random_walk_has_its_closed_forms():
    states = 100_000
    mdp, new = shuffled(corridor(states, step=1, left=1, right=1))
    place = np.arange(1, states + 1)
    duration = evaluate(mdp, uniform(mdp), 1).value[new]
    assert_allclose(duration, place * (states + 1 - place), rtol=1e-9)
    visits = occupancy(mdp, uniform(mdp), np.eye(1, states, new[0])[0], 1)[new]
    assert_allclose(visits, 2 * (1 - place / (states + 1)), atol=1e-9)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_long_corridor_is_walked_to_its_better_end(slip):
    mdp, new = shuffled(corridor(20_000, slip, left=0.7))
    found = optimize(mdp, 1)
    assert_allclose(found.value[new[50:]], 1, atol=1e-9)
    assert found.sweeps < 20_000


def test_periodic_chains_side_by_side():
    state, gamma = np.arange(30_000)[:, None, None], 0.99999
    mdp = regular(state // 3 * 3 + (state + 1) % 3, 1, (state % 3 == 0) * state)
    expected = state // 3 * 3 * gamma ** (-state % 3) / (1 - gamma**3)
    assert_allclose(optimize(mdp, gamma).value, expected.ravel(), 1e-9, 1e-14 * expected.max())


def test_a_torus_in_three_dimensions_has_its_mean_return_time():
    shape = (24, 24, 24)
    cell = np.arange(24**3).reshape(shape)
    to = np.stack([np.roll(cell, by, axis).ravel() for by in (1, -1) for axis in range(3)], 1)
    mdp = regular(to[:, None], 1 / 6, 1, to[:, None] == 0)
    assert evaluate(mdp, uniform(mdp), 1).value[0] == pytest.approx(mdp.states, rel=1e-9)


def test_a_long_thick_chain_is_solved_without_factoring_it():
    mdp = layered(200, 150, back=True)
    value = evaluate(
        dataclasses.replace(mdp, reward=np.ones(len(mdp.reward))), uniform(mdp), 1
    ).value
    layer = np.arange(mdp.states) // 150
    assert_allclose(value, 200 * 201 - layer * (layer + 1), rtol=1e-9)


def test_a_gaining_cycle_is_found_behind_policies_that_last_too_long():
    with pytest.raises(EndlessReward):
        optimize(grid(60, 0.2, step=0, goal=1, ends=False), 1)


def test_a_corridor_that_ends_in_a_losing_cycle_has_no_values():
    state = np.arange(50_000)[:, None, None]
    to = np.maximum(state - np.array([[0, 0], [1, 1]]), 0)
    ends = np.array([[False, False], [False, True]]) & (state > 0) | (state == state.max())
    value = optimize(regular(to, 0.5, -1, ends), 1).value
    assert np.isnan(value[:-1]).all()
    assert value[-1] == -1


def test_the_thread_count_changes_no_bit(monkeypatch):
    mdp, found = scattered(30_000, 8, ending=0.001), []
    for threads in "13":
        monkeypatch.setenv("TDOFFLINE_THREADS", threads)
        found.append(optimize(mdp, 0.99))
    assert_array_equal(found[0].q, found[1].q)
    assert_array_equal(found[0].policy, found[1].policy)


def test_easy_problems_do_not_import_scipy(request):
    script = """
import sys
from tdoffline.dp.control import optimize
from tests.dp.problems import grid, scattered
for mdp in grid(5, ends=False), grid(22), scattered(500, 6), scattered(20_000, 8):
    optimize(mdp, 0.99)
optimize(grid(8, 2 / 3, 0, 1), 1)
sys.exit("scipy.sparse" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=request.config.rootpath, check=True)

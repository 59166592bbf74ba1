"""Each demo against published or independently simulated figures, within sampling error."""

import functools
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tdoffline

demo = functools.cache(tdoffline.demo)


@pytest.fixture(scope="module")
def zhao(shared_data):
    return json.loads((shared_data / "books" / "zhao.json").read_text())


@pytest.fixture(scope="module")
def sutton(shared_data):
    return json.loads((shared_data / "books" / "sutton-barto.json").read_text())


def at(line, xs):
    return np.interp(xs, *line)


@pytest.mark.parametrize("name", ["sarsa", "q-learning"])
def test_both_find_the_eleven_step_path(name):
    figures = demo(name).figures
    assert figures["Steps of the optimal path"] == 11
    assert figures["Share of runs whose greedy path is that short"] >= 0.5
    assert (
        figures["Reward per episode, first 50"]
        < -50
        < -25
        < figures["Reward per episode, last 50"]
        < -10
    )
    assert len(demo(name).panels[0].paths["greedy path"]) == 12


@pytest.mark.parametrize(
    ("name", "line", "figure"),
    [
        ("off-policy", "initial value 0", "7.4f"),
        ("off-policy", "initial value 10", "7.4g"),
        ("off-policy", "initial value 100", "7.4h"),
        ("exploration", "epsilon 0.5", "7.5a"),
        ("exploration", "epsilon 0.1", "7.5b"),
    ],
)
def test_zhaos_error_curves(zhao, name, line, figure):
    known = zhao["q_learning_curves_10_seeds"][figure]
    errors = at(demo(name).panels[-1].lines[line], known["steps"]).round(4)
    assert (known["rmse_min"] <= errors).all()
    assert (errors <= known["rmse_max"]).all()


def test_off_policy_learning_is_optimal_in_every_cell():
    assert demo("off-policy").figures["Cells of 25 with an optimal action"] == 25


def test_n_step_sarsa_trades_bias_for_noise():
    figures = demo("n-step-sarsa").figures
    names = ["n = 1", "n = 2", "n = 4", "n = 8", "Monte Carlo"]
    assert (np.diff([figures[f"Bias, {name}"] for name in names]) < 0).all()
    assert (np.diff([figures[f"Deviation, {name}"] for name in names]) > 0).all()
    assert figures["Bias, Monte Carlo"] < 3 * figures["Deviation, Monte Carlo"] / np.sqrt(200)


def test_the_random_walk(sutton):
    _, stepwise, batch = demo("random-walk").panels
    known = sutton["example_6_2_random_walk"]["simulated"]
    for name, errors in known["rms"].items():
        line = stepwise.lines[f"{name[:2].upper()}, alpha {name.partition('=')[2]}"]
        assert at(line, known["episodes"]) == pytest.approx(errors, rel=0.15), name
    known = sutton["figure_6_2_batch"]["simulated"]
    for name, errors in known["rms"].items():
        line = batch.lines[f"Batch {name.upper()}"]
        assert at(line, known["episodes"]) == pytest.approx(errors, rel=0.2), name
    assert (batch.lines["Batch TD"][1] < batch.lines["Batch MC"][1]).all()


def windy_sarsa(rng):
    """The episodes that the book's algorithm finishes in 8,000 steps, and in the next 4,000."""
    q, ends = defaultdict(lambda: [0.0] * 4), []

    def choose(cell):
        best = [a for a in range(4) if q[cell][a] == max(q[cell])]
        return rng.choice(range(4) if rng.random() < 0.1 else best)

    cell, action = (3, 0), choose((3, 0))
    for step in range(12_000):
        (y, x), (down, right) = cell, [(-1, 0), (0, 1), (1, 0), (0, -1)][action]
        reached = (min(max(y + down - int("0001112210"[x]), 0), 6), min(max(x + right, 0), 9))
        following = choose(reached)
        q[cell][action] += 0.5 * (-1 + q[reached][following] - q[cell][action])
        cell, action = reached, following
        if cell == (3, 7):
            ends.append(step)
            cell, action = (3, 0), choose((3, 0))
    early = sum(end < 8000 for end in ends)
    return early, len(ends) - early


def test_the_windy_grid():
    figures = demo("windy").figures
    early, late = np.mean([windy_sarsa(random.Random(seed)) for seed in range(12)], axis=0)
    assert (
        figures["Steps of the optimal path"]
        == len(demo("windy").panels[0].paths["greedy path"]) - 1
        == 15
    )
    assert figures["Mean episodes finished in 8,000 steps"] == pytest.approx(early, rel=0.08)
    assert figures["Mean steps per episode after that"] == pytest.approx(4000 / late, rel=0.08)
    assert figures["Mean steps per episode after that"] > 17.0483  # The best epsilon-greedy policy.


def test_the_cliff():
    figures = demo("cliff").figures
    assert figures["Q-learning: steps of the greedy path"] == 13
    assert figures["Sarsa: steps of the greedy path"] == 17
    # The best epsilon-greedy policy earns -20.7; one around an optimal policy, -45.8 or so.
    assert -32 < figures["Sarsa: reward per episode, last 100"] < -20.7077
    assert figures["Q-learning: reward per episode, last 100"] == pytest.approx(-45.8, abs=8)


def test_maximization_bias(sutton):
    figures, known = demo("max-bias").figures, sutton["figure_6_5_maximization_bias"]["simulated"]
    for name, key in (("Q-learning", "q"), ("Double Q-learning", "double_q")):
        for ours, theirs in (
            ("highest share going left", "peak"),
            ("share at episode 100", "ep100"),
            ("share at episode 300", "ep300"),
        ):
            share = known["share_left"][key][theirs]
            error = np.sqrt(share * (1 - share) / 1000)
            assert figures[f"{name}: {ours}"] == pytest.approx(share, abs=3.5 * error)


def test_n_step_td(sutton):
    lines = demo("n-step-td").panels[0].lines
    for name, errors in sutton["figure_7_2_n_step"]["simulated_rms_by_alpha"].items():
        ours = at(lines[name.replace("=", " = ")], [float(alpha) for alpha in errors])
        assert ours == pytest.approx(list(errors.values()), abs=0.025), name
    assert min(lines, key=lambda name: lines[name][1].min()) == "n = 4"


def test_one_log_gives_two_answers():
    figures = demo("on-vs-off-policy").figures
    assert figures["Sarsa: distance from the uniform policy's values"] < 0.1
    assert figures["Q-learning: distance from the optimal values"] < 1e-6
    assert figures["Sarsa: distance from the optimal values"] > 10


def test_online_is_one_replay_and_the_fixed_point_needs_fewer_steps():
    lines = {name: y for name, (_, y) in demo("online-vs-offline").panels[0].lines.items()}
    assert lines["Online, uniform"] == pytest.approx(lines["Uniform log, replayed once"], abs=1e-9)
    assert lines["Uniform log, fixed point"][2] < 1e-6 < 7 < lines["Online, uniform"][2]


@pytest.mark.parametrize("name", tdoffline.demo().demos)
def test_every_plot_is_labelled(name):
    figure = demo(name).plot()
    assert figure.get_suptitle() == demo(name).title
    for axes in figure.axes:
        assert axes.get_title()
        assert (axes.get_xlabel() and axes.get_ylabel()) or axes.get_legend()


def test_the_command_replaces_only_its_own_plots(cli):
    assert "max-bias" in cli("demo").stdout
    assert "Q-learning is off-policy" in cli("demo", "on-vs-off-policy").stdout
    plot = Path(json.loads(cli("demo", "on-vs-off-policy", "--json").stdout)["path"])
    assert plot.read_bytes().startswith(b"\x89PNG")
    plot.write_text("someone's photograph")
    assert "--overwrite" in cli("demo", "on-vs-off-policy", status=1).output
    assert "Choose one of" in cli("demo", "clif", status=2).output

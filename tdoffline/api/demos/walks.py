"""The random walks of Sutton and Barto, *Reinforcement Learning: An Introduction* (2018)."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tdoffline.acting.policies import exact
from tdoffline.acting.rollouts import Budget
from tdoffline.acting.sampling import Rows
from tdoffline.api.demos import lab
from tdoffline.api.demos.lab import Findings
from tdoffline.api.learn import learn
from tdoffline.core.arrays import Floats
from tdoffline.envs import builtin
from tdoffline.envs.environment import Environment
from tdoffline.learning.methods import Settings
from tdoffline.views.panels import Curves

_RUNS = 100
_GUESS = 0.5
_TITLES = {"td0": "TD", "mc": "MC"}
_STEP_SIZES = {"td0": (0.05, 0.1, 0.15), "mc": (0.01, 0.02, 0.03, 0.04)}
_BATCHES = np.array([5, 10, 25, 50, 75, 100])


def random_walk(seed: int) -> Findings:
    env = builtin.random_walk()
    truth, logs = exact(env, env.uniform).value[1:-1], list(_logs(env, 100, seed))
    stepwise = {
        f"{_TITLES[algo]}, alpha {alpha}": (
            np.arange(101),
            _errors(env, lab.settings(env, algo, alpha, _GUESS), logs, truth),
        )
        for algo, alphas in _STEP_SIZES.items()
        for alpha in alphas
    }
    batch = {
        f"Batch {title}": (
            _BATCHES,
            np.array([_batch_error(algo, logs, n, truth) for n in _BATCHES]),
        )
        for algo, title in _TITLES.items()
    }
    how, shown = lab.settings(env, "td0", 0.1, _GUESS), np.array([0, 10, 25, 100])
    tables = _values(env, how, logs).mean(axis=0)[shown]
    names = np.array(list("ABCDE"))
    estimates = {f"{n} episodes": (names, table) for n, table in zip(shown, tables, strict=True)}
    return Findings(
        f"Five states, all guessed at 0.5. RMS error of the values, as a mean of {_RUNS} runs.",
        {
            f"{name}, {episodes} episodes": errors[x == episodes][0]
            for name, (x, errors) in (stepwise | batch).items()
            for episodes in (25, 100)
        },
        (
            "TD learns these values from fewer episodes than Monte Carlo (MC).",
            "It leads in batch form too, because it uses the links between the states.",
        ),
        [
            Curves(
                "Mean estimates of TD, alpha 0.1",
                "State",
                "Value",
                {**estimates, "true": (names, truth)},
                dashed=("true",),
            ),
            Curves(
                "Row by row",
                "Episodes",
                "RMS error",
                stepwise,
                dashed=tuple(name for name in stepwise if name.startswith("MC")),
                axes={"ylim": (0, 0.33)},
            ),
            Curves("Batch", "Episodes", "RMS error", batch, axes={"ylim": (0, 0.33)}),
        ],
    )


def n_step_td(seed: int) -> Findings:
    env = builtin.random_walk(states=19, r_left=-1.0)
    truth, logs = exact(env, env.uniform).value[1:-1], list(_logs(env, 10, seed))
    alphas = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0])
    lines, figures = {}, {}
    for n in (1, 2, 4, 8, 16, 32):
        tried = (lab.settings(env, "n-step-td", float(alpha), n=n) for alpha in alphas)
        errors = np.array([_errors(env, how, logs, truth)[1:].mean() for how in tried])
        lines[f"n = {n}"] = (alphas, errors)
        figures[f"Least error, n = {n}"] = errors.min()
        figures[f"Best alpha, n = {n}"] = alphas[errors.argmin()]
    return Findings(
        f"19 states. RMS error of the values over the first 10 episodes; mean of {_RUNS} runs.",
        figures,
        (
            "One step passes news back slowly, and many steps pass on much noise.",
            "A middling n beats both ends, and a larger n needs a smaller step size.",
        ),
        [Curves("Error over the first 10 episodes", "Alpha", "RMS error", lines)],
    )


def _logs(env: Environment, episodes: int, seed: int) -> Iterator[Rows]:
    for its_seed in lab.seeds(seed, _RUNS):
        yield lab.wander(env, env.uniform, Budget(episodes=episodes, seed=its_seed))


def _values(env: Environment, how: Settings, logs: list[Rows]) -> Floats:
    """Each run's values, before the first episode and after each."""
    tables = np.array([lab.snapshots(env, how, rows, np.append(0, rows.ends())) for rows in logs])
    return tables[:, :, 1:-1]


def _errors(env: Environment, how: Settings, logs: list[Rows], truth: Floats) -> Floats:
    return np.asarray(lab.rms(_values(env, how, logs) - truth).mean(axis=0))


def _batch_error(algo: str, logs: list[Rows], episodes: int, truth: Floats) -> float:
    """Each run gets states and episodes of its own, so that one call of `learn` serves them all."""
    width = len(truth) + 2
    parts = [rows.between(0, rows.ends()[episodes - 1]) for rows in logs]
    rows = Rows.joined(parts)
    run = np.repeat(np.arange(len(parts)), [len(part.step) for part in parts])
    log = {
        "episode": rows.episode + run * episodes,
        "state": rows.state + run * width,
        "reward": rows.reward,
        "next_state": rows.next_state + run * width,
        "terminated": rows.terminated,
    }
    learned = learn(pl.DataFrame(log), algo=algo, gamma=1).table
    values = np.full(len(logs) * width, _GUESS)
    values[learned["state"].to_numpy()] = learned["value"].to_numpy()
    return float(lab.rms(values.reshape(-1, width)[:, 1:-1] - truth).mean())

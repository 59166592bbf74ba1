"""Control in chapter 6 of Sutton and Barto, *Reinforcement Learning: An Introduction* (2018)."""

import numpy as np

from tdoffline.acting.policies import exact
from tdoffline.acting.rollouts import Budget
from tdoffline.api.demos import lab
from tdoffline.api.demos.lab import Findings
from tdoffline.envs import builtin
from tdoffline.learning.methods import METHODS
from tdoffline.views.panels import Curves, GridMap


def windy(seed: int) -> Findings:
    env, runs = builtin.windy(), 20
    how = lab.settings(env, "sarsa", 0.5)
    lived = [lab.practice(env, how, Budget(12_000, seed=s)) for s in lab.seeds(seed, runs)]
    steps = np.arange(0, 12_001, 100)
    done = np.mean([np.append(0, np.cumsum(rows.terminated))[steps] for _, rows in lived], axis=0)
    paths = [lab.greedy_path(env, mind.learner.q) for mind, _ in lived]
    lengths = [lab.path_steps(env, path) for path in paths]
    shortest = lab.path_steps(env, lab.greedy_path(env, exact(env).q))
    best = {"greedy path": np.array(paths[np.argmin(lengths)])}
    late = np.concatenate([np.diff(rows.ends()[rows.ends() > 8000][:-1]) for _, rows in lived])
    return Findings(
        f"Online Sarsa, 12,000 steps, alpha 0.5, epsilon 0.1, gamma 1. {runs} runs.",
        {
            "Steps of the optimal path": shortest,
            "Share of runs whose greedy path is that short": lengths.count(shortest) / runs,
            "Mean episodes finished in 8,000 steps": done[steps == 8000][0],
            "Median steps per episode after that": float(np.median(late)),
            "Mean steps per episode after that": late.mean(),
        },
        (
            "The curve steepens as Sarsa reaches the goal in fewer and fewer steps.",
            "It learns within an episode, so it leaves loops that would trap Monte Carlo.",
        ),
        [
            GridMap("The best run's path; upward wind in columns 4 to 9", env.scene, paths=best),
            Curves("Episodes finished", "Step", "Episodes", {"Sarsa": (steps, done)}),
        ],
    )


def cliff(seed: int) -> Findings:
    env, runs = builtin.cliff(), 50
    lines, paths, figures = {}, {}, {}
    for algo in ("sarsa", "q-learning"):
        name, how = METHODS[algo].title, lab.settings(env, algo, 0.5)
        lived = [
            lab.practice(env, how, Budget(episodes=500, seed=s)) for s in lab.seeds(seed, runs)
        ]
        reward = np.mean([lab.per_episode(rows)[0] for _, rows in lived], axis=0)
        lines[name] = (np.arange(10, 501), np.convolve(reward, np.full(10, 0.1), "valid"))
        # The mean of the runs' tables has the path that they have in common.
        path = lab.greedy_path(env, np.mean([mind.learner.q for mind, _ in lived], axis=0))
        paths[name] = np.array(path)
        figures[f"{name}: reward per episode, last 100"] = reward[-100:].mean()
        figures[f"{name}: steps of the greedy path"] = len(path) - 1
    return Findings(
        f"Online, 500 episodes, alpha 0.5, epsilon 0.1, gamma 1. Means of {runs} runs.",
        figures,
        (
            "Q-learning learns the optimal path along the edge, and falls off as it explores.",
            "Sarsa's values include its own exploring, so it keeps away and earns more.",
        ),
        [
            GridMap("Greedy paths of the mean tables", env.scene, paths=paths),
            Curves(
                "Reward, smoothed over 10 episodes",
                "Episode",
                "Total reward",
                lines,
                axes={"ylim": (-100, 0)},
            ),
        ],
    )


def max_bias(seed: int) -> Findings:
    env, runs = builtin.max_bias(), 1000
    left = env.scene.action_names.index("left")
    lines, figures = {}, {}
    for algo in ("q-learning", "double-q"):
        name, how = METHODS[algo].title, lab.settings(env, algo, 0.1)
        logs = (
            lab.practice(env, how, Budget(episodes=300, seed=s))[1] for s in lab.seeds(seed, runs)
        )
        share = np.mean([rows.action[rows.step == 0] == left for rows in logs], axis=0)
        lines[name] = (np.arange(1, 301), share)
        figures[f"{name}: highest share going left"] = share.max()
        figures[f"{name}: share at episode 100"] = share[99]
        figures[f"{name}: share at episode 300"] = share[299]
    return Findings(
        "Right pays 0. Left leads to 10 bets that each pay -0.1 on average, with deviation 1. "
        f"Online, alpha 0.1, epsilon 0.1, gamma 1. Shares of {runs:,} runs.",
        figures,
        (
            "The largest of many noisy estimates is too large, so Q-learning likes the bets.",
            "Double Q-learning avoids that: one table chooses and the other gives the value.",
        ),
        [
            Curves(
                "How often the losing action is taken",
                "Episode",
                "Share going left",
                lines,
                {"best with epsilon 0.1": lab.EPSILON / 2},
                axes={"ylim": (0, 1)},
            )
        ],
    )

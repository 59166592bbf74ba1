"""The two distinctions, shown with the same functions that the commands call."""

import numpy as np

from tdoffline.api.collect import collect
from tdoffline.api.demos import lab
from tdoffline.api.demos.lab import Findings
from tdoffline.api.learn import learn
from tdoffline.api.online import online
from tdoffline.api.solve import solve
from tdoffline.core.model import Model
from tdoffline.envs import builtin
from tdoffline.views.panels import Curves, GridMap

_BUDGETS = np.array([300, 1000, 3000, 10_000, 30_000, 100_000])


def on_vs_off_policy(seed: int) -> Findings:
    log, scene = collect(seed=seed), builtin.gridworld().scene
    learned = {"Sarsa": learn(log, algo="sarsa"), "Q-learning": learn(log, algo="q-learning")}
    truths = {"uniform policy's": solve(policy="uniform"), "optimal": solve()}
    return Findings(
        "One log of 100,000 uniform steps on the grid, replayed to its fixed point; gamma 0.9. "
        "Distances are RMS over the state values.",
        {
            f"{name}: distance from the {whose} values": _distance(model, truth)
            for name, model in learned.items()
            for whose, truth in truths.items()
        },
        (
            "Sarsa is on-policy: it finds the values of the policy that made the log.",
            "Q-learning is off-policy: from the same rows it finds the optimal values.",
        ),
        [
            GridMap("Sarsa: the logged policy's values", scene, learned["Sarsa"], arrows=False),
            GridMap("Q-learning: the optimal policy and values", scene, learned["Q-learning"]),
        ],
    )


def online_vs_offline(seed: int) -> Findings:
    truth, errors, rewards = solve(), [], []
    for steps in map(int, _BUDGETS):
        log, greedy = collect(steps=steps, seed=seed), online(steps=steps, seed=seed)
        models = {
            "Online, epsilon-greedy": greedy,
            "Online, uniform": online(policy="uniform", steps=steps, seed=seed),
            "Uniform log, replayed once": learn(log, alpha=0.1, unlogged="allow"),
            "Uniform log, fixed point": learn(log),
        }
        errors.append([_distance(model, truth) for model in models.values()])
        rewards.append({"epsilon-greedy": greedy.reward_per_step, "uniform": log.mean_reward})
    curves = dict(zip(models, np.transpose(errors), strict=True))
    earned = {name: np.array([reward[name] for reward in rewards]) for name in rewards[0]}
    return Findings(
        "Q-learning on the grid from the same number of steps; alpha 0.1, gamma 0.9. The error is "
        "the RMS error of the state values, in one run.",
        {
            f"Error at {steps:,} steps: {name}": curve[steps == _BUDGETS][0]
            for steps in (3000, 100_000)
            for name, curve in curves.items()
        }
        | {f"Reward per step: {name}": curve[-1] for name, curve in earned.items()},
        (
            "Online learning is one replay of its own log. Its gain is acting on the news.",
            "Offline learning can reuse every row, so it needs far fewer steps.",
        ),
        [
            Curves(
                "Error",
                "Steps",
                "RMS error",
                {name: (_BUDGETS, curve) for name, curve in curves.items()},
                dashed=("Uniform log, replayed once",),
                axes={"xscale": "log", "ylim": (-0.3, 12)},
            ),
            Curves(
                "Reward earned while acting",
                "Steps",
                "Reward per step",
                {name: (_BUDGETS, curve) for name, curve in earned.items()},
                axes={"xscale": "log"},
            ),
        ],
    )


def _distance(model: Model, truth: Model) -> float:
    """A state that the model has no value for counts as 0."""
    both = truth.by_state().join(model.by_state(), on="state", how="left")
    return float(lab.rms((both["value_right"].fill_null(0) - both["value"]).to_numpy()))

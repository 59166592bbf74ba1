"""Chapter 7 of Zhao, *Mathematical Foundations of Reinforcement Learning* (2025)."""

import numpy as np

from tdoffline.acting.policies import behavior_on, exact
from tdoffline.acting.rollouts import Budget
from tdoffline.acting.sampling import Rows
from tdoffline.api.demos import lab
from tdoffline.api.demos.lab import Findings
from tdoffline.core.arrays import Floats
from tdoffline.core.model import Model, action_value_table
from tdoffline.envs import builtin
from tdoffline.envs.environment import Environment
from tdoffline.learning.methods import METHODS
from tdoffline.learning.sequential import first_best
from tdoffline.views.panels import Curves, GridMap, episode_curves

_ALPHA = 0.1
_STEPS = np.arange(0, 100_001, 1000)
_TRAIL = 5000


def sarsa(seed: int) -> Findings:
    lesson = (
        "Sarsa evaluates its own epsilon-greedy policy and improves it after every step.",
        "It finds a path from the start. States far from that path may keep poor actions.",
    )
    return _find_a_path("sarsa", seed, lesson)


def q_learning(seed: int) -> Findings:
    lesson = (
        "Q-learning differs from Sarsa in its target, which takes the best next action.",
        "Rewards stay below the optimum to the end, because the agent still explores.",
    )
    return _find_a_path("q-learning", seed, lesson)


def _find_a_path(algo: str, seed: int, lesson: tuple[str, str]) -> Findings:
    env, runs = builtin.gridworld_episodic(), 20
    how = lab.settings(env, algo, _ALPHA)
    lived = [lab.practice(env, how, Budget(episodes=500, seed=s)) for s in lab.seeds(seed, runs)]
    paths = [lab.greedy_path(env, mind.learner.q) for mind, _ in lived]
    steps = [lab.path_steps(env, path) for path in paths]
    history = lab.mean_history([lab.per_episode(rows) for _, rows in lived])
    shortest, best = lab.path_steps(env, lab.greedy_path(env, exact(env).q)), int(np.argmin(steps))
    figures = {
        "Steps of the optimal path": shortest,
        "Share of runs whose greedy path is that short": steps.count(shortest) / runs,
        "Reward per episode, first 50": history["reward"].to_numpy()[:50].mean(),
        "Reward per episode, last 50": history["reward"].to_numpy()[-50:].mean(),
        "Steps per episode, last 50": history["steps"].to_numpy()[-50:].mean(),
    }
    path = {"greedy path": np.array(paths[best])}
    return Findings(
        f"Online, 500 episodes, alpha 0.1, epsilon 0.1, gamma 0.9. Means of {runs} runs.",
        figures,
        lesson,
        [GridMap("The best run's path", env.scene, paths=path), *episode_curves(history)],
    )


def off_policy(seed: int) -> Findings:
    env = builtin.gridworld()
    logs = [lab.wander(env, env.uniform, Budget(100_000, seed=s)) for s in lab.seeds(seed, 10)]
    errors = {init: _error_curve(env, logs, init) for init in (0, 10, 100)}
    q = lab.snapshots(env, lab.settings(env, "q-learning", _ALPHA), logs[0], _STEPS[-1:])[0]
    policy = first_best(env.mdp, q)
    table = action_value_table(env.mdp, env.states, env.actions, q=q, visits=0 * q, policy=policy)
    best = exact(env)
    figures = {
        f"Error from {init} after {steps:,} steps": curve[steps // 1000]
        for init, curve in errors.items()
        for steps in (0, 20_000, 100_000)
    }
    optimal = np.isclose(best.q, best.value[env.mdp.state])
    lines = {f"initial value {init}": (_STEPS, curve) for init, curve in errors.items()}
    return Findings(
        "Q-learning replays one uniform episode of 100,000 steps; alpha 0.1, gamma 0.9. The error "
        "is the RMS error of the state values, as a mean of 10 runs.",
        {**figures, "Cells of 25 with an optimal action": optimal[policy > 0].sum()},
        (
            "Q-learning is off-policy: it learns the optimal policy from random steps.",
            "It converges from any initial value, and soonest from one near the truth.",
        ),
        [
            GridMap(
                f"Behavior: the first {_TRAIL:,} steps", env.scene, trail=logs[0].state[:_TRAIL]
            ),
            GridMap("Learned policy and values", env.scene, Model(table=table, algo="", gamma=0.9)),
            Curves(
                "Error", "Step", "RMS error", lines, axes={"yscale": "log", "ylim": (1e-3, 200)}
            ),
        ],
    )


def exploration(seed: int) -> Findings:
    env = builtin.gridworld()
    right = env.mdp.action == env.scene.action_names.index("right")
    trails, errors = [], {}
    for epsilon in (1, 0.5, 0.1):
        policy = (1 - epsilon) * right + epsilon * env.uniform
        logs = [lab.wander(env, policy, Budget(100_000, seed=s)) for s in lab.seeds(seed, 10)]
        title = f"Epsilon {epsilon}: the first {_TRAIL:,} steps"
        trails.append(GridMap(title, env.scene, trail=logs[0].state[:_TRAIL]))
        errors[f"epsilon {epsilon}"] = (_STEPS, _error_curve(env, logs, 0))
    return Findings(
        "The behavior moves right, or at random with chance epsilon. Q-learning replays 100,000 "
        "steps; alpha 0.1, gamma 0.9. The RMS error of the state values is a mean of 10 runs.",
        {f"Final error, {name}": curve[-1] for name, (_, curve) in errors.items()},
        (
            "Off-policy learning still needs the behavior to try every action in every state.",
            "The narrower the behavior, the less the same number of steps can teach.",
        ),
        [*trails, Curves("Error", "Step", "RMS error", errors)],
    )


def _error_curve(env: Environment, logs: list[Rows], init: float) -> Floats:
    how, truth = lab.settings(env, "q-learning", _ALPHA, init), exact(env).value
    tables = np.array([lab.snapshots(env, how, rows, _STEPS) for rows in logs])
    values = tables.reshape(len(logs), len(_STEPS), env.mdp.states, -1).max(axis=-1)
    return np.asarray(lab.rms(values - truth).mean(axis=0))


def n_step_sarsa(seed: int) -> Findings:
    env, episodes, runs = builtin.gridworld_episodic(), 40, 200
    policy = behavior_on(env, "optimal", 0.2).probability
    first = int(exact(env).policy.argmax())
    truth = exact(env, policy).q[first]
    methods = {f"n = {n}": lab.settings(env, "n-step-sarsa", 0.3, n=n) for n in (1, 2, 4, 8, 16)}
    methods[METHODS["mc-q"].title] = lab.settings(env, "mc-q", 0.3)
    estimates = np.empty((len(methods), runs, episodes + 1))
    for run, its_seed in enumerate(lab.seeds(seed, runs)):
        rows = lab.wander(env, policy, Budget(episodes=episodes, seed=its_seed))
        for at, how in enumerate(methods.values()):
            estimates[at, run] = lab.snapshots(env, how, rows, np.append(0, rows.ends()))[:, first]
    means, names = estimates.mean(axis=1), np.array(list(methods))
    bias, spread = np.abs(means[:, 15] - truth), estimates[:, :, 15].std(axis=1)
    lines = {
        name: (np.arange(episodes + 1), mean) for name, mean in zip(methods, means, strict=True)
    }
    ticks = np.array([name.removeprefix("n = ") for name in names])
    return Findings(
        "The value of the best first move under the 0.2-greedy policy in the episodic grid, from "
        f"0; alpha 0.3, gamma 0.9. Bias and deviation after 15 episodes, over {runs} runs.",
        {
            "True value": truth,
            **{f"Bias, {name}": value for name, value in zip(names, bias, strict=True)},
            **{f"Deviation, {name}": value for name, value in zip(names, spread, strict=True)},
        },
        (
            "With n = 1 it is Sarsa: steady, but biased by the guesses it bootstraps from.",
            "As n grows it becomes Monte Carlo: the bias goes and the noise comes in.",
        ),
        [
            Curves(
                "Mean estimate",
                "Episode",
                "Action value",
                lines,
                {"true value": truth},
                axes={"xlim": (0, 58)},
            ),
            Curves(
                "After 15 episodes",
                "n",
                "Error",
                {"bias": (ticks, bias), "standard deviation": (ticks, spread)},
            ),
        ],
    )

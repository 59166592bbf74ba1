"""From the policy that a user names to a probability for each pair of an environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdoffline.core.arrays import Flags, Floats, sum_by
from tdoffline.core.errors import DataError, UsageError, check_fraction
from tdoffline.core.matching import positions
from tdoffline.data.policies import read_policy
from tdoffline.dp.control import optimize
from tdoffline.dp.prediction import evaluate
from tdoffline.dp.solution import Solution, naming_states
from tdoffline.envs.environment import Environment


@dataclass(frozen=True)
class Behavior:
    """A policy on an environment, with a name for people and what they should know about it."""

    name: str
    probability: Floats
    notes: tuple[str, ...] = ()


def behavior_on(env: Environment, policy: Any, epsilon: float | None) -> Behavior:
    """`uniform`, `optimal`, or a policy's file or table, mixed with `epsilon` of uniform."""
    check_fraction("epsilon", epsilon)
    word = policy if isinstance(policy, str) else None
    if word == "uniform":
        return Behavior("uniform", env.uniform)
    if word == "behavior":
        raise UsageError("Only a log has a behavior policy. Give uniform, optimal or a file.")
    base = Behavior("optimal", exact(env).policy) if word == "optimal" else _read(env, policy)
    probability, name = base.probability, base.name
    probability = np.where(_mass(env, probability)[env.mdp.state] > 0, probability, env.uniform)
    if epsilon:
        probability = (1 - epsilon) * probability + epsilon * env.uniform
        name = f"{name} with epsilon {epsilon:g}"
    return Behavior(name, probability, base.notes)


def exact(env: Environment, policy: Floats | None = None) -> Solution:
    """The values of `policy`, or the optimal ones, by dynamic programming."""
    if env.simulator:
        raise UsageError(
            f"{env.scene.name} publishes no full table of transitions, so it cannot be solved "
            "exactly. Use `tdoffline collect` with the uniform policy, then `tdoffline learn`."
        )
    with naming_states(env.states.item):
        return (
            optimize(env.mdp, env.gamma) if policy is None else evaluate(env.mdp, policy, env.gamma)
        )


def _mass(env: Environment, probability: Floats) -> Floats:
    return sum_by(env.mdp.state, probability, env.mdp.states)


def _read(env: Environment, source: Any) -> Behavior:
    policy = read_policy(source)
    probability = policy.on(env.mdp, env.states, env.actions, env.scene)
    mass = _mass(env, probability)
    named: Flags = (mass > 0) | (positions(env.states, policy.table["state"].unique()) >= 0)
    short = np.flatnonzero(named & env.mdp.acted_from & (mass < 1 - 1e-6))
    if len(short):
        state = int(short[0])
        ids = env.mdp.action[env.mdp.first_pair[state] : env.mdp.first_pair[state + 1]][:12]
        names = env.scene.action_names
        offered = [names[a] for a in ids] if names else env.actions.gather(ids).to_list()
        raise DataError(
            f"{policy.name}: in state {env.states.gather([state]).to_list()[0]!r} it takes an "
            f"action that {env.scene.name} does not offer. Use one such as {offered}."
        )
    notes = []
    if missing := int((~named & env.mdp.acted_from).sum()):
        notes.append(
            f"{policy.name} says nothing of {missing:,} of the {env.mdp.acted_from.sum():,} "
            "states. The policy is uniform there."
        )
    return Behavior(policy.name, env.mdp.normalized(probability), tuple(notes))

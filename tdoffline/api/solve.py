"""`solve`: the exact values of an environment, to hold learned ones against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdoffline.acting.policies import behavior_on, exact
from tdoffline.api.provenance import command_line
from tdoffline.api.results import ModelResult
from tdoffline.core.model import action_value_table
from tdoffline.data.models import model_output, write_model
from tdoffline.data.output import PathLike
from tdoffline.dp.solution import Solution
from tdoffline.envs.catalog import open_environment
from tdoffline.envs.environment import Environment
from tdoffline.envs.options import Options, spelled


@dataclass(frozen=True, kw_only=True)
class Solved(ModelResult):
    """`value` is the expected return from the start, or None if that is not finite."""

    env: str
    policy: str
    value: float | None
    states: int
    actions: int

    def _headline(self) -> list[str]:
        value = "none" if self.value is None else f"{self.value:z.6g}"
        return [
            f"Exact values of {self.env}, by dynamic programming",
            f"Policy: {self.policy}. Gamma {self.gamma:g}. Value at the start: {value}.",
        ]


def solve(
    env: Any = "gridworld",
    *,
    env_options: Options | None = None,
    policy: Any = "optimal",
    epsilon: float | None = None,
    gamma: float | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Solved:
    """The values of `policy` in `env`. These arguments mean what they do in `collect`."""
    target = model_output(output, overwrite=overwrite, inputs=[env, policy]) if output else None
    world = open_environment(env, env_options, gamma)
    notes: tuple[str, ...] = ()
    if isinstance(policy, str) and policy == "optimal" and epsilon in (None, 0):
        name, solution = policy, exact(world)
    else:
        behavior = behavior_on(world, policy, epsilon)
        name, solution, notes = behavior.name, exact(world, behavior.probability), behavior.notes
    mdp, starts = world.mdp, world.start > 0
    value = float(solution.value[starts] @ world.start[starts])
    result = Solved(
        table=action_value_table(
            mdp,
            world.states,
            world.actions,
            q=solution.q,
            visits=np.zeros(mdp.pairs),
            policy=solution.policy,
        ),
        algo="dynamic-programming",
        gamma=world.gamma,
        command=command_line(
            "solve",
            env=env,
            env_option=spelled(env_options),
            policy=policy,
            epsilon=epsilon,
            gamma=gamma,
        ),
        scene=world.scene,
        notes=(*notes, *_notes(world, solution)),
        env=world.scene.name,
        policy=name,
        value=None if np.isnan(value) else value,
        states=int(mdp.acted_from.sum()),
        actions=len(world.actions),
    )
    if target:
        write_model(result, target)
    return result


def _notes(world: Environment, solution: Solution) -> list[str]:
    notes = list(world.notes)
    if (starts := np.count_nonzero(world.start)) > 1:
        notes.append(f"The value at the start is an average over {starts:,} starting states.")
    if world.max_steps:
        notes.append(f"The values ignore the limit of {world.max_steps:,} steps per episode.")
    if endless := np.isnan(solution.value[world.mdp.acted_from]).sum():
        notes.append(
            f"No value for {endless:,} of the states: from them an episode may lose reward for "
            "ever. A --gamma below 1 gives every state a value."
        )
    return notes

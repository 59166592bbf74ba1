"""From the options of an online run to how its agent acts, and for how long."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tdoffline.acting.endings import check_episodes_end
from tdoffline.acting.policies import behavior_on
from tdoffline.acting.rollouts import DEFAULT_STEPS, Budget
from tdoffline.core.arrays import Floats
from tdoffline.core.errors import UsageError, check_fraction
from tdoffline.envs.environment import Environment
from tdoffline.learning.methods import Method, StepSize

_DEFAULT_EPISODES = 500
_DEFAULT_EPSILON = 0.1
# A policy that is still learning can lose its way for longer than anyone would wait.
LONGEST_EPISODE = 100_000


@dataclass(frozen=True)
class Conduct:
    """`acts` is the epsilon of a policy that improves, or a fixed policy. `name` says which."""

    acts: StepSize | Floats
    name: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, env: Environment, method: Method, policy: Any, epsilon: float | str | None
    ) -> "Conduct":
        rate = exploration(epsilon) if epsilon is not None else None
        if policy is None and method.actions:
            rate = rate or StepSize(_DEFAULT_EPSILON, 0.0)
            return cls(rate, f"epsilon-greedy with epsilon {rate}")
        if rate and policy is None:
            raise UsageError(
                f"{method.title} learns no action values to be greedy on. Add --policy optimal."
            )
        if rate and rate.power:
            raise UsageError("A fixed --policy needs a constant --epsilon.")
        policy = "uniform" if policy is None else policy
        fixed = behavior_on(env, policy, rate.scale if rate else None)
        return cls(fixed.probability, f"keeping to the policy {fixed.name}", fixed.notes)


def exploration(epsilon: float | str) -> StepSize:
    """Epsilon from a constant, `1/n` or `1/n^0.5`: a step size's forms, and also 0."""
    try:
        constant = float(epsilon)
    except ValueError:
        try:
            return StepSize.parse(epsilon)
        except UsageError:
            raise UsageError(
                f"epsilon must be between 0 and 1, or decay as 1/n or 1/n^0.5, not {epsilon!r}."
            ) from None
    check_fraction("epsilon", constant)
    return StepSize(constant, 0.0)


def budget_in(env: Environment, steps: int | None, episodes: int | None, seed: int) -> Budget:
    if steps is not None or episodes is not None:
        return Budget(steps, episodes, seed)
    if env.has_episodes:
        return Budget(episodes=_DEFAULT_EPISODES, seed=seed)
    return Budget(steps=DEFAULT_STEPS, seed=seed)


def with_sure_ends(env: Environment, conduct: Conduct) -> Environment:
    """`env` with a limit on its episodes. Refuses one in which they may never end."""
    check_episodes_end(env, env.uniform if isinstance(conduct.acts, StepSize) else conduct.acts)
    return dataclasses.replace(env, max_steps=env.max_steps or LONGEST_EPISODE)

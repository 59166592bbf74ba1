"""`online`: learn while acting, to compare with learning from a log."""

import collections
import dataclasses
from dataclasses import InitVar, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from tdoffline.acting.control import Student, exploration, student
from tdoffline.acting.endings import check_episodes_end
from tdoffline.acting.logs import write_log
from tdoffline.acting.outcome import EpisodeTotals, Spell, learned_table
from tdoffline.acting.policies import behavior_on
from tdoffline.acting.rollouts import DEFAULT_STEPS, Budget, roll, with_progress
from tdoffline.api.provenance import command_line
from tdoffline.api.results import ModelResult
from tdoffline.core.arrays import Floats
from tdoffline.core.errors import UsageError
from tdoffline.data.models import model_output, write_model
from tdoffline.data.output import Output, PathLike
from tdoffline.envs.catalog import open_environment
from tdoffline.envs.environment import Environment
from tdoffline.envs.options import Options, spelled
from tdoffline.learning.learner import CUT_OFF
from tdoffline.learning.methods import Method, Settings, StepSize, Target, method_named, tuning_of
from tdoffline.views.panels import episode_curves
from tdoffline.views.plots import plot_output, write_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_EPISODES = 500
_DEFAULT_EPSILON = 0.1
# A policy that is still learning can lose its way for longer than anyone would wait.
_LONGEST_EPISODE = 100_000


@dataclass(frozen=True, kw_only=True)
class Practiced(ModelResult):
    """A model learned online. `early` and `late` are the first and last tenth of its episodes."""

    env: str
    description: str
    on_policy: bool
    steps: int
    episodes: int
    reward_per_step: float
    early: Spell
    late: Spell
    totals: InitVar[pl.DataFrame]

    def __post_init__(self, totals: pl.DataFrame) -> None:
        self.__dict__["_totals"] = totals  # Not a field, so that it stays out of the model's file.

    @property
    def history(self) -> pl.DataFrame:
        """A row per episode: `episode, steps, reward, terminated`."""
        return pl.DataFrame(self.__dict__["_totals"])

    def plot(self, kind: str = "values") -> "Figure":
        """As for any model, but the `curve` is each episode's reward and length."""
        from tdoffline.views.charts import curves_chart

        return curves_chart(episode_curves(self.history)) if kind == "curve" else super().plot(kind)

    def _headline(self) -> list[str]:
        lived = f"{self.steps:,} steps of {self.env}, gamma {self.gamma:g}."
        if self.episodes == 1:
            return [self.description, f"{lived} Reward per step: {self.reward_per_step:.4g}."]
        return [
            self.description,
            f"{self.episodes:,} episodes, {lived}",
            f"First {self.early}",
            f"Last {self.late}",
        ]


def online(
    env: Any = "gridworld",
    *,
    algo: str = "q-learning",
    env_options: Options | None = None,
    policy: Any = None,
    epsilon: float | str | None = None,
    alpha: float | str = 0.1,
    init: float = 0.0,
    n: int | None = None,
    lambda_: float | None = None,
    first_visit: bool = False,
    steps: int | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    gamma: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    log: PathLike | None = None,
    history: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> Practiced:
    """Act in `env`, epsilon-greedily on the values so far, and learn from each step as it comes.

    Given a `policy`, keep to it instead: Q-learning still learns the optimal values, and other
    methods learn that policy's. The default length is 500 episodes, or 100,000 steps of a
    continuing task. `output`, `log`, `history` and `plot` name files for the model, the
    transitions, the totals of each episode and their picture.
    """
    method = method_named(algo)
    tuning = tuning_of(method, n, lambda_, first_visit)
    files = _Files.claim((output, log, history, plot), overwrite, inputs=[env, policy])
    world = open_environment(env, env_options, gamma, max_steps)
    settings = Settings(method, world.gamma, StepSize.parse(alpha), init=init, **tuning)
    acts, how, notes = _behavior(world, method, policy, epsilon)
    budget = _budget(world, steps, episodes, seed)
    if plot and not world.has_episodes:
        raise UsageError(
            f"--plot draws episodes, and {world.scene.name} has none. Add --max-steps."
        )
    if budget.episodes:
        check_episodes_end(world, world.uniform if isinstance(acts, StepSize) else acts)
        world = dataclasses.replace(world, max_steps=world.max_steps or _LONGEST_EPISODE)
    command = command_line(
        "online",
        env=env,
        env_option=spelled(env_options),
        algo=algo,
        policy=policy,
        epsilon=epsilon,
        alpha=alpha,
        init=init or None,
        **tuning,
        steps=budget.steps,
        episodes=budget.episodes,
        max_steps=max_steps,
        gamma=gamma,
        seed=seed,
    )

    agent, totals = student(world, settings, acts), EpisodeTotals()
    stretches = totals.watching(with_progress(roll(world, agent, budget), "Learning", budget))
    if files.log:
        write_log(world, stretches, files.log, command)
    else:
        collections.deque(stretches, maxlen=0)
    lived = totals.table()
    interrupted = budget.steps and len(lived) > 1 and not lived["terminated"][-1]
    whole = lived[:-1] if interrupted else lived
    tenth = max(1, len(whole) // 10)
    result = Practiced(
        table=learned_table(world, agent.mind),
        algo=algo,
        gamma=world.gamma,
        command=command,
        scene=world.scene,
        notes=(*world.notes, *notes, *_notes(world, agent.mind, lived)),
        env=world.scene.name,
        description=f"{method.title}, online, {how}, alpha {settings.alpha}",
        on_policy=method.target != Target.GREEDY,
        steps=int(agent.mind.tries.sum()),
        episodes=len(lived),
        reward_per_step=float(lived["reward"].sum()) / int(agent.mind.tries.sum()),
        early=Spell.of(whole.head(tenth)),
        late=Spell.of(whole.tail(tenth)),
        totals=lived,
    )
    files.write(result)
    return result


@dataclass(frozen=True)
class _Files:
    model: Output | None
    log: Output | None
    history: Output | None
    plot: Output | None

    @classmethod
    def claim(
        cls, paths: tuple[PathLike | None, ...], overwrite: bool, inputs: list[Any]
    ) -> "_Files":
        named = [Path(path).expanduser().resolve() for path in paths if path]
        if len(set(named)) < len(named):
            raise UsageError("Give -o, --log, --history and --plot different files.")
        model, log, history, plot = paths
        rules: dict[str, Any] = {"overwrite": overwrite, "inputs": inputs}
        return cls(
            model_output(model, **rules) if model else None,
            Output.claim(log, **rules).as_parquet() if log else None,
            Output.claim(history, **rules) if history else None,
            plot_output(plot, overwrite=overwrite) if plot else None,
        )

    def write(self, result: Practiced) -> None:
        if self.model:
            write_model(result, self.model)
        if self.history:
            self.history.write_table(result.history)
        if self.plot:
            title = f"{result.env}: {result.description}"
            write_plot(title, episode_curves(result.history), self.plot)


def _budget(world: Environment, steps: int | None, episodes: int | None, seed: int) -> Budget:
    if steps is not None or episodes is not None:
        return Budget(steps, episodes, seed)
    if world.has_episodes:
        return Budget(episodes=_DEFAULT_EPISODES, seed=seed)
    return Budget(steps=DEFAULT_STEPS, seed=seed)


def _behavior(
    world: Environment, method: Method, policy: Any, epsilon: float | str | None
) -> tuple[StepSize | Floats, str, tuple[str, ...]]:
    """How the agent acts, that in words, and any notes on it."""
    rate = exploration(epsilon) if epsilon is not None else None
    if policy is None and method.actions:
        rate = rate or StepSize(_DEFAULT_EPSILON, 0.0)
        return rate, f"epsilon-greedy with epsilon {rate}", ()
    if rate and (rate.power or policy is None):
        raise UsageError(
            "A fixed --policy needs a constant --epsilon."
            if method.actions or policy is not None
            else f"{method.title} learns no action values to be greedy on. Add --policy optimal."
        )
    fixed = behavior_on(
        world, "uniform" if policy is None else policy, rate.scale if rate else None
    )
    return fixed.probability, f"keeping to the policy {fixed.name}", fixed.notes


def _notes(world: Environment, mind: Student, lived: pl.DataFrame) -> list[str]:
    notes = []
    if not (mind.by_state or world.simulator) and (untried := int((mind.tries == 0).sum())):
        notes.append(
            f"{untried:,} of {world.mdp.pairs:,} state-action pairs were never tried, so nothing "
            "was learned of them. A longer run, or a larger --epsilon or --init, explores more."
        )
    if lost := len(lived.filter(steps=_LONGEST_EPISODE, terminated=False)) * (len(lived) > 1):
        notes.append(f"Episodes cut off after {_LONGEST_EPISODE:,} steps: {lost:,}.")
    if unused := int(mind.learner.counters[CUT_OFF]):
        notes.append(
            f"Monte Carlo learned nothing from {unused:,} steps, whose returns were cut off. That "
            "favors short episodes. Methods such as sarsa and td0 need no whole episodes."
        )
    return notes

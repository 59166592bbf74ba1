"""`online`: learn while acting, to compare with learning from a log."""

import collections
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from tdoffline.acting.control import student
from tdoffline.acting.logs import write_log
from tdoffline.acting.outcome import Record, Spell, learned_table, notes_on_run, refuse_divergence
from tdoffline.acting.plan import Conduct, budget_in, with_sure_ends
from tdoffline.acting.rollouts import roll, with_progress
from tdoffline.api.origin import Origin
from tdoffline.api.provenance import command_line
from tdoffline.api.results import ModelResult
from tdoffline.core.errors import UsageError
from tdoffline.data.fingerprint import Fingerprint
from tdoffline.data.models import model_output, write_model
from tdoffline.data.output import Output, PathLike
from tdoffline.envs.catalog import open_environment
from tdoffline.envs.options import Options, spelled
from tdoffline.learning.history import POINTS
from tdoffline.learning.methods import Settings, StepSize, Target, method_named, tuning_of
from tdoffline.views.panels import episode_curves, outline
from tdoffline.views.plots import plot_output, write_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Practiced(ModelResult):
    """A model learned online. `early` and `late` are the first and last tenth of its episodes.

    `history` has a row per episode: `episode, steps, reward, terminated`. `curve` is its outline,
    which the model's file keeps.
    """

    env: str
    description: str
    on_policy: bool
    steps: int
    episodes: int
    reward_per_step: float
    early: Spell
    late: Spell
    curve: list[dict[str, float]] = field(repr=False)
    origin: Origin = field(repr=False)
    history: pl.DataFrame = field(repr=False)

    def plot(self, kind: str = "values") -> "Figure":
        """As for any model, but the `curve` is each episode's reward and length."""
        from tdoffline.views.charts import curves_chart

        return curves_chart(episode_curves(self.history)) if kind == "curve" else super().plot(kind)

    def _facts(self) -> dict[str, Any]:
        return {k: fact for k, fact in super()._facts().items() if k not in ("origin", "curve")}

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
    conduct = Conduct.of(world, method, policy, epsilon)
    budget = budget_in(world, steps, episodes, seed)
    if plot and not world.has_episodes:
        raise UsageError(
            f"--plot draws episodes, and {world.scene.name} has none. Add --max-steps."
        )
    if budget.episodes:
        world = with_sure_ends(world, conduct)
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

    agent, record = student(world, settings, conduct.acts), Record()
    stretches = record.watching(with_progress(roll(world, agent, budget), "Learning", budget))
    if files.log:
        write_log(world, stretches, files.log, command)
    else:
        collections.deque(stretches, maxlen=0)
    refuse_divergence(agent.mind, record.largest_return + abs(init))
    lived = record.episodes()
    interrupted = budget.steps and len(lived) > 1 and not lived["terminated"][-1]
    whole = lived[:-1] if interrupted else lived
    tenth = max(1, len(whole) // 10)
    chooses = agent.mind.improves or method.target == Target.GREEDY
    result = Practiced(
        table=learned_table(world, agent.mind),
        algo=algo,
        gamma=world.gamma,
        command=command,
        scene=world.scene,
        notes=(*world.notes, *conduct.notes, *notes_on_run(world, agent.mind, lived)),
        env=world.scene.name,
        description=f"{method.title}, online, {conduct.name}, alpha {settings.alpha}",
        on_policy=method.target != Target.GREEDY,
        steps=int(agent.mind.tries.sum()),
        episodes=len(lived),
        reward_per_step=float(lived["reward"].sum()) / int(agent.mind.tries.sum()),
        early=Spell.of(whole.head(tenth)),
        late=Spell.of(whole.tail(tenth)),
        curve=outline(lived, POINTS).to_dicts() if len(lived) > 1 else [],
        origin=Origin(Fingerprint.of(record.counts(world)), "online" if chooses else None, {}),
        history=lived,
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
            Output.claim(history, **rules).as_table() if history else None,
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

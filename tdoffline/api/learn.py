"""`learn`: replay a log to train a policy, or to evaluate one."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tdoffline.api.origin import Origin, open_portion
from tdoffline.api.provenance import command_line
from tdoffline.api.results import ModelResult
from tdoffline.core.arrays import Floats
from tdoffline.core.counts import Counts
from tdoffline.core.errors import UsageError
from tdoffline.core.model import Model, action_value_table, state_value_table
from tdoffline.data.columns import Chosen
from tdoffline.data.fingerprint import Fingerprint
from tdoffline.data.log import Bins, Log
from tdoffline.data.models import model_output, read_model, write_model
from tdoffline.data.output import Output, PathLike
from tdoffline.data.policies import read_policy
from tdoffline.data.sources import Data
from tdoffline.learning.coverage import Coverage
from tdoffline.learning.history import Point
from tdoffline.learning.methods import Method, Settings, StepSize, Target, method_named, tuning_of
from tdoffline.learning.notes import description, notes_on
from tdoffline.learning.replay import Extras, Replayed, replay
from tdoffline.pipeline.opening import open_log


@dataclass(frozen=True, kw_only=True)
class Learned(ModelResult, Coverage):
    """A model, with how well the log covers it. `converged` means that it is the fixed point."""

    description: str
    on_policy: bool
    converged: bool
    rows_left_out: int
    curve: tuple[Point, ...] = field(default=(), repr=False)
    origin: Origin | None = field(default=None, repr=False)

    @property
    def history(self) -> pl.DataFrame:
        """The learning curve, if one was asked for: `replayed, td_error, rmse`."""
        schema = {"replayed": pl.Int64, "td_error": pl.Float64, "rmse": pl.Float64}
        return pl.DataFrame(map(dataclasses.astuple, self.curve), schema, orient="row")

    def _facts(self) -> dict[str, Any]:
        return {name: fact for name, fact in super()._facts().items() if name != "origin"}

    def _headline(self) -> list[str]:
        covered = f"{self.states:,} states"
        if self.has_actions:
            share = self.pairs / (self.states * self.actions)
            covered += f" x {self.actions:,} actions, {self.pairs:,} pairs logged ({share:.0%})"
        if self.rare_pairs:
            covered += f", {self.rare_pairs:,} of them fewer than 5 times"
        return [self.description, f"{self.rows:,} rows, gamma {self.gamma:g}. Coverage: {covered}."]


def learn(
    data: Data | Log,
    *,
    algo: str = "q-learning",
    gamma: float | None = None,
    alpha: float | str | None = None,
    epochs: int | None = None,
    init: float | None = None,
    policy: Data | None = None,
    n: int | None = None,
    lambda_: float | None = None,
    first_visit: bool = False,
    unlogged: str = "exclude",
    split: float | None = None,
    seed: int = 0,
    columns: Chosen | None = None,
    bins: Bins | None = None,
    history: PathLike | bool = False,
    reference: PathLike | Model | None = None,
    cache: PathLike | None = None,
    cluster: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Learned:
    """Replay `data`: to its fixed point or, given a step size `alpha`, row by row.

    `data` is a path, a Polars or pandas frame, an Arrow stream, or a list of them. The options are
    those of `tdoffline learn`. `history=True` keeps the learning curve without writing a file.
    """
    method = method_named(algo)
    tuning = {"epochs": epochs, "init": init}
    given = {name: value for name, value in tuning.items() if value is not None}
    _refuse_misfits(algo, set(given), alpha, unlogged, policy)
    given |= tuning_of(method, n, lambda_, first_visit)
    if reference is not None and not history:
        raise UsageError("--reference is for the learning curve. Add --history FILE.")
    settings = Settings(
        method,
        gamma=0.0 if gamma is None else gamma,
        alpha=None if alpha is None else StepSize.parse(alpha),
        allow_unlogged=unlogged == "allow",
        seed=seed,
        **given,  # type: ignore[arg-type]
    )

    if split is None and not isinstance(data, Log):
        opened = open_log(data, columns, bins, settings, cache=cache, cluster=cluster)
    elif cache is None and cluster is None:
        opened = open_portion(data, columns, bins, split, seed)
    else:
        raise UsageError("--split needs the log's episodes. Leave out --cache and --cluster.")
    with opened as (log, fold):
        settings = dataclasses.replace(settings, gamma=log.gamma(gamma))
        inputs = [*log.paths, policy, reference]
        model_file = output and model_output(output, overwrite=overwrite, inputs=inputs)
        curve_file = None
        if not isinstance(history, bool):
            others = [*inputs, output]
            curve_file = Output.claim(history, overwrite=overwrite, inputs=others).as_table()
        if not (reference is None or isinstance(reference, Model)):
            reference = read_model(reference)
        target, target_name = _target_policy(policy, log)
        replayed = replay(log, settings, Extras(target, bool(history), reference, fold))

    again = {"algo": algo, "gamma": settings.gamma, "alpha": alpha, "unlogged": unlogged, **given}
    greedy = method.target == Target.GREEDY
    origin = Origin(Fingerprint.of(replayed.counts), "learn" if greedy else None, again)
    command = command_line(
        "learn",
        data if isinstance(data, list | tuple) else [data],
        algo=algo,
        gamma=settings.gamma,
        alpha=alpha,
        policy=policy,
        unlogged=unlogged if settings.allow_unlogged else None,
        split=split,
        seed=seed or None,
        **given,
        **log.options,
    )
    coverage = Coverage.of(replayed.counts)
    if not method.actions:
        coverage = dataclasses.replace(coverage, actions=0, one_action_states=0)
    learned = Learned(
        table=_table(replayed, method),
        algo=algo,
        gamma=settings.gamma,
        command=command,
        scene=log.scene,
        columns=log.columns,
        bins=log.bins,
        notes=(*log.notes, *notes_on(replayed, coverage, settings), *_if_thin(coverage, greedy)),
        description=description(settings, target_name),
        on_policy=method.target != Target.GREEDY and target is None,
        converged=replayed.fit.converged,
        rows_left_out=round(replayed.rows_left_out) + log.rows_left_out,
        curve=replayed.curve,
        origin=origin,
        **dataclasses.asdict(dataclasses.replace(coverage, rows=coverage.rows + log.rows_left_out)),
    )
    if curve_file:
        curve_file.write_table(learned.history)
    if model_file:
        write_model(learned, model_file)
    return learned


def _if_thin(coverage: Coverage, greedy: bool) -> list[str]:
    note = "This log is thin, so a greedy action may only have been lucky. Try `tdoffline improve`."
    return [note] if greedy and coverage.rare_pairs >= 0.05 * coverage.pairs else []


def _refuse_misfits(
    algo: str, given: set[str], alpha: float | str | None, unlogged: str, policy: Data | None
) -> None:
    """An option that would do nothing is a misunderstanding, and is better not ignored."""
    method = method_named(algo)
    if unlogged not in ("exclude", "allow"):
        raise UsageError(f"unlogged must be exclude or allow, not {unlogged!r}.")
    if alpha is None and (idle := given - ({"init"} if unlogged == "allow" else set())):
        raise UsageError(f"--{min(idle)} is for sequential replay. Add --alpha.")
    if policy is None or method.takes_policy:
        return
    instead = "To evaluate another policy, use --algo expected-sarsa, or `tdoffline evaluate`."
    if method.target == Target.GREEDY:
        raise UsageError(f"{algo} learns the greedy policy, so it takes no --policy. {instead}")
    if not (isinstance(policy, str) and policy == "behavior"):
        raise UsageError(
            f"{algo} is on-policy: it evaluates the policy that made the log. {instead}"
        )


def _target_policy(policy: Data | None, log: Log) -> tuple[Callable[[Counts], Floats] | None, str]:
    """The policy to evaluate, as a function of the counts, and its name. None is the logged one."""
    name = policy if isinstance(policy, str) else ""
    if policy is None or name == "behavior":
        return None, "the logged policy"
    if name == "uniform":
        return lambda c: np.full(c.mdp.pairs, 1 / len(c.actions)), "the uniform policy"
    if name == "optimal":
        raise UsageError(
            "A log does not know its optimal policy. Use --algo q-learning to learn it, or write "
            "it with `tdoffline solve -o optimal.parquet` and give that file."
        )
    given = read_policy(policy)
    return lambda c: given.on(c.mdp, c.states, c.actions, log.scene), f"the policy in {given.name}"


def _table(replayed: Replayed, method: Method) -> pl.DataFrame:
    counts, q = replayed.counts, replayed.fit.q
    if method.actions:
        labelled = counts.mdp, counts.states, counts.actions
        return action_value_table(*labelled, q=q, visits=counts.visits, policy=replayed.policy)
    return state_value_table(counts.states.gather(counts.mdp.state), value=q, visits=counts.visits)

"""`improve`: the best policy that a log can support, and what it is worth."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from tdoffline.api.origin import Origin
from tdoffline.api.provenance import command_line
from tdoffline.api.results import ModelResult
from tdoffline.data.columns import Chosen
from tdoffline.data.fingerprint import Fingerprint
from tdoffline.data.log import Bins, Log
from tdoffline.data.models import model_output, write_model
from tdoffline.data.output import PathLike
from tdoffline.data.sources import Data
from tdoffline.data.split import Split, split_log
from tdoffline.evaluation.assessment import Assessment, Question, assess
from tdoffline.evaluation.crossfit import cross_fit
from tdoffline.evaluation.fitted import Known
from tdoffline.evaluation.methods import Method
from tdoffline.evaluation.notes import notes_on_improvement, notes_on_log
from tdoffline.evaluation.sample import Sample
from tdoffline.evaluation.target import Target

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True)
class Improved(ModelResult, Assessment):
    """A model, its worth on rows that it was not learned from, and where it departs."""

    level: float
    rows: int
    episodes: int
    states: int
    states_changed: int
    origin: Origin = field(repr=False)
    departures: pl.DataFrame = field(repr=False)

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.decisions import improvement_view

        return improvement_view(super()._facts(), self.departures, self.scene)

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts() | {"departures": self.departures.to_dicts()}
        del facts["origin"]
        return facts


def improve(
    data: Data,
    *,
    method: str = "shrinkage",
    min_count: int | None = None,
    penalty: float | None = None,
    gamma: float | None = None,
    level: float = 0.95,
    return_range: tuple[float, float] | None = None,
    split: float | None = None,
    seed: int = 0,
    columns: Chosen | None = None,
    bins: Bins | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Improved:
    """A policy that departs from the logged one as far as the evidence goes.

    Its value is cross-fitted, unless chance plays no part in the log. With `split`, it is instead
    scored on that share of the log, and learned from the rest.
    """
    way, question = Method(method, min_count, penalty), Question(level)
    halving = Split(0.5 if split is None else split, seed)
    log = Log(data, columns, bins)
    log.refuse_weights("improve")
    model_file = output and model_output(output, overwrite=overwrite, inputs=log.paths)
    teacher = judge = Sample.of(log, log.gamma(gamma), return_range)
    if split is not None:
        teacher, judge = map(judge.portion, split_log(log, halving))

    proposal, known = way.propose(teacher), Known.of(judge)
    policy, departures = proposal.policy(), proposal.departures()
    if split is None and not known.is_exact:
        worth = cross_fit(known, policy, lambda half: way.propose(half).policy(), question, seed)
    else:
        worth = assess(known, Target.of(policy, judge), question, gaps_by_chance=True)
    states = int(teacher.counts.mdp.acted_from.sum())
    command = command_line(
        "improve",
        data if isinstance(data, list | tuple) else [data],
        method=method,
        min_count=min_count,
        penalty=penalty,
        gamma=teacher.gamma,
        split=split,
        seed=seed or None,
        **log.options,
    )
    options = {**dataclasses.asdict(way), "gamma": teacher.gamma}
    improved = Improved(
        table=proposal.table(),
        algo=method,
        gamma=teacher.gamma,
        command=command,
        scene=log.scene,
        columns=log.columns,
        bins=log.bins,
        notes=(*log.notes, *notes_on_log(known), *notes_on_improvement(worth, departures, states)),
        level=level,
        rows=teacher.rows,
        episodes=teacher.episodes,
        states=states,
        states_changed=len(departures),
        origin=Origin(Fingerprint.of(teacher.counts), "improve", options),
        departures=departures,
        **vars(worth),
    )
    if model_file:
        write_model(improved, model_file)
    return improved

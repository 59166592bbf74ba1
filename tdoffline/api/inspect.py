"""`inspect`: what a log holds and covers, and what is wrong with it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from tdoffline.api.results import Result
from tdoffline.data.columns import Chosen
from tdoffline.data.log import Bins, Log
from tdoffline.data.sources import Data
from tdoffline.evaluation.inspection.behavior import Behavior
from tdoffline.evaluation.inspection.episodes import Ending, Rewards
from tdoffline.evaluation.inspection.findings import Finding
from tdoffline.evaluation.inspection.survey import survey
from tdoffline.learning.coverage import Coverage

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True)
class Inspection(Result, Coverage):
    """`episodes`, and their counts by ending, are None if the log does not show them.

    `cut_off` episodes stop without a flag. `faults` counts the findings that are faults.
    """

    name: str
    columns: Mapping[str, list[str]]
    unused_columns: list[str]
    bins: Mapping[str, list[float]]
    gamma: float
    rows_left_out: int
    episodes: int | None
    terminated: int | None
    truncated: int | None
    cut_off: int | None
    endings: tuple[Ending, ...]
    rewards: Rewards
    behavior: Behavior | None
    faults: int
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    def to_polars(self) -> pl.DataFrame:
        """A row per finding: `kind, fault, count, text`."""
        schema = {"kind": pl.String, "fault": pl.Boolean, "count": pl.Int64, "text": pl.String}
        return pl.DataFrame(map(dataclasses.astuple, self.findings), schema, orient="row")

    def plot(self) -> "Figure":
        """How many pairs were logged never, rarely and more often, as a matplotlib figure."""
        from tdoffline.views.charts import totals_chart

        return totals_chart(self)

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.inspection import inspection_view

        return inspection_view(self.to_dict())


def inspect(
    data: Data,
    *,
    gamma: float | None = None,
    columns: Chosen | None = None,
    bins: Bins | None = None,
) -> Inspection:
    """Say how `data` is understood, what it covers, and what in it would mislead a learner.

    A fault is returned, not raised: a pipeline's gate is `not inspect(data).faults`.
    """
    log = Log(data, columns, bins)
    gamma = log.gamma(gamma)
    found = survey(log, gamma)
    ended = {ending.ended: ending.episodes for ending in found.endings}
    none = 0 if ended else None
    used = {name for names in log.columns.values() for name in names}
    doubts = {finding.text for finding in found.findings}
    return Inspection(
        name=log.name,
        columns=log.columns,
        unused_columns=[name for name in log.parts[0].table.schema if name not in used],
        bins=log.bins,
        gamma=gamma,
        rows_left_out=log.rows_left_out,
        episodes=sum(ended.values()) or None,
        terminated=ended.get("terminated", none),
        truncated=ended.get("truncated", none),
        cut_off=ended.get("cut off", none),
        endings=found.endings,
        rewards=found.rewards,
        behavior=found.behavior,
        faults=sum(finding.fault for finding in found.findings),
        findings=found.findings,
        notes=(*_assumptions(log), *(note for note in log.notes if note not in doubts)),
        **dataclasses.asdict(found.coverage),
    )


def _assumptions(log: Log) -> list[str]:
    """What stands in for each column that the log lacks."""
    weighted, flagged = log.has("weight"), any(map(log.has, ("terminated", "truncated", "done")))
    applies = {
        "With no action column, it supports state values only: --algo td0, n-step-td, td-lambda "
        "or mc.": not log.has("action"),
        "With no end flag, a state that is never acted from is terminal, unless the row has a "
        "next action.": log.has("next_state") and not flagged,
        "With no episode column, an episode runs for as long as its rows follow on, up to an end "
        "flag or a restart of its steps.": not (log.has("episode") or weighted),
        "Its rows are weighted, so only one-step batch methods can use it.": weighted,
        "With no action_prob, `evaluate` estimates the behavior policy from how often each action "
        "was taken.": log.has("action") and not (log.has("action_prob") or weighted),
    }
    return [text for text, holds in applies.items() if holds]

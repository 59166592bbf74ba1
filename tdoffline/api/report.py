"""`report`: one page about a model, for people who will not open the model's file."""

import itertools
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from tdoffline.api.results import Result
from tdoffline.core.errors import TdofflineError, UsageError, import_extra
from tdoffline.core.model import Model
from tdoffline.core.words import counted
from tdoffline.data.columns import Chosen
from tdoffline.data.log import Log
from tdoffline.data.models import read_model
from tdoffline.data.output import Output, PathLike
from tdoffline.data.rows import Need
from tdoffline.data.sources import Data
from tdoffline.views.report.digest import Digest
from tdoffline.views.report.page import is_report, render
from tdoffline.views.report.summary import report_view
from tdoffline.views.report.tables import state_listing
from tdoffline.views.report.worth import Worth

if TYPE_CHECKING:
    from rich.console import RenderableType

_LOGGED = "the logged policy"


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """A page on disk, and the worth that it states. `reason` says why it has no `interval`."""

    path: Path
    states: int
    states_shown: int
    estimate: float | None
    interval: tuple[float, float] | None
    reason: str | None

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame([self.to_dict()])

    def __rich__(self) -> "RenderableType":
        return report_view(self.to_dict())


def report(
    model: PathLike | Model,
    data: Data | None = None,
    *,
    columns: Chosen | None = None,
    output: PathLike = "report.html",
    overwrite: bool = False,
) -> Report:
    """Write a self-contained page about `model`, which is a model's file or a result.

    Given a log as `data`, the page says what the policy is worth. The log is read with the model's
    bins and columns, except for the roles in `columns`. An earlier report may be replaced.
    """
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    digest = Digest(model if isinstance(model, Model) else read_model(model))
    inputs = [model, *(data if isinstance(data, list | tuple) else [data])]
    target = Output.claim(output, overwrite=overwrite, inputs=inputs, replaces=is_report)
    if target.path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"This writes HTML. Name it {target.path.with_suffix('.html')}.")
    if data is not None:
        worth = _evaluated_worth(digest, data, {**_roles(digest.model), **(columns or {})})
    elif columns:
        raise UsageError("--column says how to read a log. Give one after the model.")
    else:
        worth = _stored_worth(digest)
    listing = state_listing(digest)
    page = render(digest, worth, listing)
    with target.writing() as path:
        path.write_bytes(page.encode())
    return Report(
        path=target.path,
        states=len(digest.states),
        states_shown=len(listing.rows),
        estimate=worth.estimate,
        interval=(worth.interval[0], worth.interval[1]) if worth.interval else None,
        reason=worth.reason,
    )


def _stored_worth(digest: Digest) -> Worth:
    """What a model knows of its own worth: `solve` and `improve` say, but `learn` cannot."""
    facts = digest.facts
    if not digest.fitted and facts.get("value") is not None:
        return Worth(estimate=facts["value"], exact=True, basis="by dynamic programming")
    if not digest.fitted:
        return Worth(reason="From the start, an episode may lose reward for ever.")
    if "interval" in facts:
        how = (
            "cross-fitted on the log" if facts["cross_fitted"] else "on a held-out part of the log"
        )
        return Worth.of(facts, basis=how)
    if not digest.model.has_actions:
        return Worth(
            subject=_LOGGED,
            reason="For the return from the start, with an interval, give a log too: "
            "tdoffline report MODEL DATA.",
        )
    return Worth(
        reason="The model alone cannot say. For an estimate with an interval, give a log too: "
        "tdoffline report MODEL DATA."
    )


def _roles(model: Model) -> Chosen:
    """The columns that were chosen for the model. The others are found by name again."""
    words = itertools.pairwise(shlex.split(model.command))
    chosen = (word.partition("=") for option, word in words if option == "--column")
    roles = {role: model.columns.get(role, names) for role, _, names in chosen}
    if "state" in model.columns and "action" not in model.columns:
        # A log without actions is one in which each state has a single action, named after it.
        roles |= dict.fromkeys(("state", "action"), model.columns["state"])
    return roles


def _evaluated_worth(digest: Digest, data: Data, columns: Chosen) -> Worth:
    """A sound log that cannot be evaluated gives a reason. A faulty one is an error."""
    from tdoffline.api.evaluate import evaluate

    model = digest.model
    policy, subject = (model, "this policy") if model.has_actions else ("behavior", _LOGGED)
    try:
        found = evaluate(data, policy=policy, gamma=model.gamma, columns=columns, bins=model.bins)
    except TdofflineError as error:
        if not _is_readable(data, columns, model):
            raise
        return Worth(subject=subject, reason=str(error))
    notes = [note.removeprefix(f"{found.policy}: ") for note in found.notes]
    if not model.has_actions:
        notes = [note for note in notes if "action_prob" not in note]
    how = "cross-fitted on" if found.cross_fitted else "estimated from"
    basis = f"{how} {counted(found.rows, 'logged step')} in {counted(found.episodes, 'episode')}"
    return Worth.of(found.to_dict(), subject=subject, basis=basis, notes=notes)


def _is_readable(data: Data, columns: Chosen, model: Model) -> bool:
    try:
        list(Log(data, columns, model.bins).map(lambda rows: None, Need()))
    except TdofflineError:
        return False
    return True

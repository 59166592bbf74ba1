"""`evaluate`: what a policy is worth, as far as a log can tell."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from tdoffline.api.learn import learn
from tdoffline.api.origin import Origin, origin_in, recorded
from tdoffline.api.results import Result
from tdoffline.core.errors import UsageError
from tdoffline.core.policy import Policy
from tdoffline.data.columns import Chosen
from tdoffline.data.fingerprint import Overlap
from tdoffline.data.log import Bins, Log
from tdoffline.data.policies import read_policy
from tdoffline.data.sources import Data
from tdoffline.data.split import Portion, Split, split_log
from tdoffline.evaluation.assessment import Assessment, Question, assess
from tdoffline.evaluation.crossfit import Procedure, cross_fit
from tdoffline.evaluation.fitted import Known
from tdoffline.evaluation.methods import Method
from tdoffline.evaluation.notes import HOLD_OUT, notes_on_log, notes_on_overlap, notes_on_policy
from tdoffline.evaluation.sample import Sample
from tdoffline.evaluation.target import Target
from tdoffline.learning.fold import fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

_NAMED = {"behavior": Target.behavior, "uniform": Target.uniform}
_SIMILAR_SIZE = 2.5  # Beyond this ratio of sizes, a log's halves say little about another's model.


@dataclass(frozen=True, kw_only=True)
class Scored(Assessment):
    """One policy's result. `overlap` is that of the log with a model's, if that was tested."""

    policy: str
    overlap: Overlap | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluated(Scored, Result):
    """The result of the first policy, and in `policies` those of all of them."""

    policies: tuple[Scored, ...] = field(default=())
    level: float
    gamma: float
    rows: int
    episodes: int
    behavior_estimated: bool
    notes: tuple[str, ...]

    def to_polars(self) -> pl.DataFrame:
        """A row for each policy. Each interval is two columns, and each estimator one."""
        table = pl.DataFrame(map(_flat, self.policies), infer_schema_length=None)
        words = pl.col("reason", "overlap").cast(pl.String)
        return table.with_columns(words).cast({pl.Null: pl.Float64})

    def plot(self) -> "Figure":
        """Each policy's estimate and interval, as a matplotlib figure."""
        from tdoffline.views.figures import Estimate, intervals

        rows = [Estimate(one.policy, one.estimate, one.interval) for one in self.policies]
        return intervals(f"Estimates with {100 * self.level:g}% intervals", rows)

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.decisions import evaluation_view

        return evaluation_view(self.to_dict())


def _flat(scored: Scored) -> dict[str, Any]:
    row: dict[str, Any] = {"policy": scored.policy}
    for name, value in vars(scored).items():
        if name.endswith("interval"):
            prefix = name.removesuffix("interval")
            row |= zip((f"{prefix}low", f"{prefix}high"), value or (None, None), strict=True)
        else:
            row |= value if name == "estimates" else {name: value}
    return row


def evaluate(
    data: Data,
    *,
    policy: Data | Sequence[Data],
    gamma: float | None = None,
    level: float = 0.95,
    all_estimators: bool = False,
    return_range: tuple[float, float] | None = None,
    split: float | None = None,
    seed: int = 0,
    independent: bool = False,
    columns: Chosen | None = None,
    bins: Bins | None = None,
) -> Evaluated:
    """The expected return of `policy` from the log's start states, with an interval.

    `policy` is "behavior", "uniform", a model, a policy's file or table, or a list of those. With
    `split`, only that share of the log is used: the one that `learn` and `improve` hold out.
    `independent` vouches that the log shares no rows with the one a model was learned from.
    """
    question, halving = (
        Question(level, all_estimators),
        Split(0.5 if split is None else split, seed),
    )
    given = [_Given.of(one) for one in (policy if isinstance(policy, list | tuple) else [policy])]
    if not given:
        raise UsageError("Give at least one policy.")
    log = Log(data, columns, bins or next((g.facts["bins"] for g in given if g.has_bins), None))
    log.refuse_weights("evaluate")
    sample, rest = Sample.of(log, log.gamma(gamma), return_range), None
    if split is not None:
        rest, held_out = split_log(log, halving)
        sample = sample.portion(held_out)
    judge = _Judge(Known.of(sample), question, seed, rest, independent)
    scores = tuple(map(judge.score, given))

    notes = [*log.notes, *notes_on_log(judge.known, all_estimators)]
    for one, scored in zip(given, scores, strict=True):
        own = [*notes_on_overlap(scored, scored.overlap), *notes_on_policy(scored)]
        if (learned_at := one.facts.get("gamma", sample.gamma)) != sample.gamma:
            own.append(f"It was made for gamma {learned_at:g}. Use --gamma to score it at that.")
        notes += (f"{scored.policy}: {note}" for note in own)
    return Evaluated(
        **vars(scores[0]),
        policies=scores,
        level=level,
        gamma=sample.gamma,
        rows=sample.rows,
        episodes=sample.episodes,
        behavior_estimated=not log.has("action_prob"),
        notes=tuple(notes),
    )


@dataclass(frozen=True)
class _Given:
    """A policy as the user gave it. `policy` is None for one that is known by its `name`."""

    name: str
    policy: Policy | None
    facts: Mapping[str, Any]

    @classmethod
    def of(cls, source: Data) -> "_Given":
        word = source if isinstance(source, str) else ""
        if word in _NAMED:
            return cls(word, None, {})
        if word == "optimal":
            raise UsageError(
                "A log does not know its optimal policy. Use `tdoffline improve`, or write it "
                "with `tdoffline solve -o optimal.parquet` and give that file."
            )
        policy = read_policy(source)
        return cls(policy.name, policy, recorded(source))

    @property
    def has_bins(self) -> bool:
        return bool(self.facts.get("bins"))


@dataclass(frozen=True)
class _Judge:
    """Scores policies on one log. `rest` is the other side of its split, if it is part of one."""

    known: Known
    question: Question
    seed: int
    rest: Portion | None
    independent: bool

    def score(self, given: _Given) -> Scored:
        sample, policy, origin = self.known.sample, given.policy, origin_in(given.facts)
        target = _NAMED[given.name](sample) if policy is None else Target.of(policy, sample)
        overlap = self._overlap(origin)
        if policy and origin and overlap in (Overlap.FOUND, Overlap.POSSIBLE):
            found = self._without_new_data(policy, origin)
        else:
            found = assess(self.known, target, self.question)
        return Scored(**vars(found), policy=given.name, overlap=overlap)

    def _overlap(self, origin: Origin | None) -> Overlap | None:
        if origin is None or origin.command is None:
            return None
        if self.rest and origin.fingerprint.describes(fold(self.rest)):
            return Overlap.NONE
        sample = self.known.sample
        overlap = origin.fingerprint.overlap(sample.counts, sample.reward_variance)
        if overlap == Overlap.NONE or (self.independent and overlap != Overlap.FOUND):
            return Overlap.NONE
        return Overlap.HARMLESS if self.known.is_exact else overlap

    def _without_new_data(self, policy: Policy, origin: Origin) -> Assessment:
        rows, learned_from = self.known.sample.rows, origin.fingerprint.rows
        if origin.command == "online":
            return Assessment(
                reason="The model was learned online from steps that may be in this log, which "
                "would flatter it. Collect a log with another --seed, or use `tdoffline solve`."
            )
        if abs(math.log(rows / learned_from)) <= math.log(_SIMILAR_SIZE):
            return cross_fit(self.known, policy, _procedure(origin), self.question, self.seed)
        return Assessment(
            reason=f"The model was learned from {learned_from:,.0f} rows that may overlap with "
            f"these {rows:,}, and the sizes differ too much for cross-fitting. {HOLD_OUT}"
        )


def _procedure(origin: Origin) -> Procedure:
    if origin.command == "learn":
        return lambda sample: read_policy(learn(sample.log, **origin.options))
    options = dict(origin.options)
    gamma, method = options.pop("gamma"), Method(**options)
    return lambda sample: method.propose(
        sample if sample.gamma == gamma else dataclasses.replace(sample, gamma=gamma)
    ).policy()

"""Scoring a learned policy without new data.

A log flatters the policy that was learned from it. So the log is halved, the same procedure learns
from each half, and the other half scores the result.
"""

import collections
import dataclasses
from collections.abc import Callable
from statistics import fmean
from typing import Any

from tdoffline.core.errors import DataError
from tdoffline.core.policy import Policy
from tdoffline.data.split import Split, split_log
from tdoffline.dp.solution import naming_states
from tdoffline.evaluation.assessment import Assessment, Interval, Question, assess
from tdoffline.evaluation.fitted import Known
from tdoffline.evaluation.sample import Sample
from tdoffline.evaluation.target import Target

Procedure = Callable[[Sample], Policy]


def cross_fit(
    known: Known, policy: Policy, procedure: Procedure, question: Question, seed: int
) -> Assessment:
    """What `policy` is worth, given that `procedure` learned it from much the same log."""
    sample = known.sample
    try:
        halves = [sample.portion(half) for half in split_log(sample.log, Split(0.5, seed))]
        scores = [
            assess(
                Known.of(judge), Target.of(procedure(teacher), judge), question, gaps_by_chance=True
            )
            for teacher, judge in (halves, halves[::-1])
        ]
    except DataError:  # A half is empty or shares no label, unless the whole log is faulty too.
        collections.deque(sample.steps(), maxlen=0)
        reason = "The log is too thin to learn from one half and score on the other. Log more."
        return Assessment(reason=reason, cross_fitted=True)
    merged = _mean(*scores)
    if merged.reason:
        return dataclasses.replace(merged, reason=f"On half of the log: {merged.reason}")
    with naming_states(sample.counts.states.item):
        fitted, behavior = known.fit(Target.of(policy, sample)).estimate, known.behavior.estimate
    return dataclasses.replace(
        merged,
        interval=_spanning(merged.interval, fitted),
        gain_interval=_spanning(merged.gain_interval, fitted - behavior),
    )


def _spanning(interval: Interval | None, fitted: float) -> Interval | None:
    """The whole log's policy may be far better than the halves', but hardly than that log says."""
    return interval and (min(interval[0], fitted), max(interval[1], fitted))


def _mean(one: Assessment, other: Assessment) -> Assessment:
    """Limits are averaged as if the halves erred alike, as they do when both chase luck."""

    def merged(a: Any, b: Any) -> Any:
        if isinstance(a, str) or isinstance(b, str):
            return a or b
        if a is None or b is None:
            return None
        if isinstance(a, dict):
            return {name: merged(a[name], b.get(name)) for name in a}
        return tuple(map(merged, a, b)) if isinstance(a, tuple) else fmean((a, b))

    fields = {name: merged(value, getattr(other, name)) for name, value in vars(one).items()}
    for total in ("effective_sample_size", "effective_rows"):
        fields[total] = fields[total] and 2 * fields[total]
    return dataclasses.replace(Assessment(**fields), cross_fitted=True)

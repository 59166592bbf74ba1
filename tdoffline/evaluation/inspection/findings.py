"""What is wrong or doubtful in a log, and what that means for learning."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tdoffline.data.log import Log
from tdoffline.data.remarks import Remark
from tdoffline.evaluation.inspection.behavior import Behavior
from tdoffline.learning.coverage import Coverage

_FEWEST_AT_LIMIT = 3
_LENGTHS_BEFORE = 10


@dataclass(frozen=True)
class Finding:
    """A `fault` means that the log is wrong. Anything else limits what it can tell."""

    kind: str
    fault: bool
    count: int
    text: str


_FLAWS = {
    Remark.REPEATED_STEP: (
        "duplicate-steps",
        "Duplicate steps, which their episode already has: {count:,}, {place}. Repeated rows count "
        "twice, and methods that follow episodes cannot order them. Remove them or, if several "
        "episodes share an id, name all that identifies one with --column episode=A,B.",
    ),
    Remark.MISSING_STEP: (
        "missing-steps",
        "Missing steps, where an episode skips a number: {count:,} gaps, {place}. Returns are cut "
        "short there, and all values are biased if rows were lost for what happened in them. If "
        "the column only tells the time, use --column time=NAME.",
    ),
    Remark.BROKEN_CHAIN: (
        "broken-chain",
        "Breaks in the chain of states, where next_state is not the next row's state and no flag "
        "ends the episode: {count:,}, {place}. Returns are cut off there. Rows may be lost or out "
        "of order, an end may lack its flag, or next_state may be wrong, which biases all values.",
    ),
}


def of_reading(log: Log, rows: int) -> Iterator[Finding]:
    """What the last pass over `log` came across."""
    for doubt in filter(None, log.doubts.values()):
        yield Finding(doubt.kind, True, rows, doubt.text)
    counts = log.remarks.counts
    # A log that has no way to mark a cut has only a break to show it with.
    marks_cuts = any(map(log.has, ("episode", "step", "truncated")))
    for remark, (kind, text) in _FLAWS.items():
        if counts[remark]:
            part, row = log.remarks.first[remark]
            place = f"first at row {row + 1:,} of {log.parts[part].table.name}"
            yield Finding(
                kind, marks_cuts, counts[remark], text.format(count=counts[remark], place=place)
            )
    if count := counts[Remark.NO_EPISODE]:
        text = (
            "The log has no episode column and its rows do not follow on, so its episodes are "
            "unknown. One-step methods need none. Monte Carlo, n-step returns, traces and "
            "`evaluate` do: name the column with --column episode=NAME."
        )
        yield Finding("no-episodes", False, count, text)


def of_endings(log: Log, by_length: pl.DataFrame) -> Iterator[Finding]:
    """A time limit that is taken for the task's end shows as many ends at the greatest length."""
    ended = by_length.filter(ended="terminated")
    if not len(ended) or all(part.is_ours for part in log.parts):
        return
    limit, count, total = ended["length"][-1], ended["episodes"][-1], ended["episodes"].sum()
    before = ended.filter(pl.col("length").is_between(limit - _LENGTHS_BEFORE, limit - 1))
    piled = limit >= _LENGTHS_BEFORE and count > 2 * before["episodes"].sum() + 5
    always = count == total and count >= _FEWEST_AT_LIMIT and limit > 1
    if limit < by_length["length"].max() or not (always or piled):
        return
    flag = next((log.columns[r][0] for r in ("terminated", "done") if r in log.columns), None)
    who = f"{flag!r} falls" if flag else "An episode's end falls"
    often = "always" if always else f"in {count:,} of {total:,} episodes"
    remedy = "Add a `truncated` column that marks those rows"
    if flag and always:
        remedy = f"If so, use --column truncated={flag}"
    text = (
        f"{who} on the same step, {often} after {limit:,} rows, which is probably a time limit. "
        "Taken for the task's end, it stops bootstrapping and pulls values towards 0. "
        f"{remedy}. If the task does end there, make the step a part of the state."
    )
    yield Finding("time-limit", bool(flag) and not log.has("truncated"), count, text)


def of_behavior(behavior: Behavior, rows: int) -> Iterator[Finding]:
    if count := behavior.zero_probabilities:
        text = (
            f"Rows whose action_prob is 0, though the action was taken: {count:,}. Their "
            "importance weights would be infinite, so `evaluate` takes their logged share."
        )
        yield Finding("zero-probability", True, count, text)
    if count := behavior.rows_at_odds:
        text = (
            "action_prob disagrees with how often actions were taken, in states that hold "
            f"{count:,} rows ({count / rows:.1%}). It may be another action's probability, or the "
            "policy may have seen more than the state. `learn` does not use it, but importance "
            "weights would be biased. To have it estimated instead, use --column action_prob=-."
        )
        yield Finding("behavior-mismatch", count > rows / 20, count, text)


def of_coverage(coverage: Coverage) -> Iterator[Finding]:
    if count := coverage.rare_pairs:
        text = (
            f"{'Pairs' if coverage.actions else 'States'} seen fewer than 5 times: {count:,} of "
            f"{coverage.pairs:,}. Their values rest on luck."
        )
        if coverage.actions:
            text += " A greedy policy is drawn to the lucky ones, and `improve` allows for that."
        yield Finding("rare-pairs", False, count, text)
    if count := coverage.one_action_states:
        text = (
            f"States with one action only: {count:,} of {coverage.states:,}. The log cannot tell "
            "whether another would do better there, so a learned policy repeats that one."
        )
        yield Finding("one-action-states", False, count, text)
    if count := coverage.unknown_states:
        text = (
            f"Unknown states, reached without an end but never acted from: {count:,}. Control "
            "avoids them, and evaluation leaves out the rows that lead there."
        )
        yield Finding("unknown-states", False, count, text)

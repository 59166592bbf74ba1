"""What `inspect` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType

from tdoffline.core.words import counted, number
from tdoffline.views.text import plain, table

Facts = Mapping[str, Any]

_MOST_NAMES = 12
_ENDINGS = ("ended", "episodes", "mean length", "longest", "mean return", "least", "most")


def inspection_view(facts: Facts) -> RenderableType:
    """`facts` are those that `inspect --json` prints."""
    size = f"{facts['name']}: {facts['rows']:,} rows"
    if facts["episodes"]:
        size += f", {counted(facts['episodes'], 'episode')}"
    shown: list[RenderableType] = [plain(size, "bold")]
    for section in (_columns, _rewards, _coverage, _findings):
        shown += ["", *section(facts)]
    return Group(*shown)


def _columns(facts: Facts) -> Iterator[RenderableType]:
    roles = {**facts["columns"], "not used": facts["unused_columns"]}
    yield table(["role", "column"], ((role, _listed(n)) for role, n in roles.items() if n))
    for name, edges in facts["bins"].items():
        yield plain(f"{name} is cut at: {_listed([*map(number, edges)]) or 'nothing (one bin)'}")


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _rewards(facts: Facts) -> Iterator[RenderableType]:
    if facts["endings"]:
        header = [*_ENDINGS, f"mean at gamma {facts['gamma']:g}"]
        yield table(header, (list(ending.values()) for ending in facts["endings"]))
        if facts["terminated"] < facts["episodes"]:
            yield plain("An episode that did not terminate shows only a part of its return.", "dim")
        yield ""
    mean, least, most = map(number, facts["rewards"].values())
    yield plain(f"Rewards: {mean} per step, from {least} to {most}.")


def _coverage(facts: Facts) -> Iterator[RenderableType]:
    states, actions, pairs = facts["states"], facts["actions"], facts["pairs"]
    covered = f"{states:,} states"
    if actions:
        covered += f" x {actions:,} actions, {pairs:,} pairs seen ({pairs / states / actions:.0%})"
    counts = [f"Seen fewer than 5 times: {facts['rare_pairs']:,}."]
    if actions:
        counts.append(f"States with one action only: {facts['one_action_states']:,}.")
    yield plain(f"Coverage: {covered}.")
    yield plain(" ".join([*counts, f"Unknown states: {facts['unknown_states']:,}."]))
    if behavior := facts["behavior"]:
        gap = "no state has the 30 rows that it takes to compare action_prob with"
        if behavior["mean_gap"] is not None:
            gap = f"action_prob differs by {behavior['mean_gap']:.2g} on average from"
        least = number(behavior["least_probability"])
        yield plain(f"Behavior policy: {gap} how often actions were taken. Its least is {least}.")


def _findings(facts: Facts) -> Iterator[RenderableType]:
    for finding in facts["findings"]:
        word, style = ("Fault", "red") if finding["fault"] else ("Warning", "")
        yield plain(f"{word}: {finding['text']}", style)
    yield from (plain(f"Note: {note}") for note in facts["notes"])
    yield plain(f"Faults: {facts['faults']}." if facts["faults"] else "No faults found.", "bold")

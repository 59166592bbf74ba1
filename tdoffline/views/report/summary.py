"""The top of the page in words: what was learned, from what, and how far to trust it."""

import itertools
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import polars as pl
from rich.console import Group, RenderableType

from tdoffline.core.words import counted, number
from tdoffline.learning.coverage import RARE
from tdoffline.views.markup import clipped
from tdoffline.views.report.digest import Digest
from tdoffline.views.report.tables import percent
from tdoffline.views.report.worth import Worth
from tdoffline.views.text import label, plain

_LONGEST_NAME = 60
_LONGEST_KEY = 2000


def title(digest: Digest) -> str:
    model, facts = digest.model, digest.facts
    place = digest.scene.name
    if not digest.fitted:
        return f"Exact values of {place or 'an environment'}"
    subject = "A policy" if model.has_actions else "State values"
    if "env" in facts:
        return f"{subject} learned online in {counted(_rows(digest), 'step')} of {place}"
    if model.has_actions and facts.get("on_policy"):
        subject = "The logged policy's values,"
    return f"{subject} learned from {counted(_rows(digest), 'logged step')}" + (
        f" of {place}" if place else ""
    )


def lead(digest: Digest) -> str:
    facts = digest.facts
    method = facts.get("description") or f"Method: {digest.model.algo}"
    if "interval" in facts:
        method = f"The logged policy, improved as far as the evidence goes ({digest.model.algo})"
    if not digest.fitted:
        method = f"Solved by dynamic programming. Policy: {facts.get('policy', 'optimal')}"
    return f"{method.rstrip('.')}. Gamma {digest.model.gamma:g}.{_source(digest.model.command)}"


def _source(command: str) -> str:
    """The log's files, which are the arguments of the command that read them."""
    words = itertools.takewhile(lambda word: word[:2] != "--", shlex.split(command)[2:])
    names = [PurePath(word).name for word in words if word[:1] not in "<-"]
    others = f" and {len(names) - 1:,} more" * (len(names) > 1)
    return f" Log: {clipped(names[0], _LONGEST_NAME)}{others}." if names else ""


def span(digest: Digest) -> tuple[str, str] | None:
    """The range of a model of state values, and the states at its two ends."""
    if digest.model.has_actions or not len(known := digest.states.drop_nulls("value")):
        return None
    ends = known.select(pl.col("state", "value").gather(pl.col("value").arg_sort().gather([0, -1])))
    low, high = (number(float(f"{value:.3g}")) for value in ends["value"])
    names = digest.scene.state_names
    worst, best = (clipped(label(s, names), _LONGEST_NAME) for s in ends["state"].to_list())
    return f"{low} to {high}", f"fitted values, from the state “{worst}” to “{best}”"


def reading_states(digest: Digest) -> str:
    """What the parts of a state's label stand for, if it has several or was cut into bins."""
    names, bins = digest.model.columns.get("state", []), digest.model.bins
    lines = [f"A state is ({', '.join(names)})."] * (len(names) > 1)
    lines += [
        f"{name} is a bin, counted from 0, with edges at {', '.join(map(number, edges))}."
        for name, edges in bins.items()
        if edges
    ]
    return clipped(" ".join(lines), _LONGEST_KEY)


def key_figures(digest: Digest) -> Iterator[tuple[str, str]]:
    """Numbers, each with what it counts."""
    table, states = digest.model.table, len(digest.states)
    if digest.fitted:
        yield number(_rows(digest)), "steps"
    yield number(states), "states"
    if digest.model.has_actions:
        yield number(actions := table["action"].n_unique()), "actions"
    if digest.comparable:
        yield percent(int((table["visits"] > 0).sum()) / (states * actions)), "of pairs logged"
        if digest.departing:
            yield percent(digest.changed_share), "of decisions changed"
    elif digest.fitted:
        yield number(digest.states.select("visits").min().item()), "visits to the rarest state"


def cautions(digest: Digest) -> Iterator[str]:
    """What the visits say about the evidence, and then the model's own notes."""
    states = len(digest.states)
    subject = "the policy's action" if digest.model.has_actions else "the state"
    if digest.fitted and digest.thin:
        yield (
            f"In {digest.thin:,} of {counted(states, 'state')} ({percent(digest.thin / states)}), "
            f"{subject} was logged fewer than {RARE} times, so its value is mostly chance unless "
            "its outcome is always the same."
        )
    elif digest.fitted:
        least = digest.states.select("support" if digest.comparable else "visits").min().item()
        each = "In every state, the policy's action" if digest.comparable else "Every state"
        yield f"{each} was logged at least {number(least)} times."
    if digest.comparable and (single := int((digest.states["choices"] == 1).sum())):
        yield f"In {counted(single, 'state')} only one action was logged: there was no choice."
    if digest.fitted:
        yield _on_fitted_values(digest)
    # The page has just said this at more length.
    yield from (note for note in digest.model.notes if not note.startswith("Values are fitted"))


def _on_fitted_values(digest: Digest) -> str:
    if digest.comparable and digest.departing and not digest.facts.get("on_policy"):
        return (
            "The values below are fitted to the log, and are not what the policy is worth: a "
            "policy that is chosen by such values favors the actions that were lucky."
        )
    return "The values below are fitted to the log. They are less sure where visits are few."


def _rows(digest: Digest) -> int:
    return round(digest.model.table["visits"].sum())


def report_view(facts: Mapping[str, Any]) -> RenderableType:
    """What the command prints. `facts` are those of `report --json`."""
    lines = []
    if facts["estimate"] is not None:
        worth = Worth.of(facts)
        reach = f" ({' to '.join(map(worth.spell, worth.interval))})" if worth.interval else ""
        lines.append(f"Worth: {worth.spell(facts['estimate'])}{reach}.")
    if facts["reason"]:
        lines.append(
            f"No {'estimate' if facts['estimate'] is None else 'interval'}. {facts['reason']}"
        )
    if facts["states_shown"] < facts["states"]:
        lines.append(f"Its table holds {facts['states_shown']:,} of {facts['states']:,} states.")
    return Group(plain(f"Wrote {facts['path']}", "bold"), *map(plain, lines))

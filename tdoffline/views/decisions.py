"""What policies are worth, and where one departs from the logged policy, in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from rich.console import Group, RenderableType

from tdoffline.core.scene import Scene
from tdoffline.core.words import number
from tdoffline.views.text import label, plain, table

Facts = Mapping[str, Any]

_ESTIMATORS = {
    "model": "Fitted model (the headline)",
    "is": "Importance sampling",
    "wis": "Weighted importance sampling",
    "pdis": "Per-decision importance sampling",
    "wpdis": "Weighted per-decision",
    "dr": "Doubly robust",
    "wdr": "Weighted doubly robust",
    "mis": "Marginalized importance sampling",
}
_DEPARTURES_SHOWN = 15


def evaluation_view(facts: Facts) -> RenderableType:
    """A column for each policy."""
    policies = facts["policies"]
    names = [one["policy"] for one in policies]
    columns = [_worth(one, facts["level"]) | _support(one) for one in policies]
    rows = ([title, *(column[title] for column in columns)] for title in columns[0])
    parts: list[RenderableType] = [
        plain("Expected return from the logged start states", "bold"),
        plain(_size(facts)),
        "",
        table(["", *names], rows),
    ]
    if any(one["estimates"] for one in policies):
        each = (
            [title, *(one["estimates"].get(name) for one in policies)]
            for name, title in _ESTIMATORS.items()
        )
        parts += ["", table(["Estimator", *names], each)]
    reasons = [f"No interval for {p['policy']}. {p['reason']}" for p in policies if p["reason"]]
    return Group(*parts, *_footer(reasons, facts["notes"]))


def improvement_view(facts: Facts, departures: pl.DataFrame, scene: Scene | None) -> RenderableType:
    how = "Cross-fitted" if facts["cross_fitted"] else "Its worth"
    parts: list[RenderableType] = [
        plain(f"An improved policy, by the {facts['algo']} method", "bold"),
        plain(_size(facts)),
        "",
        table(["", how], _worth(facts, facts["level"]).items()),
    ]
    if len(departures):
        some = f" The {_DEPARTURES_SHOWN} best supported:" * (len(departures) > _DEPARTURES_SHOWN)
        count = f"{len(departures):,} of {facts['states']:,} states"
        parts += ["", plain(f"It departs from the behavior policy in {count}.{some}"), ""]
        parts.append(_departures(departures.head(_DEPARTURES_SHOWN), scene or Scene("")))
    reasons = [f"No interval. {facts['reason']}"] if facts["reason"] else []
    return Group(*parts, *_footer(reasons, facts["notes"]))


def _departures(departures: pl.DataFrame, scene: Scene) -> RenderableType:
    header = ["state", "action", "probability", "rows", "advantage", "standard error"]
    rows: list[list[str | float]] = [
        [
            label(row["state"], scene.state_names),
            label(row["action"], scene.action_names),
            f"{row['logged_probability']:.0%} to {row['probability']:.0%}",
            f"{row['visits']:,} of {row['state_visits']:,}",
            float(f"{row['advantage']:.3g}"),
            float(f"{row['standard_error']:.2g}"),
        ]
        for row in departures.iter_rows(named=True)
    ]
    return table(header, rows)


def _size(facts: Facts) -> str:
    episodes = "1 episode" if facts["episodes"] == 1 else f"{facts['episodes']:,} episodes"
    return f"{facts['rows']:,} rows in {episodes}, gamma {facts['gamma']:g}."


def _worth(one: Facts, level: float) -> dict[str, str]:
    def span(interval: Sequence[float] | None) -> str:
        return " to ".join(map(number, interval)) if interval else "-"

    return {
        "Estimate": number(one["estimate"]),
        f"{100 * level:g}% interval": span(one["interval"]),
        "Behavior policy": number(one["behavior_value"]),
        "Gain over it": number(one["gain"]),
        f"{100 * level:g}% interval of the gain": span(one["gain_interval"]),
    }


def _support(one: Facts) -> dict[str, str]:
    lines = {
        "Effective episodes": ("effective_sample_size", ",.1f"),
        "Effective rows": ("effective_rows", ",.1f"),
        "Visits to unlogged pairs": ("unlogged_share", ".1%"),
        "Visits to rare pairs": ("rare_share", ".1%"),
    }
    return {
        title: "-" if one[name] is None else format(one[name], style)
        for title, (name, style) in lines.items()
    }


def _footer(reasons: Sequence[str], notes: Sequence[str]) -> list[RenderableType]:
    lines = [*reasons, *(f"Note: {note}" for note in notes)]
    return ["", *map(plain, lines)] if lines else []

"""What `predict` and `serve` print."""

from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType

from tdoffline.views.text import plain


def predicted_view(facts: Mapping[str, Any]) -> RenderableType:
    """`facts` are those that `predict --json` prints."""
    rows, unknown = facts["rows"], facts["unknown"]
    lines = [f"Added {', '.join(facts['added'])}."]
    if facts["sampled"]:
        lines.append("The policy is stochastic, so actions were sampled. See --most-likely.")
    if unknown:
        lines.append(
            f"Rows with a state that the model does not know: {unknown:,} "
            f"({100 * unknown / rows:.3g}%). They got nulls."
        )
    lines += [f"Note: {note}" for note in facts["notes"]]
    return Group(plain(f"Wrote {rows:,} rows to {facts['path']}", "bold"), *map(plain, lines))


def server_view(facts: Mapping[str, Any]) -> RenderableType:
    """`facts` are those that `serve --json` prints."""
    lines = [f"The API is described at {facts['url']}/docs"]
    if facts["watching"]:
        lines.append(f"Relearning when files land in {facts['watching']}")
    if facts["needs_token"]:
        lines.append("Requests need the header: Authorization: Bearer TOKEN")
    return Group(plain(f"Serving on {facts['url']}", "bold"), *map(plain, lines))

"""What `collect` prints."""

import shlex
from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType

from tdoffline.core.words import number
from tdoffline.views.text import plain


def dataset_view(facts: Mapping[str, Any]) -> RenderableType:
    """`facts` are those that `collect --json` prints."""
    episodes, ended = facts["episodes"], facts["terminated"]
    shape = f"{episodes:,} episodes, {episodes - ended:,} of them cut off"
    if episodes == 1:
        shape = "One episode" if ended else "One episode, cut off at its last step"
    return Group(
        plain(f"Wrote {facts['rows']:,} steps of {facts['env']} to {facts['path']}", "bold"),
        plain(f"Policy: {facts['policy']}. Gamma {facts['gamma']:g}."),
        plain(f"{shape}. Mean reward per step: {number(facts['mean_reward'])}."),
        *(plain(f"Note: {note}") for note in facts["notes"]),
        plain(f"Next: tdoffline learn {shlex.quote(facts['path'])}", "dim"),
    )

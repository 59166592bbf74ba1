"""What `demo` prints."""

import textwrap
from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType

from tdoffline.views.text import plain, table


def catalog_view(titles: Mapping[str, str]) -> RenderableType:
    hint = plain("Run one with: tdoffline demo NAME", "dim")
    return Group(table(["name", "experiment"], titles.items()), "", hint)


def experiment_view(facts: Mapping[str, Any]) -> RenderableType:
    """`facts` are those that `demo NAME --json` prints."""
    figures = ((name, float(f"{value:z.3f}")) for name, value in facts["figures"].items())
    return Group(
        plain(facts["title"], "bold"),
        *map(plain, textwrap.wrap(facts["setup"], 80)),
        "",
        table(["figure", "value"], figures),
        "",
        *map(plain, facts["lesson"]),
        *([plain(f"Plot: {facts['path']}", "dim")] if facts["path"] else []),
    )

"""A model in the terminal: a grid as arrows and values, anything else as a short table."""

from collections.abc import Sequence

import polars as pl
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.views.text import label, plain, table

ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←", "stay": "○"}
_CELL_STYLES = {"#": "yellow", "C": "red", "H": "red", "T": "bold cyan", "S": "green"}
_LARGEST_GRID = 24
_WHOLE_TABLE = 30
_TOP_OF_TABLE = 15


def model_view(model: Model, headline: Sequence[str]) -> RenderableType:
    """The headline, the values, and then the notes."""
    scene = model.scene or Scene("")
    small_grid = scene.grid and max(len(scene.grid), len(scene.grid[0])) <= _LARGEST_GRID
    on_grid = small_grid and model.table["state"].dtype.is_integer()
    body = _grid(model, scene) if on_grid else _states(model, scene)
    lines = [plain(line, "" if at else "bold") for at, line in enumerate(headline)]
    notes = [Text(), *(plain(f"Note: {note}") for note in model.notes)] if model.notes else []
    return Group(*lines, "", *body, *notes)


def _grid(model: Model, scene: Scene) -> list[RenderableType]:
    states = {row["state"]: row for row in model.by_state().iter_rows(named=True)}
    largest = max((abs(row["value"] or 0) for row in states.values()), default=0)
    decimals = 1 if largest >= 2 else 2 if largest >= 0.1 else 3
    arrows, values = (Table.grid(padding=(0, 1)) for _ in range(2))
    for _ in scene.grid[0]:
        values.add_column(justify="right", no_wrap=True)
    for y, line in enumerate(scene.grid):
        arrow_row, value_row = [], []
        for x, cell in enumerate(line):
            row, style = states.get(y * len(line) + x, {}), _CELL_STYLES.get(cell, "")
            arrow = ARROWS.get(label(row.get("action"), scene.action_names), cell)
            value = cell if row.get("value") is None else f"{row['value']:z.{decimals}f}"
            arrow_row.append(plain(arrow, style))
            value_row.append(plain(value, style))
        arrows.add_row(*arrow_row)
        values.add_row(*value_row)
    if not model.has_actions or not _has_favorites(model):
        return [Text("Values", "bold"), values]
    title = "Policy" if model.table["probability"].is_in([0.0, 1.0]).all() else "Likeliest actions"
    return [Text(title, "bold"), arrows, "", Text("Values", "bold"), values]


def _has_favorites(model: Model) -> bool:
    """Arrows would only show noise for a policy that is about uniform."""
    spread = pl.col("probability").max() * pl.len()
    per_state = model.table.group_by("state").agg(spread=spread, actions=pl.len())
    return bool(
        per_state.select(((pl.col("spread") > 1.3) | (pl.col("actions") == 1)).any()).item()
    )


def _states(model: Model, scene: Scene) -> list[RenderableType]:
    visits = model.table.group_by("state", maintain_order=True).agg(pl.col("visits").sum())
    caption = []
    if len(visits) > _WHOLE_TABLE:
        which = "most visited" if visits["visits"].sum() else "first"
        caption = [plain(f"The {_TOP_OF_TABLE} {which} of {len(visits):,} states.", "dim")]
        top = visits.sort("visits", descending=True, maintain_order=True).head(_TOP_OF_TABLE)
        shown = top.select("state").join(model.table, on="state", maintain_order="left_right")
        model = Model(table=shown, algo=model.algo, gamma=model.gamma)
    rows = model.by_state()
    if not rows["visits"].sum():
        rows = rows.drop("visits")
    names = {"state": scene.state_names, "action": scene.action_names}
    cells = (
        [label(value, names[column]) if column in names else value for column, value in row.items()]
        for row in rows.iter_rows(named=True)
    )
    return [table(rows.columns, cells), *caption]

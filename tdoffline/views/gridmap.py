"""A grid as one picture: color for the values, arrows for the policy, and lines for paths."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Floats
from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.envs.grids import LEGEND, MOVES
from tdoffline.views.figures import INK, ORANGE, WIDTH, blank
from tdoffline.views.panels import GridMap

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NUMBERS = 16  # Cells along a side, beyond which numbers, and then arrows, are too small.
_MOST_ARROWS = 48
_FAINTEST = 0.25  # Of the likeliest action's probability. Smaller arrows are only clutter.
_SHADES = ("#F4F9FD", "#BBD9EF", "#62A6D8")  # Light enough for dark text on every one.
_OUTLINES = {"#": ORANGE, "C": "#C0392B", "H": "#C0392B", "T": "#12805C", "S": "#7A4FB5", "W": INK}
_LEGEND: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, 0),
    "ncols": 5,
    "columnspacing": 1,
    "frameon": False,
    "fontsize": 9,
    "handlelength": 0.9,
}
_ARROW: dict[str, Any] = {
    **dict.fromkeys(("angles", "scale_units", "units"), "xy"),  # Everything is measured in cells.
    "scale": 1,
    "headwidth": 4.5,
    "headlength": 4,
    "headaxislength": 3.6,
    "minshaft": 2.6,  # A short arrow gets a small head.
}


def is_on_grid(model: Model) -> bool:
    """Whether the model's states are the cells of its scene."""
    grid, states = model.scene.grid if model.scene else (), model.table["state"]
    if not (grid and states.dtype.is_integer()):
        return False
    return bool(states.is_between(0, len(grid) * len(grid[0]) - 1).all())


def has_arrows(model: Model) -> bool:
    """Whether a `grid_map` would show the policy."""
    grid = model.scene.grid if model.scene else ()
    return is_on_grid(model) and model.has_actions and max(len(grid), len(grid[0])) <= _MOST_ARROWS


def grid_map(title: str, model: Model) -> "Figure":
    """For a model that `is_on_grid`."""
    scene = model.scene or Scene("")
    height, width = len(scene.grid), len(scene.grid[0])
    side = max(height, width)
    cell = min(0.78, (3.9 if side <= 8 else 7.0) / side)
    figure, axes = blank(title, max(height * cell + 0.8, 1.9), max(width * cell + 0.9, WIDTH))
    draw_grid(axes, GridMap(title, scene, model), cell)
    if model.table["q" if model.has_actions else "value"].count():
        scale = figure.colorbar(axes.collections[0], ax=axes, shrink=0.8, pad=0.03, aspect=24)
        scale.ax.spines[:].set_visible(False)
        scale.ax.tick_params(labelsize=8.5, length=0)
    return figure


def draw_grid(axes: "Axes", panel: GridMap, cell: float) -> None:
    """`cell` is about the side of a cell in inches. A longer arrow is a likelier action."""
    scene, model = panel.scene, panel.model
    height, width = len(scene.grid), len(scene.grid[0])
    values, moves = np.full((height, width), np.nan), pl.DataFrame()
    numbered, detailed = max(height, width) <= _MOST_NUMBERS, max(height, width) <= _MOST_ARROWS
    if model:
        states = model.by_state()
        values.flat[states["state"].to_numpy()] = states["value"].to_numpy()
        moves = _moves(model, scene) if panel.arrows and model.has_actions and detailed else moves
    _shade(axes, values)
    handles = [*_routes(axes, panel), *(_outline(axes, scene) if detailed else [])]
    if len(moves):
        _arrows(axes, moves, cell, numbered)
    if numbered:
        _numbers(axes, values, size=min(10.0, 19 * cell), drop=0.31 * bool(len(moves)))
    if handles:
        axes.legend(handles=handles, **_LEGEND)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()


def _shade(axes: "Axes", values: Floats) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    shades = LinearSegmentedColormap.from_list("values", _SHADES).with_extremes(bad="#E3E5E8")
    small = max(values.shape) <= _MOST_NUMBERS
    edges = "white" if small else "none"
    axes.pcolormesh(values, cmap=shades, edgecolors=edges, lw=1, rasterized=not small)


def _routes(axes: "Axes", panel: GridMap) -> list["Artist"]:
    """The trail is jittered and the paths are set apart, so that none hides another."""

    def centers(states: Array) -> Floats:
        rows, columns = np.divmod(states, len(panel.scene.grid[0]))
        return np.array([columns + 0.5, rows + 0.5])

    if panel.trail is not None:
        jitter = np.random.default_rng(0).normal(0, 0.09, (2, len(panel.trail)))
        axes.plot(*(centers(panel.trail) + jitter), linewidth=0.3, alpha=0.6)
    lines: list[Artist] = []
    for at, (name, path) in enumerate(panel.paths.items()):
        apart = 0.16 * (at - (len(panel.paths) - 1) / 2)
        lines += axes.plot(*(centers(path) + apart), "-o", label=name, linewidth=2, markersize=3)
    return lines


def _outline(axes: "Axes", scene: Scene) -> list["Artist"]:
    """Returns a sample of each kind of cell, for the legend."""
    from matplotlib.patches import Patch, Rectangle

    cells = "".join(scene.grid)
    kinds: list[Artist] = []
    for kind, color in _OUTLINES.items():
        look: dict[str, Any] = {
            "edgecolor": color,
            "facecolor": INK if kind == "W" else "none",
            "lw": 1.6,
        }
        for state in (state for state, cell in enumerate(cells) if cell == kind):
            y, x = divmod(state, len(scene.grid[0]))
            axes.add_artist(Rectangle((x + 0.04, y + 0.04), 0.92, 0.92, **look))
        if kind in cells:
            kinds.append(Patch(label=LEGEND[kind], **look))
    return kinds


def _moves(model: Model, scene: Scene) -> pl.DataFrame:
    """`x, y, down, right, probability` of the policy's actions that are moves on the grid."""
    known = [(at, *MOVES[name]) for at, name in enumerate(scene.action_names) if name in MOVES]
    if not (known and model.table["action"].dtype.is_integer()):
        return pl.DataFrame()
    schema: dict[str, Any] = {
        "action": model.table["action"].dtype,
        "down": pl.Int64,
        "right": pl.Int64,
    }
    width, state = len(scene.grid[0]), pl.col("state").cast(pl.Int64)
    chance = pl.col("probability")
    taken = model.table.filter(chance > _FAINTEST * chance.max().over("state"))
    directed = taken.join(
        pl.DataFrame(known, schema, orient="row"), "action", maintain_order="left"
    )
    return directed.with_columns(x=state % width + 0.5, y=state // width + 0.5)


def _arrows(axes: "Axes", moves: pl.DataFrame, cell: float, numbered: bool) -> None:
    columns = ("x", "y", "down", "right", "probability")
    x, y, down, right, chance = (moves[column].to_numpy() for column in columns)
    y, stays = y - 0.12 * numbered, (down == 0) & (right == 0)
    length = (0.44 if numbered else 0.7) * np.cbrt(chance)
    # A sure move is centered in its cell. Several moves leave from the center.
    back = length * chance**2 / 2
    arrows = (x - back * right, y - back * down, length * right, length * down)
    axes.quiver(
        *(part[~stays] for part in arrows),
        color=INK,
        gid="arrows",
        width=0.035 if numbered else 0.06,
        **_ARROW,
    )
    area = (0.26 * 72 * cell) ** 2 * chance[stays]
    axes.scatter(x[stays], y[stays], area, facecolors="none", edgecolors=INK, lw=2 * cell)


def _numbers(axes: "Axes", values: Floats, size: float, drop: float) -> None:
    largest = np.nanmax(np.abs(values), initial=0.0)
    form = "z.2g" if largest >= 1e5 else "z.0f" if largest >= 100 else "z.1f"
    form = form if largest >= 2 else "z.2f" if largest >= 0.1 else "z.3f"
    for y, x in np.argwhere(np.isfinite(values)):
        text = format(values[y, x], form)
        axes.text(x + 0.5, y + 0.5 + drop, text, ha="center", va="center", size=size, color=INK)

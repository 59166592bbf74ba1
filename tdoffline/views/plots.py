"""Panels drawn side by side in a picture file. Nothing here touches pyplot's global state."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tdoffline.core.arrays import Array
from tdoffline.core.errors import UsageError, import_extra
from tdoffline.data.output import Output, PathLike
from tdoffline.views.model import ARROWS
from tdoffline.views.panels import Curves, GridMap, Panel
from tdoffline.views.text import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIGNATURE = "tdoffline plot"
_SIGNATURE_FIELD = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
# Okabe and Ito's palette, which color-blind readers can tell apart.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_CELL_COLORS = {"#": "#F8D98B", "C": "#C9C9C9", "H": "#C9C9C9", "T": "#A9DCF5", "S": "#CDEBD5"}
_CELL_LEGEND = {"S": "start", "T": "target", "#": "forbidden", "C": "cliff", "H": "hole"}
_PANEL_INCHES = (4.4, 3.7)


def plot_output(path: PathLike, *, overwrite: bool) -> Output:
    """Claim `path` for a plot. An earlier plot of ours may be replaced."""
    if Path(path).suffix.lower() not in _SIGNATURE_FIELD:
        raise UsageError(f"Cannot draw {path}. Name a .png, .svg or .pdf file.")
    import_extra("matplotlib", "plot")
    signature = _SIGNATURE.encode()
    return Output.claim(
        path, overwrite=overwrite, replaces=lambda old: signature in old.read_bytes()
    )


def write_plot(title: str, panels: Sequence[Panel], output: Output) -> None:
    suffix = output.path.suffix.lower()
    metadata = {_SIGNATURE_FIELD[suffix]: _SIGNATURE}
    with output.writing() as path:
        draw(title, panels).savefig(path, format=suffix[1:], dpi=90, metadata=metadata)


def draw(title: str, panels: Sequence[Panel]) -> "Figure":
    """Up to three panels in a row, and more in two columns."""
    module = import_extra("matplotlib.figure", "plot")
    columns = len(panels) if len(panels) <= 3 else 2
    rows = -(-len(panels) // columns)
    width, height = _PANEL_INCHES
    size = (max(columns * width, 9.6), rows * height + 0.3)
    figure: Figure = module.Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontweight="bold", parse_math=False, wrap=True)
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(panel.title, fontsize=11)
        axes.set_prop_cycle(color=_COLORS)
        _draw_curves(axes, panel) if isinstance(panel, Curves) else _draw_grid(axes, panel)
    return figure


def _draw_curves(axes: "Axes", curves: Curves) -> None:
    for name, (x, y) in curves.lines.items():
        style = "--" if name in curves.dashed else "-"
        axes.plot(x, y, style, label=name, linewidth=1.4, marker="o" * (len(x) <= 12), markersize=3)
    for (name, level), style in zip(curves.levels.items(), (":", "-."), strict=False):
        axes.axhline(level, label=name, color="#555555", linestyle=style, linewidth=1)
    axes.set(xlabel=curves.x_label, ylabel=curves.y_label, **curves.axes)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#EEEEEE")
    if len(curves.lines) + len(curves.levels) > 1:
        axes.legend(fontsize=8.5, framealpha=0.9, edgecolor="none")


def _draw_grid(axes: "Axes", panel: GridMap) -> None:
    from matplotlib.patches import Patch, Rectangle

    grid = panel.scene.grid
    height, width = len(grid), len(grid[0])
    cells = "".join(grid)
    for state, cell in enumerate(cells):
        corner = (state % width - 0.5, state // width - 0.5)
        color = _CELL_COLORS.get(cell, "white")
        axes.add_patch(Rectangle(corner, 1, 1, facecolor=color, edgecolor="#999999", lw=0.6))
    if panel.model:
        _draw_model(axes, panel)
    if panel.trail is not None:
        scatter = np.random.default_rng(0).normal(0, 0.09, (2, len(panel.trail)))
        axes.plot(*(_centers(panel.trail, width) + scatter), linewidth=0.3, alpha=0.6)
    for at, (name, path) in enumerate(panel.paths.items()):
        apart = 0.16 * (at - (len(panel.paths) - 1) / 2)
        axes.plot(*(_centers(path, width) + apart), "-o", label=name, linewidth=2, markersize=3)
    kinds = [
        Patch(facecolor=_CELL_COLORS[cell], label=name)
        for cell, name in _CELL_LEGEND.items()
        if cell in cells
    ]
    handles = [*axes.get_lines()[: len(panel.paths)], *kinds]
    axes.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=4,
        columnspacing=1,
        frameon=False,
        fontsize=8.5,
    )
    axes.set(xlim=(-0.52, width - 0.48), ylim=(height - 0.48, -0.52), aspect="equal")
    axes.set_axis_off()


def _draw_model(axes: "Axes", panel: GridMap) -> None:
    assert panel.model
    for row in panel.model.by_state().drop_nulls("value").iter_rows(named=True):
        y, x = divmod(row["state"], len(panel.scene.grid[0]))
        if panel.arrows:
            arrow = ARROWS[label(row["action"], panel.scene.action_names)]
            axes.text(x, y - 0.16, arrow, ha="center", va="center", fontsize=15)
        value = f"{row['value']:z.1f}"
        axes.text(x, y + 0.26 * panel.arrows, value, ha="center", va="center", fontsize=9.5)


def _centers(states: Array, width: int) -> Array:
    return np.array([states % width, states // width], float)

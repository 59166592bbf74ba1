"""Panels drawn side by side in a picture file. Nothing here touches pyplot's global state."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tdoffline.core.errors import UsageError, import_extra
from tdoffline.data.output import Output, PathLike
from tdoffline.views.gridmap import draw_grid
from tdoffline.views.panels import Curves, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIGNATURE = "tdoffline plot"
_SIGNATURE_FIELD = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
# Okabe and Ito's palette, which color-blind readers can tell apart.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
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
        if isinstance(panel, Curves):
            _draw_curves(axes, panel)
        else:
            grid = panel.scene.grid
            draw_grid(axes, panel, 0.8 * min(width / len(grid[0]), height / len(grid)))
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

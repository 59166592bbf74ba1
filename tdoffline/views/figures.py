"""Single charts of plain numbers, as matplotlib figures that belong to no pyplot window."""

import functools
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdoffline.core.arrays import Array
from tdoffline.core.errors import import_extra
from tdoffline.core.words import number
from tdoffline.views.markup import clipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GRAY, INK = "#2B7BB9", "#D9730D", "#B4BCC6", "#1C2430"
# Narrow enough that its text can still be read on a phone.
WIDTH = 4.8
_LONGEST_LABEL = 24
_BINS = 30


class Estimate(NamedTuple):
    """A named number and its interval, as far as they are known."""

    name: str
    value: float | None
    interval: Sequence[float] | None = None


def blank(title: str, height: float, width: float = WIDTH) -> tuple["Figure", "Axes"]:
    """A figure with one pair of axes. Sizes are in inches."""
    module = import_extra("matplotlib.figure", "plot")
    figure: Figure = module.Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(title, fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return for_notebooks(figure), axes


def for_notebooks(figure: "Figure") -> "Figure":
    """Let a notebook show the figure, which otherwise it does only once pyplot has been used."""
    vars(figure)["_repr_png_"] = functools.partial(_png, figure)
    return figure


def _png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def bars(
    title: str,
    labels: Sequence[str],
    values: Sequence[float],
    *,
    unit: str,
    colors: Sequence[str] | str = BLUE,
) -> "Figure":
    """Horizontal bars from the top down, each with its number."""
    figure, axes = blank(title, 1.0 + 0.22 * len(labels))
    drawn = axes.barh(range(len(labels)), np.array(values, float), 0.72, color=colors)
    short = [number(v if abs(v) >= 1000 else float(f"{v:.3g}")) for v in values]
    axes.bar_label(drawn, short, padding=3, fontsize=9)
    axes.axvline(0, color=GRAY, linewidth=0.8)
    _name_rows(axes, labels)
    axes.set(xlabel=unit, xticks=[], xmargin=0.22)
    axes.spines["bottom"].set_visible(False)
    return figure


def histogram(title: str, values: Array, *, x_label: str, y_label: str) -> "Figure":
    figure, axes = blank(title, 2.8)
    if len(values):
        # Values that differ only by rounding cannot be cut into bins.
        low, high = float(values.min()), float(values.max())
        pad = max(abs(low), 1.0) / 2 if high - low <= 1e-9 * abs(low) else 0.0
        counts, edges = np.histogram(values, _BINS, (low - pad, high + pad))
        axes.bar(edges[:-1], counts, np.diff(edges) * 0.9, align="edge", color=BLUE)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params("x", nbins=6)
    return figure


def intervals(title: str, estimates: Sequence[Estimate]) -> "Figure":
    """A dot for each estimate, on a line that spans its interval."""
    figure, axes = blank(title, 0.9 + 0.4 * len(estimates))
    for row, (_, value, interval) in enumerate(estimates):
        if value is None:
            axes.text(0.5, row, "no estimate", ha="center", transform=axes.get_yaxis_transform())
            continue
        if interval:
            axes.plot(interval, [row, row], color=BLUE, linewidth=3, alpha=0.45)
        axes.plot(value, row, "o", color=BLUE, markerfacecolor=BLUE if interval else "white")
    _name_rows(axes, [estimate.name for estimate in estimates])
    axes.set(xlabel="Expected return", xmargin=0.1)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="x", color="#EEEEEE")
    return figure


def _name_rows(axes: "Axes", labels: Sequence[str]) -> None:
    names = [clipped(label, _LONGEST_LABEL) for label in labels]
    axes.set_yticks(range(len(names)), names, parse_math=False, usetex=False, fontsize=9.5)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)

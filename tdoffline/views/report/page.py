"""Filling the template. Its escaping keeps labels text, and the page's own policy backs that up."""

import base64
import hashlib
import io
import warnings
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tdoffline.core.errors import import_extra
from tdoffline.core.words import counted
from tdoffline.views import charts, figures
from tdoffline.views.gridmap import has_arrows
from tdoffline.views.markup import clipped
from tdoffline.views.report import summary, tables
from tdoffline.views.report.digest import Digest
from tdoffline.views.report.worth import Worth

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGNATURE = b'<meta name="generator" content="tdoffline report">'
_LONGEST_COMMAND = 100_000


class _Svg(NamedTuple):
    """A `wide` chart gets a row of the page to itself."""

    markup: str
    wide: bool


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)


def render(digest: Digest, worth: Worth, listing: tables.Listing) -> str:
    jinja = import_extra("jinja2", "report")
    engine = jinja.Environment(
        autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    engine.filters.update(percent=tables.percent, counted=counted, commas="{:,}".format)
    script = _asset("page.js")
    page: str = engine.from_string(_asset("page.html")).render(
        digest=digest,
        model=digest.model,
        worth=worth,
        title=summary.title(digest),
        lead=summary.lead(digest),
        span=summary.span(digest),
        reading_states=summary.reading_states(digest),
        key_figures=list(summary.key_figures(digest)),
        cautions=list(dict.fromkeys([*summary.cautions(digest), *worth.notes])),
        arrows=has_arrows(digest.model),
        listing=listing,
        departures=tables.departure_listing(digest) if digest.comparable else None,
        command=clipped(digest.model.command, _LONGEST_COMMAND),
        charts={name: _svg(chart, name) for name, chart in _charts(digest, worth).items() if chart},
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page


def _charts(digest: Digest, worth: Worth) -> dict[str, "Figure | None"]:
    model, support = digest.model, None
    if digest.comparable:
        rows = digest.states["support"].to_numpy()
        support = charts.visits_chart("Times the policy's action was logged", rows, "States")
    return {
        "worth": figures.intervals("", worth.estimates) if worth.estimates else None,
        "values": charts.values_chart(model, digest.states),
        "coverage": charts.coverage_chart(model),
        "support": support,
        "curve": charts.curve_chart(model),
    }


def _svg(figure: "Figure", name: str) -> _Svg:
    """Text stays text, so that it can be found, and so that the browser's fonts draw any script."""
    import matplotlib

    drawn = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(drawn, format="svg", metadata=unsigned, dpi=150, transparent=True)
    markup = "<svg" + drawn.getvalue().partition("<svg")[2]
    return _Svg(markup, wide=figure.get_figwidth() > 1.2 * figures.WIDTH)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")

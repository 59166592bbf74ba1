"""Which way a log is folded: at once, or in pieces through a cache or on a cluster."""

import contextlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager

from tdoffline.core.counts import Counts
from tdoffline.core.errors import UsageError
from tdoffline.data.columns import Chosen
from tdoffline.data.log import Bins, Log
from tdoffline.data.output import PathLike
from tdoffline.data.rows import Need
from tdoffline.data.sources import Data
from tdoffline.learning.fold import fold
from tdoffline.learning.methods import Return, Settings
from tdoffline.learning.replay import need_of

Opened = tuple[Log, Callable[[Log, Need], Counts]]


def open_log(
    data: Data,
    columns: Chosen | None,
    bins: Bins | None,
    settings: Settings,
    *,
    cache: PathLike | None,
    cluster: str | None,
) -> AbstractContextManager[Opened]:
    """The log, and the way to fold it. A cluster is held for as long as the block lasts."""
    if cache is not None or cluster is not None:
        reason = _why_rows_are_needed(settings)
        if reason is None:
            from tdoffline.pipeline.piecewise import in_pieces
            from tdoffline.pipeline.survey import Reading

            how = Reading(columns or {}, bins or {}, need_of(settings.method))
            return in_pieces(data, how, cache, cluster)
        if cluster is not None:
            raise UsageError(
                f"{reason}, so it cannot run on a cluster. Leave out --cluster, or use q-learning, "
                "td0, sarsa or expected-sarsa without --alpha."
            )
        logging.getLogger("tdoffline").info("%s, so the cache is not used.", reason)
    return contextlib.nullcontext((Log(data, columns, bins), fold))


def _why_rows_are_needed(settings: Settings) -> str | None:
    if settings.alpha:
        return "Sequential replay (--alpha) needs the rows in order"
    if settings.method.returns != Return.ONE_STEP:
        return f"{settings.method.title} needs each episode's rows in order"
    if settings.method.double:
        return f"{settings.method.title} deals the rows, in order, into two halves"
    return None

"""What a model records of how it was learned, so that `evaluate` can score it fairly."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from tdoffline.core.errors import DataError
from tdoffline.core.model import Model
from tdoffline.data.columns import Chosen
from tdoffline.data.fingerprint import Fingerprint
from tdoffline.data.log import Bins, Log
from tdoffline.data.models import describe
from tdoffline.data.sources import Data, open_table
from tdoffline.data.split import Split, split_log
from tdoffline.learning.fold import fold
from tdoffline.pipeline.opening import Opened


@dataclass(frozen=True)
class Origin:
    """`command` and `options` learn the policy again, from any log.

    `command` is None if rewards played no part in the policy, which no log can then flatter.
    It is "online" for a model that chose its own steps, and so cannot be learned from a log.
    """

    fingerprint: Fingerprint
    command: str | None
    options: Mapping[str, Any]


def open_portion(
    data: Data | Log, columns: Chosen | None, bins: Bins | None, split: float | None, seed: int
) -> AbstractContextManager[Opened]:
    """The rows to learn from: those that `split` does not hold out."""
    log = data if isinstance(data, Log) else Log(data, columns, bins)
    return nullcontext((log if split is None else split_log(log, Split(split, seed))[0], fold))


def recorded(policy: Data) -> Mapping[str, Any]:
    """All that is stored with a policy: nothing, unless it is a model or a model's file."""
    if isinstance(policy, Model):
        return describe(policy)
    is_file = isinstance(policy, str | os.PathLike) and policy != "-"
    return open_table(policy).metadata if is_file else {}


def origin_in(facts: Mapping[str, Any]) -> Origin | None:
    stored = facts.get("origin")
    if stored is None or isinstance(stored, Origin):
        return stored
    try:
        return Origin(Fingerprint(**stored["fingerprint"]), stored["command"], stored["options"])
    except (TypeError, KeyError) as error:
        raise DataError("The model's record of its origin is damaged. Learn it again.") from error

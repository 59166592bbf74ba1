"""What a model records of how it was learned, so that `evaluate` can score it fairly."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tdoffline.core.errors import DataError
from tdoffline.core.model import Model
from tdoffline.data.fingerprint import Fingerprint
from tdoffline.data.models import describe
from tdoffline.data.sources import Data, open_table


@dataclass(frozen=True)
class Origin:
    """`command` and `options` learn the policy again, from any log.

    `command` is None if rewards played no part in the policy, which no log can then flatter.
    """

    fingerprint: Fingerprint
    command: str | None
    options: Mapping[str, Any]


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

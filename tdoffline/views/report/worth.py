"""What the policy is worth, as opposed to the values that were fitted for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from tdoffline.core.words import number
from tdoffline.views.figures import Estimate


@dataclass(frozen=True, kw_only=True)
class Worth:
    """The expected return of `subject` from the start, and its `gain` over the behavior policy.

    `basis` says where the figures come from, and `reason` why there is no interval.
    """

    subject: str = "this policy"
    basis: str = ""
    exact: bool = False
    estimate: float | None = None
    interval: Sequence[float] | None = None
    level: float = 0.95
    reason: str | None = None
    behavior_value: float | None = None
    gain: float | None = None
    gain_interval: Sequence[float] | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, figures: Mapping[str, Any], **given: Any) -> "Worth":
        """From the figures that `evaluate` or `improve` gives as JSON."""
        found = {field.name: figures[field.name] for field in fields(cls) if field.name in figures}
        return cls(**found | given)

    def spell(self, value: float, sign: str = "") -> str:
        """No more decimals than the interval's width deserves."""
        width = self.interval[1] - self.interval[0] if self.interval else 0.0
        if not 1e-7 < width < 1e12:
            return (sign if value > 0 else "") + number(float(f"{value:.4g}") + 0.0)
        return f"{value:{sign}z,.{max(1 - math.floor(math.log10(width)), 0)}f}"

    @property
    def verdict(self) -> str:
        """How the policy compares with the one that made the log, if the log can tell."""
        if self.gain is None or not self.gain_interval:
            return ""
        low, high = self.gain_interval
        reach = f"{self.spell(low, '+')} to {self.spell(high, '+')}"
        finding = "Not shown to be better or worse"
        if low > 0 or high < 0:
            finding = "Better" if low > 0 else "Worse"
        return (
            f"{finding} than the logged policy: a gain of {self.spell(self.gain, '+')} ({reach})."
        )

    @property
    def estimates(self) -> list[Estimate]:
        """The rows of a chart, which is worth drawing only around an interval."""
        if self.estimate is None or not self.interval:
            return []
        rows = [Estimate(self.subject.capitalize(), self.estimate, self.interval)]
        if self.behavior_value is not None and self.gain_interval:
            rows.append(Estimate("The logged policy", self.behavior_value))
        return rows

"""What a pass over a log has left out or found wrong, counted by kind."""

import enum
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tdoffline.core.arrays import Flags
from tdoffline.data.rows import Rows


class Remark(enum.Enum):
    RESET = enum.auto()
    OBSERVATION = enum.auto()
    CUT_OFF = enum.auto()
    LATE_REWARD = enum.auto()
    LATE_ACTION = enum.auto()
    MISSING_STEP = enum.auto()
    REPEATED_STEP = enum.auto()
    BROKEN_CHAIN = enum.auto()
    NO_EPISODE = enum.auto()


_LEFT_OUT = {
    Remark.RESET: "they are a vector environment's auto-resets, from one episode's end to the next "
    "one's start",
    Remark.OBSERVATION: "they hold only an episode's final observation, and gave the row before "
    "its next state",
    Remark.CUT_OFF: "they were cut off before their next state was logged",
}
_LATE = {
    Remark.LATE_REWARD: "Episodes begin with no reward, so each reward was read as earned by the "
    "step that arrives in its row.",
    Remark.LATE_ACTION: "Episodes begin with no action, so each action was read as the one that "
    "leads to its row.",
}


@dataclass
class Remarks:
    """`first` holds the part and the row, from 0, at which a kind was first seen."""

    counts: Counter[Remark] = field(default_factory=Counter)
    first: dict[Remark, tuple[int, int]] = field(default_factory=dict)

    def add(self, kind: Remark, where: Flags, rows: Rows) -> None:
        if count := int(np.count_nonzero(where)):
            self.counts[kind] += count
            if len(rows.row):
                at = np.argmax(where)
                self.first.setdefault(kind, (int(rows.part[at]), int(rows.row[at])))

    def absorb(self, other: "Remarks") -> None:
        self.counts.update(other.counts)
        self.first = other.first | self.first

    @property
    def left_out(self) -> int:
        return sum(self.counts[kind] for kind in _LEFT_OUT)

    def notes(self, left_out: int) -> list[str]:
        """`left_out` may count rows that were read elsewhere, as by a cluster."""
        reasons = [(self.counts[kind], reason) for kind, reason in _LEFT_OUT.items()]
        reasons.append((left_out - self.left_out, "they lack a step or its next state"))
        return [text for kind, text in _LATE.items() if self.counts[kind]] + [
            f"Rows left out as not being transitions, since {reason}: {count:,}."
            for count, reason in reasons
            if count > 0
        ]

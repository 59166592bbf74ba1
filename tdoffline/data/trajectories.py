"""Rows without a next state: they take it from the row below, end their episode or are left out."""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags
from tdoffline.data.ordering import Order
from tdoffline.data.remarks import Remark, Remarks
from tdoffline.data.rows import (
    BLANK,
    ENDED,
    NO_ACTION,
    NO_REWARD,
    TERMINATED,
    TRUNCATED,
    UNFLAGGED,
    Rows,
    following,
)

_MISSING = (
    "the value is missing, and the row is not an episode's final observation. Fill it in or remove "
    "the episode."
)
_NOT_BLANK = (
    "this episode begins with a reward, but the first one begins with none, so it is unclear which "
    "step a reward is for. Fill in every first reward, or leave them all empty."
)


@dataclass(frozen=True)
class Trajectory:
    """`late` marks what each row holds for the step before it, if anything."""

    order: Order
    late: int

    @classmethod
    def judged_by(cls, rows: Rows, order: Order, follows: Flags) -> "Trajectory":
        late = int(rows.end[0]) & BLANK if follows[:1].any() and not rows.end[0] & ENDED else 0
        if late == NO_ACTION:
            order.refuse(rows, 0, "action", _MISSING)
        return cls(order, late)

    def stepped(self, rows: Rows, same: Flags, skips: Flags) -> tuple[Rows, Flags, Flags]:
        """A trajectory's rows as transitions, where they go on, and which are bare observations."""
        same = self._within_files(rows, same)
        if self.late:
            rows, same = self._moved_up(rows, same)
        ended, bare = rows.end & ENDED > 0, rows.end & BLANK > 0
        closes = same & ~bare & ~skips & following(bare)
        goes_on = same & ~bare & ~skips & ~ended | closes
        end = np.where(skips & ~ended, np.uint8(TRUNCATED), rows.end * ~goes_on)
        if bare.any():
            if not self.late:
                self._check_bare(rows, same)
            flags = rows.end & ENDED | following(rows.end) & (ENDED | UNFLAGGED)
            terminal = (flags & TERMINATED > 0) | (flags == UNFLAGGED)
            end = np.where(closes, np.where(terminal, TERMINATED, flags & TRUNCATED), end)
            end = np.where(bare, NO_REWARD, end).astype(np.uint8)
            rows = rows._replace(reward=rows.reward + closes * following(rows.reward))
        next_state = np.where(goes_on, following(rows.state), np.int32(-1))
        return rows._replace(next_state=next_state, end=end), goes_on & ~closes, bare

    def _within_files(self, rows: Rows, same: Flags) -> Flags:
        """With neither a clock nor next states, only ids that never restart show a sequel."""
        if self.order.clock or len(self.order.parts) == 1 or not self.order.ids_restart:
            return same
        return np.asarray(same & (following(rows.part) == rows.part))

    def _check_bare(self, rows: Rows, same: Flags) -> None:
        """A bare observation ends its episode. If it has an action, a flag has to say so."""
        ended = rows.end & ENDED > 0
        flagged = ended[1:] | (ended & same)[:-1]
        blank = rows.end[1:] & BLANK
        wrong = (blank > 0) & ~flagged & (same[1:] | (blank == NO_REWARD))
        if wrong.any():
            at = int(np.argmax(wrong)) + 1
            self.order.refuse(
                rows, at, "reward" if rows.end[at] & NO_REWARD else "action", _MISSING
            )

    def _moved_up(self, rows: Rows, same: Flags) -> tuple[Rows, Flags]:
        """Give each row the reward, and perhaps the action, that the next row holds for it."""
        starts = rows.end & NO_REWARD > 0
        opens = np.append(starts[1:], True)
        named = self.order.has_episodes or bool(self.order.clock)
        unflagged = same & (rows.end & ENDED == 0) & named
        in_file = following(rows.part) == rows.part
        if (wrong := (unflagged & opens | ~same & ~opens & in_file)[:-1]).any():
            at = int(np.argmax(wrong)) + 1
            self.order.refuse(rows, at, "reward", _MISSING if starts[at] else _NOT_BLANK)
        same = same & ~opens
        no_action = rows.end & NO_ACTION
        if self.late & NO_ACTION:
            no_action = following(no_action)
            rows = rows._replace(
                action=following(rows.action), action_prob=following(rows.action_prob)
            )
        if (wrong := same & (no_action > 0)).any():
            at = int(np.argmax(wrong)) + bool(self.late & NO_ACTION)
            self.order.refuse(rows, at, "action", _MISSING)
        end = rows.end & (ENDED | UNFLAGGED) | ~same * np.uint8(NO_REWARD)
        return rows._replace(reward=following(rows.reward) * same, end=end), same


def leads_nowhere(rows: Rows) -> Flags:
    """Rows that were cut off before their next state was logged. They are not transitions."""
    return np.asarray((rows.next_state < 0) & (rows.end & (TERMINATED | UNFLAGGED) == 0))


def completed(rows: Rows, remarks: Remarks) -> Rows:
    """Only whole transitions. A row with no next state and no word to the contrary has ended."""
    if rows.next_state.min(initial=0) >= 0:
        return rows
    if (dropped := leads_nowhere(rows)).any():
        remarks.add(Remark.CUT_OFF, dropped & (rows.end != NO_REWARD), rows)
        rows = rows.take(~dropped)
    ended = rows.next_state < 0
    return rows._replace(
        next_state=np.where(ended, rows.state, rows.next_state),
        end=np.where(ended, np.uint8(TERMINATED), rows.end),
    )

"""Linking each row to the next one of its episode, which also fills in what a row leaves out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tdoffline.core.arrays import Array, Flags
from tdoffline.core.errors import DataError
from tdoffline.data.ordering import Order
from tdoffline.data.remarks import Remark, Remarks
from tdoffline.data.rows import ENDED, NO_ACTION, NO_REWARD, TERMINATED, TRUNCATED, UNFLAGGED, Rows

_LOOKAHEAD = 3
_BLANK = NO_REWARD | NO_ACTION
_ROWS_TO_JUDGE = 1 << 15


def with_lookahead(blocks: Iterable[Rows]) -> Iterator[tuple[Rows, int]]:
    """Overlapping blocks, each with the number of its rows that the next one does not repeat.

    Small blocks are gathered. Large ones are not copied: a short block bridges the seam instead.
    """
    held: list[Rows] = []
    count = 0
    for block in blocks:
        if len(block.state) >= _ROWS_TO_JUDGE and count <= _LOOKAHEAD:
            if held:
                yield Rows.joined([*held, block.take(slice(_LOOKAHEAD))]), count
            held, count = [], 0
        held.append(block)
        count += len(block.state)
        if count >= _ROWS_TO_JUDGE:
            rows = Rows.joined(held) if len(held) > 1 else block
            yield rows, count - _LOOKAHEAD
            held, count = [rows.take(slice(-_LOOKAHEAD, None))], _LOOKAHEAD
    if held:
        yield Rows.joined(held), count


@dataclass(frozen=True)
class Linker:
    """How the rows of a log follow on, as judged once, by its first rows in episode order.

    `chained` is whether they do at all. `in_ones` is whether steps count in ones, so that a skip
    means lost rows. `late` marks what each row holds for the step before it, if anything.
    """

    order: Order
    flaws: bool
    chained: bool
    in_ones: bool
    late: int

    @classmethod
    def judged_by(cls, rows: Rows, order: Order, *, flaws: bool) -> "Linker":
        whole = order.first.has("next_state")
        follows = order.follow(rows.episode, rows.step)
        ones = np.count_nonzero(follows & (np.diff(rows.step) == 1))
        in_ones = order.clock == "step" and 2 * ones >= np.count_nonzero(follows)
        late = int(rows.end[0]) & _BLANK if follows[:1].any() and not rows.end[0] & ENDED else 0
        chained = order.has_episodes or not whole or rows_chain(rows)
        linker = cls(order, flaws, chained, bool(in_ones), late)
        if late == NO_ACTION:
            linker._refuse(rows, 0, "action", _MISSING)
        return linker

    def linked(self, rows: Rows, settled: int) -> tuple[Rows, Remarks]:
        """The first `settled` rows, with `last` marked and next states and actions filled in."""
        remarks = Remarks()

        def remark(kind: Remark, where: Flags) -> None:
            remarks.add(kind, where[:settled], rows)

        same = np.append(self.order.follow(rows.episode, rows.step), False)
        repeated = self._repeated(rows)
        if self.flaws:
            remark(Remark.REPEATED_STEP, repeated & (not self.order.holds))
            same |= repeated
        elif repeated.any():
            self._refuse(rows, int(np.argmax(repeated)) + 1, "step", _REPEATED)
        whole = self.order.first.has("next_state")
        skips = np.zeros_like(same)
        if self.in_ones and (self.flaws or not whole):
            skips = same & (_next(rows.step) - rows.step > 1)
            remark(Remark.MISSING_STEP, skips & (rows.end & ENDED == 0))

        if not self.chained:
            remark(Remark.NO_EPISODE, np.ones_like(same))
            goes_on = same & False
        elif whole:
            goes_on, broken = self._chain(rows, same)
            if self.flaws:
                remark(Remark.BROKEN_CHAIN, broken & ~repeated & ~skips)
                goes_on |= repeated | broken & bool(self.order.has_episodes or self.order.clock)
        else:
            rows, goes_on, bare = self._stepped(rows, self._within_files(rows, same), skips)
            remark(Remark.OBSERVATION, bare)
            remark(Remark.LATE_REWARD, bare & bool(self.late))
            remark(
                Remark.LATE_ACTION, bare & (self.late == _BLANK and self.order.first.has("action"))
            )

        if len(rows.next_action):
            taken = np.where(goes_on & (rows.next_action < 0), _next(rows.action), rows.next_action)
            rows = rows._replace(next_action=taken)
        if rows.next_state.min() < 0:
            stops = goes_on & _next(leads_nowhere(rows))
            rows = rows._replace(end=rows.end | stops * (_next(rows.end) & TRUNCATED))
            goes_on = goes_on ^ stops
        return rows._replace(last=~goes_on).take(slice(settled)), remarks

    def _repeated(self, rows: Rows) -> Flags:
        """Where the next row has the same step. After an end, a reused id may begin anew."""
        if self.order.clock != "step" or not self.order.has_episodes:
            return np.zeros(len(rows.step), np.bool_)
        repeated = np.append(rows.step[1:] == rows.step[:-1], False)
        if repeated.any():
            repeated &= (_next(rows.episode) == rows.episode) & (_next(rows.part) == rows.part)
            repeated &= (rows.end & ENDED == 0) | (not self.order.holds and self.order.lanes == 1)
        return repeated

    def _chain(self, rows: Rows, same: Flags) -> tuple[Flags, Flags]:
        """Where the next row goes on from this one's next state, and where it fails to."""
        should = same & (rows.end & ENDED == 0)
        goes_on = should & (rows.next_state == _next(rows.state))
        broken = should ^ goes_on
        if self.flaws and not self.order.clock:
            broken &= _next(rows.part) == rows.part
        if self.flaws and not (self.order.has_episodes or self.order.clock == "step"):
            broken &= rows.end & UNFLAGGED == 0  # That is how such a log ends an episode.
        return goes_on, broken

    def _within_files(self, rows: Rows, same: Flags) -> Flags:
        """With neither a clock nor next states, only ids that never restart show a sequel."""
        if self.order.clock or len(self.order.parts) == 1 or not self.order.ids_restart:
            return same
        return np.asarray(same & (_next(rows.part) == rows.part))

    def _stepped(self, rows: Rows, same: Flags, skips: Flags) -> tuple[Rows, Flags, Flags]:
        """A trajectory's rows as transitions, where they go on, and which are bare observations."""
        if self.late:
            rows, same = self._moved_up(rows, same)
        ended, bare = rows.end & ENDED > 0, rows.end & _BLANK > 0
        closes = same & ~bare & ~skips & _next(bare)
        goes_on = same & ~bare & ~skips & ~ended | closes
        end = np.where(skips & ~ended, np.uint8(TRUNCATED), rows.end * ~goes_on)
        if bare.any():
            if not self.late:
                self._check_bare(rows, same)
            flags = rows.end & ENDED | _next(rows.end) & (ENDED | UNFLAGGED)
            terminal = (flags & TERMINATED > 0) | (flags == UNFLAGGED)
            end = np.where(closes, np.where(terminal, TERMINATED, flags & TRUNCATED), end)
            end = np.where(bare, NO_REWARD, end).astype(np.uint8)
            rows = rows._replace(reward=rows.reward + closes * _next(rows.reward))
        next_state = np.where(goes_on, _next(rows.state), np.int32(-1))
        return rows._replace(next_state=next_state, end=end), goes_on & ~closes, bare

    def _check_bare(self, rows: Rows, same: Flags) -> None:
        """A bare observation ends its episode. If it has an action, a flag has to say so."""
        ended = rows.end & ENDED > 0
        flagged = ended[1:] | (ended & same)[:-1]
        blank = rows.end[1:] & _BLANK
        wrong = (blank > 0) & ~flagged & (same[1:] | (blank == NO_REWARD))
        if wrong.any():
            at = int(np.argmax(wrong)) + 1
            self._refuse(rows, at, "reward" if rows.end[at] & NO_REWARD else "action", _MISSING)

    def _moved_up(self, rows: Rows, same: Flags) -> tuple[Rows, Flags]:
        """Give each row the reward, and perhaps the action, that the next row holds for it."""
        starts = rows.end & NO_REWARD > 0
        opens = np.append(starts[1:], True)
        named = self.order.has_episodes or bool(self.order.clock)
        unflagged = same & (rows.end & ENDED == 0) & named
        in_file = _next(rows.part) == rows.part
        if (wrong := (unflagged & opens | ~same & ~opens & in_file)[:-1]).any():
            at = int(np.argmax(wrong)) + 1
            self._refuse(rows, at, "reward", _MISSING if starts[at] else _NOT_BLANK)
        same = same & ~opens
        no_action = rows.end & NO_ACTION
        if self.late & NO_ACTION:
            no_action = _next(no_action)
            rows = rows._replace(action=_next(rows.action), action_prob=_next(rows.action_prob))
        if (wrong := same & (no_action > 0)).any():
            at = int(np.argmax(wrong)) + bool(self.late & NO_ACTION)
            self._refuse(rows, at, "action", _MISSING)
        end = rows.end & (ENDED | UNFLAGGED) | ~same * np.uint8(NO_REWARD)
        return rows._replace(reward=_next(rows.reward) * same, end=end), same

    def _refuse(self, rows: Rows, at: int, role: str, problem: str) -> NoReturn:
        part = self.order.parts[int(rows.part[at])]
        column = part.roles[role][0]
        problem = problem.format(column=column, step=f"{rows.step[at]:.15g}")
        raise DataError(
            f"{part.table.name}, row {rows.row[at] + 1:,}, column {column!r}: {problem}"
        )


_MISSING = (
    "the value is missing, and the row is not an episode's final observation. Fill it in or remove "
    "the episode."
)
_NOT_BLANK = (
    "this episode begins with a reward, but the first one begins with none, so it is unclear which "
    "step a reward is for. Fill in every first reward, or leave them all empty."
)
_REPEATED = (
    "the episode has step {step} twice, so its order is unclear. Remove the repeated rows, name "
    "all that identifies an episode with --column episode=A,B, or allow ties with --column "
    "time={column}."
)


def _next(column: Array) -> Array:
    """Each row's successor's value. The last row has none, and keeps its own."""
    return np.concatenate([column[1:], column[-1:]])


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


def rows_chain(rows: Rows) -> bool:
    """Whether next states match the next row's state much more often than they would by chance."""
    share = np.bincount(rows.state, minlength=rows.next_state.max() + 1) / len(rows.state)
    this = rows.take(slice(-1))
    chance = np.where(this.next_state < 0, 0, share[this.next_state])
    could = (this.end & ENDED == 0) & (chance > 0)
    matches = this.next_state == rows.state[1:]
    return bool(2 * matches[could].sum() >= (1 + chance[could]).sum())

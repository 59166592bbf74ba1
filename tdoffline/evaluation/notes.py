"""What a reader should know before trusting an estimate."""

from collections.abc import Iterator

import polars as pl

from tdoffline.data.fingerprint import Overlap
from tdoffline.evaluation.assessment import Assessment
from tdoffline.evaluation.fitted import Known

HOLD_OUT = (
    "To score this very model, use episodes that it has not seen, or give the same --split 0.2 "
    "when you learn it and when you evaluate it."
)
_WORTH_SAYING = 0.005


def notes_on_log(known: Known, all_estimators: bool = False) -> Iterator[str]:
    sample = known.sample
    if not sample.log.has("action_prob"):
        yield "The log has no action_prob, so the behavior policy was estimated from its counts."
    if left_out := sample.rows - round(known.evidence.visits.sum()):
        yield (
            f"Rows left out of the estimate, since they lead to a state that is never acted from: "
            f"{left_out:,} ({left_out / sample.rows:.2%})."
        )
    if sample.resumed:
        yield (
            f"Stretches that begin after lost rows, and so do not count as starts: "
            f"{sample.resumed:,}. If first rows were lost too, a step column must show it."
        )
    if all_estimators and sample.cut_off:
        yield (
            f"Episodes that were cut off: {sample.cut_off:,}. Importance sampling completes their "
            "returns with the fitted value of their last state."
        )


def notes_on_overlap(found: Assessment, overlap: Overlap | None) -> Iterator[str]:
    if overlap == Overlap.HARMLESS:
        yield "This log may share rows with the model's, but not so as to flatter it much."
    if found.cross_fitted:
        shares = "shares" if overlap == Overlap.FOUND else "may share"
        yield (
            f"This log {shares} rows with the one that it was learned from. So it was learned "
            f"again from each half, and scored on the other. {HOLD_OUT}"
        )
    if overlap == Overlap.POSSIBLE:
        yield "If you know that the two logs are separate, add --independent."


def notes_on_policy(found: Assessment) -> Iterator[str]:
    if (found.unlogged_share or 0) > _WORTH_SAYING and found.estimate is not None:
        yield (
            f"{found.unlogged_share:.1%} of its visits go where the log does not. The estimate "
            "lets the behavior policy stand in for them, and the interval is wider for it."
        )
    if (found.unnamed_share or 0) > _WORTH_SAYING:
        yield (
            f"{found.unnamed_share:.1%} of its visits are to states that it does not name. The "
            "behavior policy is taken to act there."
        )


def notes_on_improvement(worth: Assessment, departures: pl.DataFrame, states: int) -> Iterator[str]:
    if not len(departures):
        yield "The log gives no evidence for any change, so this stays with the behavior policy."
        return
    if stays := states - len(departures):
        yield (
            f"In {stays:,} of the {states:,} states there is no evidence for a change, so it "
            "stays with the behavior policy. Keep to that policy in unlogged states too."
        )
    if not worth.gain_interval or worth.gain_interval[0] <= 0:
        yield "This is the best bet, but the log does not prove it better than the behavior policy."
    if worth.cross_fitted and worth.estimate is not None:
        yield "The estimate is of policies learned from half of the log, so it tends to be low."

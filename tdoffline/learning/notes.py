"""A replay in words: what it learned, and what the log could not tell it."""

from collections.abc import Iterator

import numpy as np

from tdoffline.learning.coverage import Coverage
from tdoffline.learning.methods import Return, Settings, Target
from tdoffline.learning.replay import Replayed
from tdoffline.learning.unknown import floor_value


def description(settings: Settings, policy: str) -> str:
    """One sentence: the method, on- or off-policy, what it values, and how it replayed."""
    method = settings.method
    detail = {
        Return.N_STEP: f", n = {settings.n}",
        Return.TRACES: f", lambda {settings.lambda_:g}",
        Return.MONTE_CARLO: ", first-visit" if settings.first_visit else ", every-visit",
    }.get(method.returns, "")
    policy = "the greedy policy" if method.target == Target.GREEDY else policy
    kind = "on-policy" if policy == "the logged policy" else "off-policy"
    values = "action values" if method.actions else "state values"
    passes = "1 pass" if settings.epochs == 1 else f"{settings.epochs:,} passes"
    how = (
        f"sequential replay (alpha {settings.alpha}, {passes})"
        if settings.alpha
        else "batch replay"
    )
    return f"{method.title}{detail}, {kind}: {values} of {policy}, by {how}."


def notes_on(replayed: Replayed, coverage: Coverage, settings: Settings) -> Iterator[str]:
    control, fit = settings.method.target == Target.GREEDY, replayed.fit
    entries = "pairs" if settings.method.actions else "states"
    if coverage.unknown_states:
        treated = ""
        if settings.allow_unlogged:
            treated = f" They keep their initial value, {settings.init:g}."
        elif control:
            floor = floor_value(replayed.counts, settings.gamma) + 0.0
            treated = f" They are valued at {floor:.6g}, so that the policy is not drawn to them."
        yield f"Unknown states, reached but never acted from: {coverage.unknown_states:,}.{treated}"
    if replayed.rows_left_out:
        yield (
            f"Rows left out, since they lead to a state or action that has no value: "
            f"{replayed.rows_left_out:,.0f} ({replayed.rows_left_out / coverage.rows:.2%})."
        )
    if replayed.policy_left_out > 1e-9:
        yield (
            f"On average {replayed.policy_left_out:.2%} of the policy is missing, or falls on "
            "actions never logged in that state. The values are those of the rest of it."
        )
    if nulls := int(np.isnan(fit.q).sum()):
        cycles = settings.gamma == 1 and settings.method.returns != Return.MONTE_CARLO
        cause = "no usable row" + (", or no way out of a losing cycle" if cycles else "")
        yield f"The log gives no value for {nulls:,} of its {entries}, which have {cause}."
    yield from fit.notes
    if settings.alpha and not fit.converged:
        yield "These values were still moving. Leave out --alpha to get the fixed point."
    if control:
        yield "Values are fitted to this log. `tdoffline evaluate` says what the policy is worth."

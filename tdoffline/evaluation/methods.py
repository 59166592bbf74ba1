"""From a log to an improved policy, with the evidence for each change."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats
from tdoffline.core.counts import Counts
from tdoffline.core.errors import UsageError, check_at_least
from tdoffline.core.model import action_value_table
from tdoffline.core.policy import Policy
from tdoffline.dp.solution import naming_states
from tdoffline.evaluation.baselines import pessimistic, spibb
from tdoffline.evaluation.improvement import Improvement, shrinkage
from tdoffline.evaluation.noise import Evidence
from tdoffline.evaluation.sample import Sample

METHODS = ("shrinkage", "spibb", "pessimistic")
DEFAULT_MIN_COUNT = 10
DEFAULT_PENALTY = 1.0
DEPARTS = 0.01  # The share of a state's probability that has to move.


@dataclass(frozen=True)
class Method:
    """A way to improve. `min_count` is for SPIBB, and `penalty` for the pessimistic method."""

    name: str = METHODS[0]
    min_count: int | None = None
    penalty: float | None = None

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise UsageError(f"There is no method {self.name!r}. Use {', '.join(METHODS)}.")
        if self.min_count is not None and self.name != "spibb":
            raise UsageError("--min-count is for --method spibb.")
        if self.penalty is not None and self.name != "pessimistic":
            raise UsageError("--penalty is for --method pessimistic.")
        check_at_least("--min-count", self.min_count, 1)
        if not 0 <= (self.penalty or 0) < math.inf:
            raise UsageError(f"--penalty must be a number from 0 up, not {self.penalty}.")

    def propose(self, sample: Sample) -> "Proposal":
        evidence = _with_floor(sample)
        with naming_states(sample.counts.states.item):
            return Proposal(sample.counts, evidence, self._run(evidence))

    def _run(self, evidence: Evidence) -> Improvement:
        if self.name == "spibb":
            return spibb(evidence, self.min_count or DEFAULT_MIN_COUNT)
        if self.name == "pessimistic":
            return pessimistic(evidence, DEFAULT_PENALTY if self.penalty is None else self.penalty)
        return shrinkage(evidence)


@dataclass(frozen=True)
class Proposal:
    counts: Counts
    evidence: Evidence
    found: Improvement

    def table(self) -> pl.DataFrame:
        """The table of a model."""
        counts, found = self.counts, self.found
        labelled = counts.mdp, counts.states, counts.actions
        return action_value_table(*labelled, q=found.q, visits=counts.visits, policy=found.policy)

    def policy(self) -> Policy:
        return Policy("the improved policy", self.table().select("state", "action", "probability"))

    def departures(self) -> pl.DataFrame:
        """A row for each state that leaves the behavior policy, the best supported first.

        `action` is the one whose probability rose most. `advantage` is the fitted gain of the new
        choice over the logged one, for one visit.
        """
        evidence, mdp, policy = self.evidence, self.evidence.mdp, self.found.policy
        change = policy - evidence.behavior
        departs = evidence.per_state(np.maximum(change, 0.0)) >= DEPARTS
        pair = np.flatnonzero(departs[mdp.state] & (change == evidence.best(change)))
        pair = pair[np.diff(mdp.state[pair], prepend=-1) > 0]
        state = mdp.state[pair]
        advantage, error = self._gain(change)
        table = pl.DataFrame(
            {
                "state": self.counts.states.gather(state),
                "action": self.counts.actions.gather(mdp.action[pair]),
                "probability": policy[pair],
                "logged_probability": evidence.behavior[pair],
                "visits": evidence.visits[pair].astype(np.int64),
                "state_visits": evidence.state_visits[state].astype(np.int64),
                "advantage": advantage[state],
                "standard_error": error[state],
            }
        )
        support = (pl.col("advantage") / pl.col("standard_error")).fill_nan(0)
        return table.sort(support, "state_visits", descending=True, maintain_order=True)

    def _gain(self, change: Floats) -> tuple[Floats, Floats]:
        evidence = self.evidence
        value = evidence.per_state(np.nan_to_num(self.found.policy * self.found.q))
        q, scatter = evidence.targets(value)
        variance = evidence.pair_scatter(q, scatter) * (change / evidence.visits) ** 2
        return evidence.per_state(change * q), np.sqrt(evidence.per_state(variance))


def _with_floor(sample: Sample) -> Evidence:
    """A step to an unknown state ends with the worst return, which moves with the rewards."""
    counts, mdp, unknown = sample.counts, sample.counts.mdp, sample.counts.to_unknown
    if unknown.any():
        reward = mdp.reward + unknown * (sample.gamma * sample.returns.low)
        mdp = dataclasses.replace(mdp, reward=reward, terminated=mdp.terminated | unknown)
    return Evidence(mdp, counts.visits, sample.reward_scatter, sample.gamma)

"""A policy's value in the MDP that a log's counts describe: tabular fitted Q evaluation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Longs, ratio, sum_by
from tdoffline.dp.backup import Table, tabulate
from tdoffline.dp.graph import graph_of, reaching, states_with
from tdoffline.dp.prediction import evaluate_from, occupancy
from tdoffline.evaluation.noise import Evidence
from tdoffline.evaluation.sample import Sample
from tdoffline.evaluation.target import Target, shortfall
from tdoffline.learning.unknown import restricted, usable_outcomes

RARE = 10  # A pair with fewer rows than this is rare.
_REPEATED = 5
_FAINT = 0.01  # An action with less probability than this is hardly a way out of a loop.


@dataclass(frozen=True)
class Known:
    """A sample without the rows that lead to states which it cannot value.

    `kept` says which logged pair each remaining one is, and `lost` what share of its rows went.
    `start` is the chance of starting in each state that has a value.
    """

    sample: Sample
    evidence: Evidence
    table: Table
    kept: Longs
    lost: Floats
    start: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Known":
        counts = sample.counts
        usable = usable_outcomes(counts.mdp, counts.visits)
        mdp, kept = restricted(counts.mdp, usable)
        visits = sum_by(counts.mdp.pair, counts.count * usable, counts.mdp.pairs)[kept]
        evidence = Evidence(mdp, visits, sample.reward_scatter[kept], sample.gamma)
        lost, start = 1 - visits / counts.visits[kept], sample.starts * mdp.acted_from
        return cls(
            sample, evidence, tabulate(mdp, sample.gamma), kept, lost, start / sample.episodes
        )

    @cached_property
    def behavior(self) -> "Fit":
        return self.fit(Target.behavior(self.sample))

    @cached_property
    def is_random(self) -> bool:
        """Whether any pair was seen to have several outcomes."""
        return len(self.evidence.mdp.probability) > self.evidence.mdp.pairs

    @property
    def is_exact(self) -> bool:
        """Whether pairs were often repeated and always did the same, so that none was lucky."""
        evidence = self.evidence
        repeated = evidence.visits.sum() >= _REPEATED * evidence.mdp.pairs > 0
        return bool(repeated and not self.is_random and not evidence.reward_scatter.any())

    def fit(self, target: Target) -> "Fit":
        """For want of anything better, unlogged actions are valued like the behavior policy's."""
        evidence, mdp = self.evidence, self.evidence.mdp
        chosen = target.chosen[self.kept]
        unlogged = shortfall(evidence.per_state(chosen) + target.follows) * mdp.acted_from
        chosen = chosen * (1 - self._doubt(chosen, target.follows + unlogged))
        follows = shortfall(evidence.per_state(chosen) + unlogged)
        policy = mdp.normalized(chosen + (follows + unlogged)[mdp.state] * evidence.behavior)
        value = evaluate_from(self.table, policy, np.zeros(mdp.states)).value
        return Fit(self, chosen, follows, unlogged, policy, value)

    def _doubt(self, chosen: Floats, follows: Floats) -> Floats:
        """The share of each pair that is handed to the behavior policy, to open false loops.

        A rare pair may have stayed put in each of its few rows. A policy that always takes it
        would then seem to stay for ever.
        """
        mdp, visits = self.evidence.mdp, self.evidence.visits
        if not (self.is_random and self.table.ending.any()):
            return np.zeros(mdp.pairs)
        graph = graph_of(self.table, chosen + follows[mdp.state] > _FAINT)
        trapped = ~reaching(graph, states_with(graph, graph.allowed & (self.table.ending > 0)))
        return (trapped[mdp.state] & (visits < RARE)) / (visits + 1)


@dataclass(frozen=True)
class Fit:
    """A `Target` over the known pairs, the `policy` that stands for it, and its values."""

    known: Known
    chosen: Floats
    follows: Floats
    unlogged: Floats
    policy: Floats
    value: Floats

    @cached_property
    def visits(self) -> Floats:
        """Each state's expected discounted visits, or 0 where it is `endless`."""
        return np.where(self.endless, 0.0, self._occupancy)

    @property
    def endless(self) -> Flags:
        """The states among which the policy may stay for ever, at gamma 1."""
        return np.isinf(self._occupancy)

    @cached_property
    def _occupancy(self) -> Floats:
        evidence = self.known.evidence
        return occupancy(evidence.mdp, self.policy, self.known.start, evidence.gamma)

    @property
    def estimate(self) -> float:
        """The mean value of the starts, or NaN if they have none."""
        start = self.known.start
        return float(np.average(self.value[start > 0], weights=start[start > 0]))

    @property
    def never_ends(self) -> float:
        """The chance of getting caught in the endless states."""
        if not self.endless.any():
            return 0.0
        known, state = self.known, self.known.evidence.mdp.state
        ends = (self.visits[state] * self.policy * known.table.ending).sum()
        return float(1 - ends / known.start.sum())

    @cached_property
    def logged(self) -> Floats:
        """The chance of each pair, without what stands in for unlogged actions."""
        evidence = self.known.evidence
        return self.chosen + self.follows[evidence.mdp.state] * evidence.behavior

    @cached_property
    def pair_visits(self) -> Floats:
        return self.visits[self.known.evidence.mdp.state] * self.logged

    def share(self, part: Floats) -> float:
        """The share of the visits that falls on this `part` of each state's choice."""
        return float(np.average(part, weights=self.visits if self.visits.any() else self.endless))

    @cached_property
    def unlogged_share(self) -> float:
        """The share of the visits that take an unlogged action or lead to an unknown state."""
        lost = self.known.evidence.per_state(self.logged * self.known.lost)
        return self.share(self.unlogged + lost)

    @property
    def rare_share(self) -> float:
        evidence = self.known.evidence
        return self.share(evidence.per_state(self.logged * (evidence.visits < RARE)))

    @property
    def effective_rows(self) -> float:
        """The number of the policy's own rows that would say as much as the log's do."""
        squares = (self.pair_visits**2 / self.known.evidence.visits).sum(keepdims=True)
        return float(ratio(self.pair_visits.sum(keepdims=True) ** 2, squares)[0])

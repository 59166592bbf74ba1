"""The one pass that gathers everything."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tdoffline.data.log import Log
from tdoffline.data.remarks import Remark
from tdoffline.data.rows import Need, Rows
from tdoffline.evaluation.inspection import findings
from tdoffline.evaluation.inspection.behavior import Behavior, behavior_of, probability_rows
from tdoffline.evaluation.inspection.episodes import Block, Census, Ending, Rewards, endings
from tdoffline.learning.coverage import Coverage
from tdoffline.learning.fold import counts_of, marked, tallied
from tdoffline.learning.tally import Tally


@dataclass(frozen=True)
class Survey:
    """`endings` is empty if the episodes are unknown, and `behavior` None without `action_prob`."""

    coverage: Coverage
    rewards: Rewards
    endings: tuple[Ending, ...]
    behavior: Behavior | None
    findings: tuple[findings.Finding, ...]


def survey(log: Log, gamma: float) -> Survey:
    weighted, actions = any(part.has("weight") for part in log.parts), log.has("action")
    probabilities = actions and log.has("action_prob")
    need = Need(actions, episodes=not weighted, action_probs=probabilities, flaws=True)
    census, chances = Census(gamma), Tally()

    def each_block(add: Callable[[Rows], None]) -> Iterator[None]:
        def summed(rows: Rows) -> tuple[Block, Rows | None]:
            add(Rows(*rows[:5], weight=rows.weight))
            return Block.of(rows, gamma), probability_rows(rows) if probabilities else None

        for block, inverses in log.map(summed, need):
            census.add(block)
            if inverses:
                chances.add(inverses)
            yield None

    tally = tallied(each_block)
    distinct = tally.rows()
    mean_reward = float(distinct.reward.sum() / distinct.weight.sum())
    by_length = census.by_length(marked(log.states.size, distinct.state))
    del distinct
    if weighted or log.remarks.counts[Remark.NO_EPISODE]:
        by_length = by_length.clear()
    coverage = Coverage.of(counts_of(log, tally))
    if not actions:
        coverage = dataclasses.replace(coverage, actions=0, one_action_states=0)
    behavior = behavior_of(chances) if probabilities else None
    found = [
        *findings.of_reading(log, coverage.rows),
        *findings.of_endings(log, by_length),
        *(findings.of_behavior(behavior, coverage.rows) if behavior else []),
        *findings.of_coverage(coverage),
    ]
    return Survey(
        coverage=dataclasses.replace(coverage, rows=coverage.rows + log.rows_left_out),
        rewards=Rewards(mean_reward, census.least_reward, census.most_reward),
        endings=endings(by_length),
        behavior=behavior,
        findings=tuple(sorted(found, key=lambda finding: not finding.fault)),
    )

"""How good `improve`'s policies are, and how often the intervals hold the truth.

    python -m benchmarks.decisions --icu-sepsis PATH/dynamics.npz

Each line is one problem and size of log, judged by exact values. CVaR is the mean of the worst
tenth. The defaults were chosen on other seeds than these.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tdoffline
from benchmarks import problems
from benchmarks.problems import Problem


@dataclass(frozen=True)
class Cell:
    """`evaluate` is asked about the 0.1-greedy optimal policy, or about the behavior policy."""

    name: str
    make: Callable[[object], Problem]
    size: int
    multiple_of_logs: int = 1
    scaled: bool = False
    asks_behavior: bool = False


def cells(icu_sepsis: Path | None) -> Iterator[Cell]:
    river = problems.wet_chicken()
    for steps in (1_000, 10_000):
        yield Cell("Wet Chicken", lambda seed: river, steps, 2)
    for episodes in (10, 100):
        yield Cell("Random MDPs", problems.random_mdp, episodes, 2, scaled=True)
    for name, epsilon in (("0.3-greedy", 0.3), ("uniform", 1.0)):
        lake = problems.frozen_lake(epsilon)
        for episodes in (20, 200, 1_000, 10_000):
            yield Cell(f"FrozenLake, {name}", lambda seed, lake=lake: lake, episodes)
    if icu_sepsis:
        icu = problems.icu_sepsis(icu_sepsis)
        for episodes in (1_000, 10_000, 100_000):
            yield Cell("ICU-Sepsis", lambda seed: icu, episodes, asks_behavior=True)


def measure(cell: Cell, logs: int, seed: int) -> list[str]:
    scores, evaluated, improved, gained = [], [], [], []
    for run in range(logs * cell.multiple_of_logs):
        problem = cell.make([seed, cell.size, run, 0])
        log = problem.log(cell.size, [seed, cell.size, run, 1])
        asked = problem.behavior if cell.asks_behavior else problem.greedy(0.1)
        answer = tdoffline.evaluate(log, policy=problems.policy_table(asked), gamma=problem.gamma)
        evaluated.append((answer.interval, problem.value(asked)))

        model = tdoffline.improve(log, gamma=problem.gamma)
        value, usual = map(problem.value, (problem.policy_of(model.table), problem.behavior))
        improved.append((model.interval, value))
        gained.append((model.gain_interval, value - usual))
        scores.append(
            (value - usual) / (problem.value(problem.optimal) - usual) if cell.scaled else value
        )
    ordered = np.sort(scores)
    return [
        cell.name,
        f"{cell.size:,}",
        f"{len(scores):,}",
        f"{ordered.mean():.4g} ± {ordered.std() / len(ordered) ** 0.5:.1g}",
        f"{ordered[: max(1, len(ordered) // 10)].mean():.3g}",
        *map(coverage, (evaluated, improved, gained)),
    ]


def coverage(results: list[tuple[tuple[float, float] | None, float]]) -> str:
    """The share of logs with an interval, the share of those that miss, and the median width."""
    given = np.array([(*interval, truth) for interval, truth in results if interval])
    if not len(given):
        return "0%"
    low, high, truth = given.T
    missed = ((truth < low) | (truth > high)).mean()
    return f"{len(given) / len(results):.0%} / {missed:.1%} / {np.median(high - low):.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--icu-sepsis", type=Path, help="dynamics.npz of the icu-sepsis package")
    parser.add_argument("--logs", type=int, default=200, help="per line; more of the cheap ones")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--only", default="", help="part of a problem's name")
    options = parser.parse_args()
    print("Intervals: given / missed / median width\n")
    print("| Problem | Size | Logs | Mean | CVaR | `evaluate` | `improve` | Its gain |")
    print("|---" * 8 + "|")
    for cell in cells(options.icu_sepsis):
        if options.only in cell.name:
            print("|", " | ".join(measure(cell, options.logs, options.seed)), "|", flush=True)


if __name__ == "__main__":
    main()

"""What `evaluate` and `improve` cost beside `learn`, on a hard small problem and on a large one."""

import argparse
from pathlib import Path

from benchmarks import problems
from benchmarks.harness import FOLDER, race, random_log, show, tdoffline


def contest(title, log, gamma, rounds):
    commands = {
        "learn": tdoffline("learn", log, f"--gamma={gamma}"),
        "evaluate": tdoffline("evaluate", log, f"--gamma={gamma}", "--policy=uniform"),
        "improve": tdoffline("improve", log, f"--gamma={gamma}"),
    }
    times = race(commands, rounds)
    unit = times["learn"].seconds
    return [title] + [
        f"{one.seconds:.2f} s ({one.seconds / unit:.1f}x), {one.megabytes:,.0f} MB"
        for one in times.values()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--icu-sepsis", type=Path, help="dynamics.npz of the icu-sepsis package")
    parser.add_argument("--rounds", type=int, default=3)
    options, table = parser.parse_args(), []
    large = random_log(200_000, 8, 20_000_000, "--max-steps=100")
    if options.icu_sepsis:
        log = FOLDER / "icu-sepsis.parquet"
        problems.icu_sepsis(options.icu_sepsis).log(100_000, 0).write_parquet(log)
        table.append(contest("ICU-Sepsis, 100,000 episodes", log, 1, options.rounds))
    table.append(contest("20 million rows, 200,000 x 8", large, 0.99, 1))
    show(["Log", "`learn`", "`evaluate`", "`improve`"], table)


if __name__ == "__main__":
    main()

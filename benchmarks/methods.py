"""Every method beside one-step Q-learning, and on small, medium and large logs."""

import argparse

from benchmarks.harness import race, random_log, show, tdoffline
from benchmarks.jobs import both_ways, cell
from tdoffline.learning.methods import METHODS, Return


def beside_q_learning():
    log = random_log(500, 6, 20_000_000)
    commands = {}
    for algo, method in METHODS.items():
        learn = tdoffline(
            "learn", log, f"--algo={algo}", *["--n=8"] * (method.returns == Return.N_STEP)
        )
        commands[algo] = learn
        commands[f"{algo} in order"] = [*learn, "--alpha=0.01"]
    times = race(commands)

    def against(algo, form):
        seconds = times[algo + form].seconds
        return f"{seconds:.2f} s ({seconds / times['q-learning' + form].seconds:.1f}x)"

    table = [[f"`{algo}`", against(algo, ""), against(algo, " in order")] for algo in METHODS]
    show(["20,000,000 rows, 500 x 6", "Batch", "Sequential"], table)


def by_size(sizes):
    logs = [random_log(500, 6, rows) for rows in sizes]
    options = {"gamma": 0.9, "rounds": 1}  # At 0.99, 1,000 rows hold no whole return.
    table = [
        [f"`{algo}`", *(cell(both_ways("learn", log, algo=algo, **options)) for log in logs)]
        for algo in METHODS
    ]
    show(["Seconds, command / function", *(f"{rows:,} rows" for rows in sizes)], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000, 100_000_000])
    sizes = parser.parse_args().rows
    beside_q_learning()
    by_size(sizes)


if __name__ == "__main__":
    main()

"""Every method on one log, in batch and sequential replay, beside one-step Q-learning."""

from benchmarks.harness import race, random_log, show, tdoffline
from tdoffline.learning.methods import METHODS, Return


def main():
    log = random_log(500, 6, 20_000_000)
    commands = {}
    for algo, method in METHODS.items():
        learn = tdoffline(
            "learn", log, f"--algo={algo}", *["--n=8"] * (method.returns == Return.N_STEP)
        )
        commands[algo] = learn
        commands[f"{algo} in order"] = [*learn, "--alpha=0.01"]
    times = race(commands)

    def cell(algo, form):
        seconds = times[algo + form].seconds
        return f"{seconds:.2f} s ({seconds / times['q-learning' + form].seconds:.1f}x)"

    table = [[f"`{algo}`", cell(algo, ""), cell(algo, " in order")] for algo in METHODS]
    show(["20,000,000 rows, 500 x 6", "Batch", "Sequential"], table)


if __name__ == "__main__":
    main()

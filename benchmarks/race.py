"""`learn`, `collect` and `online` beside their rivals, with their answers compared."""

import argparse

import gymnasium
import numpy as np
import polars as pl

from benchmarks.harness import FOLDER, race, random_log, rival, run, show, tdoffline
from tdoffline.dp.solution import TOLERANCE

GAMMA = 0.99
LITERAL = ("--alpha=0.1", "--unlogged=allow")


def check(model, theirs, tolerance):
    table = pl.read_parquet(FOLDER / model)
    expected = np.load(FOLDER / theirs)[table["state"], table["action"]]
    np.testing.assert_allclose(table["q"], expected, rtol=0, atol=tolerance)


def learn(log, model, *options):
    return tdoffline("learn", log, f"--gamma={GAMMA}", *options, "-o", FOLDER / model)


def race_learn(states, actions, rows, rounds):
    log, sizes = random_log(states, actions, rows), (GAMMA, states, actions)
    run(learn(log, "batch.parquet"))
    epsilon = TOLERANCE * pl.read_parquet(FOLDER / "batch.parquet")["q"].abs().max()
    small = random_log(states, actions, rows // 10)
    commands = {
        "learn": learn(log, "batch.parquet"),
        "B: group_by and QuantEcon": rival("batch", log, FOLDER / "b.npy", *sizes, 2 * epsilon),
        "learn --alpha 0.1 --unlogged allow": learn(log, "literal.parquet", *LITERAL),
        "A: Polars and Numba": rival("sequential", log, FOLDER / "a.npy", *sizes),
        "A, streamed": rival("sequential", log, FOLDER / "streamed.npy", *sizes, "streamed"),
        "learn --alpha 0.1": learn(log, "sequential.parquet", "--alpha=0.1"),
        "decoding alone": rival("decode", log),
        "learn, a tenth of the rows": learn(small, "small.parquet"),
    }
    times = race(commands, rounds)
    check("batch.parquet", "b.npy", 4 * epsilon)
    check("literal.parquet", "a.npy", 1e-9)
    check("literal.parquet", "streamed.npy", 1e-9)
    batch, _, literal, *_ = times.values()
    ours = {"B": batch, "A": literal}
    table = [
        [
            name,
            f"{timing.seconds:.2f}",
            f"{timing.megabytes:,.0f}",
            f"{timing.seconds / ours[name[0]].seconds:.1f}x" if name[0] in ours else "",
        ]
        for name, timing in times.items()
    ]
    show([f"{rows:,} rows, {states:,} x {actions}", "Seconds", "Peak MB", "Our lead"], table)
    return rows / literal.seconds


def mushroom_replay(python, states, actions):
    log = random_log(states, actions, 500_000)
    np.savez(FOLDER / "rows.npz", **{c.name: c.to_numpy() for c in pl.read_parquet(log)})
    arguments = FOLDER / "rows.npz", FOLDER / "mushroom.npy", GAMMA, states, actions
    rate = float(run(rival("mushroom", "replay", *arguments, python=python)).output)
    run(learn(log, "literal.parquet", *LITERAL))
    check("literal.parquet", "mushroom.npy", 1e-9)
    return rate


def race_online(python, rounds, steps=100_000_000):
    """MushroomRL gets the same grid, read off a log that covers it."""
    run(tdoffline("collect", "-o", FOLDER / "grid.parquet", "--overwrite"))
    log = pl.read_parquet(FOLDER / "grid.parquet")
    probability, reward = np.zeros((2, 25, 5, 25))
    probability[log["state"], log["action"], log["next_state"]] = 1
    reward[log["state"], log["action"], log["next_state"]] = log["reward"]
    np.savez(FOLDER / "grid.npz", probability=probability, reward=reward)
    commands = {
        "ours": tdoffline("online", "--env=gridworld", "--algo=q-learning", f"--steps={steps}"),
        "theirs": rival("mushroom", "online", FOLDER / "grid.npz", 100_000, python=python),
    }
    times = race(commands, rounds)
    return steps / times["ours"].seconds, float(times["theirs"].output)


def race_collect(rounds, steps=100_000_000):
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    output = ["-o", FOLDER / "taxi.parquet", "--overwrite"]
    commands = {
        "ours": tdoffline("collect", f"--env={taxi}", f"--steps={steps}", *output),
        "theirs": rival("taxi", taxi, 300_000),
    }
    times = race(commands, rounds)
    return steps / times["ours"].seconds, float(times["theirs"].output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000_000, help="B needs every state logged.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mushroom", required=True, help="A Python with MushroomRL.")
    options = parser.parse_args()
    rates = {}
    for states, actions in [(200_000, 8), (500, 6)]:
        ours = race_learn(states, actions, options.rows, options.rounds)
        theirs = mushroom_replay(options.mushroom, states, actions)
        rates[f"Replay at {states:,} x {actions}, against MushroomRL"] = ours, theirs
    rates["`collect` on Taxi, against Gymnasium"] = race_collect(options.rounds)
    rates["`online` on the grid, against MushroomRL"] = race_online(
        options.mushroom, options.rounds
    )
    table = [
        [job, f"{a / 1e6:.0f}", f"{b / 1e6:.2f}", f"{a / b:,.0f}x"] for job, (a, b) in rates.items()
    ]
    show(["Million steps per second", "Ours", "Theirs", "Our lead"], table)


if __name__ == "__main__":
    main()

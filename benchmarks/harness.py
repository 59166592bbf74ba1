"""Timing whole processes side by side, on logs that are made once and kept under build/."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(os.environ.get("TDOFFLINE_BENCH_FOLDER", "build/bench"))
Command = Sequence[object]


@dataclass(frozen=True)
class Timing:
    """The median over the rounds."""

    seconds: float
    megabytes: float
    output: str


def tdoffline(*arguments: object) -> Command:
    return [Path(sys.executable).with_name("tdoffline"), *arguments]


def rival(name: str, *arguments: object, python: object = sys.executable) -> Command:
    return [python, Path(__file__).parent / "rivals" / f"{name}.py", *arguments]


def run(command: Command, **environment: str) -> Timing:
    """One whole process, from start to exit, with its peak resident memory."""
    started = time.perf_counter()
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=env) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def race(commands: Mapping[str, Command], rounds: int = 3) -> dict[str, Timing]:
    """Commands take turns, after an untimed round that fills the page and compiler caches."""
    runs = [{name: run(c) for name, c in commands.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Timing(
            statistics.median(each[name].seconds for each in runs),
            statistics.median(each[name].megabytes for each in runs),
            runs[-1][name].output,
        )
        for name in commands
    }


def random_log(states: int, actions: int, rows: int, *options: object) -> Path:
    """Uniform steps on a random MDP with three successors per pair."""
    path = FOLDER / "-".join(map(str, ["random", states, actions, rows, *options, "log.parquet"]))
    if not path.exists():
        sizes = [f"--env-option=states={states}", f"--env-option=actions={actions}"]
        run(tdoffline("collect", "--env=random", *sizes, f"--steps={rows}", *options, "-o", path))
    return path


def show(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)

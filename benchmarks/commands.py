"""Every command on small, medium and large logs of 500 states x 6 actions."""

import argparse

from benchmarks.harness import FOLDER, random_log, show
from benchmarks.jobs import both_ways, cell

ENV = {"env": "random", "env_options": {"states": 500, "actions": 6}}


def jobs(rows):
    log, model = random_log(500, 6, rows, "--max-steps=100"), FOLDER / "model.parquet"
    out = {"output": FOLDER / "out.parquet", "overwrite": True}
    return {
        "collect": ([], ENV | out | {"steps": rows}),
        "online": ([], ENV | {"steps": rows}),
        "learn": ([log], {"output": model}),
        "inspect": ([log], {}),
        "evaluate": ([log], {"policy": "uniform"}),
        "improve": ([log], {}),
        "compact": ([log], out),
        "predict": ([model, log], out),
        "report": ([model, log], {"output": FOLDER / "report.html"}),
        "solve": ([], ENV),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 1_000_000, 100_000_000])
    sizes = parser.parse_args().rows
    table = {}
    for rows in sizes:
        for name, (arguments, options) in jobs(rows).items():
            table.setdefault(f"`{name}`", []).append(cell(both_ways(name, *arguments, **options)))
    header = ["Seconds, command / function", *(f"{rows:,} rows" for rows in sizes)]
    show(header, [[name, *cells] for name, cells in table.items()])


if __name__ == "__main__":
    main()

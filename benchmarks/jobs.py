"""One job, timed through the command line and through the Python API."""

import statistics
import time
from collections.abc import Mapping

import tdoffline as library
from benchmarks.harness import run, tdoffline

_FLAGS = {"columns": "column", "env_options": "env-option"}


def both_ways(name, *arguments, rounds=3, **options):
    """Median seconds of a whole process, and of a call in a process that has made one before."""
    command = tdoffline(name, *arguments, *_flags(options))

    def call():
        started = time.perf_counter()
        getattr(library, name)(*arguments, **options)
        return time.perf_counter() - started

    def median(once):
        # A long job is timed once. A short one may have had to compile or import.
        first = once()
        return first if first > 15 else statistics.median(once() for _ in range(rounds))

    return median(lambda: run(command).seconds), median(call)


def cell(seconds):
    return " / ".join(f"{part:.2f}" if part < 10 else f"{part:.0f}" for part in seconds)


def _flags(options):
    for option, given in options.items():
        flag = f"--{_FLAGS.get(option, option)}"
        if isinstance(given, Mapping):
            yield from (f"{flag}={key}={value}" for key, value in given.items())
        else:
            yield flag if given is True else f"{flag}={given}"

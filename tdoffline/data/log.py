"""A log: any number of tables, read as one stream of transitions. All commands read through it."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tdoffline.core.errors import DataError, UsageError, check_fraction
from tdoffline.core.progress import progress
from tdoffline.core.scene import Scene
from tdoffline.core.threads import ordered_map
from tdoffline.data import edges
from tdoffline.data.assumptions import assumptions
from tdoffline.data.columns import Chosen, known_names
from tdoffline.data.part import Part
from tdoffline.data.remarks import Remarks
from tdoffline.data.rows import Need, Rows
from tdoffline.data.screening import Doubt, doubt_about, new_labels
from tdoffline.data.sources import Data, open_tables
from tdoffline.data.spelling import lookalikes
from tdoffline.data.stream import WORKERS, Job, Stream
from tdoffline.data.trajectories import completed

__all__ = ["WORKERS", "Bins", "Log", "NoRows"]

R = TypeVar("R")
Bins = edges.Bins

DEFAULT_GAMMA = 0.99


class NoRows(DataError):
    """A log without a single transition."""


class Log:
    """`states` and `actions` give out the ids in every pass over the log.

    `rows_left_out` and `remarks` are those of the last pass. `doubts` are about a role's labels.
    """

    def __init__(self, data: Data, columns: Chosen | None = None, bins: Bins | None = None) -> None:
        chosen = columns or {}
        self._chosen = chosen
        parts = [Part.of(table, chosen) for table in open_tables(data, known_names(chosen))]
        self.bins = edges.find_edges(parts, bins) if bins else {}
        self.parts = [part.cut(self.bins, parts[0].roles) for part in parts]
        self.states = new_labels(self.parts, "state")
        self.actions = new_labels(self.parts, "action")
        self.rows_left_out = 0
        self.remarks = Remarks()
        self.doubts: dict[str, Doubt | None] = {}

    @property
    def name(self) -> str:
        others = len(self.parts) - 1
        return self.parts[0].table.name + (f" and {others} more" if others else "")

    @property
    def paths(self) -> list[Path]:
        return [part.table.path for part in self.parts if part.table.path]

    @property
    def columns(self) -> dict[str, list[str]]:
        """The columns of each role, as the first table names them."""
        return self.parts[0].roles

    @property
    def options(self) -> dict[str, list[str]]:
        """The command-line options that read the log in the same way."""
        named = {role: self.columns.get(role, ["-"]) for role in self._chosen}
        return {
            "column": [f"{role}={','.join(names)}" for role, names in named.items()],
            "bins": [f"{name}={','.join(map(str, at)) or 1}" for name, at in self.bins.items()],
        }

    def has(self, role: str) -> bool:
        """Whether every table has a column for `role`."""
        return all(part.has(role) for part in self.parts)

    @property
    def scene(self) -> Scene | None:
        scenes = {Scene.from_json(part.table.metadata.get("scene")) for part in self.parts}
        return scenes.pop() if len(scenes) == 1 else None

    def gamma(self, given: float | None) -> float:
        """`given`, else the one that the files record, else 0.99."""
        check_fraction("gamma", given)
        if given is not None:
            return float(given)
        recorded = {p.table.metadata.get("gamma"): p.table.name for p in self.parts}
        recorded.pop(None, None)
        if len(recorded) > 1:
            listed = ", ".join(f"{name} has {gamma}" for gamma, name in recorded.items())
            raise DataError(f"The files disagree on gamma: {listed}. Choose one with --gamma.")
        gamma = float(next(iter(recorded), DEFAULT_GAMMA))
        check_fraction(f"The gamma recorded in {self.name}", gamma)
        return gamma

    @property
    def notes(self) -> list[str]:
        """What reading has had to assume or leave out."""
        notes = [doubt.text for doubt in self.doubts.values() if doubt]
        notes += dict.fromkeys(note for part in self.parts for note in assumptions(part))
        texts = [*self.states.texts(), *self.actions.texts()]
        notes += (note for text in texts for note in lookalikes(text))
        return notes + self.remarks.notes(self.rows_left_out)

    def refuse_weights(self, purpose: str) -> None:
        """Weighted rows have lost their order and their episodes."""
        for part in self.parts:
            if part.has("weight"):
                raise UsageError(
                    f"{part.table.name} holds weighted rows, which have no order or episodes, "
                    f"and {purpose} needs those. Use the original log."
                )

    def map(self, function: Callable[[Rows], R], need: Need) -> Iterator[R]:
        """One pass: `function` of each block of rows, computed on threads and yielded in order.

        Rows come in episode order if `need` asks for episodes, or for something that has to be
        taken from an episode's next row. Otherwise they come as they are stored.
        """
        if need.episodes:
            self.refuse_weights("following an episode")
        for part in self.parts if need.actions else []:
            part.require("action", ", or learn state values with --algo td0")

        self._screen(need)

        def finish(job: Job) -> tuple[int, Remarks, list[R]]:
            read, remarks = job()
            rows = completed(read, remarks)
            return len(rows.state), remarks, [function(rows)] if len(rows.state) else []

        jobs = (job for stream in self._streams for job in stream.jobs(need))
        kept, all_remarks = 0, Remarks()
        with progress("Reading") as advance:
            for more, remarks, results in ordered_map(finish, jobs, WORKERS):
                kept += more
                all_remarks.absorb(remarks)
                advance(more)
                yield from results
        self.remarks, self.rows_left_out = all_remarks, all_remarks.left_out
        if not kept:
            lacking = "whole transitions" if self.rows_left_out else "rows"
            why = self.remarks.notes(self.rows_left_out)
            raise NoRows(" ".join([f"{self.name} has no {lacking}.", *why]))

    def _screen(self, need: Need) -> None:
        for role in ["state", *["action"] * need.actions]:
            if role not in self.doubts:
                self.doubts[role] = doubt_about(self.parts, role)
            if (doubt := self.doubts[role]) and doubt.refuses and not need.flaws:
                raise DataError(doubt.text)

    @cached_property
    def _streams(self) -> list[Stream]:
        """Episodes span only tables of one shape."""

        def shape(number: int) -> object:
            part = self.parts[number]
            return part.clock, *map(part.has, ("episode", "next_state", "weight"))

        groups = itertools.groupby(range(len(self.parts)), shape)
        return [
            Stream({number: self.parts[number] for number in numbers}, self.states, self.actions)
            for _, numbers in groups
        ]

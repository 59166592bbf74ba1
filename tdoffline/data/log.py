"""A log: any number of tables, read as one stream of transitions. Every command reads through it."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError, UsageError, check_fraction
from tdoffline.core.progress import progress
from tdoffline.core.scene import Scene
from tdoffline.core.threads import ordered_map
from tdoffline.data import edges
from tdoffline.data.columns import Chosen, known_names
from tdoffline.data.episodes import completed, linked, rows_chain, with_lookahead
from tdoffline.data.labels import labels_for
from tdoffline.data.ordering import Order
from tdoffline.data.part import Part
from tdoffline.data.rows import Need, Rows
from tdoffline.data.sources import Data, open_tables
from tdoffline.data.table import Batch, Table

R = TypeVar("R")
Bins = edges.Bins

DEFAULT_GAMMA = 0.99
# Polars decodes on every core. A few threads keep up with it, and each may hold a table of counts.
WORKERS = 4


class Log:
    """`states` and `actions` give out the ids in every pass over the log."""

    def __init__(self, data: Data, columns: Chosen | None = None, bins: Bins | None = None) -> None:
        chosen = columns or {}
        self._chosen = chosen
        parts = [Part.of(table, chosen) for table in open_tables(data, known_names(chosen))]
        self.bins = edges.find_edges(parts, bins) if bins else {}
        self.parts = [part.cut(self.bins, parts[0].roles) for part in parts]
        self.states = labels_for("state", self._label_types("state"))
        self.actions = labels_for("action", self._label_types("action"))
        self.rows_left_out = 0
        self._sorted: dict[tuple[int, Need], Table] = {}

    def _label_types(self, role: str) -> list[pl.DataType]:
        return [t for part in self.parts for t in part.label_types(role, f"next_{role}")]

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
        notes = []
        if not self.has("next_state"):
            notes.append(
                "The log has no next_state, so it was taken from each episode's next row. "
                "An episode's last row is terminal unless a flag says otherwise."
            )
        if self.rows_left_out:
            notes.append(
                f"{self.rows_left_out:,} rows were cut off before their next state was logged, "
                "so they are not transitions and were left out."
            )
        return notes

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

        def finish(job: Callable[[], Rows]) -> tuple[int, int, list[R]]:
            read = job()
            rows = completed(read)
            return len(read.state), len(rows.state), [function(rows)] if len(rows.state) else []

        read = kept = 0
        with progress("Reading") as advance:
            for more, whole, results in ordered_map(finish, self._jobs(need), WORKERS):
                read, kept = read + more, kept + whole
                advance(more)
                yield from results
        self.rows_left_out = read - kept
        if not kept:
            raise DataError(f"{self.name} has no {'whole transitions' if read else 'rows'}.")

    def _jobs(self, need: Need) -> Iterator[Callable[[], Rows]]:
        for order in self._orders:
            first = order.parts[0]
            unlinked = first.has("next_state") and not need.episodes
            if first.has("weight") or (unlinked and not (need.next_actions and self._lacking)):
                for part in order.parts:
                    for batch in part.batches(*part.roles_for(need)):
                        yield functools.partial(part.rows, batch, need, self.states, self.actions)
            else:
                yield from self._linking_jobs(order, need)

    @cached_property
    def _orders(self) -> list[Order]:
        """Episodes span only tables of one shape."""
        alike: dict[object, list[Part]] = {}
        for part in self.parts:
            shape = part.clock, *map(part.has, ("episode", "next_state", "weight"))
            alike.setdefault(shape, []).append(part)
        return [Order(parts) for parts in alike.values()]

    @cached_property
    def _lacking(self) -> bool:
        """Whether next actions may have to be taken from the next row."""
        return not all(part.is_ours for part in self.parts)

    def _linking_jobs(self, order: Order, need: Need) -> Iterator[Callable[[], Rows]]:
        def link(rows: Rows, settled: int, chained: bool) -> Rows:
            return linked(rows, order, chained).take(slice(settled))

        chained = None
        for rows, settled in with_lookahead(self._in_order(order, need)):
            if chained is None:
                known = order.has_episodes or not order.parts[0].has("next_state")
                chained = known or rows_chain(rows)
            if need.episodes and not chained:
                raise DataError(
                    f"{self.name} has no episode column, and its rows do not follow on from each "
                    "other, so its episodes are unknown. Name one with --column episode=NAME, or "
                    "use a one-step method such as q-learning or td0."
                )
            yield functools.partial(link, rows, settled, chained)

    def _in_order(self, order: Order, need: Need) -> Iterator[Rows]:
        need = dataclasses.replace(need, episodes=True)

        def keyed(job: tuple[int, Part, Batch]) -> Rows:
            number, part, batch = job
            episode, step = order.keys(part, batch)
            rows = part.rows(batch, need, self.states, self.actions)
            return rows._replace(
                episode=episode, step=step, part=np.full(len(step), number, np.int32)
            )

        parts = enumerate(order.parts)
        jobs = ((n, p, batch) for n, p in parts for batch in p.batches(*p.roles_for(need)))
        blocks = ordered_map(keyed, jobs, WORKERS)
        if order.holds:
            yield from blocks
            return
        key = id(order), need
        if key not in self._sorted:
            self._sorted[key] = order.sorted(blocks)
        table = self._sorted[key]
        for batch in table.batches(list(table.schema)):
            yield Rows(**{column.name: column.to_numpy() for column in batch.frame})

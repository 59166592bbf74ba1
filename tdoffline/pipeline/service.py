"""What a server knows: the model in force, and whether the last attempt to replace it failed."""

import datetime
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdoffline.core.model import Model
from tdoffline.data.metadata import to_json
from tdoffline.pipeline.lookup import Lookup


@dataclass(frozen=True)
class Served:
    """All that a request needs of a model. A request takes one of these, so it never mixes two."""

    id: str
    lookup: Lookup
    description: dict[str, Any]

    @classmethod
    def of(cls, model: Model) -> "Served":
        lookup = Lookup(model)
        # Builds the tables for single states now, and not during some request.
        lookup.answer(0, None)
        lookup.states.index.of_text("\0")
        whole = hash(
            (model.table.hash_rows().to_numpy().sum().item(), *map(tuple, model.bins.values()))
        )
        name = f"{whole % 2**64:016x}"
        facts = {
            "model": name,
            "loaded_at": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "algo": model.algo,
            "gamma": model.gamma,
            "rows": getattr(model, "rows", model.details.get("rows")),
            "states": len(lookup.states.labels),
            "state_parts": lookup.states.parts,
            "bins": model.bins,
            "has_actions": model.has_actions,
            "stochastic": lookup.is_stochastic,
            "notes": model.notes,
        }
        return cls(name, lookup, json.loads(to_json(facts)))


@dataclass
class Service:
    """One thread swaps models while another answers. Assigning `served` is atomic."""

    luck: np.random.Generator | None
    served: Served | None = None
    problem: str | None = None
    swaps: int = 0
    failures: int = 0
    answered: int = 0
    unknown: int = 0

    def swap(self, model: Model) -> None:
        self.served = Served.of(model)
        self.problem = None
        self.swaps += 1

    def fail(self, problem: str) -> None:
        self.problem = problem
        self.failures += 1

    def answer(self, served: Served, states: list[Any]) -> list[dict[str, Any]]:
        """An answer for each state. A malformed state is refused before any draw is used."""
        lookup, luck = served.lookup, self.luck
        positions = list(map(lookup.states.find, states))
        self.answered += len(positions)
        self.unknown += positions.count(-1)
        answers = []
        for at in positions:
            action, chance, value = lookup.answer(at, luck.random() if luck else None)
            answers.append(
                {"action": action, "probability": chance, "value": value, "known": at >= 0}
            )
        return answers

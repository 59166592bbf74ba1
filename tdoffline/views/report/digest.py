"""What a model's table says about each state, and about the policy that made the log.

That behavior policy is known only by the visits: it takes each action as often as it was logged.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.data.metadata import to_json
from tdoffline.data.models import describe
from tdoffline.evaluation.methods import DEPARTS
from tdoffline.learning.coverage import RARE
from tdoffline.views.charts import has_visits


@dataclass(frozen=True)
class Digest:
    model: Model

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The model's footer, in one form whether the model is fresh or was read from a file."""
        return dict(json.loads(to_json(describe(self.model))))

    @property
    def scene(self) -> Scene:
        return self.model.scene or Scene("")

    @cached_property
    def fitted(self) -> bool:
        return has_visits(self.model)

    @property
    def comparable(self) -> bool:
        """Whether there is a policy, and a behavior policy to hold it against."""
        return self.fitted and self.model.has_actions

    @cached_property
    def states(self) -> pl.DataFrame:
        """`by_state`, with the `probability` and the rows (`support`) of the likeliest action.

        `change` is the least share of a state's logged decisions that the policy would change:
        the total variation distance. `choices` counts the actions that were logged.
        """
        states = self.model.by_state()
        if not self.model.has_actions:
            return states
        chance, visits = pl.col("probability"), pl.col("visits")
        gained = (chance - visits / visits.sum()).clip(lower_bound=0).sum()
        more = self.model.table.group_by("state", maintain_order=True).agg(
            probability=chance.max(),
            support=visits.get(chance.arg_max()),
            change=pl.when(visits.sum() > 0, gained >= DEPARTS).then(gained).otherwise(0.0),
            choices=(visits > 0).sum(),
        )
        return states.hstack(more.drop("state"))

    @property
    def departing(self) -> int:
        """The number of states in which the policy is not the behavior policy."""
        return int((self.states["change"] > 0).sum())

    @property
    def changed_share(self) -> float:
        """The least share of all logged decisions that the policy would change."""
        change, visits = pl.col("change"), pl.col("visits")
        return float(self.states.select((change * visits).sum() / visits.sum()).item())

    @property
    def thin(self) -> int:
        """The number of states whose action, or else whose value, rests on a few rows."""
        return int((self.states["support" if self.model.has_actions else "visits"] < RARE).sum())

    def departures(self, most: int) -> pl.DataFrame:
        """The states with the most decisions `changed`, and the action that gains most in each."""
        top = (
            self.states.filter(pl.col("change") > 0)
            .select("state", changed=pl.col("change") * pl.col("visits"))
            .sort("changed", descending=True, maintain_order=True)
            .head(most)
        )
        share = pl.col("visits") / pl.col("visits").sum()
        rises = (pl.col("probability") - share).arg_max()
        pairs = self.model.table.join(top, on="state", maintain_order="right_left")
        return pairs.group_by("state", maintain_order=True).agg(
            action=pl.col("action").get(rises),
            probability=pl.col("probability").get(rises),
            logged=share.get(rises),
            support=pl.col("visits").get(rises),
            usual=pl.col("action").get(share.arg_max()),
            changed=pl.col("changed").first().round().cast(pl.Int64),
        )

"""Rows of ids as the table of transitions, with the environment's own labels."""

from collections.abc import Iterable, Iterator

import polars as pl

from tdoffline.acting.sampling import Rows
from tdoffline.data.datasets import write_dataset
from tdoffline.data.metadata import TRANSITIONS, footer
from tdoffline.data.output import Output
from tdoffline.envs.environment import Environment, numbered


def write_log(env: Environment, stretches: Iterable[Rows], output: Output, command: str) -> None:
    """`command` makes the log again."""
    facts = footer(TRANSITIONS, command=command, gamma=env.gamma, scene=env.scene)
    write_dataset(labelled(env, stretches), output, facts)


def labelled(env: Environment, stretches: Iterable[Rows]) -> Iterator[pl.DataFrame]:
    """A frame for each stretch. Columns whose labels are the ids are not copied."""
    lookups = [
        pl.lit(labels).gather(pl.col(column)).alias(column)
        for role, labels in (("state", env.states), ("action", env.actions))
        if not labels.equals(numbered(len(labels)), check_dtypes=True)
        for column in (role, f"next_{role}")
    ]
    next_action = pl.when(~pl.col("terminated")).then("next_action")
    for rows in stretches:
        yield pl.DataFrame(rows._asdict()).with_columns(next_action).with_columns(lookups)

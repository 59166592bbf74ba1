"""Logs whose episodes are known, and a plain view of what the reading layer makes of a log."""

import random
from collections import Counter

import numpy as np
import polars as pl

from tdoffline.data.log import Log
from tdoffline.data.rows import TERMINATED, Need


def random_episodes(seed, count=12):
    """Episodes as lists of rows. One in three is cut off by a time limit."""
    draw = random.Random(seed)
    episodes = []
    for number in range(count):
        length, cut = draw.randint(1, 6), draw.random() < 1 / 3
        states = [draw.randrange(5) for _ in range(length + 1)]
        episodes.append(
            [
                {
                    "episode": number,
                    "step": step,
                    "state": states[step],
                    "action": draw.randrange(3),
                    "reward": float(draw.randint(1, 9)),
                    "next_state": states[step + 1],
                    "terminated": step == length - 1 and not cut,
                    "truncated": step == length - 1 and cut,
                }
                for step in range(length)
            ]
        )
    return episodes


def frame_of(episodes):
    return pl.DataFrame([row for episode in episodes for row in episode])


def linked_by_hand(episodes):
    """Each episode as its (state, action, reward, next state, next action). None is nothing."""
    return Counter(
        tuple(
            (
                row["state"],
                row["action"],
                row["reward"],
                None if row["terminated"] else row["next_state"],
                following and following["action"],
            )
            for row, following in zip(episode, [*episode[1:], None], strict=True)
        )
        for episode in episodes
        if episode
    )


def linked(data, **options):
    """The same, from the reading layer."""
    log = Log(data, **options)
    episodes, steps = Counter(), []
    for rows in list(log.map(lambda rows: rows, Need(next_actions=True, episodes=True))):
        goes_on = rows.end & TERMINATED == 0
        columns = (
            _labels(log.states, rows.state),
            _labels(log.actions, rows.action),
            rows.reward.tolist(),
            _labels(log.states, np.where(goes_on, rows.next_state, -1)),
            _labels(log.actions, rows.next_action),
        )
        for last, *step in zip(rows.last, *columns, strict=True):
            steps.append(tuple(step))
            if last:
                episodes[tuple(steps)] += 1
                steps = []
    assert not steps
    return episodes


def _labels(labels, ids):
    found = iter(labels.decode(ids[ids >= 0]).to_list())
    return [next(found) if at >= 0 else None for at in ids]


def cut_up(frame, seed, pieces=4):
    cuts = sorted(random.Random(seed).choices(range(len(frame) + 1), k=pieces - 1))
    return [frame[low:high] for low, high in zip([0, *cuts], [*cuts, len(frame)], strict=True)]


def values(model):
    """A model as a dictionary from its labels to its values."""
    if "action" in model.table:
        return {(s, a): q for s, a, q in model.table.select("state", "action", "q").rows()}
    return dict(model.table.select("state", "value").rows())

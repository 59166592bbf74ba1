"""Small MDPs whose exact values are known, with the policies that make their logs.

Nothing here uses tdoffline, so it is an independent judge.
"""

import dataclasses
from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Problem:
    """`moves[s, a, t]` is the chance of entering t, which pays `reward[t]` and may end the episode.

    Episodes are cut off after `limit` steps. Without any end, a log is one trajectory.
    """

    moves: np.ndarray
    reward: np.ndarray
    ends: np.ndarray
    start: np.ndarray
    gamma: float
    behavior: np.ndarray | None = None
    limit: int = 10**9

    def value(self, policy: np.ndarray) -> float:
        chain = np.einsum("sa,sat->st", policy, self.moves)
        # A hair of discount makes an endless loop without reward worth 0.
        ahead = min(self.gamma, 1 - 1e-12) * chain * ~self.ends
        return float(self.start @ np.linalg.solve(np.eye(len(chain)) - ahead, chain @ self.reward))

    @cached_property
    def optimal(self) -> np.ndarray:
        value = np.zeros(len(self.reward))
        for _ in range(400):
            q = self.moves @ (self.reward + self.gamma * value * ~self.ends)
            value = q.max(axis=1)
        return np.eye(q.shape[1])[q.argmax(axis=1)]

    def greedy(self, epsilon: float) -> np.ndarray:
        return (1 - epsilon) * self.optimal + epsilon / self.optimal.shape[1]

    def policy_of(self, table: pl.DataFrame) -> np.ndarray:
        """A model's policy. The behavior policy goes on in the states that it does not name."""
        policy = self.behavior.copy()
        state, action = table["state"].to_numpy(), table["action"].to_numpy()
        policy[state] = 0.0
        policy[state, action] = table["probability"].to_numpy()
        return policy

    def log(self, size: int, seed: object) -> pl.DataFrame:
        """`size` episodes, or steps of the one trajectory."""
        episodes, limit = (size, self.limit) if self.ends.any() else (1, size)
        starts, choices = self._thresholds
        states, ends = len(self.ends), self.ends.tolist()
        draws, rows = _uniforms(seed), []
        for episode in range(episodes):
            state = bisect(starts, next(draws))
            for _ in range(limit):
                thresholds, outcomes = choices[state]
                action, following = divmod(outcomes[bisect(thresholds, next(draws))], states)
                rows += episode, state, action, following
                state = following
                if ends[state]:
                    break
        episode, state, action, following = np.array(rows).reshape(-1, 4).T.copy()
        return pl.DataFrame(
            {
                "episode": episode,
                "state": state,
                "action": action,
                "reward": self.reward[following],
                "next_state": following,
                "terminated": self.ends[following],
                "action_prob": self.behavior[state, action],
            }
        )

    @cached_property
    def _thresholds(self) -> tuple[list[float], list[tuple[list[float], list[int]]]]:
        def cumulative(chances: np.ndarray) -> list[float]:
            return (chances.cumsum() / chances.cumsum()[-1]).tolist()

        joint = (self.behavior[:, :, None] * self.moves).reshape(len(self.ends), -1)
        choices = [(cumulative(row[row > 0]), np.flatnonzero(row).tolist()) for row in joint]
        return cumulative(self.start), choices


def _uniforms(seed: object):
    random = np.random.default_rng(seed)
    while True:
        yield from random.random(4096).tolist()


def policy_table(policy: np.ndarray) -> pl.DataFrame:
    state, action = np.nonzero(policy)
    return pl.DataFrame({"state": state, "action": action, "probability": policy[state, action]})


def wet_chicken() -> Problem:
    """A canoe earns its distance downstream, and starts again if it goes over the fall."""
    moves, behavior = np.zeros((25, 5, 25)), np.full((25, 5), 0.02)
    strokes = [(0, 0), (-1, 0), (-2, 0), (0, -1), (0, 1)]
    for x, y in product(range(5), repeat=2):
        behavior[5 * x + y, 2 if x > 2 else 4 if y < 2 else 3 if y > 2 else x] += 0.9
        for (action, (dx, dy)), new_x in product(enumerate(strokes), range(-6, 10)):
            center, reach = x + dx + 0.6 * y, 3.5 - 0.6 * y
            width = min(new_x + 0.5, center + reach) - max(new_x - 0.5, center - reach)
            following = 0 if new_x >= 5 else 5 * max(new_x, 0) + min(max(y + dy, 0), 4)
            moves[5 * x + y, action, following] += max(width, 0) / (2 * reach)
    return Problem(moves, np.arange(25.0) // 5, np.zeros(25, bool), np.eye(25)[0], 0.95, behavior)


def random_mdp(seed: object) -> Problem:
    """Two goals, of which the behavior policy knows only one."""
    random, moves = np.random.default_rng(seed), np.zeros((50, 4, 50))
    for state, action in product(range(50), range(4)):
        moves[state, action, random.choice(50, 4, replace=False)] = random.dirichlet(np.ones(4))
    one, two = np.arange(50) == 49, np.arange(50) >= 48
    behavior = Problem(moves, one * 1.0, one, np.eye(50)[0], 0.95).greedy(0.3)
    return Problem(moves, two * 1.0, two, np.eye(50)[0], 0.95, behavior, limit=50)


def frozen_lake(epsilon: float) -> Problem:
    """The slippery 4 x 4 lake, logged by the epsilon-greedy optimal policy."""
    cells, moves = np.array(list("SFFFFHFHFFFHHFFG")), np.zeros((16, 4, 16))
    for state, action, slip in product(range(16), range(4), (-1, 0, 1)):
        step = [(0, -1), (1, 0), (0, 1), (-1, 0)][(action + slip) % 4]
        row, column = np.clip(np.add(divmod(state, 4), step), 0, 3)
        moves[state, action, 4 * row + column] += 1 / 3
    lake = Problem(moves, (cells == "G") * 1.0, np.isin(cells, ["H", "G"]), np.eye(16)[0], 0.95)
    return dataclasses.replace(lake, behavior=lake.greedy(epsilon), limit=100)


def icu_sepsis(dynamics: Path) -> Problem:
    """From the `dynamics.npz` of the icu-sepsis package. Survival pays 1."""
    arrays, states = np.load(dynamics), np.arange(716)
    ends, behavior = states >= 713, arrays["expert_policy"]
    behavior[ends] = 1 / 25
    return Problem(arrays["tx_mat"], (states == 714) * 1.0, ends, arrays["d_0"], 1.0, behavior)

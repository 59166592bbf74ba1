"""The methods as the books write them, in plain Python, on lists of episodes."""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

import polars as pl


class Row(NamedTuple):
    episode: int
    step: int
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int | None
    terminated: bool
    truncated: bool


def random_episodes(seed, count=30, states=4, actions=3, longest=12, ending=0.15):
    """Episodes of a random MDP. With the defaults they nearly always cover every pair."""
    rng = random.Random(seed)
    successors = defaultdict(lambda: [rng.randrange(states) for _ in range(3)])
    mean = defaultdict(lambda: rng.uniform(-1, 1))
    episodes = []
    for number in range(count):
        s, a, rows = rng.randrange(states), rng.randrange(actions), []
        while not rows or not (rows[-1].terminated or rows[-1].truncated):
            s2, ended = rng.choice(successors[s, a]), rng.random() < ending
            a2 = None if ended else rng.randrange(actions)
            cut = not ended and len(rows) == longest - 1
            reward = mean[s, a] + rng.gauss(0, 0.3)
            rows.append(Row(number, len(rows), s, a, reward, s2, a2, ended, cut))
            s, a = s2, a2
        episodes.append(rows)
    return episodes


def frame(episodes):
    rows = [row for episode in episodes for row in episode]
    return pl.DataFrame(rows, Row._fields, orient="row", schema_overrides={"next_action": pl.Int64})


def values(model):
    """A model's values by (state, action), where state values have the action 0."""
    table = model.to_polars()
    if "q" in table.columns:
        return {(s, a): q for s, a, q in table.select("state", "action", "q").rows()}
    return {(s, 0): v for s, v in table.select("state", "value").rows()}


def without_actions(episodes):
    return [[row._replace(action=0, next_action=0) for row in rows] for rows in episodes]


class Textbook:
    """`target` is sarsa, expected (of the logged policy) or max."""

    def __init__(self, episodes, target, gamma, init=0.0):
        self.episodes, self.target, self.gamma = episodes, target, gamma
        self.logged = Counter((row.state, row.action) for rows in episodes for row in rows)
        self.q = dict.fromkeys(self.logged, init)
        self.visits = Counter()

    def next_value(self, row):
        if row.terminated:
            return 0.0
        if self.target == "sarsa":
            return self.q[row.next_state, row.next_action]
        here = [pair for pair in self.q if pair[0] == row.next_state]
        if self.target == "max":
            return max(self.q[pair] for pair in here)
        return sum(self.logged[p] * self.q[p] for p in here) / sum(self.logged[p] for p in here)

    def is_greedy(self, row):
        return row.terminated or self.q[row.next_state, row.next_action] == self.next_value(row)

    def n_step_return(self, rows, t, n):
        window = rows[t : t + n]
        rewards = sum(self.gamma**k * row.reward for k, row in enumerate(window))
        return rewards + self.gamma ** len(window) * self.next_value(window[-1])

    def lambda_return(self, rows, t, lam):
        """The weighted mean of the n-step returns, as far as Watkins's cut allows."""
        total, weight = 0.0, 1.0
        for n in range(1, len(rows) - t + 1):
            row = rows[t + n - 1]
            if row is rows[-1] or (self.target == "max" and not self.is_greedy(row)):
                break
            total += weight * (1 - lam) * self.n_step_return(rows, t, n)
            weight *= lam
        return total + weight * self.n_step_return(rows, t, n)

    def step_size(self, pair, alpha):
        self.visits[pair] += 1
        return alpha(self.visits[pair])

    def replay_n_step(self, n, alpha):
        for rows in self.episodes:
            # Once an episode has ended, all that still waits bootstraps from the same value.
            for t, row in enumerate(rows):
                if t <= max(0, len(rows) - n):
                    closing = [self.n_step_return(rows, u, n) for u in range(t, len(rows))]
                pair = row.state, row.action
                self.q[pair] += self.step_size(pair, alpha) * (closing.pop(0) - self.q[pair])
        return self.q

    def replay_traces(self, lam, alpha):
        for rows in self.episodes:
            trace, size = defaultdict(float), {}
            for row in rows:
                pair = row.state, row.action
                error = row.reward + self.gamma * self.next_value(row) - self.q[pair]
                keeps = self.target != "max" or self.is_greedy(row)
                trace[pair] += 1
                size[pair] = self.step_size(pair, alpha)
                for other in trace:
                    self.q[other] += size[other] * error * trace[other]
                    trace[other] *= self.gamma * lam * keeps
        return self.q

    def mean_returns(self, return_of):
        returns = defaultdict(list)
        for rows in self.episodes:
            for t, row in enumerate(rows):
                returns[row.state, row.action].append(return_of(rows, t))
        return {pair: sum(each) / len(each) for pair, each in returns.items()}

"""MDPs for the solver tests, built without the package's environments."""

import numpy as np

from tdoffline.core.mdp import MDP


def listed(states):
    """`states[s][a]` lists outcomes as (weight, reward, next state or None for an end)."""
    pairs = [pair for state in states for pair in state]
    rows = [(w / sum(o[0] for o in pair), r, s) for pair in pairs for w, r, s in pair]
    return MDP(
        np.cumsum([0, *map(len, states)]),
        np.array([a for state in states for a in range(len(state))], np.int32),
        np.cumsum([0, *map(len, pairs)]),
        np.array([p for p, _, _ in rows], float),
        np.array([r for _, r, _ in rows], float),
        np.array([s or 0 for _, _, s in rows], np.int32),
        np.array([s is None for _, _, s in rows], bool),
    )


def regular(next_state, probability, reward, terminated=False):
    """From arrays that broadcast to (states, actions, outcomes)."""
    states, actions, outcomes = shape = next_state.shape

    def flat(values, kind):
        return np.broadcast_to(values, shape).astype(kind).ravel()

    return MDP(
        np.arange(states + 1) * actions,
        np.tile(np.arange(actions, dtype=np.int32), states),
        np.arange(states * actions + 1) * outcomes,
        flat(probability, float),
        flat(reward, float),
        flat(next_state, np.int32),
        flat(terminated, bool),
    )


def scattered(states, actions, outcomes=3, ending=0.0, mean=0.0):
    """Random successors, so it mixes fast."""
    rng, shape = np.random.default_rng(0), (states, actions, outcomes)
    probability = rng.dirichlet(np.ones(outcomes), shape[:2])
    reward = rng.uniform(mean - 1, mean + 1, shape)
    return regular(
        rng.integers(states, size=shape), probability, reward, rng.random(shape) < ending
    )


def corridor(states, slip=0.0, step=0.0, left=0.0, right=1.0):
    """Go left or right, and the other way with chance `slip`. Leaving by either side ends."""
    moves = np.array([[-1, 1], [1, -1]])[:, : 2 if slip else 1]
    to = np.arange(states)[:, None, None] + moves
    reward = np.select([to < 0, to == states], [left, right], step)
    chance = [1 - slip, slip] if slip else 1
    return regular(to.clip(0, states - 1), chance, reward, (to < 0) | (to == states))


def grid(side, slip=0.0, step=-1.0, goal=0.0, holes=(), ends=True):
    """Left, down, right, up, as on a frozen lake. The last cell is the goal."""
    turn = (np.arange(4)[:, None] + ([0, 1, 3] if slip else [0])) % 4
    row, column = np.divmod(np.arange(side * side)[:, None, None], side)
    row = (row + np.array([0, 1, 0, -1])[turn]).clip(0, side - 1)
    to = row * side + (column + np.array([-1, 0, 1, 0])[turn]).clip(0, side - 1)
    chance = [1 - slip, slip / 2, slip / 2] if slip else 1
    won = to == side * side - 1
    return regular(to, chance, np.where(won, goal, step), (won & ends) | np.isin(to, holes))


def shuffled(mdp):
    """A regular MDP with its states renumbered, and the new number of each."""
    new = np.random.default_rng(1).permutation(mdp.states)
    shape = mdp.states, mdp.pairs // mdp.states, -1
    columns = new[mdp.next_state], mdp.probability, mdp.reward, mdp.terminated
    return regular(*(column.reshape(shape)[np.argsort(new)] for column in columns)), new


def layered(layers, width, back=False):
    """Random moves to the next layer, or with `back` to either neighboring layer."""
    rng, shape = np.random.default_rng(0), (layers * width, 2, 4)
    layer = np.arange(layers * width)[:, None, None] // width + ([1, 1, -1, -1] if back else 1)
    to = layer.clip(0, layers - 1) * width + rng.integers(width, size=shape)
    return regular(to, 0.25, rng.normal(size=shape), layer == layers)


def from_rows(state, action, weight, reward, next_state, terminated):
    """From one row per outcome, sorted by state and action."""
    first = np.flatnonzero(np.diff(state, prepend=-1) | np.diff(action, prepend=-1))
    first_outcome = np.append(first, len(state))
    total = np.repeat(np.add.reduceat(weight, first), np.diff(first_outcome))
    first_pair = np.searchsorted(state[first], np.arange(state[-1] + 2))
    action, next_state = action[first].astype(np.int32), next_state.astype(np.int32)
    return MDP(first_pair, action, first_outcome, weight / total, reward, next_state, terminated)


def counted(mdp, visits, seed):
    """The model of a log that takes each pair from 1 to `visits` times."""
    rng = np.random.default_rng(seed)
    chances = np.split(mdp.probability, mdp.first_outcome[1:-1])
    count = np.concatenate([rng.multinomial(rng.integers(visits) + 1, p) for p in chances])
    state, action = mdp.state[mdp.pair], mdp.action[mdp.pair]
    columns = state, action, count, mdp.reward, mdp.next_state, mdp.terminated
    return from_rows(*(column[count > 0] for column in columns))

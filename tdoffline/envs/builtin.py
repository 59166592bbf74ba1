"""The built-in environments. A builder's keyword arguments are its options.

Zhao is *Mathematical Foundations of Reinforcement Learning* (2025). Examples are numbered as in
Sutton and Barto, *Reinforcement Learning: An Introduction* (2018).
"""

import numpy as np

from tdoffline.core.errors import UsageError, check_at_least
from tdoffline.core.mdp import MDP
from tdoffline.core.scene import Scene
from tdoffline.envs.environment import Environment, Outcomes, evenly, numbered
from tdoffline.envs.grids import Grid, GridRules

_ZHAO = ("S....", ".##..", "..#..", ".#T#.", ".#...")
_SHORTEST_PATH = GridRules(r_target=-1.0, r_boundary=-1.0, r_other=-1.0, stay=False)


def gridworld(
    r_target: float = 1.0, r_forbidden: float = -1.0, r_boundary: float = -1.0, r_other: float = 0.0
) -> Environment:
    """Zhao's 5 x 5 grid, in which the target does not end the episode (figure 7.4)."""
    rules = GridRules(r_target, r_forbidden, r_boundary, r_other)
    return Grid(_ZHAO, rules).environment("gridworld", gamma=0.9)


def gridworld_episodic(
    r_target: float = 0.0,
    r_forbidden: float = -10.0,
    r_boundary: float = -10.0,
    r_other: float = -1.0,
) -> Environment:
    """The same grid as a search for the shortest safe path (figures 7.2 and 7.3)."""
    rules = GridRules(r_target, r_forbidden, r_boundary, r_other, episodic=True)
    return Grid(_ZHAO, rules).environment("gridworld-episodic", gamma=0.9)


def cliff() -> Environment:
    """Cliff walking (example 6.6)."""
    cells = (*["." * 12] * 3, "S" + "C" * 10 + "G")
    return Grid(cells, _SHORTEST_PATH).environment("cliff", gamma=1.0)


def windy() -> Environment:
    """The windy grid (example 6.5)."""
    cells = (*["." * 10] * 3, "S......G..", *["." * 10] * 3)
    grid = Grid(cells, _SHORTEST_PATH, wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0))
    return grid.environment("windy", gamma=1.0)


def random_walk(states: int = 5, r_left: float = 0.0, r_right: float = 1.0) -> Environment:
    """A corridor between two ends. The uniform policy makes it a random walk (example 6.2)."""
    check_at_least("states", states, 1)
    corridor = "H" + "." * (states // 2) + "S" + "." * ((states - 1) // 2) + "G"
    grid = Grid((corridor,), GridRules(r_target=r_right, r_hole=r_left), moves=("left", "right"))
    return grid.environment("random-walk", gamma=1.0)


def max_bias(actions: int = 10, mean: float = -0.1, spread: float = 1.0) -> Environment:
    """From A, right ends at once, and left leads to B and its noisy, losing bets (example 6.7)."""
    check_at_least("actions", actions, 1)
    a, b, end = range(3)
    rows = [(a, 0, 1.0, 0.0, b, False), (a, 1, 1.0, 0.0, end, True)]
    rows += [(b, 2 + bet, 1.0, mean, end, True) for bet in range(actions)]
    names = ("left", "right", *(f"bet {bet + 1}" for bet in range(actions)))
    return Environment(
        mdp=Outcomes.of(rows).to_mdp(3),
        start=np.array([1.0, 0.0, 0.0]),
        states=numbered(3),
        actions=numbered(len(names)),
        scene=Scene("max-bias", names, ("A", "B", "end")),
        gamma=1.0,
        reward_spread=np.array([0.0, 0.0, *[spread] * actions]),
    )


def random(states: int = 50, actions: int = 4, successors: int = 3, seed: int = 0) -> Environment:
    """A continuing task. Each pair has distinct successors with flat Dirichlet probabilities."""
    for name, count in {"states": states, "actions": actions, "successors": successors}.items():
        check_at_least(name, count, 1)
    check_at_least("seed", seed, 0)
    pairs, successors = states * actions, min(successors, states)
    if pairs * successors >= 2**31:
        raise UsageError("states x actions x successors must be below 2,147,483,648.")
    rng = np.random.default_rng(seed)
    # Sorted draws, spread apart by one each, are distinct. Rotating them favors no state.
    reached = np.sort(rng.integers(0, states - successors + 1, (pairs, successors), np.int32))
    reached += np.arange(successors, dtype=np.int32) - rng.integers(0, states, (pairs, 1), np.int32)
    mdp = MDP(
        first_pair=np.arange(states + 1) * actions,
        action=np.tile(np.arange(actions, dtype=np.int32), states),
        first_outcome=np.arange(pairs + 1) * successors,
        probability=rng.dirichlet(np.ones(successors), pairs).ravel(),
        reward=rng.standard_normal(pairs * successors).round(2) + 0.0,
        next_state=reached.ravel() % np.int32(states),
        terminated=np.zeros(pairs * successors, bool),
    )
    return Environment(
        mdp=mdp,
        start=evenly(mdp.acted_from),
        states=numbered(states),
        actions=numbered(actions),
        scene=Scene("random"),
    )

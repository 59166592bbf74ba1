"""The values of a given policy, and where it spends its time."""

import numpy as np

from tdoffline.core.arrays import Flags, Floats
from tdoffline.core.mdp import MDP
from tdoffline.dp.backup import Table, action_values, tabulate
from tdoffline.dp.chain import Chain, moves_matrix, of_policy, transposed, within
from tdoffline.dp.cycles import is_zero, recurrent_classes, refuse_gain, require_some_value
from tdoffline.dp.graph import graph_of, reaching
from tdoffline.dp.linear import System
from tdoffline.dp.solution import Solution

_VISITS_TOLERANCE = 1e-6  # Inflow and outflow cancel, so rounding grows with the episode length.


def evaluate(mdp: MDP, policy: Floats, gamma: float) -> Solution:
    """The values of a stochastic policy, with a q for every pair, whether it is taken or not.

    In each state the policy must sum to 1, or to 0, which ends the episode there.
    """
    policy = np.asarray(policy, np.float64)
    solution = evaluate_from(tabulate(mdp, gamma), policy, np.zeros(mdp.states))
    solution.value[~mdp.acted_from] = np.nan
    require_some_value(solution.value[mdp.acted_from])
    return solution


def evaluate_from(table: Table, policy: Floats, guess: Floats) -> Solution:
    """The work of `evaluate`, which a good guess shortens."""
    chain = of_policy(table, policy)
    doomed = np.zeros(len(guess), np.bool_)
    if table.gamma == 1:
        chain, doomed = _without_cycles(table, policy, chain)
    system = System(chain)
    value, error = system.solve(guess)
    value = np.where(doomed, np.nan, value)
    return Solution(action_values(table, value), value, policy, system.sweeps, error)


def occupancy(mdp: MDP, policy: Floats, start: Floats, gamma: float) -> Floats:
    """The expected discounted visits to each state, from the distribution `start`.

    A terminated step visits nothing. At gamma 1, a state that is reached and then recurs for ever
    has infinitely many visits.
    """
    table, policy = tabulate(mdp, gamma), np.asarray(policy, np.float64)
    chain = of_policy(table, policy)
    recurs = np.zeros(mdp.states, np.bool_)
    if gamma == 1 and not reaching(graph_of(table, policy > 0), chain.leak > 0).all():
        recurs = recurrent_classes(chain) >= 0
    reached = _reached(chain, start > 0) if recurs.any() else recurs
    system = System(transposed(within(chain, ~recurs), np.array(start, np.float64)))
    visits = np.maximum(system.solve(np.zeros(mdp.states), _VISITS_TOLERANCE)[0], 0.0)
    return np.where(recurs, np.where(reached, np.inf, 0.0), visits)


def _without_cycles(table: Table, policy: Floats, chain: Chain) -> tuple[Chain, Flags]:
    """A chain that is sure to end and has the same values, and the states that have none."""
    graph = graph_of(table, policy > 0)
    ends = chain.leak > 0
    if reaching(graph, ends).all():
        return chain, np.zeros_like(ends)
    paid = ~is_zero(chain.reward)
    idle = ~reaching(graph, paid | ends)
    trapped = ~reaching(graph, ends | idle)
    if (chain.reward[trapped & paid] > 0).any():
        refuse_gain(chain, recurrent_classes(chain))
    doomed = reaching(graph, trapped)
    return within(chain, ~idle & ~doomed), doomed


def _reached(chain: Chain, starts: Flags) -> Flags:
    from scipy.sparse.csgraph import dijkstra

    moves = dijkstra(moves_matrix(chain), indices=np.flatnonzero(starts), min_only=True)
    reached: Flags = np.isfinite(moves)
    return reached

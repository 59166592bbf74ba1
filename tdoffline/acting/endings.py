"""Whether episodes end. A run that waits for an end which never comes would fill the disk."""

import numpy as np

from tdoffline.core.arrays import Array, Flags, Floats
from tdoffline.core.errors import UsageError
from tdoffline.envs.environment import Environment


def check_episodes_end(env: Environment, policy: Floats) -> None:
    """Refuse unless every state that `policy` can reach can still reach an end."""
    if env.max_steps or env.simulator:
        return
    mdp = env.mdp
    taken = policy[mdp.pair] > 0
    source, moves = mdp.state[mdp.pair], taken & ~mdp.terminated
    if not env.has_episodes:
        cause = f"{env.scene.name} is a continuing task: its episodes never end"
    else:
        tails, heads = source[moves], mdp.next_state[moves]
        reached = _reachable(np.flatnonzero(env.start), tails, heads, mdp.states)
        can_end = _reachable(source[taken & mdp.terminated], heads, tails, mdp.states)
        if can_end[reached].all():
            return
        trap = env.states.filter(reached & ~can_end).head(1).to_list()[0]
        cause = f"Under this policy, an episode that reaches state {trap!r} never ends"
    raise UsageError(f"{cause}. Add --max-steps, or give --steps in place of --episodes.")


def _reachable(roots: Array, tails: Array, heads: Array, states: int) -> Flags:
    """One search from an extra node, which has an edge to every root."""
    from scipy.sparse import csgraph, csr_array

    edges = (np.append(tails, np.full(len(roots), states)), np.append(heads, roots))
    graph = csr_array((np.ones(len(edges[0])), edges), shape=(states + 1, states + 1))
    found = np.zeros(states + 1, bool)
    found[csgraph.breadth_first_order(graph, states, return_predecessors=False)] = True
    return found[:states]

"""What endless cycles are worth at gamma 1.

One that pays nothing is idle, and worth 0. One that gains is an error. Any other has no total: it
loses without bound, or its rewards cancel and the running sum never settles.
"""

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, owners, sum_by
from tdoffline.core.errors import DataError
from tdoffline.dp.backup import Table
from tdoffline.dp.chain import Chain, components, moves_matrix, within
from tdoffline.dp.graph import Graph, graph_of, lasting, reaching, states_with
from tdoffline.dp.linear import System
from tdoffline.dp.solution import TOLERANCE, EndlessReward, NotConverged, scale

NOISE = 1e-15  # What is left of a mean such as (0.1 + 0.2 - 0.3) / 3.
_RELATIVE_NOISE = 1e-12
_FAINT_LEAK = 1e-10
_SEARCH_WORK = 2e9


def is_zero(reward: Floats) -> Flags:
    """Which mean rewards are 0, but for rounding."""
    return np.abs(reward) <= max(NOISE, _RELATIVE_NOISE * scale(reward))


def idle_pairs(table: Table, allowed: Flags) -> Flags:
    """The allowed pairs with which one can go on for ever and never be paid."""
    return lasting(graph_of(table, allowed & (table.ending == 0) & is_zero(table.reward)))


def safe_pairs(table: Table, graph: Graph, idle: Flags) -> Flags:
    """The pairs after which one can be sure to end, or to become idle."""
    leaving = table.next_state != np.repeat(graph.state, np.diff(table.first_outcome))
    moving = np.logical_or.reduceat(leaving, table.first_outcome[:-1])
    exits = idle | (table.ending > 0)
    # Waiting is no way out. Leaving it aside lets one pass unravel a whole doomed corridor.
    safe = moving | exits
    for _ in range(int(_SEARCH_WORK / (len(leaving) + 1000)) + 10):
        hopeful = reaching(graph._replace(allowed=safe), states_with(graph, safe & exits))
        if hopeful[graph.state].all():
            return graph.allowed
        kept = lasting(graph._replace(allowed=safe & hopeful[graph.state]))
        if np.array_equal(kept, safe):
            return safe | (~moving & hopeful[graph.state])
        safe = kept
    raise NotConverged


def recurrent_classes(chain: Chain) -> Ids:
    """The closed class of each state that recurs for ever, and -1 for the others."""
    label = components(moves_matrix(chain))
    source = owners(chain.first)
    transient = np.zeros(len(label), np.bool_)
    transient[label[chain.leak > 0]] = True
    transient[label[source[label[source] != label[chain.target]]]] = True
    return np.where(transient[label], -1, label).astype(np.int32)


def refuse_gain(chain: Chain, label: Ids) -> None:
    """Raise `EndlessReward` if any of the recurrent classes in `label` gains reward."""
    recurs = label >= 0
    reward = np.where(is_zero(chain.reward), 0.0, chain.reward)

    def anywhere(flags: Flags) -> Flags:
        return recurs & (sum_by(label[recurs], flags[recurs], len(label)) > 0)[label]

    paying = anywhere(reward > 0)
    gaining = paying & ~anywhere(reward < 0)
    if paying.any() and not gaining.any():
        # Faintly discounted values average to gain / leak over a class. They all lie above 0 only
        # if it gains, and then they do.
        leak, diagonal = chain.leak + _FAINT_LEAK, chain.diagonal + _FAINT_LEAK
        reward -= TOLERANCE * np.abs(reward)
        faint = within(chain._replace(leak=leak, diagonal=diagonal, reward=reward), paying)
        value, _ = System(faint).solve(np.zeros(len(label)), tolerance=1e-3)
        gaining = paying & ~anywhere(value <= 0)
    if gaining.any():
        raise EndlessReward(int(np.argmax(gaining & (reward > 0))))


def require_some_value(value: Floats) -> None:
    """Refuse a problem in which every state is caught by a cycle that has no total."""
    if len(value) and np.isnan(value).all():
        raise DataError(
            "No state has a value at gamma 1: none can avoid an endless cycle whose rewards have "
            "no finite total. Use a --gamma below 1, or mark the rows that end an episode as "
            "terminated."
        )

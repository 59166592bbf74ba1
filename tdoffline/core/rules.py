"""The temporal-difference rules (Sutton and Barto, chapters 6 and 7).

Every method moves an estimate towards a target:

    Q(S, A) <- Q(S, A) + alpha * [R + gamma * <value of what comes next> - Q(S, A)]

They differ only in how they value what comes next. The action values of the next state S' are
`q[first:stop]`. TD(0) is Sarsa on a table with one entry per state. Replay, online control and
dynamic programming all call these functions, which are inlined into their kernels.
"""

from tdoffline.core.arrays import Floats
from tdoffline.core.hints import unsigned


def sarsa(q: Floats, taken: int) -> float:
    """Q(S', A'): the action that was really taken next (equation 6.7)."""
    value: float = q[unsigned(taken)]
    return value


def expected_sarsa(q: Floats, policy: Floats, first: int, stop: int) -> float:
    """The sum over a of pi(a | S') Q(S', a): the target policy's average (equation 6.9)."""
    value = 0.0
    for a in range(first, stop):
        value += policy[unsigned(a)] * q[unsigned(a)]
    return value


def q_learning(q: Floats, first: int, stop: int) -> float:
    """The maximum over a of Q(S', a): the greedy action (equation 6.8)."""
    value: float = q[unsigned(first)]
    for a in range(first + 1, stop):
        value = max(value, q[unsigned(a)])
    return value


def double_q(chooser: Floats, judge: Floats, first: int, stop: int) -> float:
    """Q2(S', argmax over a of Q1(S', a)): one table chooses, the other values (equation 6.10)."""
    best = first
    for a in range(first + 1, stop):
        if chooser[unsigned(a)] > chooser[unsigned(best)]:
            best = a
    return sarsa(judge, best)


def td_target(reward: float, discount: float, next_value: float) -> float:
    """R + gamma * V: one step of a return. Applied backwards, it builds the longer returns."""
    return reward + discount * next_value

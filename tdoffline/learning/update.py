"""One step of experience applied to a learner. Replay and online control both call `learn_step`.

An entry is a state-action pair, or a state for methods that learn state values.
"""

from tdoffline.core.arrays import Floats, Longs
from tdoffline.core.hints import unsigned
from tdoffline.core.rules import double_q, expected_sarsa, q_learning, sarsa, td_target
from tdoffline.learning.learner import CUT_OFF, EPISODE, LIVE, NEWEST, OLDEST, UPDATES, Learner
from tdoffline.learning.methods import Return, Target

_DEAD_TRACE = 1e-9


def learn_step(
    learner: Learner,
    entry: int,
    reward: float,
    next_state: int,
    next_entry: int,
    terminated: bool,
    last: bool,
    coin: bool,
) -> None:
    """Learn from (S, A, R, S', A'). `next_entry` is negative if A' is not known.

    `last` ends the episode, terminated or not. `coin` picks the table of a double method.
    """
    swap = learner.double and coin
    q, judge = (learner.twin, learner.q) if swap else (learner.q, learner.twin)
    value = 0.0 if terminated else next_value(learner, q, judge, next_state, next_entry)
    if learner.returns == Return.ONE_STEP:
        visits = learner.twin_visits if swap else learner.visits
        _move(learner, q, visits, entry, td_target(reward, learner.gamma, value))
        return
    if learner.returns == Return.TRACES:
        # Watkins: the rest of the episode says nothing of the greedy policy after another action.
        strays = learner.target == Target.GREEDY and (next_entry < 0 or q[next_entry] < value)
        _trace_step(learner, entry, td_target(reward, learner.gamma, value))
        last = last or strays
    else:
        _wait_for_return(learner, entry, reward, value, last)
    if last:
        end_episode(learner, value, terminated)


def next_value(learner: Learner, q: Floats, judge: Floats, state: int, entry: int) -> float:
    """What the method bootstraps from. `judge` is `q` itself unless the method is double."""
    if learner.returns == Return.MONTE_CARLO:
        return 0.0
    if learner.target == Target.SARSA and entry >= 0:
        return sarsa(judge, entry)
    first = first_entry(learner, state)
    stop = first_entry(learner, state + 1)
    if not learner.dense and first == stop:
        return learner.floor
    if learner.target != Target.GREEDY:
        return expected_sarsa(judge, learner.policy, first, stop)
    return double_q(q, judge, first, stop) if learner.double else q_learning(q, first, stop)


def first_entry(learner: Learner, state: int) -> int:
    """Where a state's entries start, and those of the state before it stop."""
    return state * learner.width if learner.dense else learner.first[unsigned(state)]


def end_episode(learner: Learner, value: float, terminated: bool) -> None:
    """Settle whatever waits, where the state after the episode's last step is worth `value`."""
    counters = learner.counters
    if learner.returns == Return.TRACES:
        for k in range(counters[LIVE]):
            learner.place[learner.live_entry[k]] = -1
        counters[LIVE] = 0
    elif learner.returns != Return.ONE_STEP:
        whole = counters[NEWEST] - counters[OLDEST]
        if learner.returns == Return.MONTE_CARLO and not terminated:
            whole = max(0, whole - learner.horizon + 1)
        _settle(learner, whole, value)
        counters[CUT_OFF] += counters[NEWEST] - counters[OLDEST]
        counters[OLDEST] = counters[NEWEST] = 0
        counters[EPISODE] += 1


def _move(learner: Learner, q: Floats, visits: Longs, entry: int, target: float) -> None:
    """Estimate <- estimate + alpha * (target - estimate)."""
    q[unsigned(entry)] += _step_size(learner, visits, entry) * _error(learner, q, entry, target)


def _error(learner: Learner, q: Floats, entry: int, target: float) -> float:
    error: float = target - q[unsigned(entry)]
    if learner.tracking:
        learner.error[0] += abs(error)
        learner.counters[UPDATES] += 1
    return error


def _step_size(learner: Learner, visits: Longs, entry: int) -> float:
    if learner.counting:
        visits[unsigned(entry)] += 1
    if not learner.decaying:
        return learner.alpha
    n = float(visits[unsigned(entry)])
    return learner.alpha / (n if learner.power == 1.0 else float(n**learner.power))


def _wait_for_return(learner: Learner, entry: int, reward: float, value: float, last: bool) -> None:
    counters, mask = learner.counters, len(learner.waiting_entry) - 1
    learner.waiting_entry[counters[NEWEST] & mask] = entry
    learner.waiting_reward[counters[NEWEST] & mask] = reward
    counters[NEWEST] += 1
    if counters[NEWEST] - counters[OLDEST] == learner.n and not last:
        _settle(learner, 1 if learner.returns == Return.N_STEP else learner.n // 2, value)


def _settle(learner: Learner, steps: int, value: float) -> None:
    """Move the oldest `steps` waiting entries to their returns, which end in `value`."""
    counters, mask = learner.counters, len(learner.waiting_entry) - 1
    oldest, rewards = counters[OLDEST], learner.waiting_reward
    for t in range(counters[NEWEST] - 1, oldest - 1, -1):
        value = td_target(rewards[unsigned(t & mask)], learner.gamma, value)
        if t < oldest + steps:
            rewards[unsigned(t & mask)] = value
    for t in range(oldest, oldest + steps):
        entry = learner.waiting_entry[unsigned(t & mask)]
        if learner.first_visit:
            if learner.place[entry] == counters[EPISODE]:
                continue
            learner.place[entry] = counters[EPISODE]
        _move(learner, learner.q, learner.visits, entry, rewards[unsigned(t & mask)])
    counters[OLDEST] += steps


def _trace_step(learner: Learner, entry: int, target: float) -> None:
    """Accumulating traces, kept as a list so that a step costs only the live entries."""
    counters, traces = learner.counters, learner.live_trace
    error = _error(learner, learner.q, entry, target)
    if learner.place[entry] < 0:
        learner.place[entry] = counters[LIVE]
        learner.live_entry[counters[LIVE]] = entry
        traces[counters[LIVE]] = 0.0
        counters[LIVE] += 1
    traces[learner.place[entry]] += 1.0
    learner.live_alpha[learner.place[entry]] = _step_size(learner, learner.visits, entry)

    for k in range(counters[LIVE]):
        alpha = learner.live_alpha[k] if learner.decaying else learner.alpha
        learner.q[unsigned(learner.live_entry[k])] += alpha * error * traces[k]
    for k in range(counters[LIVE]):
        traces[k] *= learner.gamma * learner.lambda_
    counters[NEWEST] += 1
    if counters[NEWEST] % 32 == 0:
        _drop_dead_traces(learner)


def _drop_dead_traces(learner: Learner) -> None:
    kept = 0
    for k in range(learner.counters[LIVE]):
        entry, alive = learner.live_entry[k], learner.live_trace[k] >= _DEAD_TRACE
        learner.place[unsigned(entry)] = kept if alive else -1
        learner.live_entry[unsigned(kept)] = entry
        learner.live_trace[unsigned(kept)] = learner.live_trace[k]
        learner.live_alpha[unsigned(kept)] = learner.live_alpha[k]
        kept += alive
    learner.counters[LIVE] = kept

"""Sequential replay: the textbook loop, row by row. Other threads decode the rows ahead of it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tdoffline.core.arrays import Flags, Floats
from tdoffline.core.errors import DataError
from tdoffline.core.hints import AHEAD, prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.core.steps import NO_ACTION, Steps
from tdoffline.dp.solution import TOLERANCE
from tdoffline.learning.fit import Fit
from tdoffline.learning.history import POINTS, History
from tdoffline.learning.learner import CUT_OFF, UPDATES, Learner
from tdoffline.learning.methods import Return, Settings
from tdoffline.learning.update import end_episode, first_entry, learn_step

_MOST_CUT_OFF = 0.01
_CACHED_ENTRIES = 1 << 16
_NONE = np.empty(0, np.bool_)

# Each block of a pass comes with the rows to leave out, or with an empty array if there are none.
Pass = Callable[[], Iterable[tuple[Steps, Flags]]]


def replay_in_order(
    one_pass: Pass, learner: Learner, settings: Settings, rows: int, history: History | None
) -> Fit:
    """Replay `settings.epochs` passes of `rows` rows each."""
    random = np.random.default_rng(settings.seed)
    every = -(-rows * settings.epochs // POINTS) if history else rows * settings.epochs
    replayed, any_terminated, largest_reward = 0, False, 0.0
    if history:
        history.add(0, None, learner.estimate())
    for _ in range(settings.epochs):
        before = learner.estimate()
        for steps, left_out in one_pass():
            any_terminated = any_terminated or bool(steps.terminated.any())
            if learner.returns == Return.TRACES:
                largest_reward = max(largest_reward, float(np.abs(steps.reward).max()))
            for part in _cut_at_multiples(len(steps.pair), replayed, every):
                count = part.stop - part.start
                learner = learner.with_room(count)
                coins = random.random(count) < 0.5 if learner.double else _NONE
                replay(
                    learner, Steps._make(column[part] for column in steps), left_out[part], coins
                )
                replayed += count
                if history and (replayed % every == 0 or replayed == rows * settings.epochs):
                    history.add(replayed, _take_mean_error(learner), learner.estimate())
    if learner.returns == Return.TRACES:
        _refuse_divergence(learner, largest_reward * replayed + abs(settings.init))
    fit = finished(learner, before, settings)
    if learner.returns != Return.MONTE_CARLO:
        return fit
    notes = _judge_cut_off(learner.counters[CUT_OFF] / replayed, any_terminated, settings)
    return Fit(fit.q, fit.converged or settings.alpha is None, notes=notes)


def finished(learner: Learner, before: Floats | float, settings: Settings) -> Fit:
    """The fit after the last pass, which started from the values `before`."""
    q = learner.estimate()
    converged = bool(np.abs(q - before).max() <= TOLERANCE * np.abs(q).max())
    if learner.double and not settings.allow_unlogged:
        q = np.where(learner.twin_visits == 0, learner.q, np.where(learner.visits, q, learner.twin))
    if learner.returns == Return.MONTE_CARLO and not settings.allow_unlogged:
        q[learner.visits == 0] = np.nan
    return Fit(q, converged)


def first_best(mdp: MDP, q: Floats) -> Floats:
    """The greedy policy that breaks ties by the lowest action."""
    starts = mdp.first_pair[:-1][mdp.acted_from]
    best = np.repeat(np.maximum.reduceat(q, starts), np.diff(starts, append=mdp.pairs))
    tied = np.flatnonzero(q == best)
    policy = np.zeros(mdp.pairs)
    policy[tied[np.diff(mdp.state[tied], prepend=-1) > 0]] = 1.0
    return policy


def _refuse_divergence(learner: Learner, every_reward: float) -> None:
    """Only traces can overshoot, since they add up to more than 1. No return is this large."""
    if not np.abs(learner.q).max() <= 100 * (every_reward + abs(learner.floor)):
        raise DataError("The values diverged. Lower --alpha, or leave it out for batch replay.")


def _cut_at_multiples(count: int, done: int, every: int) -> Iterator[slice]:
    for start in range(-(done % every), count, every):
        yield slice(max(start, 0), min(start + every, count))


def _take_mean_error(learner: Learner) -> float | None:
    updates, total = int(learner.counters[UPDATES]), float(learner.error[0])
    learner.counters[UPDATES] = learner.error[0] = 0
    return total / updates if updates else None


def _judge_cut_off(share: float, any_terminated: bool, settings: Settings) -> tuple[str, ...]:
    """Leaving out cut-off returns favors short episodes, unless no episode ever terminates."""
    if share == 1 or (any_terminated and share > _MOST_CUT_OFF):
        instead = "td0 or sarsa" if settings.method.actions else "td0"
        raise DataError(
            f"{share:.1%} of the returns were cut off before their episode ended. Monte Carlo "
            f"cannot use them, and leaving them out would favor short episodes. Use --algo "
            f"{instead}, which can bootstrap where an episode was cut off."
        )
    return (f"{share:.2%} of the returns were cut off, and were left out.",) if share else ()


@kernel
def replay(learner: Learner, steps: Steps, left_out: Flags, coins: Flags) -> None:
    """Learn from each row. A large table is fetched ahead, or memory would set the pace."""
    count, large = len(steps.pair), len(learner.q) > _CACHED_ENTRIES
    for i in range(count):
        if large and i + AHEAD < count:
            ahead = unsigned(i + AHEAD)
            prefetch(learner.q, steps.pair[ahead])
            prefetch(learner.q, first_entry(learner, steps.next_state[ahead]))
            if learner.counting:
                prefetch(learner.visits, steps.pair[ahead])
        if len(left_out) and left_out[i]:
            end_episode(learner, learner.q[steps.pair[i]], False)
            continue
        learn_step(
            learner,
            steps.pair[i],
            steps.reward[i],
            steps.next_state[i],
            steps.next_pair[i] if len(steps.next_pair) else NO_ACTION,
            steps.terminated[i],
            learner.returns != Return.ONE_STEP and steps.last[i],
            learner.double and coins[i],
        )

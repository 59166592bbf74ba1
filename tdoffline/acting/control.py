"""An agent that learns while it acts. Every update is `learn_step`, the one that replay uses.

After each step the policy of the state reached is made epsilon-greedy on the current values
(Zhao's algorithms 7.1 and 7.2), unless the agent was given a policy to keep to (algorithm 7.3).
"""

from typing import NamedTuple

import numpy as np

from tdoffline.acting.following import Habit, follow
from tdoffline.acting.rollouts import Agent
from tdoffline.acting.sampling import (
    DRAWS_PER_START,
    DRAWS_PER_STEP,
    NO_PAIR,
    PAIR,
    Dynamics,
    Luck,
    Rows,
    Walk,
    add_noise,
    close_row,
    goes_on,
    open_row,
    sample_outcome,
    sample_start,
)
from tdoffline.core.arrays import Floats, Longs
from tdoffline.core.hints import unsigned
from tdoffline.core.jit import kernel
from tdoffline.envs.environment import Environment
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import Return, Settings, StepSize, Target
from tdoffline.learning.update import learn_step


class Student(NamedTuple):
    """In a state visited n times, epsilon is `epsilon / n^decay`. `tries` counts each pair."""

    learner: Learner
    habit: Habit
    improves: bool
    by_state: bool
    epsilon: float
    decay: float
    visits: Longs
    tries: Longs


def student(env: Environment, settings: Settings, acts: StepSize | Floats) -> Agent[Student]:
    """`acts` is the epsilon of a policy that improves, or a fixed policy."""
    mdp = env.mdp
    improves = isinstance(acts, StepSize)
    epsilon, policy = (acts, env.uniform) if isinstance(acts, StepSize) else (StepSize(), acts)
    if settings.method.actions:
        learner = Learner.start(settings, mdp.first_pair, policy=policy)
    else:
        learner = Learner.start(settings, np.arange(mdp.states + 1), policy=np.ones(mdp.states))
    mind = Student(
        learner=learner,
        habit=Habit.of(mdp, policy),  # Shares `policy`, so Expected Sarsa sees each improvement.
        improves=improves,
        by_state=not settings.method.actions,
        epsilon=epsilon.scale,
        decay=epsilon.power,
        visits=np.zeros(mdp.states, np.int64),
        tries=np.zeros(mdp.pairs, np.int64),
    )
    return Agent(mind, _choose, _respond, _run, _with_room)


def _with_room(mind: Student, steps: int) -> Student:
    return mind._replace(learner=mind.learner.with_room(steps))


def _choose(mind: Student, walk: Walk, state: int, draw: float) -> None:
    if mind.improves:
        mind.visits[state] += 1
        n = float(mind.visits[state])
        epsilon = mind.epsilon / n**mind.decay if mind.decay else mind.epsilon
        _improve(mind, walk.first_pair[state], walk.first_pair[state + 1], epsilon)
    follow(mind.habit, walk, state, draw)


def _improve(mind: Student, first: int, stop: int, epsilon: float) -> None:
    """Make one state's policy epsilon-greedy. The best actions share the greedy part evenly."""
    best, ties = _preference(mind.learner, first), 0
    for pair in range(first + 1, stop):
        best = max(best, _preference(mind.learner, pair))
    for pair in range(first, stop):
        ties += _preference(mind.learner, pair) == best
    exploring, greedy = epsilon / (stop - first), (1.0 - epsilon) / max(ties, 1)
    edge = 0.0
    for pair in range(first, stop):
        probability = exploring + greedy * (_preference(mind.learner, pair) == best)
        mind.habit.probability[unsigned(pair)] = probability
        mind.habit.edges[unsigned(pair)] = edge
        edge += probability


def _preference(learner: Learner, pair: int) -> float:
    value: float = learner.q[unsigned(pair)]
    return value + learner.twin[unsigned(pair)] if learner.double else value


def _respond(mind: Student, walk: Walk, rows: Rows, row: int, draw: float) -> None:
    open_row(walk, rows, row)
    learner, pair = mind.learner, walk.at[PAIR]
    reached, terminated = rows.next_state[row], rows.terminated[row]
    mind.tries[unsigned(pair)] += 1
    # Q-learning's target does not involve the next action, so it acts on what it has just learned.
    learns_first = learner.target == Target.GREEDY and learner.returns == Return.ONE_STEP
    next_pair = NO_PAIR
    if not terminated and not learns_first:
        _choose(mind, walk, reached, draw)
        next_pair = walk.at[PAIR]
    entry = rows.state[row] if mind.by_state else pair
    last = terminated or rows.truncated[row]
    coin = int(draw * 2.0**40) & 1 == 1  # A digit too fine to have swayed the choice.
    learn_step(learner, entry, rows.reward[row], reached, next_pair, terminated, last, coin)
    if not terminated and learns_first:
        _choose(mind, walk, reached, draw)
    close_row(walk, rows, row)


@kernel
def _run(mind: Student, world: Dynamics, walk: Walk, luck: Luck, rows: Rows) -> int:
    row, used, draws = 0, 0, luck.draws
    while goes_on(walk, luck, used):
        if walk.at[PAIR] == NO_PAIR:
            _choose(mind, walk, sample_start(world, draws[used]), draws[used + 1])
            used += DRAWS_PER_START
        outcome = sample_outcome(world, walk.at[PAIR], rows, row, draws[used])
        add_noise(world, outcome, luck, rows, row)
        _respond(mind, walk, rows, row, draws[used + 1])
        row, used = row + 1, used + DRAWS_PER_STEP
    return row

"""From a log and a method to values: which replay runs, and what it has to tell."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags, Floats, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.model import Model
from tdoffline.core.steps import NO_ACTION, UNLOGGED, Steps
from tdoffline.data.log import Log
from tdoffline.data.rows import Need
from tdoffline.learning.batch import Equation
from tdoffline.learning.double import double_control, double_prediction
from tdoffline.learning.fit import Fit
from tdoffline.learning.fold import fold, fold_in_halves
from tdoffline.learning.history import History, Point
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import METHODS, Method, Return, Settings, Target
from tdoffline.learning.returns import replay_returns
from tdoffline.learning.sequential import first_best, replay_in_order
from tdoffline.learning.steps import steps
from tdoffline.learning.sweeps import record_sweeps
from tdoffline.learning.textbook import replay_at_once
from tdoffline.learning.unknown import floor_value, with_unlogged


@dataclass(frozen=True)
class Extras:
    """`policy` gives the policy to evaluate on a log's pairs; None is the logged one.

    `fold` may be replaced by another way to the same counts, such as a cache or a cluster.
    """

    policy: Callable[[Counts], Floats] | None = None
    history: bool = False
    reference: Model | None = None
    fold: Callable[[Log, Need], Counts] = fold


@dataclass(frozen=True)
class Replayed:
    """`policy` is the target policy. `policy_left_out` is its mean weight on unlogged actions."""

    counts: Counts
    fit: Fit
    policy: Floats
    rows_left_out: float = 0.0
    policy_left_out: float = 0.0
    curve: tuple[Point, ...] = ()


def need_of(method: Method) -> Need:
    """What a method needs of the fold."""
    return Need(method.actions, next_actions=method.target == Target.SARSA)


def replay(log: Log, settings: Settings, extras: Extras) -> Replayed:
    method = settings.method
    if settings.alpha or method.returns != Return.ONE_STEP:
        log.refuse_weights("sequential replay" if settings.alpha else "this method")
    literal = settings.alpha and settings.allow_unlogged and method == METHODS["q-learning"]
    single_pass = literal and settings.epochs == 1 and settings.gamma < 1 and not extras.history
    if single_pass and (done := replay_at_once(log, settings)):
        return Replayed(*done, first_best(done[0].mdp, done[1].q))
    return _Replay(log, settings, extras).run()


class _Replay:
    def __init__(self, log: Log, settings: Settings, extras: Extras) -> None:
        self.log, self.settings, self.extras, method = log, settings, extras, settings.method
        self.control = method.target == Target.GREEDY
        self.need = need_of(method)
        if method.double and not settings.alpha:
            self.counts, self.second = fold_in_halves(log, self.need, settings.seed)
        else:
            self.counts = extras.fold(log, self.need)
            self.second = np.zeros(len(self.counts.count), np.bool_)
        if settings.allow_unlogged:
            self.counts, added = with_unlogged(self.counts, settings.init)
            self.second = np.insert(self.second, added, False)

    def run(self) -> Replayed:
        counts, settings, mdp = self.counts, self.settings, self.counts.mdp
        asked = np.empty(0) if self.control else self._asked_policy()
        if settings.method.returns == Return.MONTE_CARLO:  # It never bootstraps, so all is usable.
            everything = np.ones(len(counts.count), np.bool_)
            equation = Equation(
                counts, settings.gamma, mdp, np.arange(mdp.pairs), asked, everything
            )
        else:
            equation = Equation.of(counts, settings.gamma, settings.method.target, asked)
        followed = asked if self.control else mdp.normalized(asked * equation.valued)
        history = None
        if self.extras.history:
            history = History(counts, settings, followed, self.extras.reference)

        fit = self._fit(equation, followed, history)
        curve = tuple(history.points) if history else ()
        if self.control:
            return Replayed(counts, fit, self._greedy(equation, fit), curve=curve)
        missing = 1 - sum_by(mdp.state, asked, mdp.states)[mdp.state]
        return Replayed(
            counts,
            dataclasses.replace(fit, q=np.where(equation.valued, fit.q, np.nan)),
            mdp.normalized(asked),
            rows_left_out=float(counts.count[~equation.usable].sum()),
            policy_left_out=float(missing @ counts.visits / counts.visits.sum()),
            curve=curve,
        )

    def _asked_policy(self) -> Floats:
        if self.extras.policy:
            return self.extras.policy(self.counts)
        mdp, behavior = self.counts.mdp, self.counts.behavior
        never_acted = sum_by(mdp.state, behavior, mdp.states)[mdp.state] == 0
        return np.where(never_acted, 1 / len(self.counts.actions), behavior)

    def _greedy(self, equation: Equation, fit: Fit) -> Floats:
        if fit.policy is not None:
            return fit.policy
        # Below gamma 1 every tied action earns its value, so the textbook's first one will do.
        if self.settings.alpha and self.settings.gamma < 1:
            return first_best(self.counts.mdp, fit.q)
        return equation.greedy(fit.q)

    def _fit(self, equation: Equation, policy: Floats, history: History | None) -> Fit:
        settings, method = self.settings, self.settings.method

        def learner() -> Learner:
            return Learner.start(
                settings,
                self.counts.mdp.first_pair,
                policy=policy,
                floor=floor_value(self.counts, settings.gamma),
                counting=method.double or method.returns == Return.MONTE_CARLO,
                tracking=history is not None,
            )

        def one_pass() -> Iterator[tuple[Steps, Flags]]:
            return self._pass(equation, policy)

        # Batch Monte Carlo is the mean return, which a step size of 1/n computes in one pass.
        if settings.alpha or method.returns == Return.MONTE_CARLO:
            rows = round(self.counts.count.sum())
            return replay_in_order(one_pass, learner(), settings, rows, history)
        if method.returns != Return.ONE_STEP:
            return replay_returns(one_pass, equation, learner(), history)
        if history:
            record_sweeps(equation, learner(), self.second, history)
        if method.double and self.control:
            return double_control(equation, self.second)
        if method.double:
            return double_prediction(equation, self.second, method.target, policy)
        solution = equation.solve()
        return Fit(solution.q, True, solution.policy)

    def _pass(self, equation: Equation, policy: Floats) -> Iterator[tuple[Steps, Flags]]:
        method, mdp = self.settings.method, self.counts.mdp
        need = Need(
            method.actions,
            next_actions=self.need.next_actions
            or (self.control and method.returns == Return.TRACES),
            episodes=method.returns != Return.ONE_STEP,
        )
        if equation.usable.all():
            yield from ((s, np.empty(0, np.bool_)) for s in steps(self.log, self.counts, need))
            return
        pair_valued, state_valued = equation.valued, sum_by(mdp.state, policy, mdp.states) > 0
        for block in steps(self.log, self.counts, need):
            valued = state_valued[block.next_state]
            if need.next_actions:
                taken = (block.next_pair != UNLOGGED) & pair_valued[np.maximum(block.next_pair, 0)]
                valued = np.where(block.next_pair == NO_ACTION, valued, taken)
            yield block, ~(valued | block.terminated)

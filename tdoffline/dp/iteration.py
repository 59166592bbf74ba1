"""Policy iteration, in a quick form for fast-mixing problems and a thorough one for all."""

import contextlib
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs
from tdoffline.dp.backup import STOP, Estimate, Table, improve, relax
from tdoffline.dp.chain import of_choice
from tdoffline.dp.cycles import recurrent_classes, refuse_gain
from tdoffline.dp.factors import Factors
from tdoffline.dp.graph import graph_of, head_for, reaching, states_with
from tdoffline.dp.greedy import as_policy, prefer
from tdoffline.dp.linear import System
from tdoffline.dp.solution import TOLERANCE, NotConverged, magnitude

# A state switches only for a relative gain above rounding, so that ties cannot cycle.
_MARGIN = 4e-15
_ROUNDS = 2000
_SLOW_ROUNDS = 5
_FEW_SWITCHES = 20
_ROUGHLY = 0.1
_ROUND_TO_LEAP = 4


@dataclass
class Iteration:
    """A policy on its way to optimal. A run that finishes leaves `estimate` at the optimum."""

    table: Table
    estimate: Estimate
    sweeps: int = 0
    error: float = np.inf
    factors: Factors | None = None

    def run_quickly(self) -> bool:
        """Evaluate roughly while many states still switch. Gives up if they do not dwindle."""
        switched = len(self.estimate.choice)
        slow_rounds = 0
        while slow_rounds < _SLOW_ROUNDS:
            exact = switched <= _FEW_SWITCHES
            system = System(of_choice(self.table, self.estimate.choice))
            if exact:
                self._evaluate(system)
            elif (value := system.approach(self.estimate.value, _ROUGHLY)) is not None:
                self.estimate.value[:] = value
                self.sweeps += system.sweeps
            else:
                return False
            before, switched = switched, self._improve()
            if exact and not switched:
                return True
            slow_rounds += switched > 0.9 * before
        return False

    def run(self, order: Ids) -> None:
        """Evaluate exactly, and between evaluations sweep in and against `order` and id order.

        Policy iteration alone moves news one state a round. At gamma 1 the first policy must be
        sure to end, and then all later ones are.
        """
        by_id = np.arange(len(order), dtype=np.int32)
        orders = [order, order[::-1].copy(), by_id, by_id[::-1].copy()]
        previous = np.full(len(order), -np.inf)
        for number in range(_ROUNDS):
            system = System(of_choice(self.table, self.estimate.choice), self.factors)
            self._evaluate(system)
            value, held = self.estimate.value.copy(), self.estimate.choice.copy()
            if not self._improve() or _stalled(value, previous):
                self.estimate.choice[:] = held
                return
            previous = value
            if number == _ROUND_TO_LEAP:
                self._leap()
            # Sweeps get as much work as the evaluation took, so neither can dominate by far.
            sweeps = system.sweeps * len(system.chain.target) / len(self.table.probability)
            self._relax(orders, int(sweeps / len(orders)) + 1)
        raise NotConverged

    def _evaluate(self, system: System) -> None:
        self.estimate.value[:], self.error = system.solve(self.estimate.value)
        self.sweeps += system.sweeps
        self.factors = system.factors

    def _leap(self) -> None:
        """Head for the best end wherever that is better. News of it fades on a slippery way."""
        table, (choice, value, q, _) = self.table, self.estimate
        worth = np.where(table.ending > 0, q, -np.inf)
        arriving = np.where(worth == worth.max(), table.ending, 0.0)
        other = prefer(head_for(table, graph_of(table, q > -np.inf), arriving)[0], choice)
        if np.array_equal(other, choice):
            return
        with contextlib.suppress(NotConverged):
            earned, _ = System(of_choice(table, other)).solve(value)
            better, held = earned > value + TOLERANCE * magnitude(value), choice.copy()
            choice[better], value[better] = other[better], earned[better]
            self._keep_ending(held)

    def _improve(self) -> int:
        held = self.estimate.choice.copy()
        gain = improve(self.table, self.estimate, self._margin())
        self.error += gain / (1 - self.table.gamma or 1)
        self.sweeps += 1
        self._keep_ending(held)
        return int(np.count_nonzero(self.estimate.choice != held))

    def _relax(self, orders: list[Ids], repeats: int) -> None:
        held, margin = self.estimate.choice.copy(), self._margin()
        for order in orders * repeats:
            self.sweeps += 1
            if not relax(self.table, self.estimate, margin, order):
                break
        self._keep_ending(held)

    def _margin(self) -> Floats:
        return _MARGIN * magnitude(self.estimate.value)

    def _keep_ending(self, held: Longs) -> None:
        """A switch closes a cycle only if the cycle gains, or by rounding, which is undone."""
        choice = self.estimate.choice
        while self.table.gamma == 1 and (choice != held).any() and not self._ends().all():
            chain = of_choice(self.table, choice)
            label = recurrent_classes(chain)
            refuse_gain(chain, label)
            choice[label >= 0] = held[label >= 0]

    def _ends(self) -> Flags:
        taken = as_policy(self.estimate.choice, len(self.table.reward)) > 0
        graph = graph_of(self.table, taken)
        ending = states_with(graph, taken & (self.table.ending > 0))
        return reaching(graph, ending | (self.estimate.choice == STOP))


def _stalled(value: Floats, previous: Floats) -> bool:
    """Whether the last switches only stirred rounding errors: real ones raise the values."""
    rise = (value - previous) / magnitude(value)
    return bool(rise.sum() <= 0 and np.abs(rise).max() <= TOLERANCE)

"""Policy iteration, in a quick form for fast-mixing problems and a thorough one for all."""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs
from tdoffline.dp.backup import STOP, Estimate, Table, improve, relax
from tdoffline.dp.chain import of_choice
from tdoffline.dp.cycles import recurrent_classes, refuse_gain
from tdoffline.dp.graph import graph_of, reaching, states_with
from tdoffline.dp.greedy import as_policy
from tdoffline.dp.linear import System
from tdoffline.dp.solution import TOLERANCE, NotConverged, magnitude

# A state switches only for a relative gain above rounding, so that ties cannot cycle.
_MARGIN = 1e-14
_ROUNDS = 2000
_SLOW_ROUNDS = 3


@dataclass
class Iteration:
    """A policy on its way to optimal. Each method that finishes leaves `estimate` at the optimum."""

    table: Table
    estimate: Estimate
    sweeps: int = 0
    error: float = np.inf

    def run_quickly(self) -> bool:
        """Evaluate roughly while many states still switch. Gives up if they do not dwindle."""
        states = switched = len(self.estimate.choice)
        slow_rounds = 0
        self._improve()
        while slow_rounds < _SLOW_ROUNDS:
            system = System(of_choice(self.table, self.estimate.choice))
            shrink = min(0.3, 10 * switched / states)
            value = system.approach(self.estimate.value, max(shrink, 1e-6))
            if value is None:
                return False
            exact = switched <= 2
            self._settle(system, value, exact)
            before, switched = switched, self._improve()
            if switched == 0:
                if not exact:
                    self._settle(System(system.chain), self.estimate.value, exact=True)
                    switched = self._improve()
                if switched == 0:
                    return True
            slow_rounds += switched > 0.8 * before
        return False

    def run(self, order: Ids) -> None:
        """Evaluate exactly, and between evaluations sweep in and against `order` and id order.

        Policy iteration alone moves news one state a round. At gamma 1 the first policy must be
        sure to end, and then all later ones are.
        """
        by_id = np.arange(len(order), dtype=np.int32)
        orders = [order, order[::-1].copy(), by_id, by_id[::-1].copy()]
        previous = np.full(len(order), -np.inf)
        for _ in range(_ROUNDS):
            system = System(of_choice(self.table, self.estimate.choice))
            self._settle(system, self.estimate.value, exact=True)
            value, held = self.estimate.value.copy(), self.estimate.choice.copy()
            self._improve()
            if np.array_equal(self.estimate.choice, held):
                return
            if _stalled(value, previous):
                self.estimate.choice[:] = held
                return
            previous = value
            # Sweeps get as much work as the evaluation took, so neither can dominate by far.
            work = system.sweeps * len(system.chain.target) / len(self.table.probability)
            self._relax(orders, int(work / len(orders)) + 1)
        raise NotConverged

    def _settle(self, system: System, value: Floats, exact: bool) -> None:
        if exact:
            value, self.error = system.solve(value)
        self.estimate.value[:] = value
        self.sweeps += system.sweeps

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

"""Everything that a method remembers between two steps, in a form that kernels can take."""

import math
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Floats, Ids, Longs, aligned_zeros
from tdoffline.learning.methods import Return, Settings, StepSize, Target

# A cut-off return counts as whole once the discount on its missing tail is below this.
NEGLIGIBLE = 1e-6

# The elements of `Learner.counters`.
OLDEST, NEWEST, LIVE, EPISODE, UPDATES, CUT_OFF = range(6)


class Learner(NamedTuple):
    """A table with an entry per pair: state `s` has the entries `first[s]:first[s + 1]`.

    The fields down to `first_visit` are compiled in, so each method runs only its own code.
    """

    target: Target
    returns: Return
    double: bool
    dense: bool  # Every state has `width` entries, which saves reading `first`.
    decaying: bool
    counting: bool  # Whether `visits` is kept.
    tracking: bool  # Whether `error` and the number of updates are kept.
    first_visit: bool

    gamma: float
    alpha: float
    power: float
    lambda_: float
    n: int  # The most steps that wait for their return.
    horizon: int  # The steps after which a cut-off return is as good as whole.
    width: int
    floor: float  # The value of a state that has no entries.

    first: Longs
    q: Floats
    twin: Floats  # The second table of a double method; otherwise `q` itself.
    visits: Longs
    twin_visits: Longs
    policy: Floats  # What Expected Sarsa averages over.
    error: Floats  # One element: the sum of the absolute TD errors.
    counters: Longs

    # A ring of the steps that still wait for their return.
    waiting_entry: Ids
    waiting_reward: Floats
    # The entries with a live trace, and where each entry stands among them (or -1).
    live_entry: Ids
    live_trace: Floats
    live_alpha: Floats
    place: Longs  # First-visit Monte Carlo keeps each entry's latest episode here.

    @classmethod
    def start(
        cls,
        settings: Settings,
        first: Longs,
        *,
        policy: Floats | None = None,
        floor: float = 0.0,
        counting: bool = False,
        tracking: bool = False,
    ) -> "Learner":
        """A learner at `settings.init`. Call `with_room` before giving it steps."""
        method, alpha = settings.method, settings.alpha or StepSize()
        entries, widths = int(first[-1]), np.diff(first)
        traced = entries if method.returns == Return.TRACES else 0
        counting = counting or alpha.power > 0

        def table() -> Floats:
            values = aligned_zeros(entries, np.float64)
            values += settings.init
            return values

        horizon = _steps_until(NEGLIGIBLE, settings.gamma)
        # Long episodes are settled half a ring at a time, with tails lost in rounding.
        monte_carlo_ring = 2 * _steps_until(1e-17, settings.gamma) + 1024
        q = table()
        return cls(
            target=method.target,
            returns=method.returns,
            double=method.double,
            dense=bool(widths.min() == widths.max()),
            decaying=alpha.power > 0,
            counting=counting,
            tracking=tracking,
            first_visit=settings.first_visit,
            gamma=float(settings.gamma),
            alpha=alpha.scale,
            power=alpha.power,
            lambda_=float(settings.lambda_),
            n=monte_carlo_ring
            if method.returns == Return.MONTE_CARLO
            else min(settings.n, 1 << 60),
            horizon=horizon,
            width=int(widths[0]),
            floor=float(floor),
            first=first,
            q=q,
            twin=table() if method.double else q,
            visits=aligned_zeros(entries * counting, np.int64),
            twin_visits=np.zeros(entries * counting * method.double, np.int64),
            policy=np.empty(0) if policy is None else policy,
            error=np.zeros(1),
            counters=np.zeros(6, np.int64),
            waiting_entry=np.empty(1, np.int32),
            waiting_reward=np.empty(1),
            live_entry=np.empty(traced, np.int32),
            live_trace=np.empty(traced),
            live_alpha=np.empty(traced),
            place=np.full(entries if traced or settings.first_visit else 0, -1, np.int64),
        )

    def with_room(self, steps: int) -> "Learner":
        """This learner, with a ring that is long enough for `steps` more steps."""
        oldest, newest = int(self.counters[OLDEST]), int(self.counters[NEWEST])
        needed = min(self.n, newest - oldest + steps)
        if self.returns in (Return.ONE_STEP, Return.TRACES) or needed <= len(self.waiting_entry):
            return self
        size = 1 << (needed - 1).bit_length()
        entry, reward = np.empty(size, np.int32), np.empty(size)
        held = np.arange(oldest, newest)
        entry[held % size] = self.waiting_entry[held % len(self.waiting_entry)]
        reward[held % size] = self.waiting_reward[held % len(self.waiting_entry)]
        return self._replace(waiting_entry=entry, waiting_reward=reward)

    def estimate(self) -> Floats:
        """The value of each entry: for a double method, the mean of its two tables."""
        return (self.q + self.twin) / 2 if self.double else self.q.copy()


def _steps_until(discount: float, gamma: float) -> int:
    if gamma in (0, 1):
        return 1 if gamma == 0 else 1 << 60
    return math.ceil(math.log(discount) / math.log(gamma))

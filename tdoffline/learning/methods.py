"""A TD method is a target, which it bootstraps from, plus a return, which says how far ahead."""

import enum
import math
import re
from dataclasses import dataclass
from typing import Any

from tdoffline.core.errors import UsageError, check_at_least, check_fraction


class Target(enum.IntEnum):
    SARSA = enum.auto()
    EXPECTED = enum.auto()
    GREEDY = enum.auto()


class Return(enum.IntEnum):
    ONE_STEP = enum.auto()
    N_STEP = enum.auto()
    TRACES = enum.auto()
    MONTE_CARLO = enum.auto()


@dataclass(frozen=True)
class Method:
    """A method without `actions` sees one action per state, so it learns state values."""

    title: str
    target: Target
    returns: Return = Return.ONE_STEP
    actions: bool = True
    double: bool = False

    @property
    def takes_policy(self) -> bool:
        return self.target == Target.EXPECTED and self.actions and self.returns == Return.ONE_STEP


METHODS = {
    "q-learning": Method("Q-learning", Target.GREEDY),
    "td0": Method("TD(0)", Target.EXPECTED, actions=False),
    "sarsa": Method("Sarsa", Target.SARSA),
    "expected-sarsa": Method("Expected Sarsa", Target.EXPECTED),
    "n-step-td": Method("n-step TD", Target.EXPECTED, Return.N_STEP, actions=False),
    "n-step-sarsa": Method("n-step Sarsa", Target.SARSA, Return.N_STEP),
    "td-lambda": Method("TD(lambda)", Target.EXPECTED, Return.TRACES, actions=False),
    "sarsa-lambda": Method("Sarsa(lambda)", Target.SARSA, Return.TRACES),
    "q-lambda": Method("Watkins's Q(lambda)", Target.GREEDY, Return.TRACES),
    "double-q": Method("Double Q-learning", Target.GREEDY, double=True),
    "double-sarsa": Method("Double Sarsa", Target.SARSA, double=True),
    "double-expected-sarsa": Method("Double Expected Sarsa", Target.EXPECTED, double=True),
    "mc": Method("Monte Carlo", Target.EXPECTED, Return.MONTE_CARLO, actions=False),
    "mc-q": Method("Monte Carlo", Target.EXPECTED, Return.MONTE_CARLO),
}


@dataclass(frozen=True)
class StepSize:
    """alpha = scale / n^power, where n counts the visits to an entry."""

    scale: float = 1.0
    power: float = 1.0

    @classmethod
    def parse(cls, alpha: float | str) -> "StepSize":
        """From a constant, `1/n` or `1/n^0.7`."""
        match = re.fullmatch(
            r"([^/]+)(/n(?:(?:\^|\*\*)(.+))?)?", "".join(str(alpha).lower().split())
        )
        try:
            size = (
                cls(float(match[1]), float(match[3] or 1) if match[2] else 0.0) if match else None
            )
        except ValueError:
            size = None
        if not (size and 0 < size.scale <= 1 and 0 <= size.power <= 1):
            raise UsageError(
                f"alpha must be a number above 0 and up to 1, 1/n, or 1/n^P with P up to 1, "
                f"not {alpha!r}."
            )
        return size

    def __str__(self) -> str:
        schedule = "" if self.power == 0 else "/n" if self.power == 1 else f"/n^{self.power:g}"
        return f"{self.scale:g}{schedule}"


@dataclass(frozen=True)
class Settings:
    """How to learn. No `alpha` means batch replay."""

    method: Method
    gamma: float
    alpha: StepSize | None = None
    epochs: int = 1
    init: float = 0.0
    n: int = 4
    lambda_: float = 0.9
    first_visit: bool = False
    allow_unlogged: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_fraction("gamma", self.gamma)
        check_fraction("lambda", self.lambda_)
        check_at_least("epochs", self.epochs, 1)
        check_at_least("n", self.n, 1)
        check_at_least("seed", self.seed, 0)
        if not math.isfinite(self.init):
            raise UsageError(f"init must be a finite number, not {self.init}.")


def tuning_of(
    method: Method, n: int | None, lambda_: float | None, first_visit: bool
) -> dict[str, Any]:
    """The options that were given, by name. One that would do nothing is a misunderstanding."""
    options = {
        "n": (n, Return.N_STEP),
        "lambda_": (lambda_, Return.TRACES),
        "first_visit": (first_visit or None, Return.MONTE_CARLO),
    }
    for name, (value, returns) in options.items():
        if value is not None and returns != method.returns:
            *others, last = (algo for algo, other in METHODS.items() if other.returns == returns)
            flag = name.strip("_").replace("_", "-")
            raise UsageError(f"--{flag} is for {', '.join(others)} and {last}.")
    return {name: value for name, (value, _) in options.items() if value is not None}


def method_named(algo: str) -> Method:
    if algo not in METHODS:
        raise UsageError(f"{algo!r} is not a method. Use one of {', '.join(METHODS)}.")
    return METHODS[algo]

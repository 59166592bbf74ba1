"""What goes wrong for users. Each message names the cause and the remedy."""

import importlib
from types import ModuleType


class TdofflineError(Exception):
    """A failure that is explained by its message alone. The command line exits with 1."""


class DataError(TdofflineError):
    """A log, policy, model or environment file cannot give what was asked of it."""


class UsageError(TdofflineError, ValueError):
    """Options that are out of range or do not go together. The command line exits with 2."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TdofflineError(
            f"This needs {module}, which is not installed. "
            f'In the tdoffline checkout, run: pip install ".[{extra}]"'
        ) from error


def check_fraction(name: str, value: float | None) -> None:
    """Refuse an option, such as gamma, that is given and lies outside 0 to 1."""
    if value is not None and not 0 <= value <= 1:
        raise UsageError(f"{name} must be between 0 and 1, not {value}.")


def check_at_least(name: str, value: int | None, least: int) -> None:
    """Refuse a count that is given and too small."""
    if value is not None and value < least:
        raise UsageError(f"{name} must be at least {least}, not {value}.")

"""Options of an environment: `--env-option NAME=VALUE`, or a dictionary from Python."""

import ast
import contextlib
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from tdoffline.core.errors import UsageError

T = TypeVar("T")
Options = Mapping[str, Any]
_KINDS = {float: "a number", int: "a whole number", bool: "true or false"}


def parsed(options: Options | None) -> dict[str, Any]:
    """The options, with text read as the number, flag or list that it spells, if it spells one."""
    return {name: _value(given) for name, given in (options or {}).items()}


def spelled(options: Options | None) -> list[str]:
    """The options as they are typed."""
    return [f"{name}={_plain(given)}" for name, given in (options or {}).items()]


def _value(given: Any) -> Any:
    if isinstance(given, str):
        for read in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                return read(given)
    return _plain(given)


def _plain(given: Any) -> Any:
    return given.tolist() if isinstance(given, np.generic | np.ndarray) else given


def call_with(build: Callable[..., T], options: Options, name: str) -> T:
    """Call `build`, once the options are known to fit the names and types of its parameters."""
    parameters = inspect.signature(build).parameters
    checked = {}
    for option, value in options.items():
        if option not in parameters:
            known = f"Its options are {', '.join(parameters)}" if parameters else "It has none"
            hint = " Set the discount with --gamma." if option == "gamma" else ""
            raise UsageError(f"{name} has no option {option!r}. {known}.{hint}")
        kind = parameters[option].annotation
        if kind in _KINDS and not _fits(value, kind):
            raise UsageError(f"The option {option} must be {_KINDS[kind]}, not {value!r}.")
        checked[option] = kind(value) if kind in _KINDS else value
    return build(**checked)


def _fits(value: object, kind: type) -> bool:
    return isinstance(value, int | float) and abs(value) <= 1e100 and kind(value) == value

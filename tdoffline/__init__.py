"""Tabular reinforcement learning from logs.

Each command is a function of the same name. They are imported on first use, so that the command
line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

from tdoffline.core.errors import DataError, TdofflineError, UsageError

if TYPE_CHECKING:
    from tdoffline.api.collect import collect
    from tdoffline.api.compact import compact
    from tdoffline.api.demo import demo
    from tdoffline.api.evaluate import evaluate
    from tdoffline.api.improve import improve
    from tdoffline.api.inspect import inspect
    from tdoffline.api.learn import learn
    from tdoffline.api.load import load
    from tdoffline.api.online import online
    from tdoffline.api.predict import predict
    from tdoffline.api.report import report
    from tdoffline.api.serve import serve
    from tdoffline.api.solve import solve

__all__ = [
    "DataError",
    "TdofflineError",
    "UsageError",
    "collect",
    "compact",
    "demo",
    "evaluate",
    "improve",
    "inspect",
    "learn",
    "load",
    "online",
    "predict",
    "report",
    "serve",
    "solve",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'tdoffline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tdoffline.api.{name}"), name)


def __dir__() -> list[str]:
    return list(__all__)

"""The command line that makes a result again, for its file's metadata."""

import os
import shlex
from collections.abc import Iterable

from tdoffline.data.stores import redacted


def command_line(name: str, arguments: Iterable[object] = (), **options: object) -> str:
    """Options that are None or False are left out. A list repeats its option."""
    words = ["tdoffline", name, *map(_word, arguments)]
    for option, given in options.items():
        flag = "--" + option.strip("_").replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words += [flag, _word(value)]
    return shlex.join(words)


def _word(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return redacted(os.fspath(value))
    return str(value) if isinstance(value, int | float) else f"<{type(value).__name__}>"

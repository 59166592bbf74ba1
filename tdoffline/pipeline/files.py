"""The files of a log, listed but not opened."""

import functools
import os
from typing import NamedTuple

from tdoffline.core.errors import UsageError
from tdoffline.data.listing import list_files
from tdoffline.data.sources import Data


class File(NamedTuple):
    """`name` is as the user wrote it. `location` also opens it from another folder or machine."""

    name: str
    location: str
    stamp: str


def files_of(data: Data) -> list[File]:
    """In the order of the log, and each of them once."""
    files: dict[str, File] = {}
    real_folder = functools.cache(os.path.realpath)  # Each partition would pay for it again.
    for source in data if isinstance(data, list | tuple) else [data]:
        is_path = isinstance(source, str | os.PathLike) and source != "-"
        listed = list_files(source) if is_path else []
        if not (listed and all(file.stamp for file in listed)):
            raise UsageError(
                "--cache and --cluster need files, not a pipe or a frame. Write it to a file first."
            )
        for file in listed:
            identity = location = file.location
            if not file.store:
                target = os.path.realpath(location) if file.path.is_symlink() else location
                folder, name = os.path.split(target)
                identity = f"{real_folder(folder)}/{name}"
            files.setdefault(identity, File(os.fspath(file.path), location, file.stamp))
    if not files:
        raise UsageError("Give at least one file.")
    return list(files.values())

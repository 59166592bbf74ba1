"""The files that a name stands for: one file, a folder, a pattern, or the same in a store."""

import dataclasses
import fnmatch
import glob
import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdoffline.core.errors import DataError
from tdoffline.data import formats
from tdoffline.data.stores import Store, local_path, redacted
from tdoffline.data.table import reading

_NOT_DATA = re.compile(r".*\.(md|rst|html?|png|svg|jpe?g|pdf|py|ipynb|sh|ya?ml|toml|crc)", re.I)
_TABLE_LOGS = {"_delta_log", ".hoodie"}


@dataclass(frozen=True)
class File:
    """`stamp` changes when the file does, and is empty for a pipe. `named` means named by itself.

    A Minari dataset is one `File`: its folder, with the files in it as `members`.
    """

    path: Path
    stamp: str
    store: Store | None = None
    key: str = ""
    named: bool = False
    members: tuple["File", ...] = ()

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def location(self) -> str:
        return self.path.__fspath__() if self.store else str(self.path.absolute())


def list_files(source: str | os.PathLike[str], *, quiet: bool = False) -> list[File]:
    """The data files of `source` in natural order, none of them opened."""
    given = os.fspath(source)
    name = redacted(given)
    with reading(name):
        path = local_path(given)
        found = _in_store(*Store.of(given)) if path is None else _on_disk(path)
    if found is None:
        raise DataError(f"{name} does not exist.")
    if found and found[0].named:
        return found
    found.sort(key=lambda file: _natural(file.name))
    files, skipped = _chosen(_with_datasets_joined(found), path or Path(name))
    if not files:
        others = f" To read {skipped[0].name}, name it." if skipped else ""
        raise DataError(f"{name} holds no data files.{others}")
    if not quiet:
        note_skipped([file.name for file in skipped], "not named like a log; name one to read it")
    return files


def note_skipped(names: Sequence[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        logging.getLogger("tdoffline").warning(
            "Skipped %s%s: %s.", ", ".join(map(repr, names[:3])), more, reason
        )


def _natural(name: str) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) + "\0" + name


def _on_disk(path: Path) -> list[File] | None:
    if path.exists():
        if path.is_dir():
            return list(_walk(path, set()))
        return [dataclasses.replace(_local_file(path), named=True)]
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if matches:
        seen: set[Path] = set()
        return list({file.path: file for match in matches for file in _walk(match, seen)}.values())
    datasets = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    dataset = Path(datasets).expanduser() / path / "data"
    if not (dataset / "metadata.json").exists():
        return None
    joined = _with_datasets_joined(list(_walk(dataset, set())))
    return [dataclasses.replace(file, named=True) for file in joined]


def _walk(path: Path, seen: set[Path]) -> Iterator[File]:
    """Follows links, but enters no folder twice."""
    if not path.is_dir():
        # A writer's temporary file may be gone by now. A broken link is a file that is missing.
        try:
            yield _local_file(path)
        except FileNotFoundError:
            if path.is_symlink() and formats.is_data(path.name):
                raise
    elif (real := path.resolve()) not in seen:
        seen.add(real)
        for child in sorted(path.iterdir()):
            yield from _walk(child, seen)


def _local_file(path: Path) -> File:
    status = path.stat()
    regular = stat.S_ISREG(status.st_mode)
    return File(path, f"{status.st_size}-{status.st_mtime_ns}" if regular else "")


def _in_store(store: Store, key: str) -> list[File] | None:
    def file(key: str, info: Any) -> File:
        # A listing has milliseconds where a request for one object has only seconds.
        return File(store.path(key), f"{info.size}-{(info.mtime_ns or 0) // 10**9}", store, key)

    if key and (info := store.info(key)).is_file:
        return [dataclasses.replace(file(key, info), named=True)]
    pattern = key.split("/") if key else []
    literal = next((at for at, part in enumerate(pattern) if glob.has_magic(part)), len(pattern))
    below = store.below("/".join(pattern[:literal]))
    return [file(k, info) for k, info in below.items() if _within(k.split("/"), pattern)] or None


def _within(parts: list[str], pattern: list[str]) -> bool:
    """Whether `pattern` matches a path, or a folder above it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _within(parts, pattern[1:]) or _within(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _within(parts[1:], pattern[1:])


def _with_datasets_joined(files: list[File]) -> list[File]:
    names = {file.name for file in files}
    for index in [file for file in files if file.path.name == "metadata.json"]:
        folder = index.name.removesuffix("metadata.json")
        if {f"{folder}main_data.hdf5", f"{folder}0{os.sep}metadata.json"} & names:
            members = tuple(file for file in files if index.path.parent in file.path.parents)
            key = index.key.rpartition("/")[0]
            path = index.store.path(key) if index.store else index.path.parent
            dataset = File(path, index.stamp, index.store, key, members=members)
            inside = {file.name for file in members} - {index.name}
            files = [dataset if f is index else f for f in files if f.name not in inside]
    return files


def _chosen(files: list[File], given: Path) -> tuple[list[File], list[File]]:
    """The files to read, and the others that might be data.

    Writers mark their bookkeeping and their unfinished files with a leading . or _. Names that
    promise no format, such as 000000_0 or part-0.json, count only where there are no better ones.
    """
    sure, possible, hidden = [], [], []
    marked = [part for part in given.parts if part[0] in "._"]
    for file in files:
        parts = file.path.parts[max(0, len(given.parts) - 1) :]
        if _TABLE_LOGS.intersection(parts):
            raise DataError(
                f"{given} holds a Delta or Hudi table, whose files include deleted rows. "
                "Read it with its own library, and pass on the frame or the Arrow stream."
            )
        is_data = bool(file.members) or formats.is_data(file.path.name)
        if any(_is_hidden(part, marked) for part in parts):
            hidden += [file] * is_data
        elif is_data:
            sure.append(file)
        elif not _NOT_DATA.fullmatch(file.path.name) and file.stamp:
            possible.append(file)
    return (sure, possible + hidden) if sure else (possible, hidden)


def _is_hidden(part: str, asked_for: list[str]) -> bool:
    if not (part.startswith((".", "~$")) or (part[0] == "_" and "=" not in part)):
        return False
    return not any(fnmatch.fnmatchcase(part, pattern) for pattern in asked_for)

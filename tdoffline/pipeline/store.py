"""The files of a cache. Each is whole or absent, and a damaged one counts as absent.

An entry is a checksum, a line of JSON, and its sums as Arrow. It says what it was made from, and
a reader checks that. So runs that share a folder need no locks: at worst, one repeats some work.
"""

import contextlib
import io
import json
import time
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tdoffline.core.errors import TdofflineError
from tdoffline.core.files import replacing
from tdoffline.data.remarks import Remark
from tdoffline.pipeline.sums import Sums

_SUFFIX = ".counts"
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    facts: Mapping[str, Any]
    sums: Sums


@dataclass(frozen=True)
class Store:
    folder: Path

    def _path(self, name: str) -> Path:
        """The underscore keeps a cache that lies within a log's folder out of that log."""
        return self.folder / f"_{name}{_SUFFIX}"

    def read(self, name: str) -> Entry | None:
        try:
            with self._path(name).open("rb") as file:
                checksum, head, table = file.readline(), file.readline(), file.read()
        except OSError:
            return None
        if checksum != _checksum(head, table):
            return None
        facts, least_reward, remarks = json.loads(head)
        counts = Counter({kind: remarks[kind.name] for kind in Remark if kind.name in remarks})
        return Entry(facts, Sums(pl.read_ipc(table), least_reward, counts))

    def write(self, name: str, entry: Entry) -> None:
        sums, table = entry.sums, io.BytesIO()
        remarks = {kind.name: count for kind, count in sums.remarks.items()}
        head = json.dumps([entry.facts, sums.least_reward, remarks]).encode() + b"\n"
        sums.table.write_ipc(table)
        try:
            with replacing(self._path(name)) as path, path.open("wb") as file:
                file.writelines([_checksum(head, table.getbuffer()), head, table.getbuffer()])
        except OSError as error:
            raise TdofflineError(
                f"Could not write the cache in {self.folder}: {error.strerror}. "
                "Give --cache a folder that can be written."
            ) from error

    def forget(self, prefix: str) -> None:
        """Remove the entries whose names begin with `prefix`."""
        for path in self.folder.glob(self._path(f"{prefix}*").name):
            path.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what killed runs were writing, once it is too old to be a live run's."""
        for path in self.folder.glob(f".*{_SUFFIX}.*.tmp"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


def _checksum(head: bytes, table: bytes | memoryview) -> bytes:
    return b"%08x\n" % zlib.crc32(table, zlib.crc32(head))

"""Relearning when the files of a folder change.

The folder is polled, since shared and mounted folders send no events. A file counts once it has
looked the same twice in a row.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tdoffline.core.errors import DataError, TdofflineError
from tdoffline.core.model import Model
from tdoffline.data.sources import _data_files
from tdoffline.pipeline.service import Service

Relearn = Callable[[list[Path]], Model]
_Listing = dict[Path, tuple[int, int]]

# A failure may pass without any file changing: a full disk, say.
_SECONDS_TO_RETRY = 60.0

_logger = logging.getLogger("tdoffline")


class Watcher:
    """Keeps `service` on the model of the files in `folder`, or on the last good one."""

    def __init__(self, folder: Path, relearn: Relearn, service: Service) -> None:
        self._folder, self._relearn, self._service = folder, relearn, service
        self._seen = self._listing()
        self._tried: _Listing = {}
        self._tried_at = time.monotonic()

    def run(self, interval: float, stopping: threading.Event) -> None:
        while not stopping.wait(interval):
            self.look()

    def look(self) -> None:
        """Relearn if the settled files are not those of the last attempt."""
        try:
            before, self._seen = self._seen, self._listing()
            settled = {path: s for path, s in self._seen.items() if before.get(path) == s}
            # A new file can be left out while it grows. Leaving out an old one would lose rows.
            if any(path in self._tried for path in self._seen.keys() - settled.keys()):
                return
            retry = self._service.problem and time.monotonic() - self._tried_at > _SECONDS_TO_RETRY
            if settled != self._tried or retry:
                self._attempt(settled)
        except Exception as error:  # Whatever goes wrong, the last good model goes on serving.
            expected = isinstance(error, TdofflineError | OSError)
            self._service.fail(str(error) if expected else repr(error))
            _logger.warning("Could not relearn: %r", str(error), exc_info=not expected)

    def _attempt(self, files: _Listing) -> None:
        self._tried, self._tried_at = files, time.monotonic()
        if not files:
            raise DataError(f"{self._folder} holds no data files.")
        model = self._relearn(list(files))
        # A file that changed meanwhile may have been read in part. The next look sees that change.
        if files.items() <= self._listing().items():
            self._service.swap(model)
            _logger.info("Relearned from %d files.", len(files))

    def _listing(self) -> _Listing:
        listing = {}
        for path in _data_files(self._folder):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                listing[path] = status.st_size, status.st_mtime_ns
        return listing

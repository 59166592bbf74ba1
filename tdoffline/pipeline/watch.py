"""Relearning when the files of a folder change.

The folder is polled, since shared and mounted folders send no events. A file counts once it has
looked the same twice in a row.
"""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tdoffline.core.errors import DataError, TdofflineError
from tdoffline.core.model import Model
from tdoffline.core.words import counted
from tdoffline.data.listing import list_files
from tdoffline.data.sources import is_result, open_table
from tdoffline.pipeline.service import Service

Relearn = Callable[[list[Path]], Model]
_Listing = dict[Path, str]

# A failure may pass without any file changing: a full disk, say.
_SECONDS_TO_RETRY = 60.0

_logger = logging.getLogger("tdoffline")


class Watcher:
    """Keeps `service` on the model of the files in `folder`, or on the last good one."""

    def __init__(self, folder: Path, relearn: Relearn, service: Service) -> None:
        self._folder, self._relearn, self._service = folder, relearn, service
        self._unlisted: DataError | None = None
        self._is_log: dict[tuple[Path, str], bool] = {}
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
            raise self._unlisted or DataError(f"{self._folder} holds no finished data files.")
        # As when `learn` is given the folder, models and predictions in it are passed over.
        self._is_log = {
            file: self._is_log[file] if file in self._is_log else not is_result(open_table(file[0]))
            for file in files.items()
        }
        logs = [path for (path, _), is_log in self._is_log.items() if is_log]
        if not logs:
            raise DataError(f"{self._folder} holds models or predictions, but no log.")
        model = self._relearn(logs)
        # A file that changed meanwhile may have been read in part. The next look sees that change.
        if files.items() <= self._listing().items():
            self._service.swap(model)
            _logger.info("Relearned from %s.", counted(len(logs), "file"))

    def _listing(self) -> _Listing:
        """Empty if the folder cannot be listed or has no data, and then `_unlisted` says which."""
        try:
            self._unlisted = None
            return {file.path: file.stamp for file in list_files(self._folder, quiet=True)}
        except DataError as error:
            self._unlisted = error
            return {}

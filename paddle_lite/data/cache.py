"""Keeps parsed files on disk, for later passes."""

import logging
import os
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress

from paddle_lite.data.batch import Batch
from paddle_lite.data.spill import Spill, spill_folder

log = logging.getLogger(__name__)


class FileCache:
    """Gives back the very chunks that a file was parsed into, so a pass is the same with or without it."""

    def __init__(self) -> None:
        self._spill: Spill | None = None
        self._records: dict[str, Sequence[int]] = {}  # of each file that was read to its end
        self._versions: dict[str, tuple[int, ...] | None] = {}
        self._usable = True

    def check(self, paths: list[str]) -> None:
        """Starts again if a file has changed since the last call."""
        versions = {path: _version(path) for path in paths}
        if changed := [path for path, version in self._versions.items() if version != versions[path]]:
            log.warning("%s has changed since the last pass, so the data is read again", changed[0])
            self._spill, self._records = None, {}
        self._versions = versions

    def chunks(self, path: str, parsed: Iterator[Batch]) -> Iterator[Batch]:
        """`parsed` is not started if the cache has the file."""
        kept = self._records
        if self._spill and path in kept:
            yield from map(self._spill.read, kept[path])
            return
        records = array("q")
        for chunk in parsed:
            if self._usable and kept is self._records:
                self._keep(chunk, records)
            yield chunk
        if self._usable:
            kept[path] = records

    def _keep(self, chunk: Batch, records: "array[int]") -> None:
        try:
            self._spill = self._spill or Spill()
            records.append(self._spill.append(chunk))
        except OSError as error:
            self._spill, self._usable = None, False
            log.warning(
                "Cannot cache the data in %s (%s), so each pass parses it again. TMPDIR names another folder",
                spill_folder(),
                error.strerror,
            )


def _version(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):  # reading the file will say what is wrong
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None

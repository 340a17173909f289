"""Keeps parsed files on disk, for later passes. What was parsed from memory stays in memory."""

import errno
import logging
import threading
import time
import weakref
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from paddle_lite.data.batch import Batch
from paddle_lite.data.files import changed_error, version
from paddle_lite.data.shuffling.spill import HeldChunks, Spill, is_crowded, spill_folder
from paddle_lite.errors import CheckpointError
from paddle_lite.job.entries import InMemory, unmasked

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.05  # too short for anyone to fill the spare gibibyte
_SPILLS: "weakref.WeakSet[Spill]" = weakref.WeakSet()


class FileCache:
    """Gives back the very chunks that a file was parsed into, so a pass is the same with or without it."""

    def __init__(self) -> None:
        self._spill: Spill | HeldChunks | None = None
        self._records: dict[str, Sequence[int]] = {}  # of each file that was read to its end
        self._versions: dict[str, tuple[object, ...] | None] = {}
        self._usable = True

    def check(self, paths: list[str]) -> None:
        """Starts again if a file has changed since the last call."""
        # Two URLs may differ only in what their names mask.
        versions = {unmasked(path): version(path) for path in paths}
        if self._versions and (
            changed := [x for x in paths if versions[unmasked(x)] != self._versions[unmasked(x)]]
        ):
            log.warning("%s has changed since the last pass, so the data is read again", changed[0])
            self._spill, self._records = None, {}
        self._versions = versions
        if self._spill is None and isinstance(paths[0], InMemory):
            self._spill = HeldChunks()

    def chunks(self, path: str, parsed: Iterator[Batch]) -> Iterator[Batch]:
        """`parsed` is not started as long as the cache has the file."""
        if (spill := self._spill) and unmasked(path) in self._records:
            for done, record in enumerate(self._records[unmasked(path)]):
                try:
                    chunk = spill.read(record)
                except OSError as error:
                    self._give_up(error)
                    if version(path) != self._versions[unmasked(path)]:
                        raise changed_error(path) from None
                    yield from islice(parsed, done, None)
                    return
                yield chunk
            return
        with self.keeping(path) as keep:
            for chunk in parsed:
                keep(chunk)
                yield chunk

    @contextmanager
    def keeping(self, path: str) -> Iterator[Callable[[Batch], None]]:
        """Gives a function to call with each of the file's chunks. They count once the block has ended."""
        kept, records = self._records, array("q")

        def keep(chunk: Batch) -> None:
            if self._usable and kept is self._records:
                self._keep(chunk, records)

        yield keep
        if self._usable:
            kept[unmasked(path)] = records

    def _keep(self, chunk: Batch, records: "array[int]") -> None:
        try:
            self._spill = self._spill or _watched(Spill())
            if self._spill.crowds_the_disk():
                self._spill.discard()
            records.append(self._spill.append(chunk))
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        if self._usable:
            log.warning(
                "Cannot cache the data in %s (%s), so each pass parses it again. TMPDIR names another folder",
                spill_folder(),
                error.strerror,
            )
        self._spill, self._usable = None, False


def discard_caches() -> bool:
    """Frees the disk that this process's caches hold. Returns whether there were any."""
    spills = list(_SPILLS)
    _SPILLS.clear()
    for spill in spills:
        spill.discard()
    return bool(spills)


def with_room_from_caches(save: Callable[[], None]) -> None:
    """Saves again without the caches if room ran out, as a quota lets it do with no sign beforehand."""
    try:
        save()
    except CheckpointError as error:
        if (
            getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT)
            or not discard_caches()
        ):
            raise
        save()


def _watched(spill: Spill) -> Spill:
    """A thread discards it when the disk is nearly full, since another process may be saving there."""

    def watch(reference: "weakref.ref[Spill]", folder: str) -> None:
        with suppress(OSError):
            while reference() and not is_crowded(folder):  # It must not keep the file open meanwhile.
                time.sleep(_WATCH_SECONDS)
            if watched := reference():
                watched.discard()

    _SPILLS.add(spill)
    arguments = weakref.ref(spill), spill_folder()
    threading.Thread(target=watch, args=arguments, name="paddle-lite cache", daemon=True).start()
    return spill

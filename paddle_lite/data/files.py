"""Finds and opens a source's files, on this machine or at URLs."""

import glob
import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from paddle_lite.data import remote
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource
from paddle_lite.job.entries import InMemory, Url, as_entry, unmasked

STANDARD_INPUT = "-"
PARQUET = b"PAR1"  # how such a file begins
# These keep the files of their past versions beside the current ones.
_VERSIONED_TABLES = {"_delta_log/": "a Delta Lake", ".hoodie/": "a Hudi", ".metadata.json": "an Iceberg"}
_HIDDEN = re.compile(r"/[_.][^/=]*(/|$)")  # A partition's column may have such a name.


def entries_of(source: DataSource) -> list[str]:
    """The source's own entries, then its list file's."""
    return [*source.files, *map(as_entry, _read_list(source.list_file) if source.list_file else ())]


def files_of(source: DataSource) -> list[str]:
    """The entries as paths, with globs expanded, each known to be readable."""
    paths = [path for entry in entries_of(source) for path in matches(entry)]
    if not any(paths):
        where = f"{source.list_file} lists no files" if source.list_file else "no data files are given"
        raise DataError(f"the data set is empty: {where}")
    for path in paths:
        if path == STANDARD_INPUT or isinstance(path, Url | InMemory):
            continue
        if not os.path.exists(path):
            raise DataError(f"no data file matches {path!r} (the working directory is {os.getcwd()})")
        if not os.access(path, os.R_OK):
            raise DataError(f"cannot read {path}: permission denied")
    return paths


def is_stream(path: str) -> bool:
    """Whether the bytes can be read only once."""
    if isinstance(path, Url | InMemory):
        return False
    return path == STANDARD_INPUT or stat.S_ISFIFO(os.stat(path).st_mode)


def starts_with(path: str, mark: bytes) -> bool:
    """False for a pipe, and for a file that cannot be read."""
    with suppress(OSError):
        if not is_stream(path) and not isinstance(path, InMemory):
            with remote.RemoteFile(path) if isinstance(path, Url) else open(path, "rb") as file:
                return file.read(len(mark)) == mark
    return False


def version(path: str) -> tuple[object, ...] | None:
    """What changes when the file does."""
    if isinstance(path, InMemory):
        return ()
    with suppress(OSError, DataError):  # reading the file will say what is wrong
        if isinstance(path, Url):
            return remote.version(path)
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@contextmanager
def opened(path: str, request_bytes: int = 0) -> Iterator[tuple[IO[bytes], Callable[[], None]]]:
    """The open file, and the check of `unchanged`. That of a URL takes a request, so it waits for the end."""
    if isinstance(path, Url):
        with io.BufferedReader(
            raw := remote.RemoteFile(path), request_bytes or remote.REQUEST_BYTES
        ) as buffered:
            yield buffered, lambda: None
        if remote.version(path) != raw.version:
            raise changed_error(path)
    else:
        with (
            open(0 if path == STANDARD_INPUT else path, "rb", closefd=path != STANDARD_INPUT) as file,
            unchanged(file.fileno(), path) as check,
        ):
            yield file, check


@contextmanager
def unchanged(descriptor: int, path: str) -> Iterator[Callable[[], None]]:
    """Gives a check that the open file has not been written to, and makes it again when the reading ends."""
    before = os.fstat(descriptor)

    def check() -> None:
        now = os.fstat(descriptor)
        if stat.S_ISREG(now.st_mode) and (now.st_size, now.st_mtime_ns) != (
            before.st_size,
            before.st_mtime_ns,
        ):
            raise changed_error(path)

    try:
        yield check
    except Exception:
        check()  # A change explains whatever seemed to be wrong with the bytes.
        raise
    check()


def changed_error(path: str) -> DataError:
    """The error for a file that was written to while it was being read."""
    return DataError(
        f"{display_name(path)} changed while it was being read; write new data under another name, or "
        "read a copy"
    )


def display_name(path: str) -> str:
    """The path as messages show it."""
    return "standard input" if path == STANDARD_INPUT else path


def describe(paths: list[str]) -> str:
    """The first path, and how many more there are."""
    return display_name(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def matches(entry: str) -> list[str]:
    """The files that a glob or a folder of Parquet stands for, or else the entry itself."""
    if isinstance(entry, InMemory):
        return [entry]
    if isinstance(url := as_entry(entry), Url):
        found = remote.matches(url)
    else:
        paths = [entry] if os.path.exists(entry) else sorted(glob.glob(entry.strip(), recursive=True))
        found = [(path, os.path.isdir(path)) for path in paths or [entry.strip()]]
    files = (file for path, is_folder in found for file in (_parquet_in(path) if is_folder else [path]))
    return list({unmasked(file): file for file in files}.values())


def _parquet_in(path: str) -> list[str]:
    """As for Spark, a folder's files and folders that begin with `_` or `.` hold no data."""
    if isinstance(path, Url):
        below = remote.files_below(path)
    else:
        below = sorted(
            os.path.join(at, name) for at, _, names in os.walk(path, followlinks=True) for name in names
        )
    within = [file.removeprefix(path.rstrip("/")) for file in below]
    for mark, kind in _VERSIONED_TABLES.items():
        if any(mark in name for name in within):
            raise DataError(f"{path} is {kind} table, which paddle-lite does not read; export it as Parquet")
    files = [file for file, name in zip(below, within, strict=True) if not _HIDDEN.search(name)]
    if not (files and (any(file.endswith(".parquet") for file in files) or starts_with(files[0], PARQUET))):
        raise DataError(f"{path} is a folder; name its files, as in '{os.path.join(path, '*')}'")
    return files


def _read_list(path: str) -> list[str]:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise DataError(
            f"cannot read the list file {path}: {error.strerror} (the working directory is {os.getcwd()})"
        ) from None
    except UnicodeDecodeError:
        raise DataError(f"the list file {path} is not UTF-8 text; it should have one entry a line") from None
    # One blank line is an entry if there is no other: a provider that reads no file needs nothing more.
    return [line for line in lines if line.strip()] or lines[:1]

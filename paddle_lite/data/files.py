"""Finds a source's files."""

import glob
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_lite.errors import DataError
from paddle_lite.job import DataSource

STANDARD_INPUT = "-"


def entries_of(source: DataSource) -> list[str]:
    """The source's own entries, then its list file's."""
    return [*source.files, *(_read_list(source.list_file) if source.list_file else ())]


def files_of(source: DataSource) -> list[str]:
    """The entries as paths, with globs expanded, each known to be readable."""
    paths = [path for entry in entries_of(source) for path in matches(entry)]
    if not any(paths):
        where = f"{source.list_file} lists no files" if source.list_file else "no data files are given"
        raise DataError(f"the data set is empty: {where}")
    for path in paths:
        if path == STANDARD_INPUT:
            continue
        if not os.path.exists(path):
            raise DataError(f"no data file matches {path!r} (the working directory is {os.getcwd()})")
        if os.path.isdir(path):
            raise DataError(f"{path} is a folder; name its files, as in '{os.path.join(path, '*')}'")
        if not os.access(path, os.R_OK):
            raise DataError(f"cannot read {path}: permission denied")
    return paths


def is_stream(path: str) -> bool:
    """Whether the bytes can be read only once."""
    return path == STANDARD_INPUT or stat.S_ISFIFO(os.stat(path).st_mode)


def starts_with(path: str, mark: bytes) -> bool:
    """False for a pipe, and for a file that cannot be read."""
    with suppress(OSError):
        if not is_stream(path):
            with open(path, "rb") as file:
                return file.read(len(mark)) == mark
    return False


@contextmanager
def unchanged(descriptor: int, path: str) -> Iterator[Callable[[], None]]:
    """Gives a check that the open file has not been written to, and makes it again when the reading ends."""
    opened = os.fstat(descriptor)

    def check() -> None:
        now = os.fstat(descriptor)
        if stat.S_ISREG(now.st_mode) and (now.st_size, now.st_mtime_ns) != (
            opened.st_size,
            opened.st_mtime_ns,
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
    """The paths that a glob stands for, or else the entry itself."""
    if os.path.exists(entry):
        return [entry]
    return sorted(glob.glob(entry.strip(), recursive=True)) or [entry.strip()]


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

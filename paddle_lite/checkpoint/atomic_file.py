"""Files that a command writes."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from paddle_lite.checkpoint.files import reporting, sync
from paddle_lite.checkpoint.lock import try_lock
from paddle_lite.errors import ConfigError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The new file takes an older one's place, and its mode, only once it is whole. A link is followed."""
    if path.exists() and not path.is_file():
        raise ConfigError(f"cannot write {path}, which exists and is not a file; choose another path")
    path = path.resolve() if path.is_symlink() else path
    prefix = f".{path.name}.unfinished-"
    beside = path.with_name(prefix + secrets.token_hex(4))
    with reporting("write", path):
        _remove_abandoned(path.parent, prefix)
        try:
            with beside.open("xb") as file:
                with suppress(OSError):  # where nothing can be locked, nothing is taken for abandoned
                    try_lock(file.fileno())
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copymode(path, beside)
                yield file
                file.flush()
                os.fsync(file.fileno())
            beside.replace(path)
        finally:
            beside.unlink(missing_ok=True)
        with suppress(PermissionError):  # a folder can be writable but not readable
            sync(path.parent)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """What killed commands left. A living one holds a lock on its file."""
    for leftover in folder.glob(glob.escape(prefix) + "[0-9a-f]" * 8):
        with suppress(OSError), leftover.open("r+b") as file:
            if try_lock(file.fileno()):
                leftover.unlink()

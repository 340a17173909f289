"""The lock that lets one training job at a time change a save_dir. The system releases it if the job dies."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from paddle_lite.checkpoint.files import UNSUPPORTED
from paddle_lite.checkpoint.lease import is_leased, leasing
from paddle_lite.errors import CheckpointError

LOCK = ".lock"


class _Hold(NamedTuple):
    save_dir: Path
    folder: int  # descriptors
    file: int
    lease: Path | None  # where nothing can be locked


_held: dict[int, _Hold] = {}  # by the job's thread


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def holding(save_dir: Path) -> Iterator[FileIO]:
    """Locks the file, which other hosts see, and the folder, for the user who deletes the file."""
    with ExitStack() as stack:
        folder = os.open(save_dir, os.O_RDONLY)
        stack.callback(os.close, folder)
        with suppress(OSError):  # not every file system can lock a folder
            _wait_for(folder, save_dir, stack)
        file = stack.enter_context((save_dir / LOCK).open("ab", buffering=0))
        lease = None
        try:
            _wait_for(file.fileno(), save_dir, stack)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
            if not (lease := stack.enter_context(leasing(save_dir))):
                raise _in_use(save_dir) from None
        _held[threading.get_ident()] = _Hold(save_dir, folder, file.fileno(), lease)
        stack.callback(_held.pop, threading.get_ident(), None)
        yield file


def _wait_for(descriptor: int, save_dir: Path, stack: ExitStack) -> None:
    deadline = time.monotonic() + 0.5  # `is_held` takes the lock for an instant
    while not try_lock(descriptor):
        if time.monotonic() > deadline:
            raise _in_use(save_dir)
        time.sleep(0.02)
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)


def _in_use(save_dir: Path) -> CheckpointError:
    return CheckpointError(f"another job is training in {save_dir}; stop it, or change --save_dir")


def is_held(save_dir: Path, file: FileIO) -> bool:
    """`file` is the save_dir's open lock file. If it is free, no job can take it until it is closed."""
    try:
        return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return is_leased(save_dir)


def check_still_ours() -> None:
    """Before each change: the folder may have been deleted or renamed, and another job begun in its place."""
    if not (held := _held.get(threading.get_ident())):
        return
    if held.lease and not held.lease.exists():
        raise CheckpointError(
            f"this job has lost its hold on {held.save_dir}: it stood still for too long, or its lease file "
            "was deleted; give each job its own --save_dir"
        )
    with suppress(FileNotFoundError):
        if not held.lease and not os.path.samestat(os.fstat(held.file), (held.save_dir / LOCK).stat()):
            raise CheckpointError(
                f"another job has taken over {held.save_dir}, which was deleted or moved while this one was "
                "training; give each job its own --save_dir"
            )


def _let_go_in_child() -> None:
    """Or a provider's forked worker would keep the lock after the job was killed."""
    while _held:
        _, held = _held.popitem()
        for descriptor in (held.folder, held.file):
            os.dup2(nothing := os.open(os.devnull, os.O_RDWR), descriptor, inheritable=False)
            os.close(nothing)


os.register_at_fork(after_in_child=_let_go_in_child)

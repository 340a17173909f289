"""The lock that lets one training job at a time change a save_dir. The system releases it if the job dies."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from paddle_lite.errors import CheckpointError

LOCK = ".lock"
_held: dict[int, tuple[int, int]] = {}  # the descriptors of the folder and the file, by the job's thread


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
        _wait_for(file.fileno(), save_dir, stack)
        _held[threading.get_ident()] = folder, file.fileno()
        stack.callback(_held.pop, threading.get_ident(), None)
        yield file


def _wait_for(descriptor: int, save_dir: Path, stack: ExitStack) -> None:
    deadline = time.monotonic() + 0.5  # `run_status` holds the lock for an instant
    while not try_lock(descriptor):
        if time.monotonic() > deadline:
            raise CheckpointError(f"another job is training in {save_dir}; stop it, or change --save_dir")
        time.sleep(0.02)
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)


def check_still_ours(save_dir: Path) -> None:
    """Before each change: the folder may have been deleted or renamed, and another job begun in its place."""
    if held := _held.get(threading.get_ident()):
        with suppress(FileNotFoundError):
            if not os.path.samestat(os.fstat(held[1]), (save_dir / LOCK).stat()):
                raise CheckpointError(
                    f"another job has taken over {save_dir}, which was deleted or moved while this one was "
                    "training; give each job its own --save_dir"
                )


def _let_go_in_child() -> None:
    """Or a provider's forked worker would keep the lock after the job was killed."""
    while _held:
        for descriptor in _held.popitem()[1]:
            os.dup2(nothing := os.open(os.devnull, os.O_RDWR), descriptor, inheritable=False)
            os.close(nothing)


os.register_at_fork(after_in_child=_let_go_in_child)

"""The lock that lets one training job at a time change a save_dir. The system releases it if the job dies.

Where the file system has no locks, a job makes a lease file of its own and touches it while it lives. Only
then does it look for the others', so of two that start together at least one sees the other. A lease that
goes untouched is deleted, and a job whose lease is gone changes nothing more.
"""

import fcntl
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal, NamedTuple

from paddle_lite.checkpoint.files import UNSUPPORTED, reporting
from paddle_lite.checkpoint.layout import STOPPED_RUN, UNFINISHED_PREFIX, is_checkpoint, place_of
from paddle_lite.errors import CheckpointError

LOCK = ".lock"
_LEASE_PREFIX = ".lease-"
RENEWAL_SECONDS, LEASE_SECONDS = 1.0, 30.0
# The lock file gets these lines in turn. They tell a job's death from its proper end.
_STARTING, _MOVED_IN, _FINISHED = b"starting\n", b"started\n", b"finished\n"


class _Hold(NamedTuple):
    save_dir: Path
    folder: int  # descriptors
    file: int
    lease: Path | None  # where nothing can be locked


_held: dict[int, _Hold] = {}  # by the job's thread


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    """Takes the lock without waiting. Returns False if another holds it."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _holding_lock(save_dir: Path) -> Iterator[FileIO]:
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
            if not (lease := stack.enter_context(_leased(save_dir))):
                raise _in_use(save_dir) from None
        _held[threading.get_ident()] = _Hold(save_dir, folder, file.fileno(), lease)
        stack.callback(_held.pop, threading.get_ident(), None)
        yield file


def _wait_for(descriptor: int, save_dir: Path, stack: ExitStack) -> None:
    deadline = time.monotonic() + 0.5  # `_is_held` takes the lock for an instant
    while not try_lock(descriptor):
        if time.monotonic() > deadline:
            raise _in_use(save_dir)
        time.sleep(0.02)
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)


def _in_use(save_dir: Path) -> CheckpointError:
    return CheckpointError(f"another job is training in {save_dir}; stop it, or change --save_dir")


def _is_held(save_dir: Path, file: FileIO) -> bool:
    """`file` is the save_dir's open lock file. If it is free, no job can take it until it is closed."""
    try:
        return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return _has_live_lease(save_dir)


def check_still_ours() -> None:
    """Precedes each change, since the folder may have been moved, and another job begun in its place."""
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


class JobThread(threading.Thread):
    """Changes the save_dir in the name of the job that starts it, which must `wait` before it lets go."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(name="paddle-lite save")
        self._work, self._hold = work, _held.get(threading.get_ident())
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            if self._hold:
                _held[threading.get_ident()] = self._hold
            self._work()
        except BaseException as error:
            self._error = error
        finally:
            _held.pop(threading.get_ident(), None)

    def wait(self) -> None:
        """Raises what the work raised, once."""
        self.join()
        error, self._error = self._error, None
        if error:
            raise error


def _let_go_in_child() -> None:
    """Closes the lock in a provider's forked worker, which would keep it after the job was killed."""
    while _held:
        _, held = _held.popitem()
        for descriptor in (held.folder, held.file):
            os.dup2(nothing := os.open(os.devnull, os.O_RDWR), descriptor, inheritable=False)
            os.close(nothing)


os.register_at_fork(after_in_child=_let_go_in_child)


@contextmanager
def _leased(save_dir: Path) -> Iterator[Path | None]:
    """Gives this job's lease, or None if another job is alive. After a job's death it waits out its lease."""
    own, ended = save_dir / (_LEASE_PREFIX + secrets.token_hex(8)), threading.Event()

    def renew() -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                os.utime(own)

    own.touch(exist_ok=False)
    threading.Thread(target=renew, name="paddle-lite lease", daemon=True).start()
    try:
        others = [lease for lease in save_dir.glob(f"{_LEASE_PREFIX}*") if lease != own]
        yield own if all(_runs_out(lease, own) for lease in others) else None
    finally:
        ended.set()
        with suppress(OSError):
            own.unlink()


def _runs_out(lease: Path, own: Path) -> bool:
    """Our own lease tells the time by the file system's clock, which hosts share."""
    deadline = time.monotonic() + LEASE_SECONDS
    with suppress(FileNotFoundError):
        renewed = _renewed_at(lease)
        while _renewed_at(own) - renewed < LEASE_SECONDS and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 4)
            if _renewed_at(lease) != renewed:
                return False
        lease.unlink()
    return True


def _renewed_at(lease: Path) -> float:
    with lease.open("rb") as file:  # opening makes a network file system ask its server
        return os.fstat(file.fileno()).st_mtime


def _has_live_lease(save_dir: Path) -> bool:
    for lease in save_dir.glob(f"{_LEASE_PREFIX}*"):
        with suppress(FileNotFoundError):
            if time.time() - _renewed_at(lease) < LEASE_SECONDS:
                return True
    return False


class RunStatus(NamedTuple):
    """How the training job in a save_dir stands, as seen from outside it."""

    state: Literal["absent", "running", "finished", "died"]
    has_moved_in: bool = True  # until then, the checkpoints may be another run's


@contextmanager
def locked(save_dir: Path) -> Iterator[Callable[[], object]]:
    """Makes the folder, proves that it can be written, and keeps other training jobs out.

    Gives the function to call once it holds no other run's checkpoints.
    """
    with ExitStack() as stack:
        with reporting("write to save_dir", save_dir):
            _refuse_checkpoint(save_dir)
            save_dir.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(_holding_lock(save_dir))
            for folder in (save_dir, save_dir / STOPPED_RUN):
                for leftover in folder.glob(f"{UNFINISHED_PREFIX}*"):  # first, as they may fill the disk
                    shutil.rmtree(leftover)
            lock.truncate(0)
            lock.write(_STARTING)
            (probe := save_dir / UNFINISHED_PREFIX).mkdir()
            probe.rmdir()
        yield lambda: lock.write(_MOVED_IN)
        with suppress(OSError):  # the model is saved, and only --test_wait reads this
            lock.write(_FINISHED)


def _refuse_checkpoint(save_dir: Path) -> None:
    path = save_dir.resolve()
    for folder in (path, *path.parents):
        if is_checkpoint(folder) or (place_of(folder) and (folder.parent / LOCK).exists()):
            raise CheckpointError(
                f"--save_dir={save_dir} would write into the checkpoint {folder.name}; name the folder that "
                "holds it, or start a new run from it with --init_model_path"
            )


def run_status(save_dir: Path) -> RunStatus:
    """Reads the lock file, without keeping a training job out for more than an instant."""
    if not (save_dir / LOCK).exists():
        return RunStatus("absent")
    with reporting("read", save_dir / LOCK), (save_dir / LOCK).open("rb", buffering=0) as lock:
        is_running, text = _is_held(save_dir, lock), lock.readall()
    if is_running:
        return RunStatus("running", _MOVED_IN in text)
    if text.endswith(_FINISHED):
        return RunStatus("finished")
    return RunStatus("died", _MOVED_IN in text) if text else RunStatus("absent")

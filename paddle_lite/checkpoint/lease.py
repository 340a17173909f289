"""Keeps other jobs out of a save_dir whose file system has no locks.

A job makes a lease file of its own and touches it while it lives. Only then does it look for the others',
so of two that start together at least one sees the other. A lease that goes untouched is deleted, and a job
whose lease is gone changes nothing more.
"""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".lease-"
RENEWAL_SECONDS, LEASE_SECONDS = 1.0, 30.0


@contextmanager
def leasing(save_dir: Path) -> Iterator[Path | None]:
    """Gives this job's lease, or None if another job is alive. After a job's death it waits out its lease."""
    own, ended = save_dir / (_PREFIX + secrets.token_hex(8)), threading.Event()

    def renew() -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                os.utime(own)

    own.touch(exist_ok=False)
    threading.Thread(target=renew, name="paddle-lite lease", daemon=True).start()
    try:
        others = [lease for lease in save_dir.glob(f"{_PREFIX}*") if lease != own]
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


def is_leased(save_dir: Path) -> bool:
    for lease in save_dir.glob(f"{_PREFIX}*"):
        with suppress(FileNotFoundError):
            if time.time() - _renewed_at(lease) < LEASE_SECONDS:
                return True
    return False

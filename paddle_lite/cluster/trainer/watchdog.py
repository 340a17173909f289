"""Breaks off a call that may never return, such as a provider's hook, when the job has failed."""

import signal
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from paddle_lite.cluster.errors import ClusterError

Result = TypeVar("Result")

_CHECK_SECONDS = 0.2
_SIGNAL = signal.SIGURG  # ignored by default, so one that comes late does no harm


class _BrokenOff(BaseException):
    """`except Exception` in a user's code does not swallow it."""


def watched(work: Callable[[], Result], check: Callable[[float], None]) -> Result:
    """A second thread calls `check` with the seconds so far. Its ClusterError takes the result's place.

    `work` stays on this thread, because a user's code may need the main one. No other can be interrupted.
    """
    previous = signal.getsignal(_SIGNAL)  # None for a C library's handler, which could not be put back
    if previous is None or threading.current_thread() is not threading.main_thread():
        return work()
    began, worker, done = time.monotonic(), threading.get_ident(), threading.Event()
    failures: list[ClusterError] = []
    working = True

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            try:
                if failures:
                    signal.pthread_kill(worker, _SIGNAL)
                else:
                    check(time.monotonic() - began)
            except ClusterError as error:
                failures.append(error)

    def break_off(*_: object) -> None:
        if failures and working:
            raise _BrokenOff

    signal.signal(_SIGNAL, break_off)
    watcher = threading.Thread(target=watch, name="paddle-lite watchdog", daemon=True)
    watcher.start()
    try:
        return work()
    finally:
        working = False
        done.set()
        watcher.join()
        signal.signal(_SIGNAL, previous)
        if failures:
            raise failures[0] from None

"""Turns SIGTERM and Ctrl-C into a request to stop between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TypeVar

Item = TypeVar("Item")


class Stopped(KeyboardInterrupt):
    """A signal ended training, after its state was saved. `except Exception` does not swallow it."""

    def __init__(self, signal_number: int, checkpoint: Path | None) -> None:
        if checkpoint is None:
            saved = "nothing was trained yet"
        elif isinstance(checkpoint, Path):
            saved = f"saved to {checkpoint}; add --resume to continue"
        else:
            saved = "there is no save_dir, but pl.load opens the model so far from this error's .checkpoint"
        super().__init__(f"stopped by {signal.Signals(signal_number).name}: {saved}")
        self.signal_number = signal_number
        self.checkpoint = checkpoint

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.signal_number, self.checkpoint)


class _WaitInterrupted(BaseException):
    pass


class StopRequest:
    """Records the signal that arrives while it is `listening`, for the job to act on when it can."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._waiting = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Only the main thread gets signals. One that the caller ignores stays ignored."""
        is_main, previous = threading.current_thread() is threading.main_thread(), {}
        for number in (signal.SIGTERM, signal.SIGINT):
            if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, self._handle)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def until_requested(self, items: Iterator[Item]) -> Iterator[Item]:
        """Ends at a request, even one that arrives while `items` is blocked."""
        while True:
            try:
                try:
                    self._waiting = True
                    item = None if self.signal_number else next(items, None)
                finally:
                    self._waiting = False
            except _WaitInterrupted:
                return
            if item is None:
                return
            yield item

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt  # the second Ctrl-C does not wait for the save
        self.signal_number = number
        if self._waiting:
            self._waiting = False
            raise _WaitInterrupted

"""The log on stderr: v1's lines, with dots between them on a pipe and a progress bar on a terminal."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_SECONDS_BETWEEN_DOT_WRITES = 0.2
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def one_line(message: str) -> str:
    """Escapes what would let a name from outside forge a line, or steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], message)


class Log(logging.Handler):
    """One job's log. It is not a global logger, because jobs in one process have their own dots and bars."""

    def __init__(self, dot_period: int = 0) -> None:
        super().__init__()
        self._dot_period = dot_period
        self._unwritten_dots = 0
        self._dots_due = 0.0
        self._in_dots = False  # the current line holds dots
        self._bar: tqdm[Any] | None = None

    def info(self, message: str) -> None:
        self._line("I", _caller(), message)

    def warning(self, message: str) -> None:
        self._line("W", _caller(), message)

    def emit(self, record: logging.LogRecord) -> None:
        self._line(record.levelname[0], f"{record.filename}:{record.lineno}", self.format(record))

    @contextmanager
    def showing_library_logs(self) -> Iterator[None]:
        """Gives our prefix to what readers and providers send to the `paddle_lite` logger."""
        logger = logging.getLogger("paddle_lite")
        propagated, logger.propagate = logger.propagate, False
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.propagate = propagated

    @contextmanager
    def progress(self, title: str, done: int, total: int | None) -> Iterator[None]:
        """Shows the samples that `count_batches` reports. An unknown total leaves out the time to go."""
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=title, initial=done, total=total, unit=" samples", unit_scale=True, leave=False
            )
        try:
            yield
        finally:
            self._write(self._end_dots())
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def count_batches(self, last: int, count: int, samples: int) -> None:
        """Shows that `count` more batches are done, up to the one numbered `last`."""
        if self._bar is not None:
            self._bar.update(samples)
        elif (period := self._dot_period) and (dots := last // period - (last - count) // period):
            self._unwritten_dots += dots
            self._in_dots = True
            if (now := time.monotonic()) >= self._dots_due:
                self._write("." * self._unwritten_dots)
                self._unwritten_dots, self._dots_due = 0, now + _SECONDS_BETWEEN_DOT_WRITES

    def _end_dots(self) -> str:
        text = "." * self._unwritten_dots + "\n" if self._in_dots else ""
        self._unwritten_dots, self._in_dots = 0, False
        return text

    def _line(self, severity: str, source: str, message: str) -> None:
        prefix = f"{severity}{datetime.now():%m%d %H:%M:%S.%f} {threading.get_native_id():5} {source}]"
        with nullcontext() if self._bar is None else self._bar.external_write_mode(file=sys.stderr):
            self._write(f"{self._end_dots()}{prefix} {one_line(message)}\n")

    @staticmethod
    def _write(text: str) -> None:
        # Losing the log, to a closed pipe or terminal, is no reason to lose the training.
        with suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"

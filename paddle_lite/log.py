"""A job's log: v1's lines on stderr, with dots between them on a pipe and a progress bar elsewhere.

Every line is also a record of the standard logger `paddle_lite`.
"""

import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

Callback = Callable[[dict[str, Any]], object]  # is given each record of metrics.jsonl

_LOGGER = logging.getLogger("paddle_lite")
_SECONDS_BETWEEN_DOT_WRITES = 0.2
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def one_line(message: str) -> str:
    """Escapes what would let a name from outside forge a line, or steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], message)


class Log(logging.Handler):
    """One job's log. It is not a global logger, because jobs in one process have their own dots and bars."""

    def __init__(self, dot_period: int = 0, verbose: bool = True, callback: Callback | None = None) -> None:
        """Unless it is `verbose`, it writes nothing itself, and `logging` decides what is shown."""
        super().__init__()
        self.callback, self._verbose = callback, verbose
        self._shows_progress = verbose and _LOGGER.level <= logging.INFO
        self._dot_period = dot_period if self._shows_progress else 0
        self._unwritten_dots = 0
        self._dots_due = 0.0
        self._in_dots = False  # the current line holds dots
        self._bar: tqdm[Any] | None = None

    def info(self, message: str) -> None:
        self._log(logging.INFO, message)

    def warning(self, message: str) -> None:
        self._log(logging.WARNING, message)

    def _log(self, level: int, message: str) -> None:
        if not self._verbose:
            _LOGGER.log(level, one_line(message), stacklevel=3)
        elif level >= _LOGGER.level:
            file, line, *_ = _LOGGER.findCaller(stacklevel=3)
            record = _LOGGER.makeRecord(_LOGGER.name, level, file, line, one_line(message), (), None)
            # Handlers further up would print the line again, and another job's has its own lines.
            for handler in (self, *(each for each in _LOGGER.handlers if not isinstance(each, Log))):
                if level >= handler.level:
                    handler.handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        self._line(record.levelname[0], f"{record.filename}:{record.lineno}", self.format(record))

    @contextmanager
    def showing_library_logs(self) -> Iterator[None]:
        """Gives our prefix to what readers and providers send to the `paddle_lite` logger."""
        if not self._verbose:
            yield
            return
        propagated, _LOGGER.propagate = _LOGGER.propagate, False
        _LOGGER.addHandler(self)
        try:
            yield
        finally:
            _LOGGER.removeHandler(self)
            _LOGGER.propagate = propagated

    @contextmanager
    def progress(self, title: str, done: int, total: int | None) -> Iterator[None]:
        """Shows the samples that `count_batches` reports. An unknown total leaves out the time to go."""
        if self._shows_progress and (sys.stderr.isatty() or _is_notebook()):
            from tqdm.auto import tqdm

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


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")

"""What becomes of a line that cannot be read."""

import logging
from collections.abc import Callable

from paddle_lite.errors import DataError
from paddle_lite.records import record

log = logging.getLogger(__name__)


@record
class BadLine:
    """A line that cannot be read: where it is, and why."""

    source: str  # the file, as messages name it
    line: int  # from 1
    field: int | None  # from 1; None if the whole line is at fault
    problem: str  # quotes the value
    unit: str = "line"  # Parquet and Arrow data have rows

    def __str__(self) -> str:
        field = "" if self.field is None else f", field {self.field}"
        return f"{self.source}, {self.unit} {self.line}{field}: {self.problem}"


Report = Callable[[BadLine], None]  # if it returns, the line is skipped


class Skipper:
    """A Report that skips up to `limit` lines, and stops at the next."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0
        self._first: BadLine | None = None

    def __call__(self, bad: BadLine) -> None:
        if self._count == self._limit:
            excess = f". That is one more bad line than skip_bad_lines={self._limit}" if self._limit else ""
            raise DataError(f"{bad}{excess}")
        self._count += 1
        self._first = self._first or bad

    def log_count(self, description: str) -> None:
        if self._count:
            log.warning("%s: skipped %d bad line(s). The first was %s", description, self._count, self._first)


def ignore(bad: BadLine) -> None:
    """A Report for a scan whose lines are read again afterwards."""

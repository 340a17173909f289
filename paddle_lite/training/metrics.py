"""metrics.jsonl: the log's numbers, one JSON object a line."""

import itertools
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from paddle_lite.checkpoint.files import RESUME_LATER, reporting
from paddle_lite.checkpoint.layout import METRICS
from paddle_lite.checkpoint.lock import check_still_ours
from paddle_lite.checkpoint.position import Position
from paddle_lite.log import Callback
from paddle_lite.training.results import Scores


class Metrics:
    """Appends a run's records, and leaves out those that it wrote before it was resumed."""

    def __init__(self, folder: Callable[[], Path] | None, callback: Callback | None = None) -> None:
        """`folder` says where the file is now, which holds this run alone. Without it, nothing is written."""
        self._folder, self._callback = folder, callback
        self._began = time.perf_counter()
        # A report that comes before a step is made again by the run that resumes at that step.
        self._already_recorded = _of_last_step(folder() / METRICS) if folder else []

    def record(self, event: str, position: Position, scores: Scores, **more: float) -> None:
        record = {
            "event": event,
            "pass": position.pass_id,
            "batch": position.batches,
            "end_of_pass": position.end_of_pass,
            "step": position.step,
            "total_samples": position.total_samples,
            "elapsed": time.perf_counter() - self._began,
            "samples": scores.samples,
            "cost": _number(scores.cost),
            "evaluators": {name: _number(value) for name, value in scores.evaluators.items()},
        } | more
        if _identity(record) in self._already_recorded:
            return
        if self._folder:
            path = self._folder() / METRICS
            with reporting("write", path, RESUME_LATER):
                _append(path, f"{json.dumps(record)}\n".encode())
        if self._callback:
            self._callback(record)


def _identity(record: dict[str, Any]) -> tuple[object, ...]:
    return *map(record.get, ("event", "pass", "batch", "end_of_pass", "step")), *record


def _of_last_step(path: Path) -> list[tuple[object, ...]]:
    with reporting("read", path):
        records = map(json.loads, reversed(_lines(path)))
    _, last = next(itertools.groupby(records, lambda record: record.get("step")), (0, ()))
    return [_identity(record) for record in last]


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def _append(path: Path, line: bytes) -> None:
    """Appends the whole line, or none of it."""
    with path.open("ab", buffering=0) as file:
        check_still_ours()  # once it is open, so that the answer holds for this file
        size = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None  # JSON has no NaN


def past_metrics(folder: Path, last: Position | None) -> bytes:
    """The lines of that folder's metrics up to position `last`, or none without it."""
    past = list(itertools.takewhile(lambda line: last and _is_past(line, last), _lines(folder / METRICS)))
    return b"".join(past)


def _is_past(line: bytes, last: Position) -> bool:
    try:
        record: dict[str, Any] = json.loads(line)
        place = (record["pass"], record["end_of_pass"], record["batch"])
        return line.endswith(b"\n") and (
            record["pass"] <= last.pass_id
            if last.end_of_pass
            else place <= (last.pass_id, False, last.batches)
        )
    except (ValueError, KeyError, TypeError):  # cut short by a crash
        return False

"""metrics.jsonl: the log's numbers, one JSON object a line."""

import json
import math
import os
import time
from pathlib import Path
from typing import Any

from paddle_lite.training.checkpoint.files import reporting
from paddle_lite.training.position import Position
from paddle_lite.training.results import Scores

FILE_NAME = "metrics.jsonl"


class Metrics:
    def __init__(self, save_dir: Path | None) -> None:
        """With no folder, nothing is recorded."""
        self._path = save_dir / FILE_NAME if save_dir else None
        self._began = time.perf_counter()

    def record(self, event: str, position: Position, scores: Scores, **more: float) -> None:
        if self._path is None:
            return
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
        with reporting("write", self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None  # JSON has no NaN


def split_metrics(save_dir: Path, last: Position | None) -> tuple[bytes, bytes]:
    """The lines up to position `last`, and all others."""
    path = save_dir / FILE_NAME
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    count = next((n for n, line in enumerate(lines) if last is None or not _is_past(line, last)), len(lines))
    return b"".join(lines[:count]), b"".join(lines[count:])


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


def move_metrics(save_dir: Path, aside: Path, past: bytes, others: bytes) -> None:
    (aside / FILE_NAME).write_bytes(others)
    beside = save_dir / f".{FILE_NAME}"
    beside.write_bytes(past)
    os.replace(beside, save_dir / FILE_NAME)

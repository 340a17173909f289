"""What a save_dir holds, in forms that can be compared between runs."""

import json
from pathlib import Path

TIMINGS = ("elapsed", "seconds", "samples_per_second")


def metrics(folder):
    """Fails on a torn line."""
    text = Path(folder, "metrics.jsonl").read_text()
    assert text.endswith("\n") or not text
    records = map(json.loads, text.splitlines())
    return [{key: value for key, value in record.items() if key not in TIMINGS} for record in records]


def checkpoints(folder="out"):
    return sorted(path.name for path in Path(folder).glob("pass-*"))


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    assert found
    return found


def hidden(folder="out"):
    """Whatever is still being written or deleted, or was left so."""
    return sorted(str(path) for path in Path(folder).rglob(".*") if path.name != ".lock")

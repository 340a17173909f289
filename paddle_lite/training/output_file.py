"""Files that a command writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from paddle_lite.errors import ConfigError
from paddle_lite.training.checkpoint.files import reporting


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The new file takes the place of an older one only once it is whole."""
    if path.exists() and not path.is_file():
        raise ConfigError(f"--output must name a file, and {path} is something else")
    beside = path.with_name(f".{path.name}.{os.getpid()}")
    with reporting("write", path):
        try:
            with beside.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            beside.replace(path)
        finally:
            beside.unlink(missing_ok=True)

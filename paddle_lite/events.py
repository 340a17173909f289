"""What a process tells the `launch` that started it, as lines of JSON on a channel apart from its log."""

import json
import os
from contextlib import suppress
from typing import Literal

Announcement = Literal[
    "server ready",  # comes with its addresses
    "training begins",  # from now on, a request to stop saves first
    "resumable",  # a restart would resume this run, and not another that used save_dir
    "saving",  # comes with the checkpoint's path
    "failed",  # comes with the error's message
]

channel: int | None = None  # a file descriptor, which only a launched process has


def announce(kind: Announcement, text: str = "") -> None:
    """Does nothing unless `launch` started this process and is still there."""
    if channel is not None:
        with suppress(OSError):
            os.write(channel, f"{json.dumps([kind, text])}\n".encode())

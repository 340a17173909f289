"""Runs the installed `paddle-lite` command as a real process."""

import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

COMMAND = str(Path(sysconfig.get_path("scripts")) / "paddle-lite")
TIMEOUT = 120


def as_flags(**flags):
    """A dict becomes key=value,key=value."""
    return [
        f"--{name}="
        + (",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else str(value))
        for name, value in flags.items()
    ]


def run_command(*arguments, status=0, **options):
    """Checks the exit status, and that no traceback was shown. `options` go to subprocess.run."""
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "timeout": TIMEOUT,
    } | options
    result = subprocess.run([COMMAND, *map(str, arguments)], **options)
    assert "Traceback" not in (result.stderr or ""), result.stderr
    assert result.returncode == status, result.stderr
    return result


@contextmanager
def started(*arguments, **options):
    """A running command, with its log on `.stderr`. It does not outlive the block."""
    options = {"stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([COMMAND, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    seen = ""
    for line in process.stderr:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"the command ended without logging {text!r}:\n{seen}")

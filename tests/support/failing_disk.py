"""Runs `paddle-lite` in processes whose n-th change to the disk fails, or kills them.

Run as a script, this imports the product once and forks for each command, which makes hundreds affordable.
"""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

FAULTS = ("death", "ENOSPC", "EIO")  # a full disk stays full; an I/O error passes
_AUDITED = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate", "os.symlink")
_NEED_SPACE = ("create", "write", "fsync", "mkdir", "symlink")


class Outcome(NamedTuple):
    status: int
    log: str
    changes: list[tuple[str, str]]  # each one that was attempted, as (kind, path)


@contextmanager
def forked_commands():
    """Gives `run(*arguments, fault=None, at=None)`, which works in the current folder."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as parent:

        def run(*arguments, fault=None, at=None):
            print(json.dumps([os.getcwd(), list(map(str, arguments)), fault, at]), file=parent.stdin)
            status = int(parent.stdout.readline())
            changes = [tuple(line.split(" ", 1)) for line in Path("changes.log").read_text().splitlines()]
            outcome = Outcome(status, Path("command.log").read_text(), changes)
            assert "Traceback" not in outcome.log, outcome.log
            return outcome

        yield run


class _Disk:
    def __init__(self, fault, at):
        self._fault, self._at, self._count = fault, at, 0
        self._record = os.open("changes.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._open, self._fsync = io.open, os.fsync

    def install(self):
        io.open, os.fsync = self.open, self.fsync
        sys.addaudithook(self.audit)

    def change(self, kind, path, do_half=lambda: None):
        if isinstance(path, int):
            path = os.readlink(f"/proc/self/fd/{path}")
        if (path := os.path.relpath(path)).startswith(".."):
            return
        os.write(self._record, f"{kind} {path}\n".encode())
        number, self._count = self._count, self._count + 1
        if number == self._at:
            do_half()
            if self._fault == "death":
                os.kill(os.getpid(), signal.SIGKILL)
        if number == self._at or (self._fault == "ENOSPC" and number > self._at and kind in _NEED_SPACE):
            code = getattr(errno, self._fault)
            raise OSError(code, os.strerror(code))

    def audit(self, event, arguments):
        if event == "open" and arguments[2] & os.O_CREAT:
            self.change("create", arguments[0])
        elif event in _AUDITED and not (event == "os.mkdir" and os.path.isdir(arguments[0])):
            self.change(event.removeprefix("os."), arguments[0])

    def fsync(self, descriptor):
        self.change("fsync", descriptor)
        self._fsync(descriptor)

    def open(self, path, mode="r", buffering=-1, *text_arguments, **text_options):
        if "r" in mode or "+" in mode:
            return self._open(path, mode, buffering, *text_arguments, **text_options)
        file = _File(path, mode, self)
        file = io.BufferedWriter(file) if buffering else file
        return file if "b" in mode else io.TextIOWrapper(file, *text_arguments, **text_options)


class _File(io.FileIO):
    def __init__(self, path, mode, disk):
        super().__init__(path, mode)
        self._disk = disk

    def write(self, data):
        self._disk.change("write", self.name, lambda: os.write(self.fileno(), data[: len(data) // 2]))
        return super().write(data)

    def truncate(self, size):
        self._disk.change("truncate", self.name)
        return super().truncate(size)


def _command(main, folder, arguments, fault, at):
    os.chdir(folder)
    log = os.open("command.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    signal.alarm(120)
    sys.argv[1:] = arguments
    _Disk(fault, at).install()
    try:
        main()
    except SystemExit as ending:
        os._exit(ending.code)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _serve():
    import paddle_lite.data.text.libsvm
    import paddle_lite.run  # noqa: F401
    from paddle_lite.cli.main import main

    for request in sys.stdin:
        if not (child := os.fork()):
            _command(main, *json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    del sys.path[0]  # the helpers beside this file must not hide other modules
    _serve()

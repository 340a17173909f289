"""The processes of a launched job on one machine."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from paddle_lite import machine
from paddle_lite.cluster.addresses import LOOPBACK
from paddle_lite.errors import ResourceError


class Host(NamedTuple):
    address: str
    cores: int


class Event(NamedTuple):
    """A line of a process's log, or its end."""

    name: str
    line: str = ""
    status: int | None = None  # negative: killed by that signal


class Engine(Protocol):
    """Runs `paddle-lite` commands somewhere, each under a name."""

    def place(self, names: Sequence[str]) -> dict[str, Host]: ...

    def count_cards(self, name: str) -> int:
        """The GPUs that can be used where that process is placed."""

    def start(self, name: str, arguments: Sequence[str]) -> int:
        """Returns the process's id."""

    def events(self, seconds: float) -> list[Event]:
        """Waits up to that long for one."""

    def terminate(self, name: str) -> None: ...

    def clear(self) -> None:
        """Kills what still runs, and forgets it."""


class LocalEngine:
    def __init__(self, secret: bytes, folder: str) -> None:
        """The processes get `secret` as their job key, and `folder` as their working directory."""
        self._secret, self._folder = secret, folder
        self._processes: dict[str, subprocess.Popen[str]] = {}
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def place(self, names: Sequence[str]) -> dict[str, Host]:
        machine.allow_open_files(2 * len(names), f"the pipes of {len(names)} processes")
        return dict.fromkeys(names, Host(LOOPBACK, machine.default_threads()))

    def count_cards(self, name: str) -> int:
        from paddle_lite.tables.devices import open_device

        count = 0
        with suppress(ResourceError):  # if there is none, the trainer says why
            while open_device(f"cuda:{count}"):
                count += 1
        return count

    def start(self, name: str, arguments: Sequence[str]) -> int:
        key, writing = os.pipe()  # so that the key touches no disk
        os.write(writing, self._secret)
        os.close(writing)
        command = [
            sys.executable,
            "-P",
            "-m",
            "paddle_lite.cli.launched",
            *arguments,
            f"--key_file=/dev/fd/{key}",
        ]
        try:
            process = self._processes[name] = subprocess.Popen(
                command,
                cwd=self._folder,
                # A provider's hash() of a word, and the order of its sets, must agree between trainers.
                env={"PYTHONHASHSEED": "0", **os.environ},
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                pass_fds=[key],
                start_new_session=True,  # Ctrl-C goes to the launcher alone, which stops the job in order
            )
        finally:
            os.close(key)
        threading.Thread(target=_follow, args=[name, process, self._events], daemon=True).start()
        return process.pid

    def events(self, seconds: float) -> list[Event]:
        try:
            return [
                self._events.get(timeout=seconds),
                *(self._events.get() for _ in range(self._events.qsize())),
            ]
        except queue.Empty:
            return []

    def terminate(self, name: str) -> None:
        self._processes[name].send_signal(signal.SIGTERM)

    def clear(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait()
            assert process.stdin
            process.stdin.close()
        self._processes, self._events = {}, queue.SimpleQueue()


def _follow(name: str, process: subprocess.Popen[str], events: queue.SimpleQueue[Event]) -> None:
    def copy_lines() -> None:
        assert process.stderr
        with process.stderr:
            for line in process.stderr:
                events.put(Event(name, line.rstrip("\n")))

    copying = threading.Thread(target=copy_lines, daemon=True)
    copying.start()
    status = process.wait()
    copying.join(1)  # a provider's child may keep the pipe open
    events.put(Event(name, status=status))

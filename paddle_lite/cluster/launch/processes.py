"""The processes of a launched job on one machine."""

import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from typing import Literal, NamedTuple, Protocol

from paddle_lite import machine
from paddle_lite.cluster.addresses import LOOPBACK
from paddle_lite.events import Announcement
from paddle_lite.tables.devices import count_gpus


class Host(NamedTuple):
    """The machine that a process is placed on, with the cores that may be used there."""

    address: str
    cores: int


class Event(NamedTuple):
    """What the process of that name announced, or a line of its log, or its exit."""

    name: str
    kind: Announcement | Literal["log", "exit"]
    text: str = ""
    status: int = 0  # of an exit; a negative one means that it was killed by that signal


class Engine(Protocol):
    """Runs `paddle-lite` commands somewhere, each under a name."""

    def place(self, names: Sequence[str], on_gpus: Sequence[str] = ()) -> dict[str, Host]:
        """Those that are also in `on_gpus` each need a GPU."""

    def count_gpus(self, name: str) -> int:
        """The GPUs that can be used where that process is placed."""

    def start(self, name: str, arguments: Sequence[str]) -> int:
        """Returns the process's id."""

    def events(self, seconds: float) -> list[Event]:
        """Waits up to that long for an event, and returns all that have come."""

    def terminate(self, name: str) -> None: ...

    def clear(self) -> None:
        """Kills what still runs, and forgets it."""


class LocalEngine:
    """An Engine whose processes are children of this one, and end when it does."""

    def __init__(self, secret: bytes, folder: str) -> None:
        """The processes get `secret` as their job key, and `folder` as their working directory."""
        self._secret, self._folder = secret, folder
        self._processes: dict[str, Popen[str]] = {}
        self._events: SimpleQueue[Event] = SimpleQueue()

    def place(self, names: Sequence[str], on_gpus: Sequence[str] = ()) -> dict[str, Host]:
        machine.allow_open_files(2 * len(names), f"the pipes of {len(names)} processes")
        return dict.fromkeys(names, Host(LOOPBACK, machine.default_threads()))

    def count_gpus(self, name: str) -> int:
        return count_gpus()

    def start(self, name: str, arguments: Sequence[str]) -> int:
        key, writing = os.pipe()  # so that the key touches no disk
        os.write(writing, self._secret)
        os.close(writing)
        command = [sys.executable, "-P", "-m", "paddle_lite.cli.launched", *arguments]
        channel, its_end = socket.socketpair()  # it carries announcements, and closes if the launcher dies
        try:
            process = self._processes[name] = Popen(
                [*command, f"--key_file=/dev/fd/{key}"],
                cwd=self._folder,
                # A provider's hash() of a word, and the order of its sets, must agree between trainers.
                env={"PYTHONHASHSEED": "0", **os.environ},
                stdin=its_end.fileno(),
                stderr=PIPE,
                errors="replace",
                pass_fds=[key],
                start_new_session=True,  # Ctrl-C goes to the launcher alone, which stops the job in order
            )
        finally:
            os.close(key)
            its_end.close()
        threading.Thread(target=_follow, args=[name, process, channel, self._events], daemon=True).start()
        return process.pid

    def events(self, seconds: float) -> list[Event]:
        try:
            first = self._events.get(timeout=seconds)
        except Empty:
            return []
        return [first, *(self._events.get() for _ in range(self._events.qsize()))]

    def terminate(self, name: str) -> None:
        self._processes[name].send_signal(signal.SIGTERM)

    def clear(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait()
        self._processes, self._events = {}, SimpleQueue()


def _follow(name: str, process: Popen[str], channel: socket.socket, events: SimpleQueue[Event]) -> None:
    def copy_announcements() -> None:
        with channel, channel.makefile() as lines:
            for line in lines:
                events.put(Event(name, *json.loads(line)))

    def copy_log() -> None:
        assert process.stderr
        with process.stderr:
            for line in process.stderr:
                events.put(Event(name, "log", line.rstrip("\n")))

    copiers = [threading.Thread(target=copy, daemon=True) for copy in (copy_announcements, copy_log)]
    for copier in copiers:
        copier.start()
    status = process.wait()
    for copier in copiers:
        copier.join(1)  # a provider's child may keep the other end open
    events.put(Event(name, "exit", status=status))

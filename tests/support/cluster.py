"""Runs servers and trainers as real processes on loopback."""

import json
import re
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from support.command import COMMAND, as_flags

TIMEOUT = 300
JOIN_ALONE = {
    "op": "join",
    "trainer": 0,
    "start_timeout": TIMEOUT,
    "settings": {"--num_gradient_servers": 1, "--ports_num": 1},
}
# Several jobs in one process, which saves its start-up.
_TRAIN_EACH = """
import json, sys
import paddle_lite
for flags in json.loads(sys.argv[1]):
    paddle_lite.train(**flags)
"""
_LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


class Process:
    """Its log is read all the time, so it never blocks on it."""

    def __init__(self, command, **options):
        self.popen = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, **options)
        self.log, self._ended, self._changed = "", False, threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.popen.stderr as lines:
            for line in lines:
                with self._changed:
                    self.log += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def until(self, pattern):
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), TIMEOUT)
        match = re.search(pattern, self.log)
        assert match, f"no {pattern!r} in:\n{self.log}"
        return match

    def ends(self, status=0):
        """Returns the log."""
        with self._changed:
            assert self._changed.wait_for(lambda: self._ended, TIMEOUT), self.log
        assert self.popen.wait(TIMEOUT) == status, self.log
        assert "Traceback" not in self.log, self.log
        return self.log

    def megabytes(self, kind="VmRSS"):
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(re.search(rf"{kind}:\s+(\d+)", status)[1]) / 1024

    @property
    def address(self):
        return self.until(r"Server ready on ([^\s,]+)")[1]


class Cluster(ExitStack):
    """No process outlives the block."""

    def start(self, *command, **options):
        process = Process(command, **options)
        self.callback(process.popen.wait)
        self.callback(process.popen.kill)
        return process

    def command(self, name, **flags):
        return self.start(COMMAND, name, *as_flags(**flags))

    def isolated(self, *command, **options):
        """In a network namespace of its own, where nothing but its own loopback can be reached."""
        return self.start(*_LOOPBACK_ONLY, *command, **options)

    def network(self):
        """Returns a function that starts a command in one new network namespace, which has only loopback."""
        holder = self.isolated("sh", "-c", "echo ready >&2; exec sleep 900")
        holder.until("ready")
        enter = ["nsenter", f"--target={holder.popen.pid}", "--user", "--net", "--preserve-credentials"]
        return lambda *command: self.start(*enter, *command)

    def servers(self, count, **flags):
        return [self.command("pserver", **{"port": 0} | flags) for _ in range(count)]

    def trainers(self, count, servers, own=lambda trainer: {}, **flags):
        return [
            self.command("train", **_place(each, count, servers) | flags | own(each)) for each in range(count)
        ]

    def train_each(self, count, servers, jobs):
        """Returns trainer 0's log."""
        arguments = [[_place(each, count, servers) | job for job in jobs] for each in range(count)]
        processes = [
            self.start(sys.executable, "-P", "-c", _TRAIN_EACH, json.dumps(each, default=str))
            for each in arguments
        ]
        logs = [process.ends() for process in processes]
        return logs[0]


def _place(trainer, count, servers):
    pservers = ",".join(server.address for server in servers)
    return {
        "local": 0,
        "trainer_id": trainer,
        "num_gradient_servers": count,
        "pservers": pservers,
        "trainer_count": 1,
    }


def contents(checkpoint):
    assert Path(checkpoint, "done").exists()
    return {
        path.relative_to(checkpoint): path.read_bytes()
        for path in Path(checkpoint).rglob("*")
        if path.is_file()
    }


def last_record(save_dir, event):
    records = map(json.loads, Path(save_dir, "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == event][-1]


def weights(checkpoint):
    """By name. A keyed table's rows are put in the order of their keys."""
    found = {}
    for parameter in json.loads(Path(checkpoint, "manifest.json").read_text())["job"]["parameters"]:
        name = parameter["name"]
        found[name] = np.fromfile(Path(checkpoint, name), "<f4", offset=16).reshape(-1, parameter["width"])
        if parameter["keyed"]:
            found[name] = found[name][np.load(Path(checkpoint, "keys", f"{name}.npy")).argsort()]
    return found


def assert_same_model(checkpoint, expected):
    ours, theirs = weights(checkpoint), weights(expected)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(
            ours[name], theirs[name], atol=2e-5, rtol=1e-4, err_msg=f"{checkpoint}: {name}"
        )

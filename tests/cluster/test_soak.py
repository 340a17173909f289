"""A launched job under random kills and pauses. PADDLE_LITE_SOAK_MINUTES sets the length; -s shows figures.

Faults fall in the first and last quarter of the passes. The half between has only pauses that the job must
sit out, so the same processes live through it, and their memory is compared. Those pauses also hold the job
back to the length that was asked for.
"""

import json
import os
import random
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from support.cluster import TIMEOUT, contents

MINUTES = float(os.environ.get("PADDLE_LITE_SOAK_MINUTES", "0.2"))
PASSES, FAULTS = max(40, round(25 * MINUTES)), max(3, round(3 * MINUTES))
PEER_TIMEOUT = 5
NAMES = ["server 0", "server 1", "trainer 0", "trainer 1"]
ALLOWED_GROWTH = 1.05  # the optimizer keeps a record of each step, up to its bound


class Disturber:
    def __init__(self, launch):
        self.launch, self.random, self.began = launch, random.Random(0), time.monotonic()
        self.counts, self.usage = Counter(), defaultdict(list)

    @property
    def restarts(self):
        return self.launch.log.count("Restarting the job")

    @property
    def passes(self):
        """Those finished, once the newest processes have finished one."""
        numbers = re.findall(r" Pass=(\d+) ", self.launch.log.rpartition("Restarting the job")[2][-5000:])
        return int(numbers[-1]) + 1 if numbers else 0

    def process_id(self, name):
        return int(re.findall(rf"Started {name} as process (\d+)", self.launch.log)[-1])

    def send(self, process_id, number):
        """Only to a child of the launcher: an id can be used again. Returns whether it was sent."""
        with suppress(ProcessLookupError, FileNotFoundError):
            if status_of(process_id, "PPid") == self.launch.popen.pid:
                os.kill(process_id, number)
                return True
        return False

    def pause(self, kind, shortest, longest):
        process_id = self.process_id(self.random.choice(NAMES))
        self.counts[kind] += self.send(process_id, signal.SIGSTOP)
        time.sleep(self.random.uniform(shortest, longest) * PEER_TIMEOUT)
        self.send(process_id, signal.SIGCONT)

    def kill(self):
        restarts = self.restarts
        if self.send(self.process_id(self.random.choice(NAMES)), signal.SIGKILL):
            self.counts["kills"] += 1
            self.launch.until(rf"Restarting the job \({restarts + 1} of")

    def run_until(self, passes, measured=()):
        deadline, last = time.monotonic() + TIMEOUT, 0
        while (done := self.passes) < passes:
            if done > last:
                deadline, last = time.monotonic() + TIMEOUT, done
            assert self.launch.popen.poll() is None and time.monotonic() < deadline, self.launch.log[-5000:]
            time.sleep(self.random.uniform(0, 0.04))
            for name in measured:
                self.measure(name)
            if (
                done / PASSES > (time.monotonic() - self.began) / (60 * MINUTES)
                or self.random.random() < 0.01
            ):
                self.pause("short pauses", 0, 0.25 if MINUTES >= 1 else 0.05)

    def storm(self, first_pass, last_pass, faults):
        for number, when in enumerate(sorted(self.random.choices(range(first_pass, last_pass), k=faults))):
            if number % 4 == 3:  # while it recovers from the fault before
                time.sleep(self.random.uniform(0, 2))
            else:
                self.run_until(when)
            if number % 3 == 1:
                self.pause("long pauses", 1, 1.4)
            elif number % 6 == 5:
                self.pause("borderline pauses", 0.6, 1)
            else:
                self.kill()

    def measure(self, name):
        process_id = self.launch.popen.pid if name == "launcher" else self.process_id(name)
        with suppress(FileNotFoundError):  # a restart, which the test reports
            descriptors = len(os.listdir(f"/proc/{process_id}/fd"))
            self.usage[name].append((status_of(process_id, "VmRSS") / 1024, descriptors))


def status_of(process_id, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1])


def scores(save_dir):
    records = map(json.loads, Path(save_dir, "metrics.jsonl").read_text().splitlines())
    return [
        (each["event"], each["pass"], each["cost"]) for each in records if each["event"] in ("pass", "test")
    ]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads /proc")
def test_kills_and_pauses_change_neither_the_result_nor_the_memory(cluster, model):
    rng = np.random.default_rng(0)
    for name, samples in (("train.svm", 3000), ("test.svm", 200)):
        rows = rng.zipf(1.2, (samples, 3)) % 5000
        Path(name).write_text("".join(f"{int(a > c)} qid:{a + 1} {b}:1 {c}:0.5\n" for a, b, c in rows))
    flags = {"config": model.with_name("soak.py"), "servers": 2, "trainers": 2, "trainer_count": 1}
    flags |= {"num_passes": PASSES, "save_only_one": 1, "saving_period_by_batches": 30, "dot_period": 0}
    flags |= {"peer_timeout": PEER_TIMEOUT, "max_restarts": 10 * FAULTS}
    undisturbed = cluster.command("launch", save_dir="undisturbed", **flags)
    job = Disturber(cluster.command("launch", save_dir="disturbed", **flags))

    job.launch.until("Started trainer 1")
    job.run_until(1)
    job.measure("launcher")
    job.storm(1, PASSES // 4, FAULTS - FAULTS // 2)
    job.run_until(max(PASSES // 4, job.passes) + 2)
    restarts, calm_began = job.restarts, time.monotonic()
    job.run_until(PASSES * 3 // 4, measured=["launcher", *NAMES])
    assert job.restarts == restarts, job.launch.log[-5000:]
    calm_seconds = time.monotonic() - calm_began
    job.storm(PASSES * 3 // 4, PASSES - 8, FAULTS // 2)
    job.run_until(PASSES - 2, measured=["launcher"])
    job.launch.ends()
    assert "Restarting" not in undisturbed.ends()

    print(f"\n{time.monotonic() - job.began:.0f} s, {calm_seconds:.0f} s of them calm; {PASSES} passes")
    print(f"{dict(job.counts)}, {job.restarts} restarts")
    ends = {}
    for name, samples in job.usage.items():
        window = 1 if name == "launcher" else max(1, len(samples) // 10)  # it spans the storms too
        parts = [samples[:window], samples[-window:]]
        # Files are open for a moment in each save, so a leak shows in the fewest descriptors.
        ends[name] = [(median(size for size, _ in part), min(count for _, count in part)) for part in parts]
        print(name, " to ".join(f"{size:.1f} MiB and {count} descriptors" for size, count in ends[name]))

    last = f"pass-{PASSES - 1:05}"
    assert contents(Path("disturbed", last)) == contents(Path("undisturbed", last))
    # A restart moves aside the metrics of the steps that it takes again.
    left = {name for name in os.listdir("disturbed") if not name.startswith("replaced-")}
    assert left == set(os.listdir("undisturbed")) and not list(Path("disturbed").glob("replaced-*/pass-*"))
    assert scores("disturbed") == scores("undisturbed")
    assert job.restarts >= job.counts["kills"] >= 2
    for name, ((first_size, first_count), (last_size, last_count)) in ends.items():
        assert last_size <= first_size * ALLOWED_GROWTH and last_count <= first_count + 2, name

"""SIGKILL at random moments. PADDLE_LITE_KILLS sets how often."""

import os
import random
import signal
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

from support.command import read_until, run_command, started
from support.saved_runs import checkpoints, files, hidden, metrics
from support.two_tables import train_command, write_data

KILLS = int(os.environ.get("PADDLE_LITE_KILLS", "5"))
SAVING = "Saving parameters"


def timed_run(command):
    """The seconds that it takes to start, to make a save, and from one save to the next."""
    began = time.monotonic()
    with started(*command) as process:
        lines = [(time.monotonic() - began, line) for line in process.stderr]
        assert process.wait() == 0
    saves = [(start, end) for (start, line), (end, _) in pairwise(lines) if SAVING in line]
    periods = [later[0] - earlier[0] for earlier, later in pairwise(saves)]
    return lines[0][0], median(end - start for start, end in saves), median(periods)


def test_a_run_that_is_killed_again_and_again_ends_as_an_undisturbed_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(480)
    flags = {"num_passes": 4, "saving_period_by_batches": 25, "config_args": {"rows": 20_000}, "resume": 1}
    to_start, to_save, period = timed_run(train_command(save_dir="straight", **flags))
    # The log line to wait for, and the longest wait after it.
    moments = [(SAVING, 1.2 * to_save), (" Batch=", 3 * period), (SAVING, 2 * period), (None, 1.2 * to_start)]
    draws, kills, runs = random.Random(0), Counter(), 0
    while kills.total() < KILLS:
        out, runs = f"out-{runs}", runs + 1
        command = train_command(save_dir=out, save_only_one=runs % 2, **flags)
        while kills.total() < KILLS and "pass-00003" not in checkpoints(out):
            line, longest = moments[kills.total() % len(moments)]
            before = checkpoints(out)
            with started(*command) as process:
                log = read_until(process, line) if line else ""
                time.sleep(draws.uniform(0, longest))
                process.kill()
                log += process.stderr.read()
            assert process.returncode in (0, -signal.SIGKILL)
            assert "damaged" not in log
            if process.returncode:
                last = log.splitlines()[-1] if log else None
                kills["starting" if last is None else "saving" if SAVING in last else "training"] += 1
            assert checkpoints(out) or not before
            assert len(hidden(out)) <= 2  # a folder, and the note of what it replaces
            for name in checkpoints(out):
                assert files(Path(out, name)) == files(Path("straight", name))
        log = run_command(*command).stderr
        assert "damaged" not in log
        assert "iffers" not in log
        assert files(Path(out, "pass-00003")) == files("straight/pass-00003")
        assert metrics(out) == metrics("straight")
        assert not hidden(out)
        assert checkpoints(out) == (["pass-00003"] if runs % 2 else checkpoints("straight"))
    print(f"{runs} runs were killed {dict(kills)}")
